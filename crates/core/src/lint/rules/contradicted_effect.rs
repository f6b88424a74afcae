use crate::contract::file::Effect;
use crate::lint::prose::{excerpt, is_among, sentences, words};
use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "contradicted-effect",
    severity: Severity::Warning,
    summary: "A tool's description disagrees with its effect.",
    rationale: "A write that passes for a read is retried, repeated and run without approval. The effect \
        is the contract's, or else that of the server's `readOnlyHint`.",
    remedy: "Correct the `effect` or the `description`.",
    example: Example::of(
        r#"[{
  "name": "cancel_order",
  "description": "Cancels an order."
}]"#,
    )
    .under(
        "\
tools:
  cancel_order: {effect: read}",
    ),
    check: Check::Tool(check),
};

const WRITING_VERBS: &str = "append cancel charge create delete destroy drop edit erase insert modify \
    move overwrite publish purge refund remove rename send update upload write";
const HARMLESS: [&str; 6] = [
    "no side effects",
    "does not modify anything",
    "does not change anything",
    "changes nothing",
    "this tool is read-only",
    "is a read-only",
];

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let is_declared = tool.plan.rules().any(|rules| rules.effect.is_some());
    let source = if is_declared { "the contract" } else { "its `readOnlyHint`" };
    let clash = match tool.plan.effect() {
        Effect::Read => sentences(tool.description)
            .next()
            .filter(|opening| says_it_writes(opening))
            .zip(Some("only reads")),
        _ if !is_declared && tool.plan.definition().hint("readOnlyHint").is_none() => None,
        _ => sentences(tool.description).find(|sentence| says_it_reads(sentence)).zip(Some("writes")),
    };
    Vec::from_iter(clash.map(|(said, effect)| {
        format!("{source} says that it {effect}, and its description says \"{}\"", excerpt(said))
    }))
}

fn says_it_writes(opening: &str) -> bool {
    let verb = words(opening).find(|word| !is_among(word, "permanently this tool"));
    verb.is_some_and(|verb| is_among(verb.strip_suffix('s').unwrap_or(&verb), WRITING_VERBS))
}

fn says_it_reads(sentence: &str) -> bool {
    let is_conditional = words(sentence).any(|word| is_among(&word, "dry if mode unless when"));
    let sentence = sentence.to_lowercase();
    !is_conditional
        && (sentence.starts_with("read-only") || HARMLESS.iter().any(|claim| sentence.contains(claim)))
}
