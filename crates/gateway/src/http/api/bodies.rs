//! What the API takes and gives. The comments here are in its OpenAPI document.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stipule::view::{Answered, Call, Claim};
use stipule::{Failure, Format, Narrowing, Outcome, ToolResult};
use stipule_json::Raw;

/// A task to open.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    /// What it is to achieve, in order. An empty list lets it use any tool. Default: those of `--outcome`.
    pub outcomes: Option<Vec<String>>,
}

/// Where a task stands.
#[derive(Serialize, JsonSchema)]
pub struct TaskState {
    /// Its id. An MCP client joins the task by sending this as `Stipule-Task`.
    pub task: String,
    /// The outcome that it is working on.
    pub outcome: Option<String>,
    /// The tools that a model may be shown now.
    pub offer: Vec<String>,
}

/// Words of the user's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sentence {
    /// The words.
    pub text: String,
}

/// A fact on the application's own word.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFact {
    /// Its kind, which the contract lists under `supplied`.
    pub fact: String,
    /// Which one it is.
    #[serde(default)]
    pub key: String,
    /// Its value.
    #[serde(default)]
    #[schemars(with = "Value")]
    pub value: Raw,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfferQuery {
    /// The provider's API.
    pub format: Format,
    /// How tools that are not on offer are kept from the model.
    #[serde(default)]
    pub narrow: Narrowing,
}

/// One call.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCall {
    /// The tool.
    pub tool: String,
    /// Its arguments: an object, or a string that holds its JSON.
    #[serde(default)]
    #[schemars(with = "Value")]
    pub arguments: Raw,
    /// An idempotency key. Default: the `Idempotency-Key` header.
    pub key: Option<String>,
}

/// How a run of one of your own tools ended.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// It gave this value.
    Result(#[schemars(with = "Value")] Raw),
    /// It did nothing, for a reason that it can name.
    Error(Failure),
    /// It broke down, so a write's outcome is unknown. This goes to the journal and never to the model.
    Crashed(String),
}

impl From<Report> for Outcome {
    fn from(report: Report) -> Self {
        match report {
            Report::Result(value) => Self::Answered(ToolResult::from_value(value)),
            Report::Error(failure) => Self::Failed(failure),
            Report::Crashed(detail) => Self::Crashed(stipule_schema::clipped(&detail, 200).into_owned()),
        }
    }
}

/// How far a call or a response has come.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Progress {
    /// One of your own tools may run.
    Run {
        /// Run it, and post how it ended to `runs/{run}`.
        run: Run,
    },
    /// The call is over.
    Answer {
        /// What came of it.
        answer: Box<Answered>,
    },
    /// Every call in the response is over.
    Turn {
        /// What to append to the conversation: the model's own message, then the results of its calls.
        #[schemars(with = "Vec<Value>")]
        messages: Vec<Raw>,
        /// The calls, in order.
        calls: Vec<Call>,
        /// Whether the model has finished. If not, append the messages and ask it again.
        done: bool,
        /// What the model said.
        text: String,
    },
}

/// Leave to run a tool that has a definition and no server.
#[derive(Serialize, JsonSchema)]
pub struct Run {
    /// Names it for 10 minutes. After that, a write's outcome is unknown.
    pub id: String,
    /// The tool.
    pub tool: String,
    /// Its arguments.
    #[schemars(with = "serde_json::Map<String, Value>")]
    pub arguments: Raw,
}

/// What a task has established.
#[derive(Serialize, JsonSchema)]
pub struct Claims {
    /// Those that still hold, oldest first.
    pub claims: Vec<Claim>,
}
