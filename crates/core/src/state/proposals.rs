//! Calls that wait for a person.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stipule_json::Raw;

use super::{Fact, Key, Txn, keys};
use crate::time::{DAY, MINUTE};
use crate::{Entry, Event, TaskId, Time};

/// How long an approval or a denial lasts.
const DECISION_LASTS: Duration = MINUTE.saturating_mul(15);
/// How long a proposal waits for one.
const PROPOSAL_LASTS: Duration = DAY;
/// How much of an id is the start of the row's key.
const KEY_IN_ID: usize = 8;

/// A person's word on a proposal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decided {
    /// It may run once.
    Approved,
    /// It may not.
    Denied,
}

/// A call as it would be sent, and what it rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// What a person names it by. The same call gets a new one once this is spent.
    pub id: String,
    /// The tool.
    pub tool: String,
    /// The caller's id.
    pub caller: String,
    /// The task.
    pub task: TaskId,
    /// The final arguments.
    pub arguments: Raw,
    /// The facts that the call requires.
    pub evidence: Vec<Fact>,
    /// When it was made, or decided.
    pub at: Time,
    /// The decision, if there is one.
    pub decided: Option<Decided>,
    pub(crate) key: Key,
    /// A digest of the entry of the server that it would go to. Format 1 did not keep it.
    #[serde(default)]
    pub(crate) entry: Option<String>,
}

/// Why a proposal cannot be decided.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DecideError {
    /// It has run or expired, or there never was one.
    #[error("no proposal with that id is waiting; it may have run or expired")]
    NotWaiting,
    /// A denial stands until it expires.
    #[error("that proposal has been denied")]
    Denied,
}

impl Proposal {
    /// The key and a new id for the call that `parts` stand for.
    pub(crate) fn name(parts: &[&str], randomness: u128) -> (Key, String) {
        let digest = format!("{:032x}", u128::from_be_bytes(crate::digest::digest_bytes(parts)));
        (format!("{}{digest}", keys::PROPOSALS), format!("p{digest:.KEY_IN_ID$}{:08x}", randomness as u32))
    }

    /// Every proposal that waits for a decision, oldest first.
    pub fn waiting(txn: &mut Txn<'_>) -> Vec<Self> {
        let mut all: Vec<Self> = txn.scan(keys::PROPOSALS.to_owned());
        all.retain(|proposal| proposal.decided.is_none());
        all.sort_by_key(|proposal| proposal.at);
        all
    }

    /// Records the decision of `by`. An approval can be withdrawn until it is spent.
    pub fn decide(txn: &mut Txn<'_>, id: &str, decision: Decided, by: &str) -> Result<Self, DecideError> {
        let start = id.get(1..=KEY_IN_ID).filter(|start| start.is_ascii()).ok_or(DecideError::NotWaiting)?;
        let found = txn
            .scan::<Self>([keys::PROPOSALS, start].concat())
            .into_iter()
            .find(|proposal| proposal.id == id);
        // Read again by its key, so that the commit fails if it has been spent meanwhile.
        let current =
            found.and_then(|found| txn.value::<Self>(&found.key)).filter(|proposal| proposal.id == id);
        let proposal = match current.ok_or(DecideError::NotWaiting)? {
            proposal if proposal.decided == Some(decision) => return Ok(proposal),
            Self { decided: Some(Decided::Denied), .. } => return Err(DecideError::Denied),
            proposal => Self { decided: Some(decision), at: txn.now, ..proposal },
        };
        proposal.store(txn);
        txn.make_durable();
        txn.journal(|| Entry {
            event: if decision == Decided::Approved { Event::Approved } else { Event::Denied },
            tool: proposal.tool.clone(),
            caller: proposal.caller.clone(),
            task: proposal.task.label(),
            proposal: Some(proposal.id.clone()),
            detail: Some(format!("by {by}")),
            ..Entry::default()
        });
        Ok(proposal)
    }

    pub(crate) fn store(&self, txn: &mut Txn<'_>) {
        txn.put(
            self.key.clone(),
            self,
            Some(self.at + if self.decided.is_some() { DECISION_LASTS } else { PROPOSAL_LASTS }),
        );
    }
}
