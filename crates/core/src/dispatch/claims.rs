//! Which earlier calls this one repeats, whose turn it is, and the claim that settles both.

use std::time::Duration;

use stipule_json::{Raw, pointer};
use stipule_schema::{Problem, clipped};

use super::evidence::{lacks_evidence, needs_evidence};
use super::{Dispatch, Flow, Force, Input, REPEAT_OF, Stop, unevaluable};
use crate::catalog::Level;
use crate::contract::file::Effect;
use crate::contract::rules::{Reconcile, Rule};
use crate::expr::Scope;
use crate::state::locks::{self, Access};
use crate::state::writes::{self, Done};
use crate::state::{Fact, Key, LEASE, OpenWrite, Proposal, Txn, keys, limits};
use crate::time::{DAY, HOUR};
use crate::{Answer, RuleId, Stage, Status, ToolResult, Verdict};

/// The largest arguments that are kept for a person to see while a write is open.
const MAX_SHOWN_ARGUMENTS: usize = 64 << 10;
const MAX_SHOWN_FACTS: usize = 10;
const MAX_SHOWN_VALUE: usize = 2000;
/// How much of an earlier result `ALREADY_DONE` quotes.
const MAX_QUOTED_RESULT: usize = 4000;

/// One way in which a later call would be the same as this one.
pub(super) struct Claim {
    by: Sameness,
    /// Held while the call is open.
    lock: Key,
    /// Written when it is done.
    record: Key,
    window: Option<Duration>,
}

#[derive(PartialEq)]
enum Sameness {
    ContractKey(RuleId),
    ProgramKey,
    Arguments,
}

impl Claim {
    fn new(by: Sameness, record: Key, window: Option<Duration>) -> Self {
        Self { by, lock: keys::lock(&record), record, window }
    }
}

impl Dispatch<'_, '_> {
    /// Recognises the caller's own repeat. That comes before the evidence, which the first run has usually made stale.
    pub(super) fn own_repeat(&mut self, level: &Level, depth: usize, input: &Input) -> Flow {
        let call = self.call;
        if !call.is_once() {
            return Ok(());
        }
        let first = self.claims.len();
        level.names().try_for_each(|name| self.claim_as(name, level, depth, input))?;
        (first..self.claims.len()).try_for_each(|index| self.compare(index, true))
    }

    fn claim_as(&mut self, name: &str, level: &Level, depth: usize, input: &Input) -> Flow {
        let (call, caller) = (self.call, self.call.session.caller.id.as_str());
        if let (0, Some(key)) = (depth, &call.program_key) {
            // Gateways with no contract share one state, and their servers may share a tool's name.
            let server = if call.plan.has_contract { "" } else { &call.plan.fingerprint };
            self.claims.push(Claim::new(
                Sameness::ProgramKey,
                keys::done(&["program", caller, server, name, key]),
                Some(DAY),
            ));
        }
        match &level.rules.key {
            Some(rule) if !needs_evidence(level, &rule.expr) => {
                self.claim_key(name, level, rule, &input.scope)?
            }
            None if call.program_key.is_none()
                && call.plan.levels.iter().skip(depth).all(|level| level.rules.key.is_none()) =>
            {
                let task = call.session.task.name().map_or(["shared", ""], |name| ["named", name]);
                let same = ["arguments", caller, name, &input.identity];
                let window = call.plan.rules().skip(depth).find_map(|rules| rules.window).unwrap_or(HOUR);
                let claim =
                    Claim::new(Sameness::Arguments, keys::done(&[&same[..], &task].concat()), Some(window));
                // A call that is still open matches in any task.
                self.claims.push(Claim { lock: keys::lock(&keys::done(&same)), ..claim });
            }
            _ => {}
        }
        Ok(())
    }

    fn claim_key(&mut self, name: &str, level: &Level, rule: &Rule, scope: &Scope) -> Flow {
        match rule.expr.keys(scope) {
            // A list is one key with several parts.
            Ok(parts) => {
                let parts: Vec<&str> =
                    ["key", name].into_iter().chain(parts.as_slice().iter().map(String::as_str)).collect();
                let sameness = Sameness::ContractKey(rule.id.clone());
                self.claims.push(Claim::new(sameness, keys::done(&parts), level.rules.window));
                Ok(())
            }
            Err(error) => self.stop(unevaluable(&rule.id, &error).into()),
        }
    }

    /// Looks for a repeat of anyone's call, now that every check has passed.
    pub(super) fn other_repeats(&mut self) -> Flow {
        let call = self.call;
        for (level, scope) in
            call.plan.levels.iter().zip(self.ticket.scopes.clone()).filter(|_| call.is_once())
        {
            if let Some(rule) = level.rules.key.as_ref().filter(|rule| needs_evidence(level, &rule.expr)) {
                level.names().try_for_each(|name| self.claim_key(name, level, rule, &scope))?;
            }
        }
        let mut latest: Option<Done> = None;
        for index in 0..self.claims.len() {
            self.compare(index, false)?;
            latest = [latest, self.done(index)].into_iter().flatten().max_by_key(|done| done.at);
        }
        match (&call.repeat_of, latest) {
            (Some(receipt), Some(done)) if done.receipt != *receipt => {
                let result = stored_result(self.txn, &done);
                self.stop(self.already_done(&done, &Sameness::Arguments, result))
            }
            (Some(_), None) => {
                let problem = Problem::at(
                    pointer::child("", REPEAT_OF),
                    "there is no such call to repeat; leave it out",
                );
                self.stop(
                    Verdict::new(Status::InvalidArgument, Stage::Dispatch).with_problems([problem]).into(),
                )
            }
            _ => Ok(()),
        }
    }

    /// The finished call under a claim, unless its task has since changed what it changed.
    fn done(&mut self, index: usize) -> Option<Done> {
        let claim = self.claims.get(index)?;
        let stored = self.txn.get::<Done>(&claim.record)?;
        let is_undone = claim.by == Sameness::Arguments
            && stored.value.undone_by.iter().map(|marker| self.txn.version(marker)).max()
                > Some(stored.version);
        (!is_undone).then_some(stored.value)
    }

    /// Stops if a claim is taken. With `only_own`, another caller's is left until the checks have passed.
    fn compare(&mut self, index: usize, only_own: bool) -> Flow {
        let done = self.done(index);
        let (call, Some(claim)) = (self.call, self.claims.get(index)) else { return Ok(()) };
        let open = locks::blocker(self.txn, &claim.lock, Access::Exclusive)?;
        let earlier = open
            .as_ref()
            .map(|open| (&open.caller, &open.identity))
            .or(done.as_ref().map(|done| (&done.caller, &done.identity)));
        let Some((caller, identity)) = earlier else { return Ok(()) };
        let (is_own, is_same) = (*caller == call.session.caller.id, *identity == call.top.identity);
        if only_own && !is_own {
            return Ok(());
        }
        if claim.by == Sameness::ProgramKey && !is_same {
            let verdict = Verdict::refusal(
                Status::InvalidArgument,
                "This idempotency key was used with other arguments.",
            );
            return self.stop(verdict.advising("Use a new key for a new call.").into());
        }
        match (open, done) {
            (Some(mut open), _) => {
                // A repeat from another task must find it done as well, though finished calls do not match across tasks.
                if claim.by == Sameness::Arguments && self.force == Force::Contract {
                    writes::join(self.txn, &mut open, &claim.record, claim.window);
                }
                self.yield_to(open, is_own && is_same, !is_own)
            }
            // A receipt that has not been spent is judged once every level's is known.
            (_, Some(done))
                if claim.by == Sameness::Arguments
                    && call.repeat_of.is_some()
                    && done.repeat_of != call.repeat_of =>
            {
                Ok(())
            }
            (_, Some(done)) => {
                let result = stored_result(self.txn, &done);
                self.stop(self.already_done(&done, &claim.by, result))
            }
            (None, None) => Ok(()),
        }
    }

    fn already_done(&self, done: &Done, by: &Sameness, result: Option<ToolResult>) -> Stop {
        let rule = if let Sameness::ContractKey(rule) = by {
            rule.clone()
        } else {
            format!("{}.repeat", self.call.plan.name()).into()
        };
        if done.caller != self.call.session.caller.id {
            return Verdict::refusal(
                Status::AlreadyDone,
                "It has been done already, and can be done only once.",
            )
            .by(&rule)
            .into();
        }
        if let (Sameness::ProgramKey, Some(result)) = (by, &result) {
            let verdict = result.verdict().unwrap_or_else(|| Verdict::new(Status::Ok, Stage::Result));
            return Stop::Answer(Answer::carrying(
                result.clone(),
                Verdict { replayed: true, receipt: Some(done.receipt.clone()), ..verdict },
            ));
        }
        let again = match by {
            Sameness::Arguments => format!(
                "Only if the user wants it done a second time, call again with {REPEAT_OF}: \"{}\".",
                done.receipt
            ),
            _ => "It cannot be done again.".to_owned(),
        };
        let earlier = match result {
            Some(result) => format!("Its result was:\n{}", clipped(&result.shown(), MAX_QUOTED_RESULT)),
            None => "Its result is not on record.".to_owned(),
        };
        let verdict = Verdict::refusal(
            Status::AlreadyDone,
            format!("It was done {} (receipt {}).", done.at.ago(self.txn.now), done.receipt),
        );
        Verdict {
            receipt: Some(done.receipt.clone()),
            ..verdict.by(&rule).advising(format!("{again} {earlier}"))
        }
        .into()
    }

    /// Waits for writes that share a resource or a tally with this one, so that it is checked on what they leave.
    pub(super) fn take_turn(&mut self, level: &Level, scope: &Scope) -> Flow {
        let call = self.call;
        if call.effect() == Effect::Read {
            return Ok(());
        }
        for change in &level.rules.changes {
            let keys = match change.evaluate(scope) {
                Ok(None) => continue,
                Ok(Some(keys)) => keys,
                // What it changes cannot be told, so it may change any.
                Err(_)
                    if change
                        .keys
                        .iter()
                        .chain(&change.when)
                        .any(|expr| lacks_evidence(level, expr, scope)) =>
                {
                    None
                }
                Err(error) => self.stop(unevaluable(&change.id, &error).into()).map(|()| None)?,
            };
            let kind = keys::lock(&keys::resource(&change.fact, None));
            match &keys {
                None => self.locks.push((kind, Access::Exclusive)),
                Some(_) if call.catalog.fact_use(&change.fact).changes_wholesale => {
                    self.locks.push((kind, Access::Shared))
                }
                Some(_) => {}
            }
            for key in keys.map_or(vec![None], |keys| keys.as_slice().iter().cloned().map(Some).collect()) {
                self.locks
                    .push((keys::lock(&keys::resource(&change.fact, key.as_deref())), Access::Exclusive));
                self.changes.push((change.fact.clone(), key));
            }
            self.ticket.applied.push(change.id.clone());
        }
        let tallied = level
            .rules
            .establishes
            .iter()
            .map(|rule| &rule.fact)
            .filter(|fact| call.catalog.fact_use(fact).is_tallied);
        let tallies = tallied
            .map(|fact| (fact, Access::Shared))
            .chain(level.rules.reads.facts.iter().map(|fact| (fact, Access::Exclusive)));
        self.locks.extend(
            tallies.map(|(fact, access)| (keys::lock(&keys::tally(call.session.key(), fact)), access)),
        );

        // One entry for each lock, with the strongest access that any rule wants.
        self.locks.sort_unstable_by(|a, b| b.cmp(a));
        self.locks.dedup_by(|later, first| later.0 == first.0);
        for (lock, access) in &self.locks {
            if let Some(write) = locks::blocker(self.txn, lock, *access)? {
                self.yield_to(write, false, false)?;
            }
        }
        Ok(())
    }

    /// Spends the approval, counts the call and opens the write.
    pub(super) fn claim(&mut self, approval: Option<Proposal>) -> Flow {
        let call = self.call;
        for level in &call.plan.levels {
            if let Some(rate) = &level.rules.rate {
                limits::count(self.txn, &call.session.caller.id, &level.name, rate);
            }
        }
        if let Some(approval) = &approval {
            self.txn.delete(approval.key.clone());
            self.txn.make_durable();
        }
        if self.txn.is_rehearsal() || (self.locks.is_empty() && self.claims.is_empty() && approval.is_none())
        {
            return Ok(());
        }
        let write = self.open_write(approval)?;
        if self.force == Force::Contract {
            writes::open(self.txn, &write);
            self.ticket.is_open = true;
        }
        self.ticket.write = Some(Box::new(write));
        Ok(())
    }

    fn open_write(&mut self, approval: Option<Proposal>) -> Flow<OpenWrite> {
        let (call, now) = (self.call, self.txn.now);
        let resends = call.plan.rules().any(|rules| matches!(rules.reconcile, Some(Reconcile::Resend)));
        let marker =
            |resource: &str| keys::marker(&call.session.caller.id, call.session.task.name(), resource);
        let (mut marks, mut undone_by) = (Vec::new(), Vec::new());
        for (fact, key) in &self.changes {
            let (own, all, some) = (
                marker(&keys::resource(fact, key.as_deref())),
                marker(&keys::resource(fact, None)),
                marker(fact),
            );
            let wholesale = call.catalog.fact_use(fact).changes_wholesale;
            marks.extend([Some(own.clone()), wholesale.then(|| some.clone())].into_iter().flatten());
            undone_by.extend(
                [Some(own), wholesale.then_some(if key.is_some() { all } else { some })]
                    .into_iter()
                    .flatten(),
            );
        }
        let tallies = call
            .plan
            .rules()
            .flat_map(|rules| &rules.establishes)
            .map(|rule| keys::tally(call.session.key(), &rule.fact));
        let tallies = tallies.filter(|tally| self.locks.iter().any(|(lock, _)| *lock == keys::lock(tally)));
        Ok(OpenWrite {
            receipt: call.receipt(),
            tool: call.plan.name().to_owned(),
            caller: call.session.caller.id.clone(),
            task: call.session.task.clone(),
            arguments: Some(self.ticket.arguments.clone())
                .filter(|arguments| resends || arguments.json().len() <= MAX_SHOWN_ARGUMENTS),
            evidence: self.evidence.iter().take(MAX_SHOWN_FACTS).map(shown).collect(),
            began: now,
            lease_until: now + LEASE,
            fence: 0,
            once: call.is_once(),
            identity: call.top.identity.clone(),
            resources: self
                .changes
                .iter()
                .map(|(fact, key)| keys::resource(fact, key.as_deref()))
                .chain(tallies)
                .collect(),
            claims: self.claims.iter().map(|claim| (claim.record.clone(), claim.window)).collect(),
            marks,
            undone_by: if call.effect() == Effect::Irreversible { Vec::new() } else { undone_by },
            repeat_of: call.repeat_of.clone(),
            approval,
            presumed: crate::settle::presumed_facts(call, &self.ticket, now),
            probe: self.prepare_probe()?,
            locks: self
                .locks
                .drain(..)
                .chain(self.claims.drain(..).map(|claim| (claim.lock, Access::Exclusive)))
                .collect(),
        })
    }
}

fn shown(fact: &Fact) -> Fact {
    Fact { value: fact.value.clone().filter(|value| value.json().len() <= MAX_SHOWN_VALUE), ..fact.clone() }
}

fn stored_result(txn: &mut Txn<'_>, done: &Done) -> Option<ToolResult> {
    txn.value::<Raw>(&keys::result(&done.receipt))?.as_object().map(ToolResult)
}
