use serde_json::{Value, json};
use stipule_json::{Raw, pointer::child};

use crate::Plan;
use crate::expr::{Expr, Scope};
use crate::lint::prerequisites::{established_by, reachable};
use crate::lint::prose::listed;
use crate::lint::rule::{Check, Flaw};
use crate::lint::subject::Subject;
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "unreachable-outcome",
    severity: Severity::Error,
    summary: "An outcome cannot reach `done` with its own tools.",
    rationale: "Only an outcome's own tools run until it is done, so a task that is given it is stuck. \
        Facts that an earlier outcome might leave behind do not count, since a controller chooses \
        the order.",
    remedy: "Add the tools that establish what `done` reads, and the tools that those require.",
    example: Example::of(r#"[{"name": "get_order"}, {"name": "refund"}]"#).under(
        "\
tools:
  get_order: {effect: read, establishes: {order: {}}}
  refund: {effect: write, requires: {order: any}, establishes: {payout: {}}}
outcomes:
  refunded: {tools: [refund], done: size(facts.payout) > 0}",
    ),
    check: Check::Catalog(check),
};

fn check<'a>(subject: &Subject<'a>) -> Vec<Flaw<'a>> {
    let declared = subject.declared_facts();
    let flaws = subject.catalog.outcomes.iter().filter_map(|(name, outcome)| {
        let (done, reads) = outcome.done.as_ref()?;
        let plans = outcome.tools.iter().filter_map(|tool| subject.catalog.plan(tool));
        let plans: Vec<&Plan> = plans.map(|plan| &**plan).filter(|plan| plan.is_listed()).collect();
        let reached = reachable(&plans, |fact| !declared.contains(fact));
        let read = reads.facts.iter().map(String::as_str);
        let missing: Vec<&str> =
            read.filter(|fact| declared.contains(fact) && !reached.contains(fact)).collect();
        let is_all_it_reads = missing.len() == reads.facts.len() && reads.variables.len() == 1;
        let fact = missing.first().filter(|_| !holds_without(done, &missing).unwrap_or(!is_all_it_reads))?;

        let reason = match plans.iter().find(|plan| established_by(plan).any(|own| own == *fact)) {
            Some(source) => {
                let unmet = listed(source.always_required().filter(|fact| !reached.contains(fact)));
                format!(
                    "`{}` establishes `{fact}` but requires {unmet}, which its tools cannot supply",
                    source.name()
                )
            }
            None => format!("none of its exposed tools establishes `{fact}`"),
        };
        let message = format!("outcome `{name}` can never be done: {reason}");
        Some(Flaw { tool: None, at: child("/outcomes", name), message })
    });
    flaws.collect()
}

/// The other facts are left out, so reading one is an error, which CEL's `&&` and `||` treat as "not known".
fn holds_without(done: &Expr, missing: &[&str]) -> Option<bool> {
    let mut scope = Scope::default();
    scope.set_json("facts", Raw::of(&missing.iter().map(|fact| (*fact, json!({}))).collect::<Value>()));
    done.holds(&scope).ok()
}
