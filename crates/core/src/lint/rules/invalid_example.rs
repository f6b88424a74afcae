use serde_json::Value;

use crate::lint::prose::excerpt;
use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "invalid-example",
    severity: Severity::Warning,
    summary: "An example in a schema fails that schema.",
    rationale: "A model follows an example more closely than a constraint, and its call is then refused.",
    remedy: "Correct or remove the example with `args.NAME.schema`.",
    example: Example::of(
        r#"[{
  "name": "search",
  "inputSchema": {"properties": {
    "since": {"type": "string", "format": "date", "examples": ["31/01/2027"]}
  }}
}]"#,
    ),
    check: Check::Tool(check),
};

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let messages = tool.fields.iter().filter_map(|field| {
        let invalid = field.parts.iter().find_map(|part| {
            let listed = part.source.get("examples").and_then(Value::as_array).into_iter().flatten();
            listed.chain(part.source.get("example")).find(|example| !part.accepts(example))
        })?;
        let owner = if field.depth == 0 { "the arguments".to_owned() } else { format!("`{}`", field.path) };
        Some(format!("the example {} fails the schema of {owner}", excerpt(invalid)))
    });
    messages.collect()
}
