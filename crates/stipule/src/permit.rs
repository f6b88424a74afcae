//! Leave to run a call.

mod timing;

use std::sync::Arc;
use std::time::Duration;

use stipule_json::Raw;

use crate::run::Run;
use crate::{Answer, Outcome, Plan, Verdict};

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

impl Permit {
    pub(crate) fn new(run: Box<Run>, delay: Duration) -> Self {
        Self { plan: Arc::clone(&run.call.plan), arguments: run.arguments().clone(), delay, run: Some(run) }
    }

    /// The tool that was called, which knows its server and its time limit.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The tool to run, by its server's name for it.
    pub fn tool(&self) -> &str {
        self.plan.definition().name()
    }

    /// Names this run.
    pub fn receipt(&self) -> Option<crate::Receipt> {
        self.run.as_ref().map(|run| run.call.receipt())
    }

    /// Whose call it is.
    pub fn caller(&self) -> Option<&Arc<crate::Caller>> {
        self.run.as_ref().map(|run| &run.call.session.caller)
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
        self.run.as_ref().is_some_and(|run| run.is_inquiry())
    }

    /// Whether it should be seen through to its answer even if the caller leaves: it is a write that
    /// runs once, or one that changes facts.
    pub fn must_finish(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.must_finish())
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
        Some(self.run.as_mut()?.give_up(reason).await)
    }

    /// Notes that the caller of a write has left, while the write goes on to its answer.
    pub fn leave(&mut self) {
        self.run.iter_mut().for_each(|run| run.leave());
    }

    /// Notes that the caller has left unanswered while the call goes on, so that its retry is warned first.
    pub fn abandon(&self) {
        self.run.iter().for_each(|run| run.warn_its_twin());
    }

    pub(crate) fn settle_later(&mut self, outcome: Outcome) {
        if let (Some(run), Ok(runtime)) =
            (self.run.take_if(|run| run.holds_lease()), tokio::runtime::Handle::try_current())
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
