//! A write's life: opened before it is sent, and closed when its fate is known.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stipule_json::Raw;

use super::locks::{self, Access};
use super::{Fact, Key, Proposal, Txn, facts, keys};
use crate::time::DAY;
use crate::{Answer, Entry, Event, Receipt, TaskId, Time};

/// How long a write counts as running without word from the process that runs it.
pub const LEASE: Duration = Duration::from_secs(10);

/// The largest result that is kept for a repeat of its call.
const MAX_STORED_RESULT: usize = 1 << 20;
/// Bounds the row of an unknown write that task after task repeats.
const MAX_CLAIMS: usize = 1000;

/// A write that is running, or whose outcome is unknown. It holds all that settling it needs, so
/// that any process can do so.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenWrite {
    /// Names it.
    pub receipt: Receipt,
    /// The tool.
    pub tool: String,
    /// The caller's id.
    pub caller: String,
    /// The task.
    pub task: TaskId,
    /// What the server was sent, unless that is very large.
    pub arguments: Option<Raw>,
    /// The facts that it required. Large values, and all but the first few facts, are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Fact>,
    /// When it was claimed.
    pub began: Time,
    /// Until when it counts as running.
    pub(crate) lease_until: Time,
    /// Raised when another attempt takes it over. An earlier attempt can then report only success.
    pub(crate) fence: u32,
    pub(crate) once: bool,
    /// Stands for the arguments as the caller sent them.
    pub(crate) identity: String,
    pub(crate) locks: Vec<(Key, Access)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) resources: Vec<Key>,
    /// Rows to write once it is done, each with how long it counts.
    pub(crate) claims: Vec<(Key, Option<Duration>)>,
    /// Markers to raise once it is done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) marks: Vec<Key>,
    /// Markers whose raising means that it may have been undone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) undone_by: Vec<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repeat_of: Option<Receipt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Proposal>,
    /// What it establishes if it is done and there is no result to go by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) presumed: Vec<Fact>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) probe: Option<PreparedProbe>,
}

/// A `reconcile` read, worked out while the write's evidence was at hand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PreparedProbe {
    /// The tool whose `reconcile` it is.
    pub level: String,
    pub write_arguments: Raw,
    pub call: Raw,
    pub arguments: Raw,
}

/// A call that is done.
#[derive(Serialize, Deserialize)]
pub(crate) struct Done {
    pub receipt: Receipt,
    pub at: Time,
    pub caller: String,
    pub identity: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat_of: Option<Receipt>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undone_by: Vec<Key>,
}

/// What became of a write.
#[derive(Clone, Copy)]
pub(crate) enum Fate<'a> {
    /// With its answer, if one came.
    Done(Option<&'a Answer>),
    /// The server never began it, so its approval is still good.
    NotBegun,
    NotDone,
    Unknown,
}

impl OpenWrite {
    /// Whether nobody is known to be waiting for its answer any more.
    pub fn is_unknown(&self, now: Time) -> bool {
        self.lease_until <= now
    }

    /// Whether someone must say what became of it, should its outcome be unknown. One that may be repeated clears by itself.
    pub fn needs_resolving(&self) -> bool {
        self.once
    }

    /// Every write that is running or unknown, oldest first.
    pub fn all(txn: &mut Txn<'_>) -> Vec<Self> {
        txn.scan(keys::OPEN_WRITES.to_owned())
    }

    /// Extends the lease of a write that this attempt still holds.
    pub fn renew(txn: &mut Txn<'_>, receipt: &Receipt, fence: u32) {
        if let Some(write) =
            txn.value::<Self>(&keys::open_write(receipt)).filter(|write| write.fence == fence)
        {
            txn.put(keys::open_write(receipt), &Self { lease_until: txn.now + LEASE, ..write }, None);
        }
    }

    /// Closes a write that was claimed, if it was, and never sent.
    pub fn withdraw(txn: &mut Txn<'_>, receipt: &Receipt) {
        if let Some(write) = txn.value::<Self>(&keys::open_write(receipt)).filter(|write| write.fence == 0) {
            close(txn, &write, Fate::NotBegun);
        }
    }

    /// Settles an unknown write on the word of `by`.
    pub fn resolve(txn: &mut Txn<'_>, receipt: &Receipt, done: bool, by: &str) -> Result<Self, ResolveError> {
        let write = txn.value::<Self>(&keys::open_write(receipt)).ok_or(ResolveError::NotOpen)?;
        if !write.is_unknown(txn.now) {
            return Err(ResolveError::StillRunning);
        }
        close(txn, &write, if done { Fate::Done(None) } else { Fate::NotDone });
        if done {
            presume(txn, &write, |fact| fact);
        }
        let detail = Some(format!("{}, according to {by}", if done { "done" } else { "not done" }));
        txn.journal(|| Entry { detail, ..write.entry(Event::Resolved) });
        Ok(write)
    }

    pub(crate) fn entry(&self, event: Event) -> Entry {
        let (tool, caller, receipt) = (self.tool.clone(), self.caller.clone(), Some(self.receipt.clone()));
        Entry { event, tool, caller, task: self.task.label(), receipt, ..Entry::default() }
    }
}

/// Why a write cannot be resolved.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ResolveError {
    /// It is settled already, or there never was one.
    #[error("no write with that receipt is waiting to be resolved")]
    NotOpen,
    /// Its gateway is alive and waiting for the answer.
    #[error("that write is still running; its outcome is not yet unknown")]
    StillRunning,
}

pub(crate) fn open(txn: &mut Txn<'_>, write: &OpenWrite) {
    for (lock, access) in &write.locks {
        locks::take(txn, lock.clone(), *access, &write.receipt);
    }
    txn.put(keys::open_write(&write.receipt), write, None);
    if write.once {
        txn.make_durable();
    }
}

/// Has an open write count as done under one more claim, if it comes to be done.
pub(crate) fn join(txn: &mut Txn<'_>, write: &mut OpenWrite, claim: &Key, window: Option<Duration>) {
    if write.claims.len() < MAX_CLAIMS && write.claims.iter().all(|(known, _)| known != claim) {
        write.claims.push((claim.clone(), window));
        txn.put(keys::open_write(&write.receipt), write, None);
    }
}

/// Records the fate of a write whose row is in the store.
pub(crate) fn close(txn: &mut Txn<'_>, write: &OpenWrite, fate: Fate<'_>) {
    let row = keys::open_write(&write.receipt);
    if write.once {
        txn.make_durable();
    }
    match fate {
        // It keeps its locks, for as long as it takes someone to find out.
        Fate::Unknown if write.once => {
            return txn.put(
                row,
                &OpenWrite { lease_until: write.lease_until.min(txn.now), ..write.clone() },
                None,
            );
        }
        Fate::Unknown => raise_versions(txn, write),
        Fate::Done(answer) => record_done(txn, write, answer, |_, _| true),
        Fate::NotBegun => write.approval.iter().for_each(|approval| approval.store(txn)),
        Fate::NotDone => {}
    }
    for (lock, access) in &write.locks {
        locks::release(txn, lock, *access, &write.receipt);
    }
    txn.delete(row);
}

/// Records that a write happened, under each of its claims that `is_free`.
pub(crate) fn record_done(
    txn: &mut Txn<'_>,
    write: &OpenWrite,
    answer: Option<&Answer>,
    is_free: impl Fn(&mut Txn<'_>, &str) -> bool,
) {
    raise_versions(txn, write);
    for marker in &write.marks {
        txn.put(marker.clone(), &(), Some(txn.now + facts::MAX_AGE));
    }
    let done = Done {
        receipt: write.receipt.clone(),
        at: txn.now,
        caller: write.caller.clone(),
        identity: write.identity.clone(),
        repeat_of: write.repeat_of.clone(),
        undone_by: write.undone_by.clone(),
    };
    for (claim, window) in &write.claims {
        if is_free(txn, claim) {
            txn.put(claim.clone(), &done, window.map(|window| txn.now + window));
        }
    }
    let kept_for =
        write.claims.iter().map(|(_, window)| window.unwrap_or(facts::MAX_AGE).min(facts::MAX_AGE)).max();
    if let Some((answer, kept_for)) =
        answer.filter(|answer| answer.result.0.size_hint() <= MAX_STORED_RESULT).zip(kept_for)
    {
        txn.put(keys::result(&write.receipt), &answer.result.0, Some(txn.now + kept_for));
    }
}

/// Establishes what a write must have, for a write that has no usable result.
pub(crate) fn presume(txn: &mut Txn<'_>, write: &OpenWrite, adjust: impl Fn(Fact) -> Fact) {
    let task = keys::task(&write.caller, &write.task.label());
    for fact in &write.presumed {
        facts::establish(txn, &task, &adjust(Fact { seen: None, ..fact.clone() }));
    }
}

fn raise_versions(txn: &mut Txn<'_>, write: &OpenWrite) {
    for resource in &write.resources {
        // It outlives every fact that it makes stale.
        txn.put(resource.clone(), &(), Some(txn.now + facts::MAX_AGE + DAY));
    }
}
