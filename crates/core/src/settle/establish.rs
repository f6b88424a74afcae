//! `establishes`: the facts that a result shows, and those that it fails to show again.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashSet;
use stipule_json::{Json, Raw};

use super::meaning::Breach;
use crate::contract::file::Effect;
use crate::contract::rules::Establish;
use crate::dispatch::{Call, Ticket};
use crate::expr::{EvalError, Expr, Keys, Scope, key_text};
use crate::state::readings::{self, Listing, Silence};
use crate::state::tokens::Tokens;
use crate::state::{Fact, Txn, facts, keys};
use crate::{Receipt, Status, Time, ToolResult, Verdict};

/// A value that no rule reads is kept up to this size, for people to see.
const MAX_UNREAD_VALUE: usize = 4096;

/// How many keys that it has never shown one failed read leaves a row for.
const MAX_TOMBSTONES: usize = 32;

/// What a run adds to its task, and takes from it.
#[derive(Default)]
pub(super) struct Findings {
    pub facts: Vec<Fact>,
    /// Each kind of fact that it was asked about and did not show, with the key.
    withdrawn: BTreeMap<(String, String), Silence>,
    /// Each kind of fact that it read without naming the keys.
    listed: BTreeMap<String, Silence>,
    pub tokens: Option<Tokens>,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        !self.bears_on_facts() && self.tokens.is_none()
    }

    pub fn bears_on_facts(&self) -> bool {
        !(self.facts.is_empty() && self.withdrawn.is_empty() && self.listed.is_empty())
    }

    /// Its own facts count only if it is `in_time`: a write that was settled meanwhile no longer held its resources.
    pub fn store(&self, txn: &mut Txn<'_>, call: &Call, ticket: &Ticket, in_time: bool) {
        let task = call.session.key();
        let mut facts = Cow::Borrowed(if in_time { self.facts.as_slice() } else { &[] });
        for (fact, silence) in &self.listed {
            let listing = Listing { call: &digest_of_read(call, ticket), fact, silence: *silence };
            listing.replace(txn, task, facts.to_mut(), ticket.seen.unwrap_or(0));
        }
        facts.iter().for_each(|fact| readings::establish(txn, task, fact, ticket.seen));
        for (position, ((name, key), silence)) in self.withdrawn.iter().enumerate() {
            if position < MAX_TOMBSTONES || txn.version(&keys::fact(task, name, key)) > 0 {
                readings::withdraw(txn, task, name, key, *silence);
            }
        }
        if let Some(tokens) = &self.tokens {
            let row = keys::result_tokens(task, &call.origin().entry, &tokens.digest());
            txn.put(row, tokens, Some(txn.now + facts::MAX_AGE));
        }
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
                }
                if call.effect() == Effect::Read {
                    findings.note_read(call, rule, scope, status, shown.is_empty());
                }
                facts.extend(shown.into_iter().map(|fact| Fact { by_error: status.is_error(), ..fact }));
            }
        }
        // Of two facts with one key, the later stands.
        let mut keys = HashSet::default();
        let mut stands: Vec<bool> =
            facts.iter().rev().map(|fact| keys.insert((&*fact.name, &*fact.key))).collect();
        findings.withdrawn.retain(|(name, key), _| !keys.contains(&(name, key)));
        facts.retain(|_| stands.pop().unwrap_or_default());
        Ok(Self { facts, ..findings })
    }

    /// For a read that failed, in whatever way: what it was asked about is no longer known.
    pub fn withdraw_unconfirmed(&mut self, call: &Call, ticket: &Ticket, status: Status) {
        for (rules, scope) in call.plan.rules().zip(&ticket.scopes) {
            for rule in &rules.establishes {
                self.note_read(call, rule, scope, status, true);
            }
        }
        for fact in &self.facts {
            self.withdrawn.remove(&(fact.name.clone(), fact.key.clone()));
        }
    }

    /// Notes what a read with this status was about, so that what it did not show again is ended.
    fn note_read(
        &mut self,
        call: &Call,
        rule: &Establish,
        scope: &Scope,
        status: Status,
        shows_nothing: bool,
    ) {
        // A call that its arguments alone rule out was never a read of this fact.
        if rule
            .when
            .as_ref()
            .is_some_and(|when| !reads_result(when) && matches!(when.holds(scope), Ok(false)))
        {
            return;
        }
        let mut silence = Silence::from(status);
        let mut keys = Vec::new();
        match rule.key.as_ref().filter(|key| rule.each.is_none() && !reads_result(key)) {
            // A look at a part leaves the whole as seen, unless a rule goes by a value that it may contradict.
            Some(_) if silence == Silence::Partial && !call.catalog.fact_use(&rule.fact).is_read => {}
            Some(key) if shows_nothing => {
                keys.extend(key.keys(scope).iter().flat_map(Keys::as_slice).cloned())
            }
            Some(_) => {}
            None => {
                self.listed.insert(rule.fact.clone(), silence);
                // The result would have said which keys it was about. Any value that it was given may be one.
                if shows_nothing && rule.key.is_some() && (status.is_error() || rule.each.is_none()) {
                    gather_scalars(&call.arguments.tree().unwrap_or_default(), &mut keys);
                    silence = Silence::Failed;
                }
            }
        }
        self.withdrawn.extend(keys.into_iter().map(|key| ((rule.fact.clone(), key), silence)));
    }
}

/// The same for two reads that ask their server the same thing, by whichever name and with whichever defaults spelt out.
fn digest_of_read(call: &Call, ticket: &Ticket) -> String {
    let mut arguments = ticket.arguments.tree().unwrap_or_default();
    for bind in call.plan.rules().flat_map(|rules| &rules.binds).filter(|bind| bind.is_volatile()) {
        arguments.remove(&bind.argument);
    }
    call.plan.levels.last().inspect(|level| level.schema.fill_defaults(&mut arguments));
    crate::digest::digest(&[&call.origin().name, call.plan.definition().name(), &arguments.canonical()])
}

fn gather_scalars(value: &Json<'_>, found: &mut Vec<String>) {
    match value {
        Json::Null | Json::Bool(_) => {}
        Json::Array(items) => items.iter().for_each(|item| gather_scalars(item, found)),
        Json::Object(members) => members.iter().for_each(|(_, member)| gather_scalars(member, found)),
        scalar => found.push(key_text(scalar.clone())),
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
            (Vec::with_capacity(items.len()), scope.for_items(), ticket.receipt(call));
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
        let resource = |key| keys::resource(&self.fact, key);
        let held = |resources: &[String]| {
            resources.contains(&resource(Some(key))) || resources.contains(&resource(None))
        };
        let seen = ticket.seen.filter(|_| !ticket.write.as_ref().is_some_and(|write| held(&write.resources)));
        let is_read = call.effect() == Effect::Read;
        // A slow read may have seen the world as it was when it began.
        let at = if is_read { call.began } else { now };
        Fact {
            seen,
            bound: ticket.bound.clone(),
            live_until: self.ttl.map(|ttl| at + ttl),
            basis: call.catalog.basis(&call.plan, self).cloned(),
            epoch: ticket.epoch,
            is_event: !is_read || self.key.is_none(),
            ..Fact::new(&self.fact, key.to_owned(), value, call.plan.name(), receipt.clone(), at)
        }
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
