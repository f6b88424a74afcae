use indexmap::IndexSet;

use crate::lint::prose::{is_among, is_quoted, listed, names};
use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "shouting",
    severity: Severity::Warning,
    summary: "A definition gives orders in capitals, more than once.",
    rationale: "Emphasis costs tokens on every turn and enforces nothing.",
    remedy: "Say it once and plainly, or make it a rule of the contract.",
    example: Example::of(
        r#"[{
  "name": "refund",
  "description": "IMPORTANT: NEVER refund twice."
}]"#,
    ),
    check: Check::Tool(check),
};

const SHOUTS: &str = "ALWAYS ATTENTION CRITICAL ESSENTIAL FORBIDDEN IMPORTANT MANDATORY MUST NEVER STRICTLY";

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let is_a_value =
        |word: &str| tool.fields.iter().any(|field| field.choices().any(|choice| choice == word));
    let shouts = tool.descriptions().flat_map(|text| {
        names(text).filter(move |(offset, word)| {
            word.starts_with(char::is_uppercase) && is_among(word, SHOUTS) && !is_quoted(text, *offset, word)
        })
    });
    let shouts: Vec<&str> = shouts.map(|(_, word)| word).filter(|word| !is_a_value(word)).collect();
    let message =
        || format!("it shouts {} times: {}", shouts.len(), listed(shouts.iter().collect::<IndexSet<_>>()));
    Vec::from_iter((shouts.len() > 1).then(message))
}
