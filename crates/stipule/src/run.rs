//! One call on its way through the store, from its admission to its answer.

mod dispatch;
mod record;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use stipule_core::Recording;
use stipule_core::contract::file::Repeat;
use stipule_core::dispatch::{Admission, Call, Decision, Force, Inquiry, Ticket};
use stipule_core::recording::RecordedDecision;
use stipule_core::settle::Judgement;
use stipule_core::state::{LEASE, Snapshot};
use stipule_json::Raw;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::leases::Lease;
use crate::recorder::Recorder;
use crate::{Answer, Entry, Gate, Outcome, Permit, Request, Step, Verdict};

/// How many unknown writes one call may look into.
const MAX_INQUIRIES: u32 = 8;

/// A call from its admission to its answer.
pub(crate) struct Run {
    pub gate: Gate,
    pub call: Call,
    ticket: Ticket,
    recorder: Option<Box<Recorder>>,
    lease: Option<(Lease, TaskTrackerToken)>,
    /// The rows that dispatch wrote, which settling will most likely find as they were.
    claimed: Option<Snapshot>,
    has_guessed: bool,
    retried: u32,
    inquiries: u32,
    /// Set if this is a read on behalf of a call that an unknown write has stopped.
    on_behalf_of: Option<(Box<Run>, Box<Inquiry>, Answer)>,
}

impl Run {
    pub fn new(gate: Gate, call: Call, recorder: Option<Box<Recorder>>) -> Box<Self> {
        Box::new(Self {
            gate,
            call,
            ticket: Ticket::default(),
            recorder,
            lease: None,
            claimed: None,
            has_guessed: false,
            retried: 0,
            inquiries: 0,
            on_behalf_of: None,
        })
    }

    /// Gives leave to run it, unless getting that took so long that its lease is nearly over.
    fn issue(mut self: Box<Self>, ticket: Ticket) -> Step {
        let shared = &self.gate.0;
        let hold = ticket.hold();
        let age = hold.as_ref().and_then(|hold| shared.driver.clock.uptime().since(hold.since?));
        let is_late = age.is_some_and(|age| age > LEASE * 3 / 4);
        self.lease = hold.map(|hold| (shared.driver.lease(hold), shared.running.writes.token()));
        self.ticket = ticket;
        if is_late {
            // Others may already count it as unknown, and settle it as not done.
            let outcome = Outcome::unavailable("the gate's store was too slow");
            self.note_end(outcome.clone(), false);
            let judgement = self.judge(outcome);
            let answer = judgement.answer.clone();
            tokio::spawn(self.record_until_stored(judgement));
            return Step::Answer(answer);
        }
        Step::Run(Permit::new(self, Duration::ZERO))
    }

    pub fn arguments(&self) -> &Raw {
        &self.ticket.arguments
    }

    pub fn is_inquiry(&self) -> bool {
        self.on_behalf_of.is_some()
    }

    pub fn holds_lease(&self) -> bool {
        self.lease.is_some()
    }

    pub fn must_finish(&self) -> bool {
        self.call.is_once() || self.ticket.must_finish()
    }

    /// Whether getting no answer would lead to another attempt.
    pub fn would_retry(&self) -> bool {
        self.call.retry_delay(&self.judge(Outcome::Lost(String::new())), self.retried).is_some()
    }

    pub async fn give_up(&mut self, reason: String) -> Answer {
        self.note(|recorder| {
            recorder.entry(Recording::GaveUp { receipt: self.call.receipt(), reason: reason.clone() })
        });
        let judgement = self.judge(Outcome::Lost(reason));
        self.ticket.abandon();
        self.lease = None;
        // If this fails, the lease lapses, to the same effect.
        let _ = self.store(&judgement).await;
        judgement.answer
    }

    /// Notes that the caller has left, while the write goes on to its answer.
    pub fn leave(&mut self) {
        self.note(|recorder| recorder.entry(Recording::Left { receipt: self.call.receipt() }));
        self.ticket.abandon();
        self.lease.iter().for_each(|(lease, _)| lease.abandon());
        self.warn_its_twin();
    }

    /// Has the next identical call warned, if nothing in the store would stop it.
    pub fn warn_its_twin(&self) {
        let plan = &self.call.plan;
        if self.call.repeat() == Repeat::Allow || (self.call.is_once() && !plan.looks_for_repeats()) {
            self.gate.0.running.abandoned.remember(&self.call, self.gate.now());
        }
    }

    fn judge(&self, outcome: Outcome) -> Judgement {
        self.call.judge(&self.ticket, outcome, self.gate.now())
    }

    /// Adds to the journal, under `record: true`.
    fn note(&self, entry: impl FnOnce(&Recorder) -> Entry) {
        if let Some(recorder) = &self.recorder {
            self.gate.note(vec![entry(recorder)]);
        }
    }

    fn note_end(&self, outcome: Outcome, is_retried: bool) {
        self.note(|recorder| {
            recorder.entry(Recording::Ended {
                receipt: self.call.receipt(),
                outcome: outcome.into(),
                is_retried,
            })
        });
    }

    /// Gives the refusal that a read could not lift.
    fn answer(&self, answer: Answer) -> Step {
        self.note(|recorder| recorder.answered(&answer));
        Step::Answer(answer)
    }

    pub fn refuse(&self, verdict: Verdict) -> Step {
        self.note(|recorder| recorder.decided(RecordedDecision::Prevented(verdict.clone().into())));
        let (answer, entry) = self.call.refuse(verdict);
        self.gate.note(vec![entry]);
        Step::Answer(answer)
    }

    pub fn warning_of_abandoned_twin(&self) -> Option<Verdict> {
        let abandoned = &self.gate.0.running.abandoned;
        (!self.call.is_once()
            && !self.gate.0.is_replaying
            && abandoned.forget(&self.call, || self.gate.now()))
        .then(Verdict::twin_was_abandoned)
    }

    /// Gives a permit for the read that may settle the write in this call's way.
    async fn inquire(mut self: Box<Self>, inquiry: Box<Inquiry>, refusal: Answer) -> Step {
        self.inquiries += 1;
        let (gate, call) = (self.gate.clone(), &self.call);
        let request = Request::new(&inquiry.tool, inquiry.arguments.clone().into_text());
        let admission = Call::admit(
            Arc::clone(&call.catalog),
            Arc::clone(&call.session),
            &request,
            Force::Regardless,
            gate.now(),
            rand::random(),
        );
        if let Ok(Admission::Admitted(read)) = admission
            && self.inquiries <= MAX_INQUIRIES
            && let Ok(Decision::Run(ticket)) =
                gate.transact(|txn| read.dispatch(txn, Force::Regardless)).await
        {
            let mut run = Self::new(gate, read, None);
            run.on_behalf_of = Some((self, inquiry, refusal));
            return run.issue(ticket);
        }
        self.answer(refusal)
    }

    pub fn finish(mut self: Box<Self>, outcome: Outcome) -> impl Future<Output = Step> + Send {
        let recorded = self.recorder.is_some().then(|| Box::new(outcome.clone()));
        let judgement = self.judge(outcome);
        if self.gate.0.running.is_deserted.load(Relaxed) {
            self.ticket.abandon();
        }
        async move {
            let retry_delay = self.call.retry_delay(&judgement, self.retried);
            if let Some(outcome) = recorded {
                self.note_end(*outcome, retry_delay.is_some());
            }
            if let Some(delay) = retry_delay {
                self.retried += 1;
                self.ticket.has_lost_attempt |= judgement.is_unknown();
                // Spread out, so that callers that failed together do not come back together.
                return Step::Run(Permit::new(self, delay.mul_f64(1.0 + fastrand::f64() / 4.0)));
            }
            if let Some((stopped, inquiry, refusal)) = self.on_behalf_of.take() {
                return stopped.resume(inquiry, judgement.answer, refusal).await;
            }
            if judgement.is_only_counted(&self.call) {
                self.call.plan.count_success();
            }
            if judgement.is_unknown() && self.call.is_once() {
                self.warn_its_twin();
            }
            Step::Answer(self.record(judgement).await)
        }
    }

    fn resume(
        self: Box<Self>,
        inquiry: Box<Inquiry>,
        finding: Answer,
        refusal: Answer,
    ) -> std::pin::Pin<Box<dyn Future<Output = Step> + Send>> {
        Box::pin(async move {
            match self.gate.transact(|txn| inquiry.conclude(txn, &finding)).await {
                Ok(true) => self.dispatch(Force::Contract).await,
                _ => self.answer(refusal),
            }
        })
    }
}
