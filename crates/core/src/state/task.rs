//! A task: its outcomes, what its user said, and what it may be offered.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use stipule_json::{Object, Raw};

use super::facts::{self, Facts, Standing};
use super::txn::StartAgain;
use super::{Fact, Key, Txn, keys, readings};
use crate::catalog::READ_ONLY;
use crate::contract::file::Effect;
use crate::contract::rules::Reads;
use crate::expr::Scope;
use crate::time::{DAY, MINUTE};
use crate::{Caller, Catalog, Entry, Event, Plan, Receipt, Recording, TaskId, Time};

/// A task as the store has it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    used: Time,
    /// What a controller gave this task, in place of the gate's own outcomes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outcomes: Option<Vec<String>>,
    /// The outcomes that are done, in order. They stay done when their facts go stale.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    finished: Vec<String>,
    /// How many messages the user has sent.
    #[serde(default)]
    pub turns: u64,
}

/// Which tools a task's outcomes let run.
pub(crate) enum Phase<'c> {
    Free,
    ReadOnly,
    AllDone,
    /// It was given outcomes, and they have gone with the rest of it.
    Ended,
    Working {
        name: &'c str,
        outcome: &'c crate::catalog::Outcome,
    },
}

impl Phase<'_> {
    pub fn admits(&self, plan: &Plan, effect: Effect) -> bool {
        match self {
            Self::Free => true,
            _ if plan.is_feedback() => true,
            Self::ReadOnly | Self::AllDone | Self::Ended => effect == Effect::Read,
            Self::Working { outcome, .. } => outcome.tools.iter().any(|tool| tool == plan.name()),
        }
    }
}

/// One caller's task, as a gate knows it without asking the store.
#[derive(Debug)]
pub struct Session {
    /// Whose it is.
    pub caller: Arc<Caller>,
    /// Which it is.
    pub task: TaskId,
    /// Its outcomes, unless a controller has stored others.
    pub outcomes: Arc<[String]>,
    /// Whether a controller may have stored outcomes for it, so that every call has to look.
    pub steered: bool,
    key: OnceLock<Key>,
}

impl Session {
    /// A task that starts with `outcomes`.
    pub fn new(caller: Arc<Caller>, task: TaskId, outcomes: Arc<[String]>, steered: bool) -> Self {
        Self { caller, task, outcomes, steered, key: OnceLock::new() }
    }

    /// The start of a line for the journal.
    pub fn entry(&self, event: Event, tool: &str) -> Entry {
        Entry {
            event,
            tool: tool.to_owned(),
            caller: self.caller.id.clone(),
            task: self.task.label(),
            ..Entry::default()
        }
    }

    pub(crate) fn key(&self) -> &str {
        self.key.get_or_init(|| keys::task(&self.caller.id, &self.task.label()))
    }

    pub(crate) fn facts<'a>(&'a self, catalog: &'a Catalog) -> Facts<'a> {
        Facts { task: self.key(), catalog }
    }

    /// Whether a controller has ever limited it to some outcomes.
    pub(crate) fn was_limited(&self, txn: &mut Txn<'_>) -> bool {
        txn.version(&keys::steered(self.key())) > 0
    }

    /// Loads the task's record, first clearing away a task of the same name that has ended.
    pub(crate) fn open(&self, txn: &mut Txn<'_>) -> Result<Option<Record>, StartAgain> {
        if txn.has_expired(self.key()) {
            txn.delete(self.key().to_owned());
            return Err(txn.start_again());
        }
        Ok(txn.value(self.key()))
    }

    /// Keeps the task alive, with `change` made. Its row is rewritten only if that says something new.
    pub(crate) fn update(
        &self,
        txn: &mut Txn<'_>,
        change: impl FnOnce(&mut Record),
    ) -> Result<Record, StartAgain> {
        let before = self.open(txn)?;
        let mut record = before.clone().unwrap_or_default();
        change(&mut record);
        if before.is_none_or(|before| before != record || txn.now - before.used > MINUTE) {
            record.used = txn.now;
            txn.put(self.key().to_owned(), &record, Some(txn.now + DAY));
            match record.outcomes.as_deref() {
                Some([]) => txn.delete(keys::steered(self.key())),
                Some(_) if !self.was_limited(txn) => txn.put(keys::steered(self.key()), &(), None),
                _ => {}
            }
        }
        Ok(record)
    }

    /// Keeps the task alive if it has anything to lose, and says whether it has.
    pub fn keep_alive(&self, txn: &mut Txn<'_>) -> Result<bool, StartAgain> {
        Ok(self.open(txn)?.is_some() && self.update(txn, |_| {}).map(|_| true)?)
    }

    /// Gives the task its outcomes, in order, and starts on the first.
    pub fn set_outcomes(&self, txn: &mut Txn<'_>, outcomes: &[String]) {
        let _ = self.update(txn, |record| {
            record.outcomes = Some(outcomes.to_vec());
            record.finished.clear();
        });
        txn.make_durable();
    }

    /// Notes a message of the user's, if any rule will ask.
    pub fn hear(&self, txn: &mut Txn<'_>, catalog: &Catalog, message: &str) {
        if catalog.reads_user
            && let Ok(record) = self.update(txn, |record| record.turns += 1)
        {
            txn.put(
                format!("{}{:010}", keys::messages(self.key()), record.turns),
                &message,
                Some(txn.now + facts::MAX_AGE),
            );
        }
        if catalog.contract().file.record {
            txn.journal(|| Entry {
                recording: Some(Recording::Said(message.to_owned())),
                ..self.entry(Event::Recorded, "")
            });
        }
    }

    /// Notes that the user has confirmed these values, which then count as theirs.
    pub fn confirm<'a>(&self, txn: &mut Txn<'_>, values: impl IntoIterator<Item = &'a str>) {
        if self.update(txn, |_| {}).is_ok() {
            for value in values {
                txn.put(keys::confirmed(self.key(), value), &(), Some(txn.now + facts::MAX_AGE));
            }
        }
    }

    /// Establishes a fact on the application's own word.
    pub fn assert(&self, txn: &mut Txn<'_>, name: &str, key: &str, value: &Raw, receipt: &Receipt) {
        if self.update(txn, |_| {}).is_ok() {
            let fact = Fact::new(name, key.to_owned(), Some(value.clone()), "", receipt.clone(), txn.now);
            readings::establish(txn, self.key(), &fact, None);
        }
    }

    /// What the task has established that still holds, oldest first.
    pub fn claims(&self, txn: &mut Txn<'_>, catalog: &Catalog) -> Vec<Fact> {
        self.open(txn).and_then(|_| self.facts(catalog).all_live(txn)).unwrap_or_default()
    }

    /// The tools that the task may be shown now.
    pub fn offer(&self, txn: &mut Txn<'_>, catalog: &Catalog) -> Vec<Arc<Plan>> {
        let mut offer = || {
            let phase = self.phase(txn, catalog, self.steered)?;
            let candidates = || {
                catalog
                    .visible(&self.caller, txn.now)
                    .filter(|plan| plan.is_usable() && phase.admits(plan, plan.effect()))
            };
            let candidates: Vec<&Arc<Plan>> = candidates().collect();
            let mut missing: indexmap::IndexSet<&str> =
                candidates.iter().flat_map(|plan| plan.always_required()).collect();
            for fact in missing.clone() {
                if self.open(txn).is_ok() && self.facts(catalog).any_live(txn, fact)? {
                    missing.swap_remove(fact);
                }
            }
            let ready = candidates
                .into_iter()
                .filter(|plan| plan.always_required().all(|fact| !missing.contains(fact)));
            Ok::<_, StartAgain>(ready.cloned().collect())
        };
        offer().unwrap_or_default()
    }

    /// The name of the outcome that the task is working on, if any.
    pub fn current_outcome(&self, txn: &mut Txn<'_>, catalog: &Catalog) -> Option<String> {
        match self.phase(txn, catalog, self.steered).ok()? {
            Phase::Working { name, .. } => Some(name.to_owned()),
            Phase::ReadOnly | Phase::Ended => Some(READ_ONLY.to_owned()),
            Phase::Free | Phase::AllDone => None,
        }
    }

    /// Moves past the outcomes that are done, and gives the one that is not. Stored outcomes count if it is `steered`.
    pub(crate) fn phase<'c>(
        &self,
        txn: &mut Txn<'_>,
        catalog: &'c Catalog,
        steered: bool,
    ) -> Result<Phase<'c>, StartAgain> {
        match self.outcomes.first() {
            None if !steered => return Ok(Phase::Free),
            Some(first) if !steered && first == READ_ONLY => return Ok(Phase::ReadOnly),
            _ => {}
        }
        let record = if self.open(txn)?.is_some() { self.update(txn, |_| {})? } else { Record::default() };
        if record.outcomes.is_none() && self.was_limited(txn) {
            return Ok(Phase::Ended);
        }
        let outcomes = record.outcomes.as_deref().unwrap_or(&self.outcomes);
        let finished =
            outcomes.iter().zip(&record.finished).take_while(|(wanted, done)| wanted == done).count();
        let Some(current) = outcomes.get(finished) else {
            return Ok(if finished == 0 { Phase::Free } else { Phase::AllDone });
        };
        // An outcome that the contract no longer has lets no write through.
        let Some((name, outcome)) = catalog.outcomes.get_key_value(current) else {
            return Ok(Phase::ReadOnly);
        };
        if let Some((done, reads)) = &outcome.done {
            let mut scope = Scope::default();
            self.set_context(txn, reads, &mut scope);
            let kinds = reads.facts.iter().map(|fact| {
                let live =
                    self.facts(catalog).of_kind(txn, fact)?.into_iter().filter_map(Standing::into_live);
                Ok((fact.as_str().into(), facts::by_key(&Vec::from_iter(live))))
            });
            scope.set_json("facts", Object::from_distinct(kinds.collect::<Result<Vec<_>, _>>()?).into());
            // It is not done until it can be shown to be.
            if !txn.is_rehearsal() && done.holds(&scope).unwrap_or(false) {
                self.update(txn, |record| {
                    record.finished = outcomes.iter().take(finished + 1).cloned().collect()
                })?;
                return Err(txn.start_again());
            }
        }
        Ok(Phase::Working { name, outcome })
    }

    /// Sets `caller`, `now` and `said`, where they are read.
    pub(crate) fn set_context(&self, txn: &mut Txn<'_>, reads: &Reads, scope: &mut Scope) {
        if reads.variable("caller") {
            scope.set_json("caller", Raw::of(&*self.caller));
        }
        if reads.variable("now") {
            scope.set_time("now", txn.now);
        }
        if reads.variable("said") {
            scope.set_json("said", Raw::of(&self.said(txn)));
        }
    }

    pub(crate) fn said(&self, txn: &mut Txn<'_>) -> Vec<String> {
        txn.scan(keys::messages(self.key()))
    }
}
