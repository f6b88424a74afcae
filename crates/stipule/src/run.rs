//! One call on its way through the store, from its admission to its answer.

mod dispatch;

use std::sync::Arc;
use std::time::Duration;

use stipule_core::Recording;
use stipule_core::dispatch::{Admission, Call, Decision, Force, Inquiry, Ticket};
use stipule_core::recording::RecordedDecision;
use stipule_core::settle::Judgement;
use stipule_core::state::{LEASE, OpenWrite, Snapshot, Txn};
use stipule_json::Raw;
use tokio::time::{sleep, timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::driver::Guess;
use crate::recorder::Recorder;
use crate::upkeep::Lease;
use crate::{Answer, Entry, Gate, Outcome, Permit, Request, Step, Verdict};

/// How long an answer is held back while the store refuses to record it.
const RECORDING_PATIENCE: Duration = Duration::from_secs(8);

const RECORDING_RETRY: Duration = Duration::from_millis(500);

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
        let lease = ticket.lease().map(|(receipt, fence, until)| (self.gate.hold(receipt, fence), until));
        let is_late = lease.as_ref().is_some_and(|(_, until)| *until - self.gate.now() < LEASE / 4);
        self.lease = lease.map(|(lease, _)| (lease, self.gate.0.writes.token()));
        self.ticket = ticket;
        if is_late {
            // Others may already count it as unknown, and settle it as not done.
            let outcome = Outcome::unavailable("the gate's store was too slow");
            self.record_end(outcome.clone());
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

    pub async fn give_up(&mut self, reason: String) -> Answer {
        self.record(|recorder| {
            recorder.entry(Recording::GaveUp { receipt: self.call.receipt(), reason: reason.clone() })
        });
        let judgement = self.judge(Outcome::Lost(reason));
        self.lease = None;
        // If this fails, the lease lapses, to the same effect.
        let _ = self.store(&judgement).await;
        judgement.answer
    }

    fn judge(&self, outcome: Outcome) -> Judgement {
        self.call.judge(&self.ticket, outcome, self.gate.now())
    }

    /// Adds to the journal, under `record: true`.
    fn record(&self, entry: impl FnOnce(&Recorder) -> Entry) {
        if let Some(recorder) = &self.recorder {
            self.gate.note(vec![entry(recorder)]);
        }
    }

    fn record_end(&self, outcome: Outcome) {
        self.record(|recorder| {
            recorder.entry(Recording::Ended { receipt: self.call.receipt(), outcome: outcome.into() })
        });
    }

    /// Gives the refusal that a read could not lift.
    fn answer(self: Box<Self>, answer: Answer) -> Step {
        self.record(|recorder| recorder.answered(&answer));
        Step::Answer(answer)
    }

    pub fn refuse(self: Box<Self>, verdict: Verdict) -> Step {
        self.record(|recorder| recorder.decided(RecordedDecision::Prevented(verdict.clone().into())));
        let (answer, entry) = self.call.refuse(verdict);
        self.gate.note(vec![entry]);
        Step::Answer(answer)
    }

    pub fn warning_of_abandoned_twin(&self) -> Option<Verdict> {
        self.gate.0.abandoned.forget(|| self.call.fingerprint()).then(Verdict::twin_was_abandoned)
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

    /// A commit that failed may still have been stored. This write was never sent, so it must not become unknown.
    fn withdraw_doubtful_claim(&self) {
        if self.call.may_open_write() {
            let (gate, receipt) = (self.gate.clone(), self.call.receipt());
            tokio::spawn(timeout(6 * LEASE, async move {
                while gate.transact(|txn| OpenWrite::withdraw(txn, &receipt)).await.is_err() {
                    sleep(2 * RECORDING_RETRY).await;
                }
            }));
        }
    }

    pub fn finish(mut self: Box<Self>, outcome: Outcome) -> impl Future<Output = Step> + Send {
        let recorded = self.recorder.is_some().then(|| Box::new(outcome.clone()));
        let judgement = self.judge(outcome);
        async move {
            if let Some(delay) = self.call.retry_delay(&judgement, self.retried) {
                self.retried += 1;
                // Spread out, so that callers that failed together do not come back together.
                return Step::Run(Permit::new(self, delay.mul_f64(rand::random_range(1.0..1.25))));
            }
            if let Some((stopped, inquiry, refusal)) = self.on_behalf_of.take() {
                return stopped.resume(inquiry, judgement.answer, refusal).await;
            }
            if let Some(outcome) = recorded {
                self.record_end(*outcome);
            }
            if judgement.is_only_counted(&self.call) {
                self.call.plan.count_success();
            }
            if !self.call.may_open_write() && self.store(&judgement).await.is_ok() {
                return Step::Answer(judgement.answer);
            }
            // What happened is known, so the caller is told even if the store is down. The claim stays held until it is back.
            let answer = judgement.answer.clone();
            let patience = if self.call.may_open_write() { RECORDING_PATIENCE } else { Duration::ZERO };
            let correction = timeout(patience, tokio::spawn(self.record_until_stored(judgement))).await;
            Step::Answer(correction.ok().and_then(Result::ok).flatten().unwrap_or(answer))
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

    async fn record_until_stored(mut self: Box<Self>, judgement: Judgement) -> Option<Answer> {
        let mut tries_left = if self.ticket.lease().is_some() { usize::MAX } else { 20 };
        loop {
            match self.store(&judgement).await {
                Ok(correction) => return correction,
                Err(error) if tries_left == 0 => {
                    tracing::warn!("the result of `{}` was not recorded: {error}", self.call.plan.name());
                    return None;
                }
                Err(_) => tries_left -= 1,
            }
            sleep(RECORDING_RETRY).await;
        }
    }

    /// Records the run, and gives the answer that replaces its own, if there is one.
    async fn store(&mut self, judgement: &Judgement) -> Result<Option<Answer>, crate::StoreError> {
        let Call { session, catalog, .. } = &self.call;
        let record = |txn: &mut Txn<'_>| {
            judgement.record(txn, &self.call, &self.ticket);
            judgement.correction(txn, &self.call, &self.ticket)
        };
        let (shared, guess) = (&self.gate.0, self.claimed.take().map_or(Guess::Nothing, Guess::Unchanged));
        let correction = shared.store.transact(&shared.clock, guess, record).await?.decision;
        if self.ticket.lease().is_some() {
            self.gate.0.write_ended.notify_waiters();
        }
        if judgement.establishes() {
            // Noticed now, an outcome stays done when its facts go stale.
            let _ = Box::pin(self.gate.transact(|txn| session.current_outcome(txn, catalog))).await;
        }
        Ok(correction)
    }
}
