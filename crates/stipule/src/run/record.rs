//! Gets what a run came to into the store, however long that is down.

use std::time::Duration;

use stipule_core::settle::Judgement;
use stipule_core::state::{LEASE, Txn};
use tokio::time::{sleep, timeout};

use super::Run;
use crate::driver::Guess;
use crate::{Answer, StoreError};

/// How long a write's answer is held back while the store refuses to record it.
const RECORDING_TIMEOUT: Duration = Duration::from_secs(8);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// How often the result of a call that holds nothing is offered to the store.
const MAX_RETRIES: usize = 20;

impl Run {
    /// Gives the caller's answer. What happened is known, so the caller is told even if the store is down.
    /// A write's claim stays held until it is back.
    pub(super) async fn record(mut self: Box<Self>, judgement: Judgement) -> Answer {
        let is_write = self.call.may_open_write();
        if !is_write && self.store(&judgement).await.is_ok() {
            return judgement.answer;
        }
        let answer = judgement.answer.clone();
        let store = judgement.bears_on_facts().then(|| self.gate.store().clone());
        let recording = tokio::spawn(self.record_until_stored(judgement));
        if is_write && let Ok(Ok(correction)) = timeout(RECORDING_TIMEOUT, recording).await {
            return correction.unwrap_or(answer);
        }
        // The caller is about to know better than the store, whose facts must then not be believed.
        store.inspect(crate::Store::new_epoch);
        answer
    }

    pub(super) async fn record_until_stored(mut self: Box<Self>, judgement: Judgement) -> Option<Answer> {
        let mut retries_left = if self.ticket.hold().is_some() { usize::MAX } else { MAX_RETRIES };
        loop {
            match self.store(&judgement).await {
                Ok(correction) => return correction,
                Err(error) if retries_left == 0 => {
                    tracing::warn!("the result of `{}` was not recorded: {error}", self.call.plan.name());
                    return None;
                }
                Err(_) => retries_left -= 1,
            }
            sleep(RETRY_DELAY).await;
        }
    }

    /// Records the run, and gives the answer that replaces its own, if there is one.
    pub(super) async fn store(&mut self, judgement: &Judgement) -> Result<Option<Answer>, StoreError> {
        let (call, ticket) = (&self.call, &self.ticket);
        let record = |txn: &mut Txn<'_>| {
            judgement.record(txn, call, ticket);
            judgement.correction(txn, call, ticket)
        };
        let guess = self.claimed.take().map_or(Guess::Nothing, Guess::Unchanged);
        let correction = self.gate.0.driver.transact(guess, record).await?.decision;
        if judgement.lingers(ticket) {
            Box::pin(self.let_go_later()).await;
        }
        if self.call.may_open_write() {
            self.gate.0.running.write_ended.notify_waiters();
        }
        if judgement.establishes() {
            // Noticed now, an outcome stays done when its facts go stale.
            let _ =
                Box::pin(self.gate.transact(|txn| call.session.current_outcome(txn, &call.catalog))).await;
        }
        Ok(correction)
    }

    /// Frees the resources of a write that got no answer, once it has had time to land. If this process
    /// ends first, the next call that they hold up does so.
    async fn let_go_later(&self) {
        let Some(hold) = self.ticket.hold() else { return };
        let gate = self.gate.clone();
        let let_go = async move { _ = gate.transact(|txn| hold.let_go(txn)).await };
        // Under a stopped clock, as in a contract's tests, nothing is ever on its way.
        if self.gate.0.driver.clock.is_stopped() {
            return let_go.await;
        }
        tokio::spawn(async {
            sleep(LEASE).await;
            let_go.await;
        });
    }

    /// A commit that failed may still have been stored. This write was never sent, so it must not become unknown.
    pub(super) fn withdraw_doubtful_claim(self: Box<Self>) {
        tokio::spawn(timeout(6 * LEASE, async move {
            while self.gate.transact(|txn| self.call.withdraw(txn)).await.is_err() {
                sleep(2 * RETRY_DELAY).await;
            }
        }));
    }
}
