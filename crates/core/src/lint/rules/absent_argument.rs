use foldhash::HashSet;
use indexmap::IndexSet;
use serde_json::Value;
use stipule_schema::words;

use crate::lint::prose::{is_among, is_identifier, is_quoted, names, sentences};
use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "absent-argument",
    severity: Severity::Warning,
    summary: "A description names an argument that the tool does not take.",
    rationale: "The model sends it and is refused. The rule knows an argument by its being retired, bound, \
        a different spelling of a real one, or called an argument or parameter in the text.",
    remedy: "Correct the `description`.",
    example: Example::of(
        r#"[{
  "name": "get_account",
  "description": "Pass the `customer_id` argument.",
  "inputSchema": {"properties": {
    "account_id": {"type": "string"}
  }}
}]"#,
    ),
    check: Check::Tool(check),
};

const LABELS: &str = "arg argument param parameter";
const INSTRUCTIONS: &str = "pass provide set specify supply";

fn check(tool: &Tool<'_>, subject: &Subject<'_>) -> Vec<String> {
    let values = tool.fields.iter().flat_map(|field| field.choices().filter_map(Value::as_str));
    let known: HashSet<&str> =
        tool.fields.iter().map(|field| field.name).chain(values).chain([tool.name()]).collect();
    let is_known = |name: &str| known.contains(name) || name.split('.').all(|step| known.contains(step));
    // Then the arguments may be that tool's.
    let names_another_tool =
        |sentence| names(sentence).any(|(_, name)| name != tool.name() && subject.plan(name).is_some());

    let mut messages = IndexSet::new();
    for text in tool.descriptions() {
        let mentions = sentences(text).filter(|sentence| !names_another_tool(sentence)).flat_map(mentions);
        for mention in mentions.filter(|mention| !is_known(mention.name)) {
            let why = why_absent(&mention, text == tool.description, tool);
            messages.extend(why.map(|why| format!("a description names `{}`, {why}", mention.name)));
        }
    }
    messages.into_iter().collect()
}

/// A word that is written as code, and its neighbours.
struct Mention<'t> {
    before: &'t str,
    name: &'t str,
    after: &'t str,
}

fn mentions(sentence: &str) -> Vec<Mention<'_>> {
    let padded: Vec<_> = [(0, "")].into_iter().chain(names(sentence)).chain([(0, "")]).collect();
    let mentions = padded.array_windows().filter_map(|&[(_, before), (offset, name), (_, after)]| {
        (is_identifier(name) || is_quoted(sentence, offset, name)).then_some(Mention { before, name, after })
    });
    mentions.collect()
}

/// An argument's own description often names its values or members, so it is read with less suspicion.
fn why_absent(
    &Mention { before, name, after }: &Mention<'_>,
    describes_tool: bool,
    tool: &Tool<'_>,
) -> Option<String> {
    let rules = || tool.plan.rules();
    if let Some(alias) = rules().flat_map(|rules| &rules.old_arguments).find(|alias| alias.old == name) {
        return Some(format!("which is now `{}`", alias.new));
    }
    if rules().flat_map(|rules| &rules.binds).any(|bind| bind.argument == name) {
        return Some("which the contract binds".to_owned());
    }
    let is_suspect = describes_tool && is_identifier(name);
    if is_suspect && let Some(real) = tool.arguments().find(|argument| words(argument.name) == words(name)) {
        return Some(format!("but the argument is `{}`", real.name));
    }
    let (before, after) = (before.to_lowercase(), after.to_lowercase());
    let is_called_one = is_among(&before, LABELS)
        || is_among(&after, LABELS)
        || (is_suspect && is_among(&before, INSTRUCTIONS));
    (is_called_one && !tool.schema.takes_any_name()).then(|| "which is not one of its arguments".to_owned())
}
