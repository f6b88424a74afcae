//! Takes what a run has shown into its task's facts, to the same effect in whichever order answers come.
//!
//! A run replaces what was stored before it began. What was stored since comes from a run that
//! overlapped it, and nothing says which of the two saw the later state. So they must agree.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stipule_json::Raw;

use super::facts::MAX_AGE;
use super::txn::Stored;
use super::{Fact, Key, Txn, Version, keys};
use crate::Status;
use crate::digest::digest;

/// What a read's silence about a fact means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Silence {
    /// The read was answered in full, so the fact no longer holds.
    Refutes,
    /// The fact may only have been cut off.
    Partial,
    /// The read failed.
    Failed,
}

impl From<Status> for Silence {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok | Status::Empty | Status::NotFound => Self::Refutes,
            Status::Partial => Self::Partial,
            _ => Self::Failed,
        }
    }
}

/// Stores a fact whose run began when the store's clock was at `began`. With none, it is the latest word.
pub(crate) fn establish(txn: &mut Txn<'_>, task: &str, fact: &Fact, began: Option<Version>) {
    let row = keys::fact(task, &fact.name, &fact.key);
    let Some(stored) = txn.get::<Fact>(&row) else { return put(txn, row, fact) };
    // A commit that seemed to fail may have stored this very fact, and another run may have ended it since.
    let is_own = stored.value.receipt == fact.receipt;
    if is_own && stored.value.withdrawn {
        return;
    }
    let overlaps = began.is_some_and(|began| stored.version > began) && !is_own;
    let earlier = stored.into_dated();
    let agrees =
        !earlier.withdrawn && earlier.by_error == fact.by_error && is_same(&earlier.value, &fact.value);
    if !earlier.withdrawn && (!agrees || fact.withdrawn || fact.is_doubtful) {
        // A power cut must not bring back what this ends.
        txn.make_durable();
    }
    let is_older = fact.seen.is_some_and(|seen| Some(seen) < earlier.seen);
    if overlaps && agrees && is_older && !fact.withdrawn {
        return;
    }
    let withdrawn = fact.withdrawn || (overlaps && !agrees);
    // A budget must go on counting a write, whichever run speaks of its key last.
    let is_event = fact.is_event || earlier.is_event;
    if (withdrawn, is_event) == (fact.withdrawn, fact.is_event) {
        put(txn, row, fact);
    } else {
        put(txn, row, &Fact { withdrawn, is_event, ..fact.clone() });
    }
}

/// Ends a fact's life. It is kept, because its key has still been seen.
pub(crate) fn withdraw(txn: &mut Txn<'_>, task: &str, name: &str, key: &str, silence: Silence) {
    let row = keys::fact(task, name, key);
    let fact = txn.get(&row).map_or_else(|| Fact::tombstone(name, key), Stored::into_dated);
    if !fact.withdrawn {
        txn.make_durable();
    }
    let is_refuted = fact.is_refuted || silence == Silence::Refutes;
    put(txn, row, &Fact { withdrawn: true, is_refuted, ..fact });
}

/// Takes in a fact that a write would have established, had it surely happened. It can only count against a call.
pub(crate) fn suppose(txn: &mut Txn<'_>, task: &str, fact: &Fact) {
    let earlier = txn.value::<Fact>(&keys::fact(task, &fact.name, &fact.key));
    let key = match earlier.filter(|earlier| !earlier.is_tombstone()) {
        None => fact.key.clone(),
        Some(earlier) if earlier.receipt == fact.receipt => return,
        // The earlier fact must outlive this one, should the write be resolved as not done.
        Some(earlier) => {
            if !earlier.is_event {
                withdraw(txn, task, &fact.name, &fact.key, Silence::Failed);
            }
            key_apart(fact)
        }
    };
    let supposed = Fact { key, seen: None, is_doubtful: true, is_supposed: true, ..fact.clone() };
    put(txn, keys::fact(task, &fact.name, &supposed.key), &supposed);
}

/// Confirms or removes what [`suppose`] stored, unless a later run has replaced it.
pub(crate) fn settle_supposition(txn: &mut Txn<'_>, task: &str, fact: &Fact, happened: bool) {
    for key in [&fact.key, &key_apart(fact)] {
        let row = keys::fact(task, &fact.name, key);
        let stored = txn.get(&row).map(Stored::into_dated);
        match stored.filter(|stored| stored.receipt == fact.receipt && stored.is_supposed) {
            Some(stored) if happened => {
                put(
                    txn,
                    row,
                    &Fact {
                        key: key.clone(),
                        seen: stored.seen,
                        withdrawn: stored.withdrawn,
                        ..fact.clone()
                    },
                );
            }
            Some(_) => txn.delete(row),
            None => {}
        }
    }
}

fn key_apart(fact: &Fact) -> String {
    format!("{} ({})", fact.key, fact.receipt)
}

/// A read whose arguments do not name the keys that it gives, as a list's do not.
pub(crate) struct Listing<'a> {
    /// Stands for the tool and its arguments.
    pub call: &'a str,
    pub fact: &'a str,
    pub silence: Silence,
}

/// What such a read last showed.
#[derive(Default, Serialize, Deserialize)]
struct Shown {
    keys: BTreeSet<String>,
    /// A digest of the values, or none if it has failed since.
    values: Option<String>,
}

impl Listing<'_> {
    /// Ends the facts that the same read gave before and no longer does. Marks as withdrawn those among
    /// `facts` that an overlapping run of it did not give.
    pub fn replace(&self, txn: &mut Txn<'_>, task: &str, facts: &mut [Fact], began: Version) {
        let row = keys::listing(task, self.call, self.fact);
        let mut facts: Vec<&mut Fact> = facts.iter_mut().filter(|fact| fact.name == self.fact).collect();
        let values: Vec<&str> = facts.iter().map(|fact| fact.value.as_ref().map_or("", Raw::json)).collect();
        let values = (self.silence != Silence::Failed).then(|| digest(&values));
        let mut shown = Shown { keys: facts.iter().map(|fact| fact.key.clone()).collect(), values };
        let Stored { value: earlier, version } =
            txn.get(&row).unwrap_or(Stored { value: Shown::default(), version: 0 });

        if version > began && earlier.values != shown.values {
            for fact in &mut facts {
                fact.withdrawn = earlier.values.is_none() || !earlier.keys.contains(&fact.key);
            }
        }
        for key in earlier.keys.difference(&shown.keys).filter(|_| self.silence != Silence::Partial) {
            match txn.get::<Fact>(&keys::fact(task, self.fact, key)) {
                Some(fact) if fact.version <= version => withdraw(txn, task, self.fact, key, self.silence),
                // Another read has shown it since. It has changed, perhaps before that read and perhaps after.
                Some(fact) if !fact.value.is_event => withdraw(txn, task, self.fact, key, Silence::Failed),
                _ => {}
            }
        }
        if self.silence != Silence::Refutes {
            shown.keys.extend(earlier.keys);
        }
        txn.put(row, &shown, Some(txn.now + MAX_AGE));
    }
}

fn put(txn: &mut Txn<'_>, row: Key, fact: &Fact) {
    txn.put(row, fact, Some(txn.now + MAX_AGE));
}

fn is_same(one: &Option<Raw>, other: &Option<Raw>) -> bool {
    let trees = || Some((one.as_ref()?.tree().ok()?, other.as_ref()?.tree().ok()?));
    one == other || trees().is_some_and(|(one, other)| one == other)
}
