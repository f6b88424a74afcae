//! What the owner of a tool is told. Only a [`Recording`] and a model's report hold the value of an argument.

use serde::{Deserialize, Serialize};

use crate::{Receipt, Recording, RuleId, Stage, Status, Time, Verdict};

/// What an entry reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A call was kept from running.
    #[default]
    Refused,
    /// A call ran that would have been refused outside `mode: observe`.
    Observed,
    /// Arguments were mended.
    Repaired,
    /// An old name was used.
    Alias,
    /// A call ran and came to an error.
    Failed,
    /// A write succeeded.
    Wrote,
    /// A person approved a proposal.
    Approved,
    /// A person denied one.
    Denied,
    /// An unknown outcome was settled by a person or by `reconcile`.
    Resolved,
    /// A server answered a write that had already been settled.
    LateAnswer,
    /// A server's tool no longer matches the lock.
    Drift,
    /// A model reported a problem with a tool, under `feedback: true`.
    Reported,
    /// A changed contract was put in force.
    Reloaded,
    /// A changed contract was found broken, and the old one stays.
    ReloadFailed,
    /// How many calls of a tool succeeded since its last count.
    Count,
    /// A call, its end, or something that its task was told, under `record: true`.
    Recorded,
}

impl std::fmt::Display for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One line of the journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// When.
    #[serde(with = "crate::time::rfc3339")]
    pub at: Time,
    /// What.
    pub event: Event,
    /// The tool.
    pub tool: String,
    /// The caller's id.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub caller: String,
    /// The task's label.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub task: String,
    /// The verdict's status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// The verdict's stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// The rules that decided.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleId>,
    /// Pointers to the arguments at issue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// The run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
    /// The proposal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<String>,
    /// How the gate computed arguments for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bound: Vec<Binding>,
    /// What the model was not told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// For [`Event::Count`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// For [`Event::Recorded`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<Recording>,
}

impl Entry {
    /// Whether `replay` needs it: a recording, or what a person or `reconcile` decided.
    pub fn is_replayed(&self) -> bool {
        matches!(self.event, Event::Recorded | Event::Approved | Event::Denied | Event::Resolved)
    }

    /// For [`Event::Resolved`], whether the write was found to have happened, which its `detail` begins by saying.
    pub fn resolution(&self) -> Option<bool> {
        let detail = self.detail.as_ref().filter(|_| self.event == Event::Resolved)?;
        Some(detail.starts_with("done"))
    }

    /// Takes in all of a verdict but its reasons, which a contract may have built from arguments.
    #[must_use]
    pub fn with_verdict(self, verdict: &Verdict) -> Self {
        let fields = verdict.problems.iter().filter_map(crate::Problem::field_to_log);
        Self {
            status: Some(verdict.status),
            stage: Some(verdict.stage),
            rules: verdict.rules.clone(),
            fields: fields.map(|field| stipule_schema::clipped(field, 200).into_owned()).collect(),
            receipt: verdict.receipt.clone(),
            proposal: verdict.proposal.clone(),
            detail: verdict.detail.clone(),
            ..self
        }
    }
}

/// Where a bound argument came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Binding {
    /// The argument.
    pub argument: String,
    /// The expression that computed it.
    pub expression: String,
    /// Each fact that the expression read, with the receipt that established it.
    pub sources: Vec<(String, Receipt)>,
}
