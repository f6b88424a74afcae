//! The form of `stipule.yaml`. The comments here are its reference page and its editor help.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::{Repair, Status};

/// Servers, and the rules for their tools.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Contract")]
pub struct File {
    /// The version of this format.
    pub version: Version,
    /// Names the stored state. Gateways with one name and one store share facts and claims. Default: this file's path.
    pub name: Option<String>,
    /// `observe` journals what the schema, provenance, evidence and checks would refuse, and lets it through.
    #[serde(default)]
    pub mode: Mode,
    /// Ways to mend arguments, for clients that cannot send them right. Each use is journalled.
    #[serde(default)]
    pub repair: Vec<Repair>,
    /// Refuse calls that name no task, instead of putting them all in a shared one.
    #[serde(default)]
    pub require_task: bool,
    /// Keep whole calls in the journal, arguments and results too, for `replay`.
    #[serde(default)]
    pub record: bool,
    /// Let the client's own form approve a call. Default: true on stdio, false on HTTP.
    pub approve_in_client: Option<bool>,
    /// Add the tool `report_tool_problem`, by which a model tells you that a tool misled it.
    #[serde(default)]
    pub feedback: bool,
    /// Who may use `stipule serve`.
    pub access: Option<crate::access::Access>,
    /// The servers, by names of your choice.
    #[serde(default)]
    pub servers: IndexMap<String, Server>,
    /// Names for expressions that several rules use. Each stands for its expression wherever it is written, and may use earlier ones.
    #[serde(default)]
    pub define: IndexMap<String, Scalar>,
    /// The contracts, by tool name.
    #[serde(default)]
    pub tools: IndexMap<String, Tool>,
    /// What a task can be set to achieve, by name. `read_only` is built in.
    #[serde(default)]
    pub outcomes: IndexMap<String, Outcome>,
    /// Kinds of fact that the application supplies, through a library or the HTTP API, and no tool establishes.
    #[serde(default)]
    pub supplied: Vec<String>,
    /// Sentences that become calls with no model, by names of your choice.
    #[serde(default)]
    pub routes: IndexMap<String, Route>,
    /// Rules of `stipule check` to silence.
    #[serde(default)]
    pub ignore: Vec<crate::lint::Ignore>,
}

/// The only version so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Version;

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        (u64::deserialize(deserializer)? == 1)
            .then_some(Self)
            .ok_or_else(|| serde::de::Error::custom("`version` must be 1"))
    }
}

impl JsonSchema for Version {
    fn schema_name() -> Cow<'static, str> {
        "Version".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"const": 1})
    }
}

/// Whether rules refuse calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// They do.
    #[default]
    Enforce,
    /// Most of them only journal.
    Observe,
}

/// Where tools come from: one of `command`, `url` and `definitions`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// The program and its arguments, for a server on stdio. `${VAR}` and `${VAR:-default}` come from the environment.
    pub command: Option<Vec<Scalar>>,
    /// Variables added to the environment of `command`.
    pub env: IndexMap<String, Scalar>,
    /// Where `command` runs. Default: this file's folder.
    pub cwd: Option<String>,
    /// The address of a server on Streamable HTTP.
    pub url: Option<String>,
    /// Headers sent to `url`.
    pub headers: IndexMap<String, Scalar>,
    /// A file of tool definitions, in MCP's, OpenAI's, Anthropic's or Gemini's form. Beside `command` or `url`, only commands that start no server read it.
    pub definitions: Option<String>,
    /// The era of MCP that the server speaks. Default: found by asking.
    pub protocol: Option<Protocol>,
    /// Put before the names of its tools and prompts, as written, to settle a clash.
    pub prefix: String,
    /// Tool keys for all its tools. Lists and maps of rules add up; otherwise a tool's own value wins.
    pub defaults: Option<Tool>,
    /// Forward calls to tools that the server does not list, with no schema to check them.
    pub pass_unlisted: bool,
    /// Let all callers use one process of it, or one session. Otherwise, with `access`, each has its own.
    pub shared: bool,
}

/// An era of MCP.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// Revisions up to 2025-11-25.
    Legacy,
    /// Revision 2026-07-28.
    Modern,
}

/// The contract of one tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    /// What a call does. Required, unless it comes from `calls` or `defaults`, or the entry only sets `expose`.
    pub effect: Option<Effect>,
    /// An expression over `args`. If true, as for a dry run, the call is a read: it changes and establishes nothing, needs no approval and may repeat.
    pub read_when: Option<Scalar>,
    /// Replaces the server's. A line on prerequisites and approval is appended to either.
    pub description: Option<String>,
    /// If false, the tool is neither listed nor callable, except through a derived tool.
    pub expose: Option<bool>,
    /// It is no mistake if no server has the tool, as when only some releases do.
    pub optional: bool,
    /// Refuse unknown top-level names even where the server's schema takes any.
    pub closed: Option<bool>,
    /// Derives this tool from another, whose whole contract then applies to the bound arguments.
    pub calls: Option<String>,
    /// An old name of this tool, or several.
    pub was: Option<OneOrMany<Was>>,
    /// Rules for arguments, by name. For `from`, a name may be a path: `flights[].flight_number`.
    pub args: IndexMap<String, Argument>,
    /// An expression over `caller`. If false, the tool is hidden from that caller and refused.
    pub allow: Option<Scalar>,
    /// Facts that must be live, each with its keys or `any`. The value is then in scope under the fact's name.
    pub requires: IndexMap<String, Keys>,
    /// Rules over arguments and evidence.
    pub checks: Vec<Check>,
    /// What a result means.
    pub result: ResultRules,
    /// Facts that a result establishes, by name.
    pub establishes: IndexMap<String, OneOrMany<Establish>>,
    /// Facts that the call makes stale, in every task, each with its keys or `all`.
    pub changes: IndexMap<String, Keys>,
    /// What an identical call does. Default: `safe` for a read, else `once`.
    pub repeat: Option<Repeat>,
    /// An expression. Two calls with one key are the same call, whoever sends them.
    pub key: Option<Scalar>,
    /// How long a finished call counts as done, such as `24h`. Default: for ever with `key`, else an hour.
    pub window: Option<String>,
    /// How to settle an unknown outcome with no person.
    pub reconcile: Option<Reconcile>,
    /// An expression. If true, a person must approve the call. Default: true if `irreversible`.
    pub approve: Option<Scalar>,
    /// How long to wait for the server, such as `30s`. Default: no limit.
    pub timeout: Option<String>,
    /// How many times a `safe` call is retried when the server is unavailable or rate limited.
    pub retries: Option<u32>,
    /// How often one call may fail before the model is told to ask the user.
    pub attempts: Option<u32>,
    /// Calls per caller, such as `10/min`.
    pub rate: Option<String>,
}

/// What a call does to the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// Nothing.
    Read,
    /// Something that can be put right.
    Write,
    /// Something that cannot.
    Irreversible,
}

/// What an identical call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Repeat {
    /// It runs again, and that does no harm. For reads and upserts.
    Safe,
    /// It runs again, after one warning if the first was abandoned unanswered.
    Allow,
    /// It does not run again.
    Once,
}

/// An old name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Was {
    /// The name.
    pub name: String,
    /// The last day (UTC) on which it works, as `2027-06-30`. After that, or with none, it is refused and the new name is given.
    pub until: Option<String>,
}

/// The rules for one argument.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Argument {
    /// A JSON Merge Patch on its schema. A name that the server lacks adds an argument, which is required unless it has a default and is never forwarded.
    pub schema: Option<Map<String, Value>>,
    /// An expression that computes it. The model does not see the argument, and is refused if it sends one.
    pub bind: Option<Scalar>,
    /// Where the value must have been seen in this task: as the key of a fact, in a `user` message, or in earlier `results`.
    pub from: Option<OneOrMany<String>>,
    /// An old name of this argument, or several.
    pub was: Option<OneOrMany<Was>>,
}

/// Which keys of a fact are meant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Keys {
    /// An expression that gives one key or a list, or `any` under `requires`, or `all` under `changes`.
    Always(Scalar),
    /// The same, under a condition.
    Sometimes(ConditionalKeys),
}

/// Keys that count only for some calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConditionalKeys {
    /// An expression that gives one key or a list, or `any`, or `all`.
    pub key: Scalar,
    /// An expression. If false, the entry is skipped, and a required fact's value is null.
    pub when: Option<Scalar>,
    /// Under `requires`, more to tell the model when the fact is not live. `{…}` in it is an expression.
    #[serde(rename = "else")]
    pub otherwise: Option<String>,
}

/// A rule that a call must meet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// An expression that must be true.
    pub that: Scalar,
    /// What the model is told otherwise. `{…}` in it is an expression.
    #[serde(rename = "else")]
    pub otherwise: String,
    /// The argument at fault.
    pub field: Option<String>,
    /// Names the rule in reports, in place of its position.
    pub name: Option<String>,
}

/// What a result means. These expressions also see `result`, `text` and `is_error`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResultRules {
    /// Results that are errors. The first match wins.
    pub errors: Vec<ErrorRule>,
    /// Expressions that must hold for a successful result. A breach is `INTERNAL`.
    pub ensures: OneOrMany<Postcondition>,
    /// An expression. If true, the status is `EMPTY`.
    pub empty: Option<Scalar>,
    /// An expression. If true, the status is `PARTIAL`.
    pub partial: Option<Scalar>,
    /// What the caller gets in place of the result: an expression, or a map of names to expressions.
    pub returns: Option<Returns>,
}

/// Names one kind of error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorRule {
    /// An expression that is true for such a result.
    pub when: Scalar,
    /// The status to give it.
    pub status: Status,
    /// The argument at fault.
    pub field: Option<String>,
    /// An expression for the seconds to wait.
    pub retry_after: Option<Scalar>,
    /// Replaces the tool's own message. `{…}` in it is an expression.
    #[serde(rename = "else")]
    pub otherwise: Option<String>,
}

/// Something that must hold after a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Postcondition {
    /// An expression.
    Bare(Scalar),
    /// An expression with a note.
    Explained(ExplainedPostcondition),
}

/// A postcondition with a note for the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainedPostcondition {
    /// An expression that must be true.
    pub that: Scalar,
    /// What the journal says otherwise, as written.
    #[serde(rename = "else")]
    pub otherwise: Option<String>,
}

/// A projection of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Returns {
    /// One expression.
    Value(Scalar),
    /// An object, with an expression for each member.
    Members(IndexMap<String, Scalar>),
}

/// How a result establishes a fact.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Establish {
    /// An expression for its key, or a list of keys. Default: a new key for each call.
    pub key: Option<Scalar>,
    /// An expression for a list or a map. Each item or value is a fact of its own, and is in scope as `item`.
    pub each: Option<Scalar>,
    /// An expression for its value. Default: `item`, else `result`.
    pub value: Option<Scalar>,
    /// An expression. If false, nothing is established.
    pub when: Option<Scalar>,
    /// How long it stays live, such as `10m`. Default: as long as its task.
    pub ttl: Option<String>,
    /// The statuses that establish it. Default: `[OK]`. A `PARTIAL` result establishes `each` facts as `OK` does.
    pub status: Option<OneOrMany<Status>>,
}

/// How an unknown outcome is settled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Reconcile {
    /// Send the write again, to a server that honours a key bound from `call.key`.
    Resend(Resend),
    /// Ask a read.
    Probe(Probe),
}

/// The word `resend`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Resend {
    /// Send it again.
    Resend,
}

/// A read that tells whether a write happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    /// The tool to call.
    pub call: String,
    /// Its arguments, each an expression over the write's own.
    #[serde(default)]
    pub args: IndexMap<String, Scalar>,
    /// An expression over the write's `args` and the read's `result`, true if the write happened.
    pub done: Scalar,
    /// How long after the write was last heard of a false `done` is believed. Default: `30s`.
    pub settle_after: Option<String>,
}

/// Something that a task can be set to achieve.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outcome {
    /// The tools that may run until it is done.
    pub tools: Vec<String>,
    /// An expression over `facts`, true once it is achieved. With none, it never ends.
    pub done: Option<Scalar>,
}

/// Binds a user's sentence to a call.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// Ways to say it. `{name:kind}` is a slot: a `duration`, `integer`, `number`, `timestamp` or `text`.
    pub forms: OneOrMany<String>,
    /// The tool to call.
    pub call: String,
    /// Its arguments, each an expression over the slots, `caller` and `now`.
    #[serde(default)]
    pub args: IndexMap<String, Scalar>,
}

/// Text that YAML may have read as a number or a boolean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(missing_docs, reason = "a comment here would be repeated in the help of every key")]
pub enum Scalar {
    Text(String),
    Bool(bool),
    Number(serde_json::Number),
}

impl Scalar {
    /// The text.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Bool(value) => value.to_string().into(),
            Self::Number(number) => number.to_string().into(),
        }
    }
}

/// A list, which may be written without brackets when it has one item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(missing_docs, reason = "a comment here would be repeated in the help of every key")]
pub enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> OneOrMany<T> {
    /// Each item, with what to add to the list's JSON Pointer to reach it.
    pub fn located(&self) -> Vec<(String, &T)> {
        match self {
            Self::One(item) => vec![(String::new(), item)],
            Self::Many(items) => {
                items.iter().enumerate().map(|(index, item)| (format!("/{index}"), item)).collect()
            }
        }
    }
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}
