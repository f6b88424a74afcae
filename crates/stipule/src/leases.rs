//! The writes that this process is running, and the renewal that tells other processes so.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use stipule_core::dispatch::Hold;
use stipule_core::state::{LEASE, Txn, Uptime};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::driver::{Driver, Guess};
use crate::{Clock, Receipt, Store};

const TICK: Duration = Duration::from_secs(1);
/// Leaves time for a renewal or two to fail.
const RENEW_AFTER: Duration = Duration::from_secs(LEASE.as_secs() / 4);

#[derive(Default)]
pub(crate) struct Leases {
    /// Each hold, by a number of its own. Its `since` is when it was last renewed, or none if that is overdue.
    holds: Mutex<IndexMap<u64, Hold, foldhash::fast::RandomState>>,
    next_number: AtomicU64,
    is_renewing: AtomicBool,
    /// Wakes the renewal before its next tick.
    urgent: Arc<Notify>,
}

/// Keeps a write counted as running, for as long as this lives.
pub(crate) struct Lease {
    leases: Arc<Leases>,
    number: u64,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leases.holds.lock().swap_remove(&self.number);
    }
}

impl Lease {
    /// Has the next renewal, which is made at once, say that the write's caller has left.
    pub fn abandon(&self) {
        if let Some(hold) = self.leases.holds.lock().get_mut(&self.number) {
            hold.is_abandoned = true;
            hold.since = None;
        }
        self.leases.urgent.notify_one();
    }
}

impl Leases {
    pub fn has(&self, receipt: &Receipt) -> bool {
        self.holds.lock().values().any(|hold| hold.receipt == *receipt)
    }

    fn due(&self, now: Uptime) -> Vec<(u64, Hold)> {
        let is_fresh =
            |hold: &Hold| hold.since.and_then(|since| now.since(since)).is_some_and(|age| age < RENEW_AFTER);
        let holds = self.holds.lock();
        holds
            .iter()
            .filter(|(_, hold)| !is_fresh(hold))
            .map(|(number, hold)| (*number, hold.clone()))
            .collect()
    }
}

impl Driver {
    pub fn lease(&self, hold: Hold) -> Lease {
        let number = self.leases.next_number.fetch_add(1, Relaxed);
        self.leases.holds.lock().insert(number, hold);
        if !self.leases.is_renewing.swap(true, Relaxed) {
            let renewal = keep_renewing(self.store.clone(), self.clock.clone(), Arc::downgrade(&self.leases));
            if let Err(error) = self.store.run_apart("stipule-leases", renewal) {
                tracing::warn!("leases cannot be renewed, so a long write may be taken for unknown: {error}");
                self.leases.is_renewing.store(false, Relaxed);
            }
        }
        Lease { leases: Arc::clone(&self.leases), number }
    }

    async fn renew_leases(&self) {
        let now = self.clock.uptime();
        let due = self.leases.due(now);
        let renew = |txn: &mut Txn<'_>| {
            // One that has been given up on since must not be brought back.
            for (_, hold) in due.iter().filter(|(number, _)| self.leases.holds.lock().contains_key(number)) {
                hold.renew(txn);
            }
        };
        if self.transact(Guess::Nothing, renew).await.is_ok() {
            let mut holds = self.leases.holds.lock();
            for (number, renewed) in &due {
                let unchanged =
                    holds.get_mut(number).filter(|hold| hold.is_abandoned == renewed.is_abandoned);
                if let Some(hold) = unchanged {
                    hold.since = Some(now);
                }
            }
        }
    }
}

/// Runs until no gate has these leases any more.
async fn keep_renewing(store: Store, clock: Clock, leases: Weak<Leases>) {
    let Some(urgent) = leases.upgrade().map(|leases| Arc::clone(&leases.urgent)) else { return };
    loop {
        let _ = timeout(TICK, urgent.notified()).await;
        let Some(leases) = leases.upgrade() else { return };
        Driver { store: store.clone(), clock: clock.clone(), leases }.renew_leases().await;
    }
}
