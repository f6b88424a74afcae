use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "token-cost",
    severity: Severity::Warning,
    summary: "A definition takes more than about 1,000 tokens.",
    rationale: "It is sent again on every turn, whether or not the tool is used. A token is counted as \
        four bytes of the description and the compact schema.",
    remedy: "Shorten the `description`, or derive a narrow tool that binds the arguments you never use.",
    example: Example::of(
        r#"[{
  "name": "search",
  "description": "Search the orders. …"
}]"#,
    ),
    check: Check::Tool(check),
};

const MAX_TOKENS: usize = 1_000;
const BYTES_PER_TOKEN: usize = 4;

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let [words, schema] = [tool.description.len(), tool.schema.document().to_string().len()]
        .map(|bytes| bytes / BYTES_PER_TOKEN);
    let tokens = words + schema;
    let message =
        || format!("it costs about {tokens} tokens a turn: {words} of description and {schema} of schema");
    Vec::from_iter((tokens > MAX_TOKENS).then(message))
}
