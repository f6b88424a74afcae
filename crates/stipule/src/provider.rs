//! The model providers' APIs: how each is offered tools, makes calls and takes results.

mod anthropic;
mod chat;
mod content;
mod export;
mod gemini;
mod responses;
mod stop;
mod turn;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stipule_json::{Object, Raw, Text};
use stipule_schema::Dialect;

pub(crate) use self::content::text as text_of;
pub(crate) use self::export::Exports;
pub use self::export::{Export, Narrowing, ToolLoss};
pub(crate) use self::stop::Stop;
pub(crate) use self::turn::{Proposed, Response};
pub use self::turn::{ResponseError, Turn, TurnCall};
use crate::Answer;

/// One provider's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Format {
    /// OpenAI's Chat Completions, and the many servers that copy it.
    #[serde(rename = "openai")]
    OpenAi,
    /// OpenAI's Responses.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Anthropic's Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// Gemini's `generateContent`.
    #[serde(rename = "gemini")]
    Gemini,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 4] = [Self::OpenAi, Self::OpenAiResponses, Self::Anthropic, Self::Gemini];

    fn wire(self) -> &'static dyn Wire {
        match self {
            Self::OpenAi => &chat::Chat,
            Self::OpenAiResponses => &responses::Responses,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Gemini => &gemini::Gemini,
        }
    }

    fn dialect(self) -> Dialect {
        match self {
            Self::OpenAi | Self::OpenAiResponses => Dialect::OpenAi,
            Self::Anthropic => Dialect::Anthropic,
            Self::Gemini => Dialect::Gemini,
        }
    }

    /// How many tools one request may carry.
    fn max_tools(self) -> usize {
        match self.dialect() {
            Dialect::OpenAi => 128,
            Dialect::Anthropic => usize::MAX,
            Dialect::Gemini => 512,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = || Self::ALL.map(|format| format.to_string()).join(", ");
        Raw::of(name)
            .decode()
            .ok_or_else(|| format!("there is no format `{name:.40}`; the formats are {}", known()))
    }
}

/// A tool as a provider is told of it.
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    schema: &'a Value,
    is_strict: bool,
}

/// What the model wrote in one turn: a list in which some items are calls.
struct Output {
    /// The message that holds the list.
    message: Object,
    items: Vec<Raw>,
    stop: Stop,
    text: String,
}

/// A call as the model wrote it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct WireCall {
    id: Option<String>,
    /// The toolset or namespace that the tool belongs to. Ours belong to none.
    toolset: Option<String>,
    name: String,
    arguments: Text,
}

/// The shapes of one API.
trait Wire: Sync {
    fn definition(&self, tool: &Declaration<'_>) -> Value;

    /// The request's `tools`.
    fn tools(&self, definitions: Raw) -> Raw {
        definitions
    }

    /// The field of the request that lets only these tools be called, if the API can say that.
    fn choice(&self, allowed: &[&str]) -> Option<(&'static str, Value)>;

    /// The model's output, if `response` is one of this API's.
    fn output(&self, response: &Object) -> Option<Result<Output, ResponseError>>;

    fn call(&self, item: &Object) -> Option<WireCall>;

    /// Whether a call's item, or the one after it, shows that the model did not finish the call.
    fn is_unfinished(&self, _item: &Object, _next: Option<&Raw>) -> bool {
        false
    }

    /// Gives a call's item the id and arguments of `call`.
    fn amend(&self, item: &mut Object, call: &WireCall);

    fn result(&self, call: &WireCall, answer: &Answer) -> Value;

    /// The output and then its results, as the next request takes them.
    fn messages(&self, message: Object, items: Vec<Raw>, results: Vec<Raw>) -> Vec<Raw>;
}

fn string(object: &Object, key: &str) -> Option<String> {
    object.str(key).map(Into::into).filter(|text: &String| !text.is_empty())
}

fn list(object: &Object, key: &str) -> Option<Vec<Raw>> {
    object.get(key)?.as_array()
}

/// OpenAI's arguments are JSON inside a string. Some servers that copy it send the object itself.
fn quoted_arguments(call: &Object) -> Text {
    let arguments = call.get("arguments").cloned().unwrap_or_default();
    arguments.clone().into_string().unwrap_or_else(|| arguments.into_text())
}
