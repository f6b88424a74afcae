use stipule_json::pointer::child;

use crate::lint::prerequisites::sources;
use crate::lint::prose::listed;
use crate::lint::rule::{Check, Flaw};
use crate::lint::subject::Subject;
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "unobtainable-fact",
    severity: Severity::Error,
    summary: "A tool needs a fact that no exposed tool establishes.",
    rationale: "The model has no way to meet the requirement, so every call that depends on it is refused. \
        This covers `requires`, and a `from` that lists only such facts.",
    remedy: "Expose a tool that establishes the fact, or derive one from the hidden tool.",
    example: Example::of(r#"[{"name": "get_order"}, {"name": "refund"}]"#).under(
        "\
tools:
  get_order: {effect: read, expose: false, establishes: {order: {}}}
  refund: {effect: write, requires: {order: any}}",
    ),
    check: Check::Catalog(check),
};

fn check<'a>(subject: &Subject<'a>) -> Vec<Flaw<'a>> {
    let (declared, sources) = (subject.declared_facts(), sources(subject.callable()));
    let is_unobtainable = |fact: &String| declared.contains(&**fact) && !sources.contains_key(&**fact);
    let mut flaws = Vec::new();
    for (plan, rules) in subject.callable().flat_map(|plan| plan.rules().map(move |rules| (plan, rules))) {
        for fact in rules.requires.iter().map(|rule| &rule.fact).filter(|fact| is_unobtainable(fact)) {
            let message = format!("it requires `{fact}`, which no exposed tool establishes");
            flaws.push(subject.flaw(plan, &child("/requires", fact), message));
        }
        for rule in &rules.provenance {
            if !rule.user && !rule.results && !rule.facts.is_empty() && rule.facts.iter().all(is_unobtainable)
            {
                let message = format!(
                    "`{}` lists only {}, which no exposed tool establishes",
                    rule.id,
                    listed(&rule.facts)
                );
                flaws.push(subject.flaw(plan, "/args", message));
            }
        }
    }
    flaws
}
