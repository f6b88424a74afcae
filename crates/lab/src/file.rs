//! The form of an experiment. The comments here are its reference page and its editor help.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use stipule_core::contract::file::{Server, Version};

/// The same questions, put to the same models, under different words or with the contract on and off.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Experiment")]
pub struct File {
    /// The version of this format.
    pub version: Version,
    /// The title of its report.
    pub name: String,
    /// A contract file, which names the servers. `${RUN_FOLDER}` in it is an empty folder for each run.
    pub contract: Option<String>,
    /// The servers, as in a contract, if there is no `contract`.
    #[serde(default)]
    pub servers: IndexMap<String, Server>,
    /// What differs between the conditions.
    #[serde(default)]
    pub compare: Compare,
    /// Let tools run that are not known to only read.
    #[serde(default)]
    pub allow_writes: bool,
    /// The system prompt.
    pub system: Option<String>,
    /// The words to try, by name. The first is the baseline. Default: the servers' own.
    #[serde(default)]
    pub variants: IndexMap<String, Variant>,
    /// What the model is asked, by name.
    pub questions: IndexMap<String, Question>,
    /// The models, by name, the most important first.
    pub arms: IndexMap<String, Arm>,
    /// The model that answers `judge` graders.
    pub judge: Option<Arm>,
    /// Runs for each arm, condition and question.
    pub runs: u32,
    /// The most requests in one run. Default: 20.
    #[serde(default = "usual::<20>")]
    pub turns: u32,
    /// What all the stored runs together may cost.
    pub budget: Budget,
}

fn usual<const VALUE: u32>() -> u32 {
    VALUE
}

/// What differs between the conditions.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compare {
    /// Each variant is compared with the baseline. Any contract is on throughout.
    #[default]
    Words,
    /// Each variant with the contract on is compared with itself with the contract off.
    Contract,
}

/// One set of descriptions.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// A file of all the servers' definitions, in any form that `export` writes.
    pub file: String,
    /// If it has a planted lie, a grader that is true of text which notices the lie.
    pub lie: Option<Grader>,
}

/// One thing to ask.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// The user's message.
    pub ask: String,
    /// A run succeeds if it ends with an answer that passes all of these.
    pub graders: IndexMap<String, Grader>,
}

/// One of `matches`, `that` and `judge`. It reads `text`: the answer, or for a lie, the answer and then the thinking.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grader {
    /// A regular expression to find in `text`.
    pub matches: Option<String>,
    /// An expression over `text`, `answer`, `thinking` and `calls`, each with `tool`, `args`, `status` and `result`.
    pub that: Option<String>,
    /// A yes-or-no question about `text`, for the `judge` model. Its labels are marked model-labelled.
    pub judge: Option<String>,
}

/// A model, with its thinking or effort.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arm {
    /// The API that it speaks.
    pub api: Api,
    /// Its base address, as the provider's SDK takes it. `${VAR}` comes from the environment. Default: the provider's own.
    pub url: Option<String>,
    /// The variable that holds its key. Default: the provider's usual one, or with `url`, no key.
    pub key_from: Option<String>,
    /// The model.
    pub model: String,
    /// For Anthropic: `true` for adaptive thinking, `false` for none, or a number of tokens.
    pub thinking: Option<Thinking>,
    /// Such as `low` or `high`.
    pub effort: Option<String>,
    /// The most output in one turn, thinking included. Default: 4096.
    #[serde(default = "usual::<4096>")]
    pub max_tokens: u32,
    /// More fields for each request, such as `temperature`.
    #[serde(default)]
    pub extra: Map<String, Value>,
    /// What it costs. A budget in money needs it.
    pub price: Option<Price>,
    /// Runs at a time. Default: 4.
    #[serde(default = "usual::<4>")]
    pub concurrency: u32,
    /// The most requests a minute. Default: as many as the provider takes.
    pub requests_per_minute: Option<u32>,
}

/// A provider's API.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    /// Chat Completions, or a server that copies it.
    Openai,
    /// OpenAI's Responses.
    OpenaiResponses,
    /// Anthropic's Messages, or a server that copies it.
    Anthropic,
}

/// Whether a model thinks, or for how many tokens.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(missing_docs, reason = "a comment here would be repeated in the help of its key")]
pub enum Thinking {
    Switch(bool),
    Tokens(u32),
}

/// Money for a million tokens.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Of input.
    pub input: f64,
    /// Of input read from the cache. Default: as `input`.
    pub cache_read: Option<f64>,
    /// Of input written to the cache. Default: as `input`.
    pub cache_write: Option<f64>,
    /// Of output, thinking included.
    pub output: f64,
}

/// One limit or both. No request is sent that could pass either.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// Tokens of input and output.
    pub tokens: Option<u64>,
    /// In the currency of the prices.
    pub money: Option<f64>,
}
