use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "rejected-name",
    severity: Severity::Error,
    summary: "A provider would reject a tool's name.",
    rationale: "OpenAI and Anthropic take up to 64 letters, digits, `_` and `-`. Gemini wants a letter or \
        `_` first. One bad name fails the whole request.",
    remedy: "Derive a tool with a plain name, using `calls`, and hide the original.",
    example: Example::of(r#"[{"name": "orders.refund"}]"#),
    check: Check::Tool(check),
};

pub(super) const MAX_NAME: usize = 64;

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let name = tool.name();
    let stray = name.chars().find(|letter| !letter.is_ascii_alphanumeric() && !matches!(letter, '_' | '-'));
    let message = match stray {
        Some(letter) => format!("OpenAI and Anthropic reject `{letter}` in a name"),
        None if name.len() > MAX_NAME => {
            format!("its name has {} characters, and OpenAI takes {MAX_NAME}", name.len())
        }
        None if name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') => {
            return Vec::new();
        }
        None => "Gemini rejects a name that does not start with a letter or `_`".to_owned(),
    };
    vec![message]
}
