use serde_json::Value;

use crate::lint::rule::Check;
use crate::lint::rules::rejected_name::MAX_NAME;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "rejected-schema",
    severity: Severity::Error,
    summary: "A provider would reject a tool's schema.",
    rationale: "Anthropic rejects `oneOf`, `anyOf` and `allOf` at the root, and argument names other than \
        1 to 64 letters, digits, `_`, `.` and `-`. OpenAI rejects an array with no `items` and, in \
        strict mode, more than 1,000 enum values or 5,000 properties. A client passes the schema \
        on as it is, and one bad tool fails the whole request.",
    remedy: "Patch the argument with `args.NAME.schema`, or mend the server's definition.",
    example: Example::of(
        r#"[{
  "name": "search",
  "inputSchema": {"properties": {
    "filter[status]": {"type": "string"}
  }}
}]"#,
    ),
    check: Check::Tool(check),
};

const MAX_ENUM_VALUES: usize = 1_000;
const MAX_PROPERTIES: usize = 5_000;

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let at_root = ["oneOf", "anyOf", "allOf"]
        .into_iter()
        .filter(|keyword| tool.schema.document().get(keyword).is_some());
    let mut messages: Vec<_> =
        at_root.map(|keyword| format!("Anthropic rejects `{keyword}` at the root of a schema")).collect();
    for argument in tool.arguments().filter(|argument| !is_portable(argument.name)) {
        messages.push(format!("Anthropic rejects the argument name `{}`", argument.name));
    }
    for field in &tool.fields {
        if field.parts.iter().any(|part| part.has_type("array")) && field.keywords("items").next().is_none() {
            messages.push(format!("OpenAI rejects `{}`, an array with no `items`", field.path));
        }
    }
    let all = |keyword| tool.fields.iter().flat_map(move |field| field.keywords(keyword));
    let sizes: [(_, usize, _); 2] = [
        ("enum values", all("enum").filter_map(Value::as_array).map(Vec::len).sum(), MAX_ENUM_VALUES),
        (
            "properties",
            all("properties").filter_map(Value::as_object).map(serde_json::Map::len).sum(),
            MAX_PROPERTIES,
        ),
    ];
    for (what, count, limit) in sizes.into_iter().filter(|(_, count, limit)| count > limit) {
        messages.push(format!("it has {count} {what}, and OpenAI's strict mode takes {limit}"));
    }
    messages
}

fn is_portable(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '.' | '-'))
}
