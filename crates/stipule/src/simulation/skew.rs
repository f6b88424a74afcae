//! What a person can resolve from a machine whose clock runs ahead.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::deployment::Deployments;
use super::disk::Disk;
use super::machine::Life;
use super::{Connection, Machine};
use crate::{Clock, Gate, Outcome, Permit, Request, ResolveError, Store};

#[tokio::test(start_paused = true)]
async fn a_write_is_timed_before_it_is_resolved_as_not_done() {
    let catalog = Deployments::compile().first().catalog;
    let disk = Disk::new(Store::memory(), None);
    disk.is_flaky.store(false, std::sync::atomic::Ordering::Relaxed);
    let start = |id: u64, seconds_ahead: i64| {
        let (machine, life) = (Machine::new(id, false), Arc::<Life>::default());
        machine.jump(seconds_ahead);
        let store = Store::simulated(Connection::new(&disk, &life));
        let gate = Gate::builder(Arc::clone(catalog.contract()), store).clock(Clock::of(machine)).build();
        gate.install(Arc::clone(&catalog));
        (gate, life)
    };
    let ((sender, senders_life), (operator, _)) = (start(1, 0), start(2, 120));
    tokio::spawn(async move {
        let hang = async |permit: Permit| permit.finish(std::future::pending::<Outcome>().await).await;
        sender.new_task().call(&Request::new("send", r#"{"id": 1}"#), hang).await
    });
    sleep(Duration::from_secs(1)).await;
    let receipt = operator.open_writes().await.unwrap().remove(0).receipt;

    let refused = operator.resolve(&receipt, false, "").await.unwrap();
    assert_eq!(refused.err(), Some(ResolveError::StillRunning));

    senders_life.end();
    let asked = Instant::now();
    operator.resolve(&receipt, false, "").await.unwrap().unwrap();
    assert_eq!(asked.elapsed().as_secs(), 10);
}
