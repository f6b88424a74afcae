use stipule_schema::Part;

use crate::lint::prose::{excerpt, listed};
use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "invalid-default",
    severity: Severity::Warning,
    summary: "A `default` fails its own schema.",
    rationale: "Models copy defaults into calls. The gate keeps this one from the model, so nothing says \
        what leaving the argument out does, and expressions do not see it in `args`.",
    remedy: "Correct the default or the type with `args.NAME.schema`.",
    example: Example::of(
        r#"[{
  "name": "search",
  "inputSchema": {"properties": {
    "limit": {"type": "integer", "default": "10"}
  }}
}]"#,
    ),
    check: Check::Tool(check),
};

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let invalid = tool
        .fields
        .iter()
        .filter_map(|field| Some((&field.path, field.parts.iter().find_map(Part::invalid_default)?)));
    // A generator that does this to one optional argument does it to all, and one change mends them.
    let (nulls, others): (Vec<_>, Vec<_>) = invalid.partition(|(_, default)| default.is_null());
    let nulls = (!nulls.is_empty()).then(|| {
        format!(
            "null is the default of {}, and the schema forbids it",
            listed(nulls.iter().map(|(path, _)| path))
        )
    });
    let others = others
        .iter()
        .map(|(path, default)| format!("the default of `{path}`, {}, fails its schema", excerpt(default)));
    others.chain(nulls).collect()
}
