use foldhash::HashSet;
use stipule_json::pointer::child;

use crate::Plan;
use crate::lint::prerequisites::{reachable, sources};
use crate::lint::rule::{Check, Flaw};
use crate::lint::subject::Subject;
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "prerequisite-cycle",
    severity: Severity::Error,
    summary: "Tools require each other's facts, so none of them can go first.",
    rationale: "A task starts with no facts. Every tool on the cycle is refused for ever, and so is every \
        tool that waits for one of them.",
    remedy: "Drop one requirement, give it a `when`, or let a tool outside the cycle establish one of \
        the facts.",
    example: Example::of(r#"[{"name": "get_order"}, {"name": "refund"}]"#).under(
        "\
tools:
  get_order: {effect: read, requires: {payout: any}, establishes: {order: {}}}
  refund: {effect: write, requires: {order: any}, establishes: {payout: {}}}",
    ),
    check: Check::Catalog(check),
};

fn check<'a>(subject: &Subject<'a>) -> Vec<Flaw<'a>> {
    let plans: Vec<&Plan> = subject.callable().collect();
    let sources = sources(plans.iter().copied());
    // A fact with no source at all is another rule's finding.
    let reached = reachable(&plans, |fact| !sources.contains_key(fact));
    let awaited = |plan: &'a Plan| {
        let mut missing = plan.always_required().filter(|fact| !reached.contains(fact));
        missing.find_map(|fact| Some(Wait { plan, fact, source: sources.get(fact)? }))
    };
    let mut visited = HashSet::default();
    let cycles = plans.iter().filter_map(|start| {
        let waits = std::iter::successors(awaited(start), |wait| awaited(wait.source));
        let trail: Vec<Wait<'a>> = waits.take_while(|wait| visited.insert(wait.plan.name())).collect();
        let end = trail.last()?.source.name();
        let cycle = trail.get(trail.iter().position(|wait| wait.plan.name() == end)?..)?;
        let steps =
            cycle.iter().map(|wait| format!("requires `{}` from `{}`", wait.fact, wait.source.name()));
        let message = format!("it can never run: it {}", steps.collect::<Vec<_>>().join(", which "));
        cycle.first().map(|first| subject.flaw(first.plan, &child("/requires", first.fact), message))
    });
    cycles.collect()
}

struct Wait<'a> {
    plan: &'a Plan,
    fact: &'a str,
    source: &'a Plan,
}
