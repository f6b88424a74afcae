//! Calls for a program that runs some tools itself. The servers' tools are run here, and each of
//! the program's own comes out as an [`Errand`]. The HTTP API and the Python package both work this way.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use stipule::{Answer, Format, Outcome, Permit, Plan, Request, ResponseError, Step, Task, Turn};
use stipule_json::{Raw, Text};
use tokio::sync::oneshot;

use crate::Gateway;

/// One call, or all those in one response, on the way to an end.
pub struct Relay {
    work: Option<BoxFuture<'static, Next>>,
    errands: Errands,
}

/// They are added only while `work` is polled, so they need no waker of their own.
type Errands = Arc<Mutex<VecDeque<Errand>>>;

/// What a relay comes to next.
pub enum Next {
    /// Run this, report on it, and go on.
    Run(Errand),
    /// The call's answer.
    Answer(Answer),
    /// What came of the response.
    Turn(Result<Turn, ResponseError>),
    /// It has already ended.
    Ended,
}

/// A run of one of the program's own tools. If it is dropped, a write's outcome is unknown.
pub struct Errand {
    /// The tool.
    pub plan: Arc<Plan>,
    /// Its arguments.
    pub arguments: Raw,
    /// Whether it should go on to its end even if its caller leaves.
    pub must_finish: bool,
    report: oneshot::Sender<Outcome>,
}

impl Errand {
    /// Says how the run ended.
    pub fn report(self, outcome: Outcome) {
        let _ = self.report.send(outcome);
    }
}

impl Relay {
    /// Safe to cancel.
    pub async fn next(&mut self) -> Next {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// [`next`](Self::next), for a caller that polls.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Next> {
        let end = self.work.as_mut().map_or(Poll::Ready(Next::Ended), |work| work.poll_unpin(context));
        if end.is_ready() {
            self.work = None;
            return end;
        }
        self.errands.lock().pop_front().map_or(end, |errand| Poll::Ready(Next::Run(errand)))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        for errand in self.errands.lock().drain(..) {
            errand.report(Outcome::unavailable("its caller left"));
        }
    }
}

impl Gateway {
    /// Begins one call. With a `format`, its name and arguments are as that format shows them.
    pub fn relay_call(
        self: &Arc<Self>,
        task: Task,
        (tool, arguments): (String, Text),
        key: Option<String>,
        format: Option<Format>,
    ) -> Relay {
        self.relay(|gateway, errands| async move {
            let (request, run) = (Request { tool: &tool, arguments, key: key.as_deref() }, |permit| {
                gateway.run_or_hand_over(permit, &errands)
            });
            gateway.prepare_call(&tool, task.caller()).await;
            Next::Answer(match format {
                Some(format) => Box::pin(task.call_as(format, &request, run)).await,
                None => task.call(&request, run).await,
            })
        })
    }

    /// Begins on the calls in a provider's response.
    pub fn relay_response(self: &Arc<Self>, task: Task, response: Text) -> Relay {
        self.relay(|gateway, errands| async move {
            gateway.prepare_response(&response, task.caller()).await;
            Next::Turn(task.dispatch(response, |permit| gateway.run_or_hand_over(permit, &errands)).await)
        })
    }

    fn relay<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>, Errands) -> F) -> Relay
    where
        F: Future<Output = Next> + Send + 'static,
    {
        let errands = Errands::default();
        Relay { work: Some(work(Arc::clone(self), Arc::clone(&errands)).boxed()), errands }
    }

    async fn run_or_hand_over(self: &Arc<Self>, permit: Permit, errands: &Errands) -> Step {
        if self.runs(permit.plan()) {
            return Box::pin(self.run_permit(permit)).await;
        }
        // One at a time, so that no time limit runs while its errand waits behind another.
        let alone = |context: &mut Context<'_>| {
            if errands.lock().is_empty() {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        };
        poll_fn(alone).await;
        let hand_over = |permit: &Permit| {
            let (plan, (report, reported)) = (Arc::clone(permit.plan()), oneshot::channel());
            errands.lock().push_back(Errand {
                plan,
                arguments: permit.arguments().clone(),
                must_finish: permit.must_finish(),
                report,
            });
            reported.map(|outcome| outcome.unwrap_or_else(|_| Outcome::Lost("it was abandoned".to_owned())))
        };
        permit.run(hand_over).await
    }
}
