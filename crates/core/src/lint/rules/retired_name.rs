use foldhash::HashSet;

use crate::Plan;
use crate::contract::rules::Alias;
use crate::lint::prompt::Prompt;
use crate::lint::prose::{is_identifier, is_quoted, names, unqualified};
use crate::lint::rule::{Check, PromptFlaw};
use crate::lint::subject::Subject;
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "retired-name",
    severity: Severity::Error,
    summary: "A prompt uses a name that `was` has retired. This is a warning while the name still works.",
    rationale: "The model repeats what its prompt shows, and is refused once the name's last day has \
        passed. Names match as whole words. An old argument name is left alone in a call to a tool \
        that still takes it, or after a mention of one. If it is an ordinary word, it counts only \
        in quotes, before `=`, or beside its tool.",
    remedy: "Use the new name.",
    example: Example::of(
        r#"[{
  "name": "get_account",
  "inputSchema": {"properties": {
    "account_id": {"type": "string"}
  }}
}]"#,
    )
    .under(
        "\
tools:
  get_account:
    effect: read
    args:
      account_id: {was: {name: customer_id, until: 2026-06-30}}",
    )
    .prompted(r#"Look the caller up by their customer_id."#),
    check: Check::Prompt(check),
};

fn check(prompt: &Prompt<'_>, subject: &Subject<'_>) -> Vec<PromptFlaw> {
    let (mut flaws, mut reported) = (Vec::new(), HashSet::default());
    let (mut last_tool, mut line_start) = (None, 0);
    for (text, line) in prompt.text.split_inclusive('\n').zip(1..) {
        let found: Vec<_> = names(text)
            .flat_map(|(offset, name)| whole_words(name, subject).map(move |word| (offset, word)))
            .collect();
        let first_tool = found.iter().find_map(|(_, word)| subject.plan(word));
        // A tool is the topic from the start of its line until the next tool or the paragraph's end.
        last_tool = first_tool.or(last_tool).filter(|_| !text.trim().is_empty());
        for (offset, word) in found {
            last_tool = subject.plan(word).or(last_tool);
            let as_tool = subject.plan(word).zip(subject.catalog.old_name(word));
            let as_argument = || {
                let called = prompt.call_at(line_start + offset).and_then(|call| subject.called(&call.tool));
                let (plan, alias) = old_argument(word, called.or(last_tool), subject)?;
                let is_with_its_tool =
                    called.or(first_tool.and(last_tool)).is_some_and(|tool| tool.name() == plan.name());
                (is_with_its_tool || is_written_as_code(text, offset, word)).then_some((plan, alias))
            };
            let retired = as_tool.or_else(as_argument).filter(|_| reported.insert((line, word)));
            flaws.extend(retired.map(|(plan, alias)| flaw(plan, alias, line, subject)));
        }
        line_start += text.len();
    }
    flaws
}

/// `name` itself if it means something, or else the names in it, as in `args.user_id` or `user_id-based`.
fn whole_words<'t>(name: &'t str, subject: &Subject<'_>) -> impl Iterator<Item = &'t str> {
    let is_known = |name: &str| subject.plan(name).is_some() || subject.old_arguments.contains_key(name);
    let is_whole = is_known(name);
    name.split(move |letter| letter == '.' && !is_whole)
        .map(move |part| if is_whole { part } else { unqualified(part) })
        .flat_map(move |part| {
            let is_compound = is_identifier(part) && !is_known(part);
            part.split(move |letter| letter == '-' && is_compound)
        })
}

fn old_argument<'a>(
    word: &str,
    topic: Option<&Plan>,
    subject: &Subject<'a>,
) -> Option<(&'a Plan, &'a Alias)> {
    let users = subject.old_arguments.get(word)?;
    let of_topic = topic.and_then(|topic| users.iter().find(|(plan, _)| plan.name() == topic.name()));
    let is_current = topic.and_then(Plan::schema).is_some_and(|schema| schema.names().contains(&word));
    of_topic.or(users.first().filter(|_| !is_current)).copied()
}

fn is_written_as_code(text: &str, offset: usize, word: &str) -> bool {
    is_identifier(word)
        || word.contains(['-', '.'])
        || is_quoted(text, offset, word)
        || text.get(offset + word.len()..).is_some_and(|after| after.starts_with('='))
}

fn flaw(plan: &Plan, alias: &Alias, line: usize, subject: &Subject<'_>) -> PromptFlaw {
    let (severity, fate) = match alias.until.map(|day| day.utc().date_naive()) {
        Some(day) if alias.works_at(subject.now) => (Severity::Warning, format!("stops working after {day}")),
        Some(day) => (Severity::Error, format!("stopped working after {day}")),
        None => (Severity::Error, "no longer works".to_owned()),
    };
    let message = format!("`{}` is now `{}`, and the old name {fate}", alias.old, alias.new);
    PromptFlaw { tool: plan.name().to_owned(), line, severity, message }
}
