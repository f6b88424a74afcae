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
use crate::digest::digest;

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
    // A budget must go on counting a write, whichever run speaks of its key last.
    let is_event = fact.is_event || (overlaps && earlier.is_event);
    if overlaps && !agrees {
        put(txn, row, &Fact { withdrawn: true, is_event, ..fact.clone() });
    } else if !overlaps || fact.withdrawn || fact.seen.is_none_or(|seen| Some(seen) >= earlier.seen) {
        put(txn, row, fact);
    }
}

/// Ends a fact's life. It is kept, because its key has still been seen.
pub(crate) fn withdraw(txn: &mut Txn<'_>, task: &str, name: &str, key: &str) {
    let row = keys::fact(task, name, key);
    let fact = txn.get(&row).map_or_else(|| Fact::tombstone(name, key), Stored::into_dated);
    if !fact.withdrawn {
        txn.make_durable();
    }
    put(txn, row, &Fact { withdrawn: true, ..fact });
}

/// Takes in a fact that a failed write would have established. It counts in a tally, and proves nothing.
pub(crate) fn suppose(txn: &mut Txn<'_>, task: &str, fact: &Fact) {
    let row = keys::fact(task, &fact.name, &fact.key);
    match txn.value::<Fact>(&row).filter(|earlier| earlier.is_event) {
        // What an earlier write added to the tally must not be lost if this one is resolved as not done.
        Some(_) => withdraw(txn, task, &fact.name, &fact.key),
        None => put(txn, row, &Fact { seen: None, is_doubtful: true, ..fact.clone() }),
    }
}

/// Confirms or removes what [`suppose`] stored, unless a later run has replaced it.
pub(crate) fn settle_supposition(txn: &mut Txn<'_>, task: &str, fact: &Fact, happened: bool) {
    let row = keys::fact(task, &fact.name, &fact.key);
    match txn.get(&row).map(Stored::into_dated).filter(|stored: &Fact| stored.receipt == fact.receipt) {
        Some(stored) if happened => put(txn, row, &Fact { is_doubtful: fact.is_doubtful, ..stored }),
        Some(_) => txn.delete(row),
        None => {}
    }
}

/// A read whose arguments do not name the keys that it gives, as a list's do not.
pub(crate) struct Listing<'a> {
    /// Stands for the tool and its arguments.
    pub call: &'a str,
    pub tool: &'a str,
    pub fact: &'a str,
    /// Whether a key that it does not show may only have been cut off.
    pub is_partial: bool,
}

/// What such a read last showed.
#[derive(Default, Serialize, Deserialize)]
struct Shown {
    keys: BTreeSet<String>,
    /// A digest of the values.
    values: String,
}

impl Listing<'_> {
    /// Ends the facts that the same read gave before and no longer does. Marks as withdrawn those among
    /// `facts` that an overlapping run of it did not give.
    pub fn replace(&self, txn: &mut Txn<'_>, task: &str, facts: &mut [Fact], began: Version) {
        let row = keys::listing(task, self.call, self.fact);
        let mut facts: Vec<&mut Fact> = facts.iter_mut().filter(|fact| fact.name == self.fact).collect();
        let values: Vec<&str> = facts.iter().map(|fact| fact.value.as_ref().map_or("", Raw::json)).collect();
        let mut shown =
            Shown { keys: facts.iter().map(|fact| fact.key.clone()).collect(), values: digest(&values) };
        let Stored { value: earlier, version } =
            txn.get(&row).unwrap_or(Stored { value: Shown::default(), version: 0 });

        if version > began && earlier.values != shown.values {
            facts.iter_mut().for_each(|fact| fact.withdrawn = !earlier.keys.contains(&fact.key));
        }
        if self.is_partial {
            shown.keys.extend(earlier.keys);
        } else {
            for key in earlier.keys.difference(&shown.keys) {
                // Another tool may have shown it since, and this one's silence says nothing about that.
                let fact = txn.value::<Fact>(&keys::fact(task, self.fact, key));
                if fact.is_some_and(|fact| fact.tool == self.tool) {
                    withdraw(txn, task, self.fact, key);
                }
            }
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
