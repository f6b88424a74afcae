//! The form of a file of tests. The comments here are its reference page and its editor help.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use stipule::{Caller, Stage, Status, Time};
use stipule_core::contract::Mistake;
use stipule_core::contract::file::Version;

/// Tests of a contract.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Tests")]
pub struct TestFile {
    /// The version of this format.
    #[expect(dead_code, reason = "reading it checks it")]
    version: Version,
    /// The contract, relative to this file. Default: `NAME.yaml` for `NAME.test.yaml`.
    pub contract: Option<String>,
    /// The tests. Each starts on empty state.
    pub tests: Vec<Case>,
}

/// One test.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Test")]
pub struct Case {
    /// What it shows.
    pub name: String,
    /// The time at its start, as `2027-01-31T09:30:00Z`. The clock moves only by `wait`. Default: the real time.
    pub now: Option<String>,
    /// Who calls.
    pub caller: Option<Caller>,
    /// The outcomes of its tasks, in order.
    #[serde(default)]
    pub outcomes: Vec<String>,
    /// If false, `--live` leaves it out, as when it needs a failure that a real server will not give.
    pub live: Option<bool>,
    /// What happens, in order.
    pub steps: Vec<Step>,
}

/// One of `call`, `route`, `say`, `supply`, `wait`, `approve`, `resolve` and `offer`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    /// Call this tool.
    pub call: Option<String>,
    /// The arguments of `call`. A string is taken as their JSON text.
    pub args: Option<Value>,
    /// The tool answers with this value.
    #[serde(deserialize_with = "present")]
    pub result: Option<Value>,
    /// The tool answers with this text.
    pub text: Option<String>,
    /// The tool answers with this error.
    pub error: Option<String>,
    /// The call is sent and no answer comes.
    pub lost: bool,
    /// What a `reconcile` read answers, if the call leads to one.
    pub reconcile: Option<Value>,
    /// A program's idempotency key for the call.
    pub key: Option<String>,
    /// Pass the receipt of the latest `ALREADY_DONE` or `OUTCOME_UNKNOWN` as `repeat_of`.
    pub repeat: bool,
    /// The verdict that `call` should get. Default: `OK`.
    pub expect: Option<Expect>,
    /// The user says this, and it binds to a call, which takes the same keys as `call` does.
    pub route: Option<String>,
    /// What `route` should come to, if not a call.
    pub unbound: Option<Unbound>,
    /// The application supplies a fact.
    pub supply: Option<Supply>,
    /// The user says this.
    pub say: Option<String>,
    /// This much time passes, such as `11m`.
    pub wait: Option<String>,
    /// A person approves the latest proposal, or if false, denies it.
    pub approve: Option<bool>,
    /// A person says what became of the latest unknown write.
    pub resolve: Option<Resolution>,
    /// Exactly these tools should be on offer.
    pub offer: Option<Vec<String>>,
    /// Take this step in another task.
    pub task: Option<String>,
    /// Take this step as another caller.
    pub caller: Option<Caller>,
}

/// Keeps `result: null` apart from no result.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// Why a sentence is not a call.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unbound {
    /// Something is missing or ambiguous.
    Unresolved,
    /// No route is about it.
    None,
}

/// A fact on the application's own word.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Supply {
    /// Its kind.
    pub fact: String,
    /// Which one it is.
    #[serde(default)]
    pub key: String,
    /// Its value.
    #[serde(default)]
    pub value: Value,
}

/// What became of a write.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Resolution {
    /// It happened.
    Done,
    /// It did not.
    NotDone,
}

/// What a call should come to.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Expect {
    /// A status.
    Status(Status),
    /// A status, and more.
    Details(Box<Expectation>),
}

/// What a call should come to. A key that is left out is not checked.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expectation {
    /// The status. Default: `OK`.
    pub status: Option<Status>,
    /// The stage.
    pub stage: Option<Stage>,
    /// An argument that a problem names, as `amount` or `/edits/0/oldText`.
    pub field: Option<String>,
    /// A rule that acted, as `refund.checks[0]`.
    pub rule: Option<String>,
    /// The tools that the refusal says to call first.
    pub call_first: Option<Vec<String>>,
    /// Words that the model reads.
    pub text: Option<String>,
    /// The arguments that the server is sent.
    pub sent: Option<Value>,
    /// The value that the caller gets.
    pub result: Option<Value>,
}

impl TestFile {
    /// What its form alone does not rule out.
    pub(super) fn mistakes(&self) -> Vec<Mistake> {
        let mut mistakes = Vec::new();
        for (index, case) in self.tests.iter().enumerate() {
            let bad_time = case.now.as_ref().and_then(|now| now.parse::<Time>().err());
            mistakes.extend(bad_time.map(|reason| Mistake::new(format!("/tests/{index}/now"), reason)));
            for (number, step) in case.steps.iter().enumerate() {
                mistakes.extend(
                    step.fault()
                        .map(|fault| Mistake::new(format!("/tests/{index}/steps/{number}"), fault).in_key()),
                );
            }
        }
        mistakes
    }
}

impl Step {
    fn fault(&self) -> Option<&'static str> {
        let count = |keys: &[bool]| keys.iter().filter(|given| **given).count();
        let actions = [
            self.call.is_some(),
            self.route.is_some(),
            self.supply.is_some(),
            self.say.is_some(),
            self.wait.is_some(),
            self.approve.is_some(),
            self.resolve.is_some(),
            self.offer.is_some(),
        ];
        let endings = [self.result.is_some() || self.text.is_some(), self.error.is_some(), self.lost];
        let for_a_call = count(&endings)
            + count(&[
                self.args.is_some(),
                self.expect.is_some(),
                self.key.is_some(),
                self.reconcile.is_some(),
                self.repeat,
            ]);
        if count(&actions) != 1 {
            Some(
                "a step has exactly one of `call`, `route`, `say`, `supply`, `wait`, `approve`, `resolve` and `offer`",
            )
        } else if self.unbound.is_some() && self.route.is_none() {
            Some("`unbound` goes with `route`")
        } else if self.route.is_some() && (self.args.is_some() || self.repeat) {
            Some("a route gives the arguments itself")
        } else if self.call.is_none() && (self.route.is_none() || self.unbound.is_some()) && for_a_call > 0 {
            Some("this step has keys that go with `call`")
        } else if count(&endings) > 1 {
            Some("a call ends one way: with `result` or `text`, with `error`, or `lost`")
        } else {
            self.wait
                .as_ref()
                .filter(|wait| humantime::parse_duration(wait).is_err())
                .map(|_| "`wait` takes a duration such as `11m`")
        }
    }
}
