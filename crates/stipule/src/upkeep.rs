//! What a gate does in the background: journals counts, sweeps the store and adopts inherited writes.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::sleep;

use crate::gate::Shared;
use crate::{Catalog, Entry, Event, Gate, Stage, Status};

const TICK: Duration = Duration::from_secs(1);
/// A gateway on another contract may still be admitting writes.
const ADOPT_EVERY: Duration = Duration::from_secs(5);
const COUNT_EVERY: Duration = Duration::from_secs(30);

impl Gate {
    pub(crate) fn start_upkeep(&self) {
        self.0.upkeep.get_or_init(|| {
            self.every(ADOPT_EVERY, |gate| async move { gate.adopt_inherited_writes().await });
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
