//! Runs a permit's work under the contract's delay and time limit.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::{Answer, Outcome, Permit, Stage, Step, Verdict};

/// How long a write that has timed out is still listened to.
const LATE_ANSWERS: Duration = Duration::from_secs(60 * 60);

impl Permit {
    /// Waits out any delay, runs what `start` gives within the tool's time limit, and finishes.
    /// A write that [must finish](Self::must_finish) goes on to its answer even if this future is dropped.
    pub async fn run<W>(self, start: impl FnOnce(&Self) -> W) -> Step
    where
        W: Future<Output = Outcome> + Send + 'static,
    {
        if !self.delay().is_zero() {
            Box::pin(sleep(self.delay())).await;
        }
        let work = start(&self);
        if self.must_finish() {
            return Box::pin(self.see_through(async { (work.await, ()) })).await.0;
        }
        let outcome = match self.plan().timeout() {
            Some(limit) => Box::pin(timeout(limit, work)).await.unwrap_or_else(|_| Self::timed_out(limit)),
            None => work.await,
        };
        self.finish(outcome).await
    }

    /// Runs a write in a task of its own, which outlives its caller and its time limit. What `work`
    /// gives beside its outcome comes back, if it ended in time.
    pub async fn see_through<T: Send + 'static>(
        self,
        work: impl Future<Output = (Outcome, T)> + Send + 'static,
    ) -> (Step, Option<T>) {
        self.see_through_for(pending(), work).await
    }

    /// [`see_through`](Self::see_through), for a caller that may leave without dropping this future.
    pub async fn see_through_for<T: Send + 'static>(
        self,
        caller_leaves: impl Future<Output = ()> + Send + 'static,
        work: impl Future<Output = (Outcome, T)> + Send + 'static,
    ) -> (Step, Option<T>) {
        let plan = self.plan().clone();
        let (report, reported) = oneshot::channel();
        tokio::spawn(self.supervise(caller_leaves, work, report));
        let stopped = || {
            Answer::saying(plan.name(), Verdict::internal(Stage::Result, "it was stopped during the call"))
        };
        reported.await.unwrap_or_else(|_| (Step::Answer(stopped()), None))
    }

    async fn supervise<T>(
        mut self,
        caller_leaves: impl Future<Output = ()>,
        work: impl Future<Output = (Outcome, T)>,
        mut report: oneshot::Sender<(Step, Option<T>)>,
    ) {
        let (limit, mut work) = (self.plan().timeout(), pin!(work));
        let watched = async {
            tokio::select! {
                biased;
                () = report.closed() => {}
                () = caller_leaves => {}
                ended = &mut work => return ended,
            }
            self.leave();
            work.as_mut().await
        };
        let ended = match limit {
            Some(limit) => timeout(limit, watched).await.map_err(|_| limit),
            None => Ok(watched.await),
        };
        match ended {
            Ok((outcome, extra)) => _ = report.send((self.finish(outcome).await, Some(extra))),
            Err(limit) if self.run.as_ref().is_some_and(|run| run.would_retry()) => {
                let _ = report.send((self.finish(Self::timed_out(limit)).await, None));
            }
            Err(limit) => {
                if let Some(unknown) = self.give_up(no_answer_within(limit)).await {
                    let _ = report.send((Step::Answer(unknown), None));
                }
                if let Ok((late, _)) = timeout(LATE_ANSWERS, work).await
                    && !matches!(late, Outcome::Lost(_))
                {
                    self.finish(late).await;
                }
            }
        }
    }

    /// The outcome of a run that passed its time limit.
    pub fn timed_out(limit: Duration) -> Outcome {
        Outcome::Lost(no_answer_within(limit))
    }
}

fn no_answer_within(limit: Duration) -> String {
    format!("no answer came within {limit:?}")
}
