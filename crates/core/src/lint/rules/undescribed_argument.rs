use foldhash::HashSet;

use crate::lint::prose::{listed, mentions};
use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "undescribed-argument",
    severity: Severity::Warning,
    summary: "Nothing says what an argument is.",
    rationale: "The model guesses from the name, and a guess that fits the type goes through. An argument \
        counts as described if it lists its values, if something inside it has a description, or \
        if the tool's description names it.",
    remedy: "Add `args.NAME.schema: {description: ...}`.",
    example: Example::of(
        r#"[{
  "name": "refund",
  "description": "Give money back.",
  "inputSchema": {"properties": {
    "ref": {"type": "string"}
  }}
}]"#,
    ),
    check: Check::Tool(check),
};

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let described = tool.fields.iter().filter(|field| !field.description().is_empty());
    let described: HashSet<&str> = described
        .flat_map(|field| [field.path.split(['.', '[']).next(), Some(&field.path)])
        .flatten()
        .collect();
    let bare = tool.arguments().filter(|argument| {
        !described.contains(argument.name)
            && argument.choices().next().is_none()
            && !mentions(tool.description, argument.name)
    });
    let names = listed(bare.map(|argument| argument.name));
    Vec::from_iter((!names.is_empty()).then(|| format!("nothing describes {names}")))
}
