//! Records as JSON for people and programs: the same on the command line, over HTTP and in Python.
//! Stored records also hold what only the gate needs, and may change with it.

mod inert;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use stipule_core::state::Txn;

pub use self::inert::{Inert, inert, inert_lines};
use crate::{
    Answer, Binding, Fact, Gate, OpenWrite, Proposal, Raw, StoreError, TaskId, Time, TurnCall, Verdict,
};

/// Something that a task has established.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Claim {
    /// The kind of fact.
    pub fact: String,
    /// Which one it is.
    pub key: String,
    /// Its value. A large one is null if no rule reads it.
    #[schemars(with = "Value")]
    pub value: Option<Raw>,
    /// The tool that established it. Empty if the application did.
    pub tool: String,
    /// The run that established it.
    pub receipt: String,
    /// When, in RFC 3339.
    pub at: String,
    /// How the gate computed arguments for that run.
    pub bound: Vec<Binding>,
}

impl From<Fact> for Claim {
    fn from(fact: Fact) -> Self {
        let Fact { name, key, value, tool, receipt, at, bound, .. } = fact;
        Self { fact: name, key, value, tool, receipt: receipt.0, at: at.to_string(), bound }
    }
}

/// What came of a call.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Answer")]
pub struct Answered {
    /// The gate's decision.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What a model is shown.
    pub text: String,
    /// The result as a value: its structured content, else its text if that is JSON, else null.
    #[schemars(with = "Value")]
    pub value: Raw,
    /// How the gate computed arguments for the run.
    pub bound: Vec<Binding>,
}

impl From<&Answer> for Answered {
    fn from(answer: &Answer) -> Self {
        let verdict = answer
            .verdict
            .as_deref()
            .cloned()
            .unwrap_or_else(|| Verdict::new(answer.status(), answer.stage()));
        Self { bound: verdict.bound.clone(), verdict, text: text_of(answer), value: answer.value() }
    }
}

/// What a model is shown of an answer, where it takes only text.
pub fn text_of(answer: &Answer) -> String {
    crate::provider::text_of(answer)
}

/// One call in a model's response.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Call {
    /// Its id in the messages.
    pub id: Option<String>,
    /// The tool, by its name in the contract.
    pub tool: String,
    /// What came of it.
    #[serde(flatten)]
    pub answer: Answered,
}

impl From<&TurnCall> for Call {
    fn from(call: &TurnCall) -> Self {
        Self { id: call.id.clone(), tool: call.tool.clone(), answer: (&call.answer).into() }
    }
}

/// A call that waits for approval, or a write that is running or unknown.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Item {
    /// Its id, if it is a proposal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<String>,
    /// Its receipt, if it is a write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<String>,
    /// The tool.
    pub tool: String,
    /// The caller's id.
    pub caller: String,
    /// The task, if it has a name.
    pub task: Option<String>,
    /// When it was proposed or sent.
    #[serde(serialize_with = "as_text")]
    #[schemars(with = "String")]
    pub at: Time,
    /// The final arguments, unless they were too large to keep.
    #[schemars(with = "Value")]
    pub arguments: Option<Raw>,
    /// The facts that it rests on.
    pub evidence: Vec<Claim>,
}

fn as_text<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl Item {
    fn new(tool: String, caller: String, task: &TaskId, at: Time, evidence: Vec<Fact>) -> Self {
        let (task, evidence) =
            (task.name().map(str::to_owned), evidence.into_iter().map(Claim::from).collect());
        Self { proposal: None, receipt: None, tool, caller, task, at, arguments: None, evidence }
    }

    /// The proposal's id, or the write's receipt.
    pub fn id(&self) -> &str {
        self.proposal.as_deref().or(self.receipt.as_deref()).unwrap_or_default()
    }
}

impl From<Proposal> for Item {
    fn from(proposal: Proposal) -> Self {
        let Proposal { id, tool, caller, task, arguments, evidence, at, .. } = proposal;
        Self {
            proposal: Some(id),
            arguments: Some(arguments),
            ..Self::new(tool, caller, &task, at, evidence)
        }
    }
}

impl From<OpenWrite> for Item {
    fn from(write: OpenWrite) -> Self {
        let OpenWrite { receipt, tool, caller, task, arguments, evidence, began, .. } = write;
        Self { receipt: Some(receipt.0), arguments, ..Self::new(tool, caller, &task, began, evidence) }
    }
}

/// What waits for a person, oldest first.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Pending {
    /// Calls to approve or deny.
    pub proposals: Vec<Item>,
    /// Writes that someone must say did or did not happen.
    pub unknown: Vec<Item>,
    /// Writes that are still running.
    pub running: Vec<Item>,
}

impl Gate {
    /// What waits for a person.
    pub async fn pending(&self) -> Result<Pending, StoreError> {
        let proposals = self.proposals().await?;
        let split = |txn: &mut Txn<'_>| -> (Vec<_>, Vec<_>) {
            let writes = OpenWrite::all(txn).into_iter().filter(OpenWrite::needs_resolving);
            writes.partition(|write| write.is_overdue(txn))
        };
        let (unknown, running) = self.transact(split).await?;
        let items = |writes: Vec<OpenWrite>| writes.into_iter().map(Item::from).collect();
        Ok(Pending {
            proposals: proposals.into_iter().map(Item::from).collect(),
            unknown: items(unknown),
            running: items(running),
        })
    }
}
