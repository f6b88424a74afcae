//! A write's life: opened before it is sent, and closed when its fate is known.

use serde::{Deserialize, Serialize};
use stipule_json::Raw;

use super::format1::AnyWrite;
use super::history::Claim;
use super::lease::Lease;
use super::locks::{self, Access};
use super::{Fact, Key, Proposal, Txn, Version, facts, keys, readings};
use crate::time::{DAY, HOUR};
use crate::{Answer, Entry, Event, Receipt, TaskId, Time};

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
    /// The key of its own row.
    pub(crate) row: Key,
    pub(crate) lease: Lease,
    /// Raised when another attempt takes it over. An earlier attempt can then report only success.
    pub(crate) fence: u32,
    pub(crate) once: bool,
    /// How later calls recognise it, if it must run only once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) claim: Option<Claim>,
    /// Its caller has left unanswered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_abandoned: bool,
    /// Its retry may come from any task, since it has been unknown, abandoned, or repeated from another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) spans_tasks: bool,
    /// It carries a key by which its server knows it, under `reconcile: resend`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) can_resend: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) locks: Vec<(Key, Access)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) resources: Vec<Key>,
    /// Markers to raise once it is done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) marks: Vec<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Proposal>,
    /// What it establishes if it is done and there is no result to go by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) presumed: Vec<Fact>,
    /// The store's clock when it was claimed, if it establishes anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seen: Option<Version>,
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
    /// A digest of the read's tool, its server's entry and the names of its arguments. Format 1 did not keep it.
    #[serde(default)]
    pub basis: Option<String>,
}

/// What became of a write.
#[derive(Clone, Copy)]
pub(crate) enum Fate<'a> {
    /// With its answer, if one came.
    Done(Option<&'a Answer>),
    /// The server never began it, so its approval is still good.
    NotBegun,
    NotDone,
    /// It has ended in an error, and may have acted first.
    Failed,
    /// It may have acted, and may yet.
    Unknown,
}

impl OpenWrite {
    /// Every write that is running or unknown, oldest first.
    pub fn all(txn: &mut Txn<'_>) -> Vec<Self> {
        let mut all: Vec<Self> =
            txn.scan(keys::OPEN_WRITES.to_owned()).into_iter().map(|AnyWrite(write)| write).collect();
        all.sort_by_key(|write| write.began);
        all
    }

    pub(crate) fn load(txn: &mut Txn<'_>, row: &str) -> Option<Self> {
        txn.value(row).map(|AnyWrite(write)| write)
    }

    pub(crate) fn store(&self, txn: &mut Txn<'_>) {
        txn.put(self.row.clone(), self, None);
    }

    pub(crate) fn entry(&self, event: Event) -> Entry {
        Entry {
            event,
            tool: self.tool.clone(),
            caller: self.caller.clone(),
            task: self.task.label(),
            receipt: Some(self.receipt.clone()),
            ..Entry::default()
        }
    }

    pub(crate) fn open(&self, txn: &mut Txn<'_>) {
        self.locks.iter().for_each(|(lock, access)| locks::take(txn, &self.row, lock, *access));
        self.claim.iter().for_each(|claim| claim.link_open(txn, self));
        self.store(txn);
        // A power cut must not leave the facts that it changes looking fresh.
        if self.once || !self.resources.is_empty() {
            txn.make_durable();
        }
    }

    /// Records the fate of a write whose row is in the store.
    pub(crate) fn close(&self, txn: &mut Txn<'_>, fate: Fate<'_>) {
        if self.once {
            txn.make_durable();
        }
        match fate {
            // It keeps its locks, for as long as it takes someone to find out.
            Fate::Unknown if self.once => {
                Self { lease: Lease::given_up(txn), spans_tasks: true, ..self.clone() }.store(txn);
            }
            // It keeps them for one more lease, in case it is still on its way.
            Fate::Unknown => Self { lease: Lease::new(txn), is_abandoned: false, ..self.clone() }.store(txn),
            _ => {
                self.record(txn, fate);
                self.remove(txn);
            }
        }
    }

    /// Records what a write has done, whether or not it was ever open.
    pub(crate) fn record(&self, txn: &mut Txn<'_>, fate: Fate<'_>) {
        if !matches!(fate, Fate::NotBegun | Fate::NotDone) {
            self.raise_versions(txn);
        }
        match fate {
            Fate::Done(_) => {
                for marker in &self.marks {
                    txn.put(marker.clone(), &(), Some(txn.now + facts::MAX_AGE));
                }
            }
            Fate::Failed | Fate::Unknown => self.suppose(txn),
            Fate::NotBegun => self.approval.iter().for_each(|approval| approval.store(txn)),
            Fate::NotDone => {}
        }
        match (&self.claim, fate) {
            (Some(claim), Fate::Done(answer)) => claim.record_done(txn, self, answer),
            (Some(claim), Fate::Failed) => claim.record_failed(txn, self),
            (Some(claim), Fate::NotBegun | Fate::NotDone) => claim.unlink(txn, self),
            (None, _) | (_, Fate::Unknown) => {}
        }
    }

    /// Ends an unknown write that may be repeated. All that matters is that it may have changed things.
    pub(crate) fn let_go(&self, txn: &mut Txn<'_>) {
        self.record(txn, Fate::Unknown);
        self.remove(txn);
    }

    fn suppose(&self, txn: &mut Txn<'_>) {
        let window = self.claim.as_ref().map_or(Some(HOUR), Claim::longest_window);
        for fact in &self.presumed {
            // With no value it stops any sum, and an error that no rule names must not do that for ever.
            let until = window.filter(|_| fact.value.is_none()).map(|window| txn.now + window);
            let live_until = fact.live_until.into_iter().chain(until).min();
            readings::suppose(txn, &self.task_key(), &Fact { live_until, ..fact.clone() });
        }
    }

    fn remove(&self, txn: &mut Txn<'_>) {
        locks::release_all(txn, self);
        txn.delete(self.row.clone());
    }

    /// Establishes what it must have, for a write that has no usable result.
    pub(crate) fn presume(&self, txn: &mut Txn<'_>, adjust: impl Fn(Fact) -> Fact) {
        for fact in &self.presumed {
            let fact = adjust(Fact { seen: None, ..fact.clone() });
            readings::establish(txn, &self.task_key(), &fact, self.seen);
        }
    }

    pub(crate) fn task_key(&self) -> Key {
        keys::task(&self.caller, &self.task.label())
    }

    pub(crate) fn raise_versions(&self, txn: &mut Txn<'_>) {
        for resource in &self.resources {
            // A resource's row outlives every fact that it makes stale.
            txn.put(resource.clone(), &(), Some(txn.now + facts::MAX_AGE + DAY));
        }
    }
}
