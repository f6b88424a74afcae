use crate::contract::file::Repeat;
use crate::contract::rules::ErrorRule;
use crate::expr::Scope;
use crate::lint::rule::{Check, Flaw};
use crate::lint::subject::Subject;
use crate::lint::{Example, Rule, Severity};
use crate::{Plan, Status};

pub(super) const RULE: Rule = Rule {
    id: "catch-all-error",
    severity: Severity::Warning,
    summary: "A tool that runs once has a `result.errors` rule that does not look at what the error says.",
    rationale: "An error that a rule names counts as proof that the write did nothing. Such a rule says that of \
        every failure, so a write that failed after doing its work would run again.",
    remedy: "Match the `text` or `result` of the errors that the server gives before it acts, or give the rule \
        `status: OUTCOME_UNKNOWN`.",
    example: Example::of(r#"[{"name": "refund"}]"#).under(
        "\
tools:
  refund:
    effect: write
    result:
      errors:
        - {when: is_error, status: UNAVAILABLE}",
    ),
    check: Check::Catalog(check),
};

fn check<'a>(subject: &Subject<'a>) -> Vec<Flaw<'a>> {
    let flaw = |plan: &'a Plan| {
        let error = plan.rules().flat_map(|rules| &rules.errors).find(|error| is_catch_all(error))?;
        let message = format!(
            "`when: {}` takes any failure as proof that nothing was done, so a retry could do it twice",
            error.rule.expr.source()
        );
        Some(subject.flaw(plan, "/result/errors", message))
    };
    subject.callable().filter(|plan| plan.repeat() == Repeat::Once).filter_map(flaw).collect()
}

fn is_catch_all(error: &ErrorRule) -> bool {
    let mut failed = Scope::default();
    failed.set_bool("is_error", true);
    let spares_failures = matches!(error.rule.expr.holds(&failed), Ok(false));
    error.status != Status::OutcomeUnknown && !error.reads_the_error() && !spares_failures
}
