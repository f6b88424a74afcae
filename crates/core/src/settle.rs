//! What a run came to: [`Call::judge`] reads it, and [`Judgement::record`] stores it.

mod establish;
mod meaning;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::establish::Findings;
pub(crate) use self::establish::presumed_facts;
pub(crate) use self::meaning::set_result;
use crate::contract::file::{Effect, Repeat};
use crate::dispatch::{Call, Ticket};
use crate::state::tokens::Tokens;
use crate::state::writes::{self, Done, Fate};
use crate::state::{Fact, OpenWrite, StartAgain, Txn, facts, keys};
use crate::time::MINUTE;
use crate::{Answer, Entry, Event, Problem, Stage, Status, Time, ToolResult, Verdict};

/// How long a failure counts towards `attempts`.
const FAILURES_COUNT_FOR: Duration = MINUTE.saturating_mul(10);
const FIRST_RETRY: Duration = Duration::from_millis(100);
/// A longer wait is left to the caller, who may have something better to do.
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// How a run ended, as told by whoever ran it.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The tool answered, with a result or with its own error.
    Answered(ToolResult),
    /// The server turned the call away, in these words, before doing anything.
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

    /// The answer to give instead of this one, if it says that nothing happened while a later attempt
    /// has taken the same write over.
    pub fn correction(&self, txn: &mut Txn<'_>, call: &Call, ticket: &Ticket) -> Option<Answer> {
        let write = ticket
            .write
            .as_ref()
            .filter(|_| ticket.is_open && matches!(self.effected, Effected::No | Effected::NotBegun))?;
        let is_taken_over = match txn.value::<OpenWrite>(&keys::open_write(&write.receipt)) {
            Some(stored) => stored.fence != write.fence,
            None => write
                .claims
                .iter()
                .any(|(claim, _)| txn.value::<Done>(claim).is_some_and(|done| done.receipt == write.receipt)),
        };
        is_taken_over.then(|| call.lost(ticket, "it has been sent again meanwhile").answer)
    }

    /// Stores the facts, closes the write and journals the call.
    pub fn record(&self, txn: &mut Txn<'_>, call: &Call, ticket: &Ticket) {
        if self.store(txn, call, ticket).is_err() || self.is_suspended {
            return;
        }
        for verdict in &self.observed {
            txn.journal(|| call.entry(Event::Observed).with_verdict(verdict));
        }
        let status = self.answer.status();
        if status.is_error() || self.is_journalled_write(call) {
            txn.journal(|| {
                let entry = Entry {
                    status: Some(status),
                    stage: Some(Stage::Result),
                    bound: ticket.bound.clone(),
                    ..call.entry(if status.is_error() { Event::Failed } else { Event::Wrote })
                };
                self.answer.verdict.iter().fold(entry, |entry, verdict| entry.with_verdict(verdict))
            });
        }
    }

    /// Whether the journal has only a count of calls like this one.
    pub fn is_only_counted(&self, call: &Call) -> bool {
        !self.answer.status().is_error() && !self.is_journalled_write(call) && !self.is_suspended
    }

    /// With no contract, nothing says that a call is a write.
    fn is_journalled_write(&self, call: &Call) -> bool {
        call.effect() != Effect::Read && call.is_governed()
    }

    fn store(&self, txn: &mut Txn<'_>, call: &Call, ticket: &Ticket) -> Result<(), StartAgain> {
        let (session, findings) = (&call.session, &self.findings);
        let presumes = self.effected == Effected::Yes && self.answer.status().is_error();
        if !findings.is_empty() || !ticket.attempts.is_empty() || presumes {
            session.update(txn, |_| {})?;
        }
        let in_time = ticket.write.as_ref().is_none_or(|write| self.close(txn, write, ticket.is_open));
        if let Some(write) = ticket.write.as_ref().filter(|_| presumes && in_time) {
            writes::presume(txn, write, |fact| Fact { is_doubtful: true, ..fact });
        }
        if in_time {
            findings.facts.iter().for_each(|fact| facts::establish(txn, session.key(), fact));
        }
        for (name, key) in &findings.withdrawn {
            facts::withdraw(txn, session.key(), name, key, ticket.seen.unwrap_or(0));
        }
        if let Some(tokens) = &findings.tokens {
            txn.put(keys::results(session.key()) + &tokens.digest(), tokens, Some(txn.now + facts::MAX_AGE));
        }
        for key in ticket.attempts.iter().filter(|_| !self.is_suspended) {
            match (self.answer.status().is_error(), txn.value::<u32>(key)) {
                (true, failures) => {
                    txn.put(key.clone(), &(failures.unwrap_or(0) + 1), Some(txn.now + FAILURES_COUNT_FOR))
                }
                (false, Some(_)) => txn.delete(key.clone()),
                (false, None) => {}
            }
        }
        Ok(())
    }

    /// Closes the write, and says whether it was still this attempt's to close.
    fn close(&self, txn: &mut Txn<'_>, write: &OpenWrite, is_open: bool) -> bool {
        let fate = match self.effected {
            Effected::Yes => Fate::Done(Some(&self.answer)),
            Effected::No => Fate::NotDone,
            Effected::NotBegun => Fate::NotBegun,
            Effected::Unknown => Fate::Unknown,
        };
        if !is_open {
            // It ran without a claim, so there is only its effect to record.
            if matches!(self.effected, Effected::Yes) {
                writes::record_done(txn, write, Some(&self.answer), |_, _| true);
            }
            return true;
        }
        match txn.value::<OpenWrite>(&keys::open_write(&write.receipt)) {
            Some(stored) if stored.fence == write.fence || self.effected == Effected::Yes => {
                writes::close(txn, &stored, fate);
                return true;
            }
            // With its result on record, it was this answer that settled it, by a commit that seemed to fail.
            None if self.effected == Effected::Yes && txn.version(&keys::result(&write.receipt)) == 0 => {
                // Someone settled it meanwhile, perhaps wrongly. It did happen, so say so where no later call has.
                let is_free = |txn: &mut Txn<'_>, claim: &str| {
                    txn.value::<Done>(claim).is_none_or(|done| Some(done.receipt) == write.repeat_of)
                };
                writes::record_done(txn, write, Some(&self.answer), is_free);
                writes::presume(txn, write, |fact| Fact { seen: Some(0), ..fact });
                txn.make_durable();
                txn.journal(|| Entry {
                    detail: Some("the write did happen".to_owned()),
                    ..write.entry(Event::LateAnswer)
                });
            }
            _ => {}
        }
        false
    }
}

impl Call {
    /// Says what a run means. It needs no state.
    pub fn judge(&self, ticket: &Ticket, outcome: Outcome, now: Time) -> Judgement {
        let is_resend = ticket.write.as_ref().is_some_and(|write| write.fence > 0);
        let mut judgement = match outcome {
            Outcome::Answered(result) => self.read_result(ticket, result, meaning::Source::Tool, now),
            Outcome::Rejected(message) => {
                self.read_result(ticket, ToolResult::from_error(&message), meaning::Source::Rejection, now)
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
        if is_resend && matches!(judgement.effected, Effected::No | Effected::NotBegun) {
            let shown = judgement.answer.result.shown();
            judgement = self
                .lost(ticket, &format!("sending it again failed. {}", stipule_schema::clipped(&shown, 2000)));
        }
        let status = judgement.answer.status();
        if status.is_error() && self.plan.effect() == Effect::Read {
            judgement.findings.withdraw_unconfirmed(self, ticket);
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
        judgement.answer.verdict.iter_mut().for_each(|verdict| verdict.detail = Some(detail.clone()));
        judgement
    }

    fn lost(&self, ticket: &Ticket, reason: &str) -> Judgement {
        let tool = self.plan.name();
        let verdict = if self.repeat() == Repeat::Safe {
            self.verdict(ticket, Status::Unavailable)
                .with_problems([Problem::new(format!("{tool} gave no answer: {reason}"))])
        } else {
            let verdict = self.verdict(ticket, Status::OutcomeUnknown);
            let receipt = verdict
                .receipt
                .as_ref()
                .filter(|_| self.is_once())
                .map(|receipt| format!(" (receipt {receipt})"))
                .unwrap_or_default();
            verdict.with_problems([Problem::new(format!(
                "{tool} was sent and may or may not have happened{receipt}: {reason}"
            ))])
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
