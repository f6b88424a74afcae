//! What `record: true` keeps, so that `replay` can judge the same calls in the same order.
//!
//! Calls overlap, and a write's answer may come late or never. So a call is recorded twice: when it is
//! decided, and when it ends. This is a stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stipule_json::Raw;

use crate::settle::{Failure, Outcome};
use crate::state::Session;
use crate::{Caller, Receipt, Status, ToolResult, Verdict};

/// One thing that happened in a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recording {
    /// A call was decided.
    Decided(Box<RecordedCall>),
    /// A call that was sent has ended.
    Ended {
        /// Which.
        receipt: Receipt,
        /// How, before any rule touched it.
        outcome: RecordedOutcome,
        /// Whether the gate then sent it again.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_retried: bool,
    },
    /// The caller of a write left, while the write went on.
    Left {
        /// Which.
        receipt: Receipt,
    },
    /// The gate stopped waiting for a write, whose answer may still come.
    GaveUp {
        /// Which.
        receipt: Receipt,
        /// Why.
        reason: String,
    },
    /// A message of the user's.
    Said(String),
    /// The user confirmed these values.
    Confirmed(Vec<String>),
    /// The application gave the task these outcomes.
    Outcomes(Vec<String>),
    /// The application supplied a fact.
    Supplied {
        /// Its kind.
        name: String,
        /// Which one it is.
        key: String,
        /// Its value.
        value: Raw,
        /// The task, whose outcome the fact may finish.
        task: Box<RecordedTask>,
    },
    /// A whole call, as the first release recorded it. It is only read.
    Call {
        /// The arguments as sent.
        arguments: String,
        /// The tool's own result, if it gave one.
        result: Option<Raw>,
    },
}

/// A call as it was made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedCall {
    /// The arguments as sent.
    pub arguments: String,
    /// The program's idempotency key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Whether it was taken in whatever the rules said.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_assumed: bool,
    /// Its task.
    pub task: RecordedTask,
    /// What the gate did with it.
    pub decision: RecordedDecision,
}

/// What the rules can see of a task that is not in the store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedTask {
    /// Its caller, with scopes and claims.
    pub caller: Caller,
    /// Its outcomes, unless it has been given others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<String>,
    /// Whether it heeds those that it is given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_steered: bool,
}

impl From<&Session> for RecordedTask {
    fn from(session: &Session) -> Self {
        Self {
            caller: Caller::clone(&session.caller),
            outcomes: session.outcomes.to_vec(),
            is_steered: session.steered,
        }
    }
}

/// What the gate did with a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordedDecision {
    /// It let it run, under this receipt.
    Sent(Receipt),
    /// The contract gave an answer instead.
    Answered {
        /// That answer's status.
        status: Status,
        /// The proposal that it names.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        proposal: Option<String>,
    },
    /// Something other than the contract stopped it, such as a store that was down.
    Prevented(Box<Verdict>),
}

/// An [`Outcome`], as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names are those of `Outcome`")]
pub enum RecordedOutcome {
    Answered(Raw),
    Rejected(String),
    Faulted(String),
    Failed(Failure),
    Crashed(String),
    NotRun { status: Status, reason: String, retry_after: Option<Duration> },
    Suspended,
    Lost(String),
}

impl From<Outcome> for RecordedOutcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Answered(result) => Self::Answered(Raw::from(&result.0)),
            Outcome::Rejected(message) => Self::Rejected(message),
            Outcome::Faulted(message) => Self::Faulted(message),
            Outcome::Failed(failure) => Self::Failed(failure),
            Outcome::Crashed(detail) => Self::Crashed(detail),
            Outcome::NotRun { status, reason, retry_after } => Self::NotRun { status, reason, retry_after },
            Outcome::Suspended => Self::Suspended,
            Outcome::Lost(reason) => Self::Lost(reason),
        }
    }
}

impl From<RecordedOutcome> for Outcome {
    fn from(outcome: RecordedOutcome) -> Self {
        match outcome {
            RecordedOutcome::Answered(result) => {
                Self::Answered(ToolResult(result.as_object().unwrap_or_default()))
            }
            RecordedOutcome::Rejected(message) => Self::Rejected(message),
            RecordedOutcome::Faulted(message) => Self::Faulted(message),
            RecordedOutcome::Failed(failure) => Self::Failed(failure),
            RecordedOutcome::Crashed(detail) => Self::Crashed(detail),
            RecordedOutcome::NotRun { status, reason, retry_after } => {
                Self::NotRun { status, reason, retry_after }
            }
            RecordedOutcome::Suspended => Self::Suspended,
            RecordedOutcome::Lost(reason) => Self::Lost(reason),
        }
    }
}
