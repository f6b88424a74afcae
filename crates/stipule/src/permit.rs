//! A call that may run, and the settling of it.

mod timing;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use indexmap::IndexSet;
use parking_lot::Mutex;
use stipule_core::contract::file::Repeat;
use stipule_core::dispatch::{Admission, Call, Force, Inquiry, Ticket};
use stipule_core::settle::Judgement;
use stipule_core::state::{LEASE, OpenWrite, Snapshot, Txn};
use stipule_json::Raw;
use tokio::time::{sleep, timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::driver::Guess;
use crate::upkeep::Lease;
use crate::{Answer, Gate, Outcome, Plan, Request, Status, Verdict};

/// How long an answer is held back while the store refuses to record it.
const RECORDING_PATIENCE: Duration = Duration::from_secs(8);
const RECORDING_RETRY: Duration = Duration::from_millis(500);
const MAX_ABANDONED: usize = 10_000;
/// How many unknown writes one call may look into.
const MAX_INQUIRIES: u32 = 8;

/// What comes next for a call.
pub enum Step {
    /// It is over. Give the caller this.
    Answer(Answer),
    /// Run what the permit says, then [`finish`](Permit::finish) it.
    Run(Permit),
}

/// Leave to run one call. It is not always the call that was asked for: it may be a retry, or a
/// read that looks into an earlier write. Dropping it unfinished leaves a write's outcome unknown.
pub struct Permit {
    plan: Arc<Plan>,
    arguments: Raw,
    delay: Duration,
    run: Option<Box<Run>>,
}

/// A call from its admission to its answer.
pub(crate) struct Run {
    pub gate: Gate,
    pub call: Call,
    ticket: Ticket,
    /// The tool and arguments as they were sent, if the call is to be recorded.
    recording: Option<(String, String)>,
    lease: Option<(Lease, TaskTrackerToken)>,
    /// The rows that dispatch wrote, which settling will most likely find as they were.
    pub claimed: Option<Snapshot>,
    pub has_guessed: bool,
    retried: u32,
    inquiries: u32,
    /// Set if this is a read on behalf of a call that an unknown write has stopped.
    on_behalf_of: Option<(Box<Run>, Box<Inquiry>, Answer)>,
}

impl Permit {
    pub(crate) fn issue(mut run: Box<Run>, ticket: Ticket) -> Step {
        let lease = ticket.lease().map(|(receipt, fence, until)| (run.gate.hold(receipt, fence), until));
        let is_late = lease.as_ref().is_some_and(|(_, until)| *until - run.gate.now() < LEASE / 4);
        run.lease = lease.map(|(lease, _)| (lease, run.gate.0.writes.token()));
        run.ticket = ticket;
        if is_late {
            // Others may already count it as unknown, and settle it as not done.
            let judgement = run.call.judge(
                &run.ticket,
                Outcome::unavailable("the gate's store was too slow"),
                run.gate.now(),
            );
            let answer = judgement.answer.clone();
            tokio::spawn(run.record_until_stored(judgement));
            return Step::Answer(answer);
        }
        Step::Run(Self::for_run(run, Duration::ZERO))
    }

    fn for_run(run: Box<Run>, delay: Duration) -> Self {
        Self {
            plan: Arc::clone(&run.call.plan),
            arguments: run.ticket.arguments.clone(),
            delay,
            run: Some(run),
        }
    }

    /// The tool that was called, which knows its server and its time limit.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The tool to run, by its server's name for it.
    pub fn tool(&self) -> &str {
        self.plan.definition().name()
    }

    /// The arguments to run it with.
    pub fn arguments(&self) -> &Raw {
        &self.arguments
    }

    /// How long to wait first, if this is a retry.
    pub fn delay(&self) -> Duration {
        self.delay
    }

    /// Whether this is a read that the gate wants, rather than the call that was asked for.
    pub fn is_inquiry(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.on_behalf_of.is_some())
    }

    /// Whether it should be seen through to its answer even if the caller leaves.
    pub fn must_finish(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.call.is_once())
    }

    /// Says how the run ended.
    pub async fn finish(mut self, outcome: Outcome) -> Step {
        match self.run.take() {
            Some(run) => run.finish(outcome).await,
            None => Step::Answer(Answer::saying(
                self.plan.name(),
                Verdict::internal(crate::Stage::Result, "finished twice"),
            )),
        }
    }

    /// Stops waiting for a write, whose outcome becomes unknown. If its answer still comes,
    /// [`finish`](Self::finish) settles it.
    pub async fn give_up(&mut self, reason: String) -> Option<Answer> {
        let run = self.run.as_mut()?;
        let judgement = run.call.judge(&run.ticket, Outcome::Lost(reason), run.gate.now());
        run.lease = None;
        // If this fails, the lease lapses, to the same effect.
        let _ = run.store(&judgement).await;
        Some(judgement.answer)
    }

    /// Notes that the caller has left unanswered while the call goes on, so that its retry is warned first.
    pub fn abandon(&self) {
        if let Some(run) = self.run.as_ref().filter(|run| run.call.repeat() == Repeat::Allow) {
            run.gate.0.abandoned.remember(run.call.fingerprint());
        }
    }

    fn settle_later(&mut self, outcome: Outcome) {
        if let (Some(run), Ok(runtime)) =
            (self.run.take_if(|run| run.lease.is_some()), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(run.finish(outcome));
        }
        self.run = None;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.run.is_some() {
            self.abandon();
            self.settle_later(Outcome::Lost("it was abandoned".to_owned()));
        }
    }
}

/// A step that its caller has not received yet. If the caller leaves first, nothing has been sent.
pub(crate) struct Unsent(pub Option<Step>);

impl Unsent {
    pub fn hand_over(mut self) -> Step {
        self.0.take().unwrap_or_else(|| Step::Answer(Answer::passing(crate::ToolResult::default())))
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        if let Some(Step::Run(permit)) = &mut self.0 {
            permit.settle_later(Outcome::unavailable("its caller left"));
        }
    }
}

impl Run {
    pub fn new(gate: Gate, call: Call, recording: Option<(String, String)>) -> Box<Self> {
        Box::new(Self {
            gate,
            call,
            ticket: Ticket::default(),
            recording,
            lease: None,
            claimed: None,
            has_guessed: false,
            retried: 0,
            inquiries: 0,
            on_behalf_of: None,
        })
    }

    pub fn answer(self: Box<Self>, answer: Answer) -> Step {
        self.gate.record(&self.call.session, self.recording, None);
        Step::Answer(answer)
    }

    pub fn refuse(self: Box<Self>, verdict: Verdict) -> Step {
        let (answer, entry) = self.call.refuse(verdict);
        self.gate.note(vec![entry]);
        self.answer(answer)
    }

    pub fn warning_of_abandoned_twin(&self) -> Option<Verdict> {
        self.gate.0.abandoned.forget(|| self.call.fingerprint()).then(|| {
            let reason = "The same call was sent before and its answer was lost, so it may have happened.";
            let advice = "Find out whether it did. If not, send it again and it will run.";
            Verdict { advice: Some(advice.to_owned()), ..Verdict::refusal(Status::OutcomeUnknown, reason) }
        })
    }

    /// Gives a permit for the read that may settle the write in this call's way.
    pub async fn inquire(mut self: Box<Self>, inquiry: Box<Inquiry>, refusal: Answer) -> Step {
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
            && let Ok(stipule_core::dispatch::Decision::Run(ticket)) =
                gate.transact(|txn| read.dispatch(txn, Force::Regardless)).await
        {
            let mut run = Self::new(gate, read, None);
            run.on_behalf_of = Some((self, inquiry, refusal));
            return Permit::issue(run, ticket);
        }
        self.answer(refusal)
    }

    /// A commit that failed may still have been stored. This write was never sent, so it must not become unknown.
    pub fn withdraw_doubtful_claim(&self) {
        if self.call.may_open_write() {
            let (gate, receipt) = (self.gate.clone(), self.call.receipt());
            tokio::spawn(timeout(6 * LEASE, async move {
                while gate.transact(|txn| OpenWrite::withdraw(txn, &receipt)).await.is_err() {
                    sleep(2 * RECORDING_RETRY).await;
                }
            }));
        }
    }

    fn finish(mut self: Box<Self>, outcome: Outcome) -> impl Future<Output = Step> + Send {
        let result = if let (Outcome::Answered(result), Some(_)) = (&outcome, &self.recording) {
            Some(Raw::from(&result.0))
        } else {
            None
        };
        let judgement = self.call.judge(&self.ticket, outcome, self.gate.now());
        async move {
            if let Some(delay) = self.call.retry_delay(&judgement, self.retried) {
                self.retried += 1;
                // Spread out, so that callers that failed together do not come back together.
                return Step::Run(Permit::for_run(self, delay.mul_f64(rand::random_range(1.0..1.25))));
            }
            if let Some((stopped, inquiry, refusal)) = self.on_behalf_of.take() {
                return stopped.resume(inquiry, judgement.answer, refusal).await;
            }
            self.gate.record(&self.call.session, self.recording.take(), result);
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

/// Calls that may run twice, and whose callers left unanswered.
#[derive(Default)]
pub(crate) struct Abandoned {
    any: AtomicBool,
    calls: Mutex<IndexSet<String>>,
}

impl Abandoned {
    fn remember(&self, fingerprint: String) {
        let mut calls = self.calls.lock();
        if calls.len() == MAX_ABANDONED {
            calls.drain(..MAX_ABANDONED / 10);
        }
        calls.insert(fingerprint);
        self.any.store(true, Relaxed);
    }

    /// Whether the call was among them. It no longer is.
    fn forget(&self, fingerprint: impl FnOnce() -> String) -> bool {
        self.any.load(Relaxed) && {
            let fingerprint = fingerprint();
            let mut calls = self.calls.lock();
            let was_there = calls.shift_remove(&fingerprint);
            self.any.store(!calls.is_empty(), Relaxed);
            was_there
        }
    }
}
