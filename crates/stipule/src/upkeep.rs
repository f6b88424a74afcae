//! What a gate does in the background: renews leases, journals counts and sweeps the store.

use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use stipule_core::state::LEASE;
use tokio::time::{Instant, sleep};

use crate::gate::Shared;
use crate::{Catalog, Entry, Event, Gate, OpenWrite, Receipt, Stage, Status};

const TICK: Duration = Duration::from_secs(1);
/// Leaves time for a renewal or two to fail.
const RENEW_AFTER: Duration = Duration::from_secs(LEASE.as_secs() / 4);
const COUNT_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Upkeep {
    started: StartOnce,
    /// When the lease of each running write, by its fence, was last renewed.
    leases: Mutex<HashMap<(Receipt, u32), Instant>>,
}

struct StartOnce(Once);

impl Default for StartOnce {
    fn default() -> Self {
        Self(Once::new())
    }
}

/// Keeps a write counted as running, for as long as this lives.
pub(crate) struct Lease {
    gate: Gate,
    write: (Receipt, u32),
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.gate.0.upkeep.leases.lock().remove(&self.write);
    }
}

impl Gate {
    pub(crate) fn start_upkeep(&self) {
        self.0.upkeep.started.0.call_once(|| {
            self.every(TICK, |gate| async move { gate.renew_leases().await });
            self.every(COUNT_EVERY, |gate| async move { gate.journal_counts(&gate.catalog()) });
            self.every(TICK, |gate| async move { gate.store().sweep_if_due(gate.now()).await });
        });
    }

    /// Runs `job` until the gate is dropped.
    fn every<F: Future<Output = ()> + Send>(
        &self,
        period: Duration,
        job: impl Fn(Self) -> F + Send + 'static,
    ) {
        let shared: Weak<Shared> = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            loop {
                sleep(period).await;
                let Some(shared) = shared.upgrade() else { return };
                job(Self(shared)).await;
            }
        });
    }

    pub(crate) fn hold(&self, receipt: &Receipt, fence: u32) -> Lease {
        let write = (receipt.clone(), fence);
        self.0.upkeep.leases.lock().insert(write.clone(), Instant::now());
        Lease { gate: self.clone(), write }
    }

    async fn renew_leases(&self) {
        let (leases, now) = (&self.0.upkeep.leases, Instant::now());
        let due: Vec<_> = leases
            .lock()
            .iter()
            .filter(|(_, renewed)| now - **renewed >= RENEW_AFTER)
            .map(|(write, _)| write.clone())
            .collect();
        let renew = |txn: &mut stipule_core::state::Txn<'_>| {
            // One that has been given up on since must stay unknown.
            for (receipt, fence) in due.iter().filter(|write| leases.lock().contains_key(write)) {
                OpenWrite::renew(txn, receipt, *fence);
            }
        };
        if self.transact(renew).await.is_ok() {
            due.into_iter()
                .for_each(|write| _ = leases.lock().entry(write).and_modify(|renewed| *renewed = now));
        }
    }

    pub(crate) fn journal_counts(&self, catalog: &Catalog) {
        let counts =
            catalog.plans().map(|plan| (plan.name(), plan.take_successes())).filter(|(_, count)| *count > 0);
        let entry = |(tool, count): (&str, u64)| Entry {
            event: Event::Count,
            tool: tool.to_owned(),
            status: Some(Status::Ok),
            stage: Some(Stage::Result),
            count: Some(count),
            ..Entry::default()
        };
        self.note(counts.map(entry).collect());
    }
}
