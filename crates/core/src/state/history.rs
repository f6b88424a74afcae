//! The writes that have ended, and the indexes by which a repeat finds them and those still open.
//!
//! An index only offers candidates. Whether one is the same call is decided afresh, from its [`Identity`].

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stipule_json::Raw;

use super::facts::MAX_AGE;
use super::format1::AnyWrite;
use super::{Key, OpenWrite, Scan, Txn, Version, format1, keys};
use crate::digest::digest;
use crate::identity::Identity;
use crate::time::DAY;
use crate::{Answer, Receipt, TaskId, Time};

/// The largest result that is kept for a repeat of its call.
const MAX_STORED_RESULT: usize = 1 << 20;
/// A result up to this size shares its write's row, which saves writing another.
const MAX_INLINE_RESULT: usize = 2048;
/// Past this many links, those that concern one task go in a row of that task's own.
const MAX_SHARED_LINKS: usize = 8;
/// How many later writes are looked at, to name them to a repeat.
const MAX_LATER_WRITES: usize = 200;

/// How later calls recognise a write.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub identity: Identity,
    /// The indexes that link to it. No row is here twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<Index>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat_of: Option<Receipt>,
    /// Markers whose raising means that it may have been undone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undone_by: Vec<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format1: Option<format1::Claims>,
}

/// One row that links to a write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Index {
    pub row: Key,
    /// How long the write counts there once it has ended. With none, for ever.
    pub window: Option<Duration>,
    /// Whether it finds a caller's calls by their arguments, and not by any key.
    pub by_arguments: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Link {
    /// Where the write is.
    pub row: Key,
    /// Ended writes of one class are alike to any later call, so only the latest keeps its link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    class: Option<String>,
    /// The only task that it counts in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_program_key: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    until: Option<Time>,
}

/// A write that has ended, and did or may have happened.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ended {
    pub tool: String,
    /// The rest, if it is done and must run only once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub done: Option<Done>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Done {
    pub receipt: Receipt,
    pub caller: String,
    pub at: Time,
    pub claim: Claim,
    /// Whether it was ever unknown or abandoned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_troubled: bool,
    /// Whether it was settled by its own answer.
    pub was_answered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Raw>,
}

/// Stands for the tasks among which finished calls match: a named one, or all that have no name.
pub(crate) fn task_scope(task: &TaskId) -> String {
    task.name().map_or_else(|| "-".to_owned(), |name| digest(&[name]))
}

pub(crate) fn row(caller: &str, receipt: &Receipt) -> Key {
    keys::history(caller) + &receipt.0
}

/// The links in one row that still count.
pub(crate) fn links(txn: &mut Txn<'_>, index: &str) -> Vec<Link> {
    let mut links: Vec<Link> = txn.value(index).unwrap_or_default();
    links.retain(|link| link.until.is_none_or(|until| txn.now < until));
    links
}

fn store_links(txn: &mut Txn<'_>, index: Key, links: &[Link]) {
    let untils: Option<Vec<Time>> = links.iter().map(|link| link.until).collect();
    match links {
        [] => txn.delete(index),
        _ => txn.put(index, &links, untils.and_then(|untils| untils.into_iter().max())),
    }
}

/// Notes a write that no repeat is compared with, so that a repeat of another can be told of it.
pub(crate) fn note(txn: &mut Txn<'_>, caller: &str, receipt: &Receipt, tool: &str, kept_for: Duration) {
    txn.put(row(caller, receipt), &Ended { tool: tool.to_owned(), done: None }, Some(txn.now + kept_for));
}

/// The tools that `caller` has or may have written with, since the write with this receipt ended at `version`.
pub(crate) fn tools_since(
    txn: &mut Txn<'_>,
    caller: &str,
    receipt: &Receipt,
    version: Version,
) -> BTreeSet<String> {
    let all = Scan::under(keys::history(caller), MAX_LATER_WRITES);
    let (later, _) = txn.range::<Ended>(Scan { start: [&all.start, receipt.time_prefix()].concat(), ..all });
    let ended = later.into_iter().filter(|ended| ended.version > version).map(|ended| ended.value.tool);
    let (open, _) = txn.range::<AnyWrite>(Scan::under(keys::OPEN_WRITES, MAX_LATER_WRITES));
    let open = open.into_iter().filter(|open| open.version > version && open.value.0.caller == caller);
    ended.chain(open.map(|open| open.value.0.tool)).collect()
}

impl Claim {
    /// Takes in the keys and indexes of another attempt at the same write.
    pub fn absorb(&mut self, attempt: &Self) {
        for key in &attempt.identity.program_keys {
            if !self.identity.program_keys.contains(key) {
                self.identity.program_keys.push(key.clone());
            }
        }
        for index in &attempt.indexes {
            if self.indexes.iter().all(|known| known.row != index.row) {
                self.indexes.push(index.clone());
            }
        }
    }

    pub fn link_open(&self, txn: &mut Txn<'_>, write: &OpenWrite) {
        for index in &self.indexes {
            let mut links = others(txn, &index.row, write);
            links.push(self.link(write.row.clone(), index));
            store_links(txn, index.row.clone(), &links);
        }
    }

    pub fn unlink(&self, txn: &mut Txn<'_>, write: &OpenWrite) {
        for index in &self.indexes {
            let links = others(txn, &index.row, write);
            store_links(txn, index.row.clone(), &links);
        }
    }

    /// Takes back the record of a failed write.
    pub fn retract(&self, txn: &mut Txn<'_>, write: &OpenWrite) {
        self.unlink(txn, write);
        txn.delete(row(&write.caller, &write.receipt));
    }

    pub fn record_done(&self, txn: &mut Txn<'_>, write: &OpenWrite, answer: Option<&Answer>) {
        let window = self.longest_window();
        let mut result = answer
            .filter(|answer| answer.result.0.size_hint() <= MAX_STORED_RESULT)
            .map(|answer| Raw::from(&answer.result.0));
        let outlives_result = window.is_none_or(|window| window > MAX_AGE);
        if let Some(result) =
            result.take_if(|result| outlives_result || result.json().len() > MAX_INLINE_RESULT)
        {
            let kept_for = window.map_or(MAX_AGE, |window| window.min(MAX_AGE));
            txn.put(keys::result(&write.receipt), &result, Some(txn.now + kept_for));
        }
        let claim = Self {
            identity: self.identity.clone(),
            repeat_of: self.repeat_of.clone(),
            undone_by: if write.spans_tasks { Vec::new() } else { self.undone_by.clone() },
            ..Self::default()
        };
        let done = Done {
            receipt: write.receipt.clone(),
            caller: write.caller.clone(),
            at: if answer.is_some() { txn.now } else { write.began },
            claim,
            was_troubled: write.spans_tasks,
            was_answered: answer.is_some(),
            result,
        };
        let row = row(&write.caller, &write.receipt);
        let ended = Ended { tool: write.tool.clone(), done: Some(done) };
        txn.put(row.clone(), &ended, window.map(|window| txn.now + window));
        let task = (!write.spans_tasks).then(|| task_scope(&write.task));
        self.link_ended(txn, write, &row, task.as_deref());
        self.format1.iter().for_each(|claims| claims.record_done(txn, write, self));
    }

    /// Keeps a failed write whole, so that it can still be resolved, but with no lock.
    pub fn record_failed(&self, txn: &mut Txn<'_>, write: &OpenWrite) {
        // What it may have added to a budget lasts as long as its task, and only resolving it takes that back.
        let least = if write.presumed.is_empty() { Duration::ZERO } else { DAY };
        let kept_for = self.longest_window().unwrap_or(MAX_AGE).max(least);
        let row = keys::failed_write(&write.receipt);
        let failed = OpenWrite { row: row.clone(), locks: Vec::new(), spans_tasks: true, ..write.clone() };
        txn.put(row.clone(), &failed, Some(txn.now + kept_for));
        note(txn, &write.caller, &write.receipt, &write.tool, kept_for);
        self.link_ended(txn, write, &row, None);
    }

    /// Points each index at the row where the write now is. With a `task`, its arguments match only there.
    fn link_ended(&self, txn: &mut Txn<'_>, write: &OpenWrite, row: &str, task: Option<&str>) {
        let is_done = row.starts_with(keys::HISTORY);
        let Identity { entry, forms, program_keys, .. } = &self.identity;
        let forms: Vec<_> = forms.iter().map(|form| (&form.tool, &form.arguments)).collect();
        let class =
            digest(&[Raw::of(&(entry, forms, program_keys.is_empty(), &write.caller, task, is_done)).json()]);
        if task.is_none() {
            // Its retry may come in words that no index leads from, once its tool has changed.
            let window = self
                .indexes
                .iter()
                .filter_map(|index| index.window)
                .min()
                .map_or(DAY, |window| window.min(DAY));
            txn.put(keys::troubled_write(&write.caller, &write.row), &row, Some(txn.now + window));
        }
        for index in &self.indexes {
            let link = Link {
                class: Some(class.clone()),
                task: task.filter(|_| index.by_arguments).map(str::to_owned),
                until: index.window.map(|window| txn.now + window),
                ..self.link(row.to_owned(), index)
            };
            // `repeat_of` clears a match that reached across tasks, once the repeat is done.
            let is_cleared = |other: &Link| {
                let is_repeated =
                    self.repeat_of.as_ref().is_some_and(|receipt| other.row.ends_with(&receipt.0));
                is_repeated && index.by_arguments && task.is_some() && other.task.is_none()
            };
            let mut home = index.row.clone();
            let mut links = others(txn, &home, write);
            links.retain(|other| other.class != link.class && !is_cleared(other));
            if let Some(task) = link.task.as_ref().filter(|_| links.len() >= MAX_SHARED_LINKS) {
                store_links(txn, home.clone(), &links);
                home = keys::index_within(&home, task);
                links = others(txn, &home, write);
                links.retain(|other| other.class != link.class);
            }
            links.push(link);
            store_links(txn, home, &links);
        }
    }

    fn link(&self, row: Key, index: &Index) -> Link {
        let has_program_key = index.by_arguments && !self.identity.program_keys.is_empty();
        Link { row, class: None, task: None, has_program_key, until: None }
    }

    pub fn longest_window(&self) -> Option<Duration> {
        let format1 = self.format1.iter().flat_map(format1::Claims::windows);
        let mut windows = self.indexes.iter().map(|index| index.window).chain(format1);
        windows.try_fold(Duration::ZERO, |longest, window| Some(longest.max(window?)))
    }
}

/// The links in a row, less any to this write.
fn others(txn: &mut Txn<'_>, index: &str, write: &OpenWrite) -> Vec<Link> {
    let mut links = links(txn, index);
    links.retain(|link| !link.row.ends_with(&write.receipt.0));
    links
}
