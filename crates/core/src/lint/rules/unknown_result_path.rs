use foldhash::HashMap;
use stipule_schema::{Schema, Step, did_you_mean};

use crate::contract::rules::{Establish, Reconcile, Returns, Rules};
use crate::expr::{Expr, Reference};
use crate::lint::prose::listed;
use crate::lint::rule::{Check, Flaw};
use crate::lint::subject::Subject;
use crate::lint::{Example, Rule, Severity};
use crate::{Plan, RuleId};

pub(super) const RULE: Rule = Rule {
    id: "unknown-result-path",
    severity: Severity::Error,
    summary: "An expression reads a member that the output schema does not have.",
    rationale: "A rule that cannot be evaluated refuses the call. Paths are followed from `result`, from \
        `item`, and from a required fact back to the results that establish it. `result.errors` \
        and a server's `defaults` are left alone, since they see results of other shapes.",
    remedy: "Correct the path.",
    example: Example::of(
        r#"[{
  "name": "find_orders",
  "outputSchema": {"properties": {"orders": {"items": {"properties": {"id": {}}}}}}
}]"#,
    )
    .under(
        "\
tools:
  find_orders:
    effect: read
    establishes:
      order: {each: result.orders, key: item.order_id}",
    ),
    check: Check::Catalog(check),
};

fn check<'a>(subject: &Subject<'a>) -> Vec<Flaw<'a>> {
    let facts = fact_origins(subject);
    let mut flaws = Vec::new();
    for plan in subject.catalog.plans() {
        let Some(rules) = plan.rules().next() else { continue };
        for Reading { rule, expr, result, item } in readings(plan, rules, subject) {
            let place = rules.listed.iter().find(|(id, _)| Some(id) == rule).map(|(_, at)| at);
            if place.is_some_and(|at| at.starts_with("/servers/")) {
                continue;
            }
            for reference in expr.references() {
                let origins = match reference.variable.as_str() {
                    "result" => std::slice::from_ref(&result),
                    "item" => std::slice::from_ref(&item),
                    fact => facts.get(fact).map(Vec::as_slice).unwrap_or_default(),
                };
                let Some(message) = dead_end(origins, reference) else { continue };
                let flaw = subject.flaw(plan, "", message);
                flaws.push(Flaw { at: place.cloned().unwrap_or(flaw.at), ..flaw });
            }
        }
    }
    flaws
}

/// A place in the results that an output schema describes.
#[derive(Clone)]
struct Origin<'a> {
    schema: &'a Schema,
    path: Vec<Step>,
}

/// An expression, and what its variables stand for where that is known.
struct Reading<'a> {
    rule: Option<&'a RuleId>,
    expr: &'a Expr,
    result: Option<Origin<'a>>,
    item: Option<Origin<'a>>,
}

impl<'a> Origin<'a> {
    /// What a tool's own rules see as `result`, unless a tool that it calls projects it.
    fn result(plan: &'a Plan) -> Option<Self> {
        let is_raw = plan.rules().skip(1).all(|rules| rules.returns.is_none());
        Some(Self { schema: plan.output.as_deref().filter(|_| is_raw)?, path: Vec::new() })
    }

    fn below(&self, names: &[String]) -> Self {
        let path = self.path.iter().cloned().chain(names.iter().cloned().map(Step::Member));
        Self { schema: self.schema, path: path.collect() }
    }

    /// Where `expr` leads, if it is nothing but a path from `variable`, which stands here.
    fn follow(&self, variable: &str, expr: &Expr) -> Option<Self> {
        let [Reference { path, .. }] = expr.references() else { return None };
        let names = [variable].into_iter().chain(path.iter().map(String::as_str));
        expr.source().split('.').eq(names).then(|| self.below(path))
    }

    fn item(&self, rule: &Establish) -> Option<Self> {
        let mut item = self.follow("result", rule.each.as_ref()?)?;
        item.path.push(Step::Items);
        Some(item)
    }

    fn fact(&self, rule: &Establish) -> Option<Self> {
        match (&rule.value, &rule.each) {
            (Some(value), _) => {
                self.follow("result", value).or_else(|| self.item(rule)?.follow("item", value))
            }
            (None, Some(_)) => self.item(rule),
            (None, None) => Some(self.clone()),
        }
    }
}

fn fact_origins<'a>(subject: &Subject<'a>) -> HashMap<&'a str, Vec<Option<Origin<'a>>>> {
    let mut origins: HashMap<_, Vec<_>> = HashMap::default();
    for plan in subject.catalog.plans() {
        for rule in plan.rules().take(1).flat_map(|rules| &rules.establishes) {
            let result =
                Origin::result(plan).filter(|_| !rule.statuses.iter().any(|status| status.is_error()));
            origins.entry(rule.fact.as_str()).or_default().push(result.and_then(|result| result.fact(rule)));
        }
    }
    origins
}

fn readings<'a>(plan: &'a Plan, rules: &'a Rules, subject: &Subject<'a>) -> Vec<Reading<'a>> {
    let result = Origin::result(plan);
    let reading = |rule, expr| Reading { rule: Some(rule), expr, result: result.clone(), item: None };
    let whole = [&rules.empty, &rules.partial, &rules.key, &rules.approve].into_iter().flatten();
    let whole = whole
        .chain(rules.ensures.iter().map(|(rule, _)| rule))
        .chain(rules.binds.iter().map(|bind| &bind.rule))
        .chain(rules.checks.iter().map(|check| &check.rule));
    let mut readings: Vec<_> = whole.map(|rule| reading(&rule.id, &rule.expr)).collect();
    for check in &rules.checks {
        readings.extend(check.message.expressions().map(|expr| reading(&check.rule.id, expr)));
    }
    for rule in rules.requires.iter().chain(&rules.changes) {
        readings.extend(rule.keys.iter().chain(&rule.when).map(|expr| reading(&rule.id, expr)));
    }
    match &rules.returns {
        Some(Returns::Value(rule)) => readings.push(reading(&rule.id, &rule.expr)),
        Some(Returns::Members(id, members)) => {
            readings.extend(members.iter().map(|(_, expr)| reading(id, expr)))
        }
        None => {}
    }
    for rule in &rules.establishes {
        let item = result.as_ref().and_then(|result| result.item(rule));
        let exprs = [&rule.each, &rule.key, &rule.value, &rule.when].into_iter().flatten();
        readings.extend(exprs.map(|expr| Reading { item: item.clone(), ..reading(&rule.id, expr) }));
    }
    if let Some(Reconcile::Probe(probe)) = &rules.reconcile {
        let result = subject.plan(&probe.tool).and_then(Origin::result);
        readings.push(Reading { rule: None, expr: &probe.done, result, item: None });
    }
    readings
}

/// Says what is wrong, if the path fails in every one of `origins`.
fn dead_end(origins: &[Option<Origin<'_>>], Reference { variable, path }: &Reference) -> Option<String> {
    let mut complaints = origins.iter().map(|origin| {
        // An origin that is itself a dead end is reported where it is written.
        let origin = origin.as_ref().filter(|origin| origin.schema.dead_end(&origin.path).is_none())?;
        let target = origin.below(path);
        let (name, known) = target.schema.dead_end(&target.path)?;
        let help = match did_you_mean(name, known.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("it has {}", listed(known)),
        };
        Some(format!("`{variable}.{}`: the output schema has no `{name}` there; {help}", path.join(".")))
    });
    let first = complaints.next()??;
    complaints.all(|complaint| complaint.is_some()).then_some(first)
}
