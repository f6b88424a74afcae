//! The rows of format 1, which are read as they stand. Their keys are digests, which no migration could undo.
//!
//! | Key | Value |
//! |---|---|
//! | `w/RECEIPT` | a write that is running or unknown |
//! | `d/DIGEST` | a call that is done, by a digest of its key or its arguments |
//! | `l/d/DIGEST` | the open write that has claimed that digest |
//! | `e/DIGEST` | added by format 2: what a tool's facts from format 1 are taken to rest on |

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use stipule_json::Raw;

use super::history::{Claim, Index};
use super::lease::Lease;
use super::locks::Access;
use super::writes::PreparedProbe;
use super::{Fact, Key, OpenWrite, Proposal, Scan, Txn, facts, keys};
use crate::catalog::Basis;
use crate::digest::digest;
use crate::identity::{Form, Identity, Outline};
use crate::time::HOUR;
use crate::{Catalog, Receipt, TaskId, Time};

const DONE: &str = "d/";

/// A call that is done.
#[derive(Serialize, Deserialize)]
pub(crate) struct Done {
    pub receipt: Receipt,
    pub at: Time,
    pub caller: String,
    /// A digest of its arguments, with the defaults of that time.
    pub identity: String,
    #[serde(default)]
    pub repeat_of: Option<Receipt>,
    #[serde(default)]
    pub undone_by: Vec<Key>,
}

pub(crate) fn done_row(parts: &[&str]) -> Key {
    [DONE, &digest(parts)].concat()
}

/// Whether the state has any finished call in this format. Most never do.
pub(crate) fn has_done_calls(txn: &mut Txn<'_>) -> bool {
    !txn.rows(Scan::under(DONE, 1)).is_empty()
}

/// The digests that an open write has claimed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Claims {
    pub identity: String,
    /// Rows to write once it is done, each with how long it counts.
    pub rows: Vec<(Key, Option<Duration>)>,
}

impl Claims {
    pub fn windows(&self) -> impl Iterator<Item = Option<Duration>> {
        self.rows.iter().map(|(_, window)| *window)
    }

    pub fn record_done(&self, txn: &mut Txn<'_>, write: &OpenWrite, claim: &Claim) {
        let done = Done {
            receipt: write.receipt.clone(),
            at: txn.now,
            caller: write.caller.clone(),
            identity: self.identity.clone(),
            repeat_of: claim.repeat_of.clone(),
            undone_by: Vec::new(),
        };
        for (row, window) in &self.rows {
            txn.put(row.clone(), &done, window.map(|window| txn.now + window));
        }
    }
}

/// An open write in either format.
pub(crate) struct AnyWrite(pub OpenWrite);

impl<'de> Deserialize<'de> for AnyWrite {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let row = Raw::deserialize(deserializer)?;
        let write = row.decode().or_else(|| row.decode().map(Write::upgrade));
        write.map(Self).ok_or_else(|| serde::de::Error::custom("not an open write"))
    }
}

#[derive(Deserialize)]
struct Write {
    receipt: Receipt,
    tool: String,
    caller: String,
    task: TaskId,
    arguments: Option<Raw>,
    #[serde(default)]
    evidence: Vec<Fact>,
    began: Time,
    lease_until: Time,
    fence: u32,
    once: bool,
    identity: String,
    locks: Vec<(Key, Access)>,
    #[serde(default)]
    resources: Vec<Key>,
    claims: Vec<(Key, Option<Duration>)>,
    #[serde(default)]
    marks: Vec<Key>,
    repeat_of: Option<Receipt>,
    approval: Option<Proposal>,
    #[serde(default)]
    presumed: Vec<Fact>,
    probe: Option<PreparedProbe>,
}

impl Write {
    fn upgrade(self) -> OpenWrite {
        // `call.key` was the receipt, so a write that holds it carries a key for its server.
        let can_resend = self.arguments.as_ref().is_some_and(|sent| sent.json().contains(&self.receipt.0));
        OpenWrite {
            row: [keys::OPEN_WRITES, &self.receipt.0].concat(),
            // Its gateway can no longer commit, so nobody will report its answer.
            lease: Lease {
                until: self.lease_until,
                heard: Vec::new(),
                challenged: Vec::new(),
                is_given_up: self.once,
            },
            claim: self.once.then(|| self.claim()),
            is_abandoned: false,
            spans_tasks: true,
            can_resend,
            seen: None,
            receipt: self.receipt,
            tool: self.tool,
            caller: self.caller,
            task: self.task,
            arguments: self.arguments,
            evidence: self.evidence,
            began: self.began,
            fence: self.fence,
            once: self.once,
            locks: self.locks,
            resources: self.resources,
            marks: self.marks,
            approval: self.approval,
            presumed: self.presumed,
            probe: self.probe,
        }
    }

    fn claim(&self) -> Claim {
        let window = self.claims.first().map_or(Some(HOUR), |(_, window)| *window);
        // A match by arguments held a digest for all tasks, and recorded another for its own.
        let held = self.locks.iter().filter_map(|(lock, _)| lock.strip_prefix("l/"));
        let for_all_tasks =
            held.filter(|row| row.starts_with(DONE) && self.claims.iter().all(|(known, _)| known != row));
        let rows = self.claims.iter().cloned().chain(for_all_tasks.map(|row| (row.to_owned(), window)));

        // Arguments that were too large to keep are left unnamed, and so may be those of any call.
        let sent = self.arguments.as_ref().and_then(|sent| sent.tree().ok()).unwrap_or_default();
        let arguments = Outline::new(&sent, None);
        let caller = digest(&[&self.caller]);
        let index = |values: &String| Index {
            row: keys::index_within(&keys::index(values), &caller),
            window,
            by_arguments: true,
        };
        let indexes = arguments.filed_under.iter().map(index).collect();
        let form = Form { tool: self.tool.clone(), arguments, ..Form::default() };
        Claim {
            identity: Identity { forms: vec![form], ..Identity::default() },
            indexes,
            repeat_of: self.repeat_of.clone(),
            undone_by: Vec::new(),
            format1: Some(Claims { identity: self.identity.clone(), rows: rows.collect() }),
        }
    }
}

/// A fact did not say which server or rule gave it. It is taken to rest on those in force when it is first consulted.
pub(crate) fn basis(txn: &mut Txn<'_>, catalog: &Catalog, fact: &Fact) -> Option<Basis> {
    let row = ["e/", &digest(&[&fact.name, &fact.tool])].concat();
    txn.value(&row).or_else(|| {
        let tool = catalog.resolve(&fact.tool)?.name();
        let basis = catalog.fact_sources(&fact.name).iter().find(|source| source.tool == tool)?.basis.clone();
        txn.put(row, &basis, Some(txn.now + facts::MAX_AGE));
        Some(basis)
    })
}
