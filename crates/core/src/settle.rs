//! What a run came to: [`Call::judge`] reads it, and [`Judgement::record`] stores it.

mod establish;
mod meaning;
mod record;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::establish::Findings;
pub(crate) use self::establish::presumed_facts;
pub(crate) use self::meaning::set_result;
use crate::contract::file::{Effect, Repeat};
use crate::dispatch::{Call, Ticket};
use crate::state::tokens::Tokens;
use crate::{Answer, Problem, Stage, Status, Time, ToolResult, Verdict};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// A longer wait is left to the caller, who may have something better to do.
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// How a run ended, as told by whoever ran it.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The tool answered, with a result or with its own error.
    Answered(ToolResult),
    /// The server answered with a protocol error, in these words. Like a tool's own error, it may have come after the work.
    Rejected(String),
    /// The server reported a fault of its own, in these words, at who knows what point.
    Faulted(String),
    /// The tool did nothing, and named the kind of its error itself.
    Failed(Failure),
    /// The tool broke down at who knows what point. This says how, for the journal and never for the model.
    Crashed(String),
    /// Nothing was done, for a reason that has a status of its own.
    NotRun {
        /// Such as `UNAVAILABLE` or `RATE_LIMITED`.
        status: Status,
        /// For the model.
        reason: String,
        /// When another try may succeed.
        retry_after: Option<Duration>,
    },
    /// The server wants something from the client first. The call will be made again with it.
    Suspended,
    /// It was sent, and no answer came. This says why, for the model.
    Lost(String),
}

impl Outcome {
    /// Nothing was done, and another try may succeed.
    pub fn unavailable(reason: &str) -> Self {
        Self::NotRun { status: Status::Unavailable, reason: reason.to_owned(), retry_after: None }
    }

    /// Nothing was done, and nothing that the model does will change that.
    pub fn impossible(reason: &str) -> Self {
        Self::NotRun { status: Status::FailedPrecondition, reason: reason.to_owned(), retry_after: None }
    }
    /// The outcome for a tool that has a definition, and nothing to run it.
    pub fn no_implementation() -> Self {
        Self::impossible("it has a definition, but no server or function")
    }
}

/// An error whose kind the tool knows, as a rule under `result.errors` would name it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Failure {
    /// Such as `NOT_FOUND` or `RATE_LIMITED`. `INTERNAL` and `OUTCOME_UNKNOWN` leave a write's outcome unknown.
    pub status: Status,
    /// For the model.
    pub message: String,
    /// The name of the argument at fault.
    #[serde(default)]
    pub field: Option<String>,
    /// Seconds until another try may succeed.
    #[serde(default)]
    pub retry_after: Option<f64>,
}

/// What became of a call's effect.
#[derive(Clone, Copy, PartialEq)]
enum Effected {
    Yes,
    No,
    NotBegun,
    /// It has ended in an error that does not say.
    Maybe,
    /// It may have acted, and may yet.
    Unknown,
}

/// A run, judged.
pub struct Judgement {
    /// What the caller gets.
    pub answer: Answer,
    effected: Effected,
    findings: Findings,
    /// Breaches that `mode: observe` let through.
    observed: Vec<Verdict>,
    is_suspended: bool,
}

impl Judgement {
    fn new(answer: Answer, effected: Effected) -> Self {
        Self { answer, effected, findings: Findings::default(), observed: Vec::new(), is_suspended: false }
    }

    /// Whether a write's outcome is left unknown.
    pub fn is_unknown(&self) -> bool {
        self.effected == Effected::Unknown
    }

    /// Whether it adds facts, which may finish an outcome.
    pub fn establishes(&self) -> bool {
        !self.findings.facts.is_empty()
    }

    /// Whether its task's facts would be wrong if it were not recorded.
    pub fn bears_on_facts(&self) -> bool {
        self.findings.bears_on_facts()
    }

    /// Whether the journal has only a count of calls like this one.
    pub fn is_only_counted(&self, call: &Call) -> bool {
        !self.answer.status().is_error() && !self.is_journalled_write(call) && !self.is_suspended
    }

    /// With no contract, nothing says that a call is a write.
    fn is_journalled_write(&self, call: &Call) -> bool {
        call.effect() != Effect::Read && call.is_governed()
    }
}

impl Call {
    /// Says what a run means. It needs no state.
    pub fn judge(&self, ticket: &Ticket, outcome: Outcome, now: Time) -> Judgement {
        let is_resend = ticket.write.as_ref().is_some_and(|write| write.fence > 0);
        let mut judgement = match outcome {
            Outcome::Answered(result) => self.read_result(ticket, result, meaning::Source::Tool, now),
            Outcome::Rejected(message) => {
                self.read_result(ticket, ToolResult::from_error(&message), meaning::Source::Tool, now)
            }
            Outcome::Faulted(message) => {
                self.read_result(ticket, ToolResult::from_error(&message), meaning::Source::Fault, now)
            }
            Outcome::Failed(Failure { status: Status::Internal, .. }) => {
                self.crashed(ticket, "it reported a fault of its own".to_owned())
            }
            Outcome::Failed(failure) => self.read_result(
                ticket,
                ToolResult::from_error(&failure.message),
                meaning::Source::Named(&failure),
                now,
            ),
            Outcome::Crashed(detail) => self.crashed(ticket, detail),
            Outcome::NotRun { status, reason, retry_after } => {
                let verdict = self
                    .verdict(ticket, status)
                    .with_problems([Problem::new(format!("{} did not run: {reason}", self.plan.name()))]);
                let verdict = retry_after.into_iter().fold(verdict, Verdict::with_retry_after);
                Judgement::new(Answer::saying(self.plan.name(), verdict), Effected::NotBegun)
            }
            Outcome::Suspended => Judgement {
                is_suspended: true,
                ..Judgement::new(Answer::passing(ToolResult::default()), Effected::NotBegun)
            },
            Outcome::Lost(reason) => self.lost(ticket, &reason),
        };
        // That a second attempt did nothing says nothing about the first.
        if is_resend && !matches!(judgement.effected, Effected::Yes | Effected::Unknown) {
            let shown = judgement.answer.result.shown();
            judgement = self
                .lost(ticket, &format!("sending it again failed. {}", stipule_schema::clipped(&shown, 2000)));
        }
        let status = judgement.answer.status();
        if status.is_error() && self.plan.effect() == Effect::Read {
            judgement.findings.withdraw_unconfirmed(self, ticket, status);
        }
        if self.catalog.reads_results && !status.is_error() && !judgement.is_suspended {
            let result = &judgement.answer.result;
            let text = result.text();
            let texts = [
                &*text,
                result
                    .structured()
                    .map(|value| value.json())
                    .filter(|json| *json != text)
                    .unwrap_or_default(),
            ];
            let tokens = Tokens::of_result(&texts, &self.arguments.tree().unwrap_or_default());
            judgement.findings.tokens = Some(tokens).filter(|tokens| !tokens.is_empty());
        }
        judgement
    }

    /// How long to wait before running the call again, if it has `retries` left after `retried` of them.
    pub fn retry_delay(&self, judgement: &Judgement, retried: u32) -> Option<Duration> {
        let verdict = judgement.answer.verdict.as_ref()?;
        let allowed = self.plan.rules().find_map(|rules| rules.retries)?;
        let backoff = FIRST_RETRY.saturating_mul(1 << retried.min(16)).min(LONGEST_RETRY);
        let delay = verdict.retry_after.map_or(backoff, Duration::from_secs);
        let is_passing = matches!(verdict.status, Status::Unavailable | Status::RateLimited);
        (is_passing && self.repeat() == Repeat::Safe && retried < allowed && delay <= LONGEST_RETRY)
            .then_some(delay)
    }

    fn crashed(&self, ticket: &Ticket, detail: String) -> Judgement {
        let mut judgement = if self.is_governed() && self.repeat() != Repeat::Safe {
            self.lost(ticket, "it broke down")
        } else {
            let verdict = self
                .verdict(ticket, Status::Internal)
                .advising("Do not repeat the call. Stop and tell the user.");
            let problem =
                Problem::new(format!("{} broke down, through no fault of the call", self.plan.name()));
            Judgement::new(
                Answer::saying(self.plan.name(), verdict.with_problems([problem])),
                Effected::Unknown,
            )
        };
        if !self.is_once() {
            judgement.effected = Effected::Maybe;
        }
        judgement.answer.verdict.iter_mut().for_each(|verdict| verdict.detail = Some(detail.clone()));
        judgement
    }

    fn lost(&self, ticket: &Ticket, reason: &str) -> Judgement {
        let tool = self.plan.name();
        let verdict = if self.repeat() == Repeat::Safe {
            self.verdict(ticket, Status::Unavailable)
                .with_problems([Problem::new(format!("{tool} gave no answer: {reason}"))])
        } else if self.is_once() {
            let receipt = ticket.receipt(self);
            let problem =
                format!("{tool} was sent and may or may not have happened (receipt {receipt}): {reason}");
            self.verdict(ticket, Status::OutcomeUnknown)
                .with_problems([Problem::new(problem)])
                .awaiting_resolution(receipt)
        } else {
            let problem = format!("{tool} was sent and may or may not have happened: {reason}");
            self.verdict(ticket, Status::OutcomeUnknown).with_problems([Problem::new(problem)])
        };
        Judgement::new(Answer::saying(tool, verdict), Effected::Unknown)
    }

    fn verdict(&self, ticket: &Ticket, status: Status) -> Verdict {
        let receipt = self.is_governed().then(|| ticket.receipt(self));
        let (rules, bound) = (ticket.applied.clone(), ticket.bound.clone());
        Verdict { receipt, rules, bound, ..Verdict::new(status, Stage::Result) }
    }
}

impl Ticket {
    /// A write that is sent again keeps its first receipt.
    fn receipt(&self, call: &Call) -> crate::Receipt {
        self.write.as_ref().map_or_else(|| call.receipt(), |write| write.receipt.clone())
    }
}
