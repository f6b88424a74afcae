//! `establishes`: the facts that a result shows, and those that it fails to show again.

use foldhash::HashSet;
use stipule_json::Raw;

use super::meaning::Breach;
use crate::contract::file::Effect;
use crate::contract::rules::Establish;
use crate::dispatch::{Call, Ticket};
use crate::expr::{EvalError, Expr, Keys, Scope};
use crate::state::Fact;
use crate::state::tokens::Tokens;
use crate::{Receipt, Status, Time, ToolResult, Verdict};

/// A value that no rule reads is kept up to this size, for people to see.
const MAX_UNREAD_VALUE: usize = 4096;

/// What a run adds to its task, and takes from it.
#[derive(Default)]
pub(super) struct Findings {
    pub facts: Vec<Fact>,
    /// Each kind of fact, with a key.
    pub withdrawn: Vec<(String, String)>,
    pub tokens: Option<Tokens>,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.facts.is_empty() && self.withdrawn.is_empty() && self.tokens.is_none()
    }

    /// `seen` has what each level saw, innermost first.
    pub fn gather(
        call: &Call,
        ticket: &Ticket,
        seen: &[(Scope, ToolResult, Status)],
        verdict: &mut Verdict,
        now: Time,
    ) -> Result<Self, Breach> {
        let mut findings = Self::default();
        let mut facts = Vec::new();
        for (rules, (scope, result, status)) in
            call.plan.rules().rev().zip(seen).filter(|_| call.dry_run.is_none())
        {
            let status = if verdict.status.is_error() { verdict.status } else { *status };
            for rule in &rules.establishes {
                let mut shown = Vec::new();
                if rule.is_met_by(status) {
                    shown = rule
                        .show(call, ticket, scope, &|| Some(result.value()), now)
                        .map_err(Breach::of(&rule.id))?;
                }
                if !shown.is_empty() {
                    verdict.rules.push(rule.id.clone());
                } else if call.effect() == Effect::Read && status != Status::Partial {
                    findings.withdraw(rule, scope);
                }
                facts.extend(shown.into_iter().map(|fact| Fact { by_error: status.is_error(), ..fact }));
            }
        }
        // Of two facts with one key, the later stands.
        let mut keys = HashSet::default();
        let mut stands: Vec<bool> =
            facts.iter().rev().map(|fact| keys.insert((&*fact.name, &*fact.key))).collect();
        findings.withdrawn.retain(|(name, key)| !keys.contains(&(name, key)));
        facts.retain(|_| stands.pop().unwrap_or_default());
        Ok(Self { facts, ..findings })
    }

    /// For a read that failed, in whatever way: what it was asked about is no longer known.
    pub fn withdraw_unconfirmed(&mut self, call: &Call, ticket: &Ticket) {
        for (rules, scope) in call.plan.rules().zip(&ticket.scopes) {
            rules.establishes.iter().for_each(|rule| self.withdraw(rule, scope));
        }
        self.withdrawn.sort_unstable();
        self.withdrawn.dedup();
        self.withdrawn
            .retain(|(name, key)| !self.facts.iter().any(|fact| fact.name == *name && fact.key == *key));
    }

    fn withdraw(&mut self, rule: &Establish, scope: &Scope) {
        // A call that its arguments alone rule out was never a read of this fact.
        let is_beside_the_point = rule
            .when
            .as_ref()
            .is_some_and(|when| !reads_result(when) && matches!(when.holds(scope), Ok(false)));
        if let (None, Some(Ok(keys)), false) =
            (&rule.each, rule.key.as_ref().map(|key| key.keys(scope)), is_beside_the_point)
        {
            self.withdrawn.extend(keys.as_slice().iter().map(|key| (rule.fact.clone(), key.clone())));
        }
    }
}

fn reads_result(expr: &Expr) -> bool {
    ["result", "text", "is_error", "item"].into_iter().any(|variable| expr.reads(variable))
}

impl Establish {
    fn is_met_by(&self, status: Status) -> bool {
        self.statuses.contains(&status)
            || (status == Status::Partial && self.each.is_some() && self.statuses.contains(&Status::Ok))
    }

    /// The facts that it establishes in `scope`. `result` gives the default value.
    fn show(
        &self,
        call: &Call,
        ticket: &Ticket,
        scope: &Scope,
        result: &dyn Fn() -> Option<Raw>,
        now: Time,
    ) -> Result<Vec<Fact>, EvalError> {
        let holds = |scope: &Scope| self.when.as_ref().map_or(Ok(true), |when| when.holds(scope));
        // A condition that is not about the item may be what makes `each` safe to evaluate.
        if self.when.as_ref().is_some_and(|when| !when.reads("item")) && !holds(scope)? {
            return Ok(Vec::new());
        }
        let items = self.each.as_ref().map_or(Ok(vec![None]), |each| {
            each.items(scope).map(|items| items.into_iter().map(Some).collect())
        })?;
        let (mut facts, mut scope, receipt) =
            (Vec::with_capacity(items.len()), scope.clone(), ticket.receipt(call));
        for (index, item) in items.into_iter().enumerate() {
            if let Some(item) = &item {
                scope.set_json("item", item.clone());
                if !holds(&scope)? {
                    continue;
                }
            }
            let keys = match &self.key {
                Some(key) => key.keys(&scope)?,
                None if item.is_some() => Keys::One(format!("{receipt}.{index}")),
                None => Keys::One(receipt.0.clone()),
            };
            let value =
                self.value.as_ref().map(|value| value.json(&scope)).transpose()?.or(item).or_else(result);
            facts.extend(
                keys.as_slice().iter().map(|key| self.fact(call, ticket, &receipt, key, value.clone(), now)),
            );
        }
        Ok(facts)
    }

    fn fact(
        &self,
        call: &Call,
        ticket: &Ticket,
        receipt: &Receipt,
        key: &str,
        value: Option<Raw>,
        now: Time,
    ) -> Fact {
        let value = value.filter(|value| {
            value.json().len() <= MAX_UNREAD_VALUE || call.catalog.fact_use(&self.fact).is_read
        });
        // A write had its resource to itself until it closed. Any other fact is as old as the call.
        let resource = |key| crate::state::keys::resource(&self.fact, key);
        let held = |resources: &[String]| {
            resources.contains(&resource(Some(key))) || resources.contains(&resource(None))
        };
        let seen = ticket.seen.filter(|_| !ticket.write.as_ref().is_some_and(|write| held(&write.resources)));
        let fact = Fact::new(&self.fact, key.to_owned(), value, call.plan.name(), receipt.clone(), now);
        Fact { seen, bound: ticket.bound.clone(), live_until: self.ttl.map(|ttl| now + ttl), ..fact }
    }
}

/// What a write establishes if it turns out to be done with no usable result. Where that cannot be
/// told from its arguments, a fact with no value stands in, so that a tally fails closed.
pub(crate) fn presumed_facts(call: &Call, ticket: &Ticket, now: Time) -> Vec<Fact> {
    let rules = call
        .plan
        .rules()
        .zip(&ticket.scopes)
        .flat_map(|(rules, scope)| rules.establishes.iter().map(move |rule| (rule, scope)));
    let facts = rules.filter(|(rule, _)| rule.is_met_by(Status::Ok)).flat_map(|(rule, scope)| {
        rule.show(call, ticket, scope, &|| None, now).unwrap_or_else(|_| {
            let value = rule.value.as_ref().and_then(|value| value.json(scope).ok());
            let receipt = ticket.receipt(call);
            vec![rule.fact(call, ticket, &receipt, &receipt.0, value, now)]
        })
    });
    let is_doubtful = call.plan.rules().any(|rules| !rules.ensures.is_empty());
    facts.map(|fact| Fact { is_doubtful, ..fact }).collect()
}
