//! What the gate says about a call, for programs and for models.

mod of_the_gate;

use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stipule_json::pointer;
use stipule_schema::{MAX_PROBLEMS, Problem, clipped};

use crate::Time;

/// How a call came out, and so what its caller should do next.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    /// Continue.
    Ok,
    /// Broaden the query.
    Empty,
    /// Fetch the rest, and claim nothing about the whole.
    Partial,
    /// Fix the named fields.
    InvalidArgument,
    /// Resolve the named reference again.
    NotFound,
    /// Run the tool named first, ask the user, or accept that a rule forbids it.
    FailedPrecondition,
    /// Stop.
    PermissionDenied,
    /// Wait for a person, then send the same call.
    ApprovalRequired,
    /// Use the earlier result.
    AlreadyDone,
    /// Find out whether it happened.
    OutcomeUnknown,
    /// Wait, then retry.
    RateLimited,
    /// Wait, then retry.
    Unavailable,
    /// Read the tool's own message.
    ToolError,
    /// Stop and escalate.
    Internal,
}

impl Status {
    /// Whether a result with this status has `isError` set.
    pub fn is_error(self) -> bool {
        !matches!(self, Self::Ok | Self::Empty | Self::Partial)
    }

    /// Whether a tool's error can be given this status. Only the gate asks for approval.
    pub(crate) fn can_name_an_error(self) -> bool {
        self.is_error() && self != Self::ApprovalRequired
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where on its path a call was decided.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// The tool would not have been offered.
    Selection,
    /// The tool is right and this call is not.
    Dispatch,
    /// The call ran.
    Result,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Names a rule by its place in the contract, such as `refund.checks[0]`.
pub type RuleId = Arc<str>;

/// Names one run of a tool. It cannot be guessed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Receipt(pub String);

impl Receipt {
    /// A receipt from 80 bits of `randomness`. The time comes first, so that stored receipts are
    /// appended to their index instead of scattered over it.
    pub fn new(now: Time, randomness: u128) -> Self {
        Self(format!("r{:08x}{:020x}", now.0 / 1000, randomness >> 48))
    }

    /// What every receipt of the same second starts with.
    pub(crate) fn time_prefix(&self) -> &str {
        self.0.get(..9).unwrap_or_default()
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Something that a person could say to lift a refusal.
#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    /// That the call may run.
    Approve(Box<crate::state::Proposal>),
    /// That these fields hold the values that they meant.
    Confirm(Vec<(String, String)>),
}

/// The gate's decision on a call, as it appears in `_meta["stipule/verdict"]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Verdict {
    /// How it came out.
    pub status: Status,
    /// Where that was decided.
    pub stage: Stage,
    /// What was wrong.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// Tools that would supply what is missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub call_first: Vec<String>,
    /// Seconds to wait before trying again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
    /// What a person has to approve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposal: Option<String>,
    /// The run that this verdict is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
    /// Whether this is the stored result of an earlier run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    /// How the gate computed arguments for the run. A model is never shown these.
    #[serde(skip)]
    pub bound: Vec<crate::Binding>,
    /// The rules that decided it.
    #[serde(skip)]
    pub rules: Vec<RuleId>,
    /// What went wrong inside, for the journal and never for the model.
    #[serde(skip)]
    pub detail: Option<String>,
    /// The last words of the text, in place of the status's usual advice.
    #[serde(skip)]
    pub advice: Option<String>,
    /// What to ask the user, where they can be asked.
    #[serde(skip)]
    pub question: Option<Question>,
    /// Whether the call lacks only evidence, which a read could supply. A failed check forbids it instead.
    #[serde(skip)]
    pub lacks_evidence: bool,
}

impl Verdict {
    /// A verdict with nothing but its status.
    pub fn new(status: Status, stage: Stage) -> Self {
        Self {
            status,
            stage,
            problems: Vec::new(),
            call_first: Vec::new(),
            retry_after: None,
            proposal: None,
            receipt: None,
            replayed: false,
            bound: Vec::new(),
            rules: Vec::new(),
            detail: None,
            advice: None,
            question: None,
            lacks_evidence: false,
        }
    }

    /// A refusal at dispatch, for one reason.
    pub fn refusal(status: Status, reason: impl Into<String>) -> Self {
        Self::new(status, Stage::Dispatch).with_problems([Problem::new(reason)])
    }

    /// A fault of the contract, the tool or the gate, which the model can do nothing about.
    pub fn internal(stage: Stage, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..Self::new(Status::Internal, stage) }
    }

    /// Adds problems, up to ten in all.
    #[must_use]
    pub fn with_problems(mut self, problems: impl IntoIterator<Item = Problem>) -> Self {
        self.problems.extend(problems);
        self.problems.truncate(MAX_PROBLEMS);
        self
    }

    /// Says how long to wait, rounded up to whole seconds.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait.as_secs() + u64::from(wait.subsec_nanos() > 0)), ..self }
    }

    /// Moves it to another stage.
    #[must_use]
    pub fn at(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    /// Names a rule that decided it.
    #[must_use]
    pub fn by(mut self, rule: &RuleId) -> Self {
        self.rules.push(Arc::clone(rule));
        self
    }

    /// Ends its text with these words, in place of the status's usual advice.
    #[must_use]
    pub fn advising(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    /// Whether the gate kept the call from running.
    pub fn is_refusal(&self) -> bool {
        self.stage != Stage::Result
    }

    /// What a model reads. It is complete on its own, since many clients show nothing else.
    pub fn text(&self, tool: &str) -> String {
        let mut text = format!("{}:", self.status);
        if self.is_refusal() {
            let _ = write!(text, " {tool} did not run.");
        }
        let separator = if self.problems.len() > 1 { "\n- " } else { " " };
        for problem in &self.problems {
            text.extend([separator, &sentence(problem)]);
        }
        let advice = self.advice.clone().unwrap_or_else(|| self.usual_advice());
        if !advice.is_empty() {
            text.extend([if self.problems.len() > 1 { "\n" } else { " " }, &advice]);
        }
        text
    }

    fn usual_advice(&self) -> String {
        match self.status {
            Status::Ok | Status::ToolError | Status::AlreadyDone => "",
            Status::Empty => "Nothing matched. Broaden the query, or say that there is none.",
            Status::Partial => "This is not all of it. Fetch the rest before you claim anything about the whole.",
            Status::InvalidArgument => "Correct the arguments and call again.",
            Status::NotFound => "Look it up again or ask the user. Do not guess.",
            Status::FailedPrecondition if self.call_first.is_empty() => "Do not work around this. Tell the user, or ask them.",
            Status::FailedPrecondition => return format!("Call {} first.", self.call_first.join(" or ")),
            Status::PermissionDenied => "Stop, and do not try another way.",
            Status::ApprovalRequired => "Tell the user. Once it is approved, send the same call again.",
            Status::OutcomeUnknown => "Find out whether it happened. Do not assume either way.",
            Status::RateLimited | Status::Unavailable => match self.retry_after {
                Some(seconds) => return format!("Retry in {seconds} s."),
                None => "Wait, then retry.",
            },
            Status::Internal if self.is_refusal() => "The fault is not in your call. Stop and tell the user.",
            Status::Internal => "The tool ran, but its result cannot be trusted. Do not repeat the call. Stop and tell the user.",
        }
        .to_owned()
    }
}

pub(crate) fn sentence(problem: &Problem) -> String {
    let mut text = match problem.field.as_deref() {
        Some("") => "The arguments: ".to_owned(),
        Some(field) => format!("`{}`: ", clipped(&pointer::dotted(field), 80)),
        None => String::new(),
    };
    text.push_str(problem.reason.trim_end());
    let stop = |text: &mut String| text.push_str(if text.ends_with(['.', '?', '!']) { "" } else { "." });
    if let Some(hint) = &problem.hint {
        text.extend(["; ", hint]);
    }
    stop(&mut text);
    match (&problem.did_you_mean, &problem.example) {
        (Some(meant), _) => _ = write!(text, " Did you mean `{meant}`?"),
        (None, Some(example)) if !text.contains(&example.to_string()) => {
            _ = write!(text, " Example: {example}.")
        }
        _ => {}
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_reads_as_one_short_instruction() {
        let problem =
            Problem { did_you_mean: Some("dryRun".into()), ..Problem::at("/dry_run", "unknown argument") };
        let verdict = Verdict::new(Status::InvalidArgument, Stage::Dispatch).with_problems([problem]);
        assert_eq!(
            verdict.text("edit_file"),
            "INVALID_ARGUMENT: edit_file did not run. `dry_run`: unknown argument. Did you mean `dryRun`? \
             Correct the arguments and call again."
        );
        assert_eq!(
            serde_json::to_string(&verdict).unwrap(),
            r#"{"status":"INVALID_ARGUMENT","stage":"dispatch","problems":[{"field":"/dry_run","reason":"unknown argument","did_you_mean":"dryRun"}]}"#
        );
    }
}
