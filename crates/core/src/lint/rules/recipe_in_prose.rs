use crate::Plan;
use crate::lint::prerequisites::established_by;
use crate::lint::prose::{excerpt, is_among, is_identifier, is_quoted, names, sentences, words};
use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "recipe-in-prose",
    severity: Severity::Warning,
    summary: "A description lays down an order of calls or a confirmation that nothing enforces.",
    rationale: "A strong model follows a recipe even when it is wrong, and a weak one skips steps. A rule \
        holds for both, and the gate adds its own line about it to the description.",
    remedy: "State the order with `requires` or `from`, a confirmation with `approve`, and a \
        computation with `bind` or `returns`.",
    example: Example::of(
        r#"[
  {"name": "get_order"},
  {"name": "refund", "description": "Refund an order. Always call get_order first."}
]"#,
    ),
    check: Check::Tool(check),
};

const CONFIRMATIONS: [&str; 5] = [
    "ask the user for confirmation",
    "ask for confirmation",
    "confirm with the user",
    "explicit user confirmation",
    "ask the user to confirm",
];

fn check(tool: &Tool<'_>, subject: &Subject<'_>) -> Vec<String> {
    let is_unenforced = |sentence: &&str| {
        prescribes_order(sentence)
            && match other_tools(sentence, tool, subject).next() {
                Some(other) => !has_prerequisite(other),
                // It may name the other tool by its title, so any fact of this one's may be the rule.
                None => {
                    sentence.to_lowercase().contains("must call")
                        && established_by(tool.plan).next().is_none()
                }
            }
    };
    let order = sentences(tool.description).find(is_unenforced).or_else(|| numbered_recipe(tool, subject));
    let confirmation = sentences(tool.description).find(|sentence| {
        let sentence = sentence.to_lowercase();
        CONFIRMATIONS.iter().any(|phrase| sentence.contains(phrase))
    });
    let recipes = [
        ("an order of calls", order.filter(|_| !has_prerequisite(tool.plan))),
        ("a confirmation", confirmation.filter(|_| !tool.plan.may_need_approval())),
    ];
    let messages = recipes.into_iter().filter_map(|(what, sentence)| {
        Some(format!("only its description asks for {what}: \"{}\"", excerpt(sentence?)))
    });
    messages.collect()
}

fn prescribes_order(sentence: &str) -> bool {
    // What is in parentheses is a tip.
    let has = |list| sentence.split(['(', ')']).step_by(2).flat_map(words).any(|word| is_among(&word, list));
    has("before beforehand first prior")
        && has("always call called calling must run use")
        && !has("if instead prefer")
}

/// Step one of a numbered list, if it and a later step name tools.
fn numbered_recipe<'a>(tool: &Tool<'a>, subject: &Subject<'_>) -> Option<&'a str> {
    let mut steps = tool.description.lines().map(str::trim).filter(|line| {
        let after_number = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
        after_number != *line
            && after_number.starts_with(['.', ')'])
            && names(line).any(|(_, name)| is_identifier(name) && subject.plan(name).is_some())
    });
    steps.next().filter(|first| first.starts_with('1') && steps.next().is_some())
}

fn other_tools<'a>(sentence: &str, tool: &Tool<'_>, subject: &Subject<'a>) -> impl Iterator<Item = &'a Plan> {
    // A tool called `search` is not meant by every use of the word.
    let named = names(sentence).filter(|(offset, name)| {
        is_identifier(name) || name.contains('-') || is_quoted(sentence, *offset, name)
    });
    named.filter_map(|(_, name)| subject.plan(name)).filter(|other| other.name() != tool.name())
}

fn has_prerequisite(plan: &Plan) -> bool {
    plan.rules().any(|rules| {
        !(rules.requires.is_empty() && rules.provenance.is_empty() && rules.reads.facts.is_empty())
    })
}
