use serde_json::Value;
use stipule_schema::{Field, Part};

use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "empty-only-map",
    severity: Severity::Error,
    summary: "An object admits only `{}`.",
    rationale: "Some schema generators close a free-form map by mistake. The argument is then useless, \
        since any real value fails the schema. An object with an explicit `properties: {}` and no \
        `propertyNames` is taken to be empty on purpose.",
    remedy: "Open it with `args.NAME.schema: {additionalProperties: true}`, nested under `properties` \
        if the map is.",
    example: Example::of(
        r#"[{
  "name": "search",
  "inputSchema": {"properties": {
    "filter": {"type": "object", "additionalProperties": false}
  }}
}]"#,
    ),
    check: Check::Tool(check),
};

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let maps = tool.fields.iter().filter(|field| field.depth > 0 && admits_only_empty(field));
    maps.map(|field| {
        format!("`{}` admits only `{{}}`: it declares no names and forbids all others", field.path)
    })
    .collect()
}

fn admits_only_empty(field: &Field<'_>) -> bool {
    let is_map = |part: &Part<'_>| {
        part.source.get("propertyNames").is_some() || part.source.get("properties").is_none()
    };
    let is_closed = |part: &Part<'_>| part.source.get("additionalProperties") == Some(&Value::Bool(false));
    let declared = field.keywords("properties").chain(field.keywords("patternProperties"));
    let mut objects = field.parts.iter().filter(|part| part.has_type("object")).peekable();
    objects.peek().is_some()
        && objects.all(|part| is_closed(part) && is_map(part))
        && declared.filter_map(Value::as_object).all(serde_json::Map::is_empty)
}
