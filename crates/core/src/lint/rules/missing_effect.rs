use crate::lint::rule::{Check, Flaw};
use crate::lint::subject::Subject;
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "missing-effect",
    severity: Severity::Warning,
    summary: "A tool can be called, and the contract gives it no `effect`.",
    rationale: "The gate then goes by the server's annotations, and lets a repeated write run twice.",
    remedy: "Give the tool an `effect`, or hide it with `expose: false`. A server's `defaults` can do \
        either for all its tools.",
    example: Example::of(r#"[{"name": "get_order"}, {"name": "refund"}]"#).under(
        "\
tools:
  get_order: {effect: read}",
    ),
    check: Check::Catalog(check),
};

fn check<'a>(subject: &Subject<'a>) -> Vec<Flaw<'a>> {
    // With no contract there is nowhere to say it, and an unusable tool already has its finding.
    let lacking = subject.callable().filter(|plan| {
        subject.file().is_some()
            && plan.unusable.is_none()
            && plan.rules().all(|rules| rules.effect.is_none())
    });
    lacking.map(|plan| subject.flaw(plan, "", "it can be called, and has no `effect`".to_owned())).collect()
}
