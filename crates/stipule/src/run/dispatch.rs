//! Gets a call its decision, waiting for its turn if it must.

use std::time::Duration;

use scopeguard::ScopeGuard;
use stipule_core::dispatch::{Decision, Force};
use stipule_core::state::Txn;
use tokio::time::{Instant, timeout, timeout_at};

use super::Run;
use crate::driver::{Driver, Guess};
use crate::{Answer, Outcome, Step, Store, StoreError, Verdict};

/// How long a call waits for its turn.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// How often a waiting call looks for a write that has ended in another process, at first and in the end.
const FIRST_POLL: Duration = Duration::from_millis(40);
const LAST_POLL: Duration = Duration::from_millis(500);

impl Run {
    /// Decides the call, waiting for its turn if it must.
    pub(crate) async fn dispatch(mut self: Box<Self>, force: Force) -> Step {
        if self.call.may_open_write() {
            return Box::pin(self.dispatch_write(force)).await;
        }
        match self.decide(force).await {
            Ok(Decision::Wait) => Box::pin(self.dispatch_write(force)).await,
            decision => self.conclude(decision).await,
        }
    }

    async fn dispatch_write(mut self: Box<Self>, force: Force) -> Step {
        let (gate, began) = (self.gate.clone(), Instant::now());
        let give_up = began + MAX_WAIT;
        let place = gate.0.running.turns.join(self.call.queues());
        if let Some(place) = &place
            && timeout_at(give_up, place.reach_front()).await.is_err()
        {
            return self.refuse(Verdict::still_waiting());
        }
        loop {
            let write_ended = gate.0.running.write_ended.notified();
            // In a task of its own, so that a claim is given back if the caller leaves while it commits.
            let claiming = tokio::spawn(async move {
                match self.decide(force).await {
                    Ok(Decision::Wait) => Err(self),
                    decision => Ok(scopeguard::guard(self.conclude(decision).await, give_back)),
                }
            });
            self = match claiming.await {
                Ok(Ok(step)) => return ScopeGuard::into_inner(step),
                Ok(Err(waiting)) => waiting,
                Err(error) => {
                    return Step::Answer(Answer::saying(
                        "the call",
                        Verdict::internal(crate::Stage::Dispatch, error.to_string()),
                    ));
                }
            };
            if gate.0.is_replaying || Instant::now() >= give_up {
                return self.refuse(Verdict::still_waiting());
            }
            let _ = timeout((began.elapsed() / 2).clamp(FIRST_POLL, LAST_POLL), write_ended).await;
        }
    }

    async fn decide(&mut self, force: Force) -> Result<Decision, StoreError> {
        let (call, driver) = (&self.call, &self.gate.0.driver);
        let guess = if call.is_likely_new() && !std::mem::replace(&mut self.has_guessed, true) {
            Guess::AllAbsent
        } else {
            Guess::Nothing
        };
        let dispatch = |txn: &mut Txn<'_>| {
            let decision = call.dispatch(txn, force);
            // In the claim's own commit, so that a crash cannot leave a write out of the recording.
            if let Some(entry) =
                self.recorder.as_ref().and_then(|recorder| recorder.dispatched(call, &decision))
            {
                txn.journal(|| entry);
            }
            decision
        };
        let committed = match driver.transact(guess, dispatch).await {
            Err(_) if call.can_run_without_state() => {
                let stateless = Driver { store: Store::memory(), ..driver.clone() };
                Box::pin(stateless.transact(Guess::Nothing, dispatch)).await?
            }
            committed => committed?,
        };
        self.claimed = Some(committed.written).filter(|written| !written.rows.is_empty());
        Ok(committed.decision)
    }

    async fn conclude(self: Box<Self>, decision: Result<Decision, StoreError>) -> Step {
        match decision {
            Ok(Decision::Run(ticket)) => self.issue(ticket),
            Ok(Decision::Answer(answer)) => Step::Answer(answer),
            Ok(Decision::Inquire(inquiry, answer)) => Box::pin(self.inquire(inquiry, answer)).await,
            Ok(Decision::Wait) => self.refuse(Verdict::store_is_down(StoreError::Contended)),
            Err(error) => {
                let refusal = self.refuse(Verdict::store_is_down(error));
                if self.call.may_open_write() {
                    self.withdraw_doubtful_claim();
                }
                refusal
            }
        }
    }
}

/// For a step that its caller never received, so that nothing has been sent.
fn give_back(step: Step) {
    if let Step::Run(mut permit) = step {
        permit.settle_later(Outcome::unavailable("its caller left"));
    }
}
