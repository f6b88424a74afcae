//! Real gates, on the real driver and stores, in a world that keeps changing under them.
//!
//! Time is virtual, so a schedule of a minute takes a millisecond or two. In it gateways crash and
//! reload, tools are renamed and gain defaults and keys, servers are swapped, answers come late or
//! never, callers cancel, commits fail, the power goes and machines sleep. What is right is judged
//! from the server's own ledger and values.
//!
//! `STIPULE_SCHEDULES` sets how many schedules are run, and `STIPULE_FIRST_SEED` where they start.

mod agent;
mod deployment;
mod disk;
mod machine;
mod network;
mod operator;
mod server;
mod skew;
mod world;

use std::collections::BTreeSet;

use self::deployment::Deployments;
pub(crate) use self::disk::Connection;
pub(crate) use self::machine::Machine;
use self::world::{Report, World};
use crate::Store;

/// The one that the binary uses. It takes a quarter off a long run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const VIOLATION: &str = "violation";

/// A guard that is taken away, to show that the simulation would notice.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    IgnoreExpectations,
    IgnoreDurability,
    IgnoreEpochs,
    /// As if core never wrote, or never deleted, rows with this prefix.
    DropPuts(&'static str),
    DropDeletes(&'static str),
    /// As if leases were timed by the time of day.
    TrustTheTimeOfDay,
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

fn run(deployments: &Deployments, seed: u64, store: Store, sabotage: Option<Sabotage>) -> Report {
    // The driver's own jitter comes from the same generator, so a seed gives one schedule.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async { World::new(deployments.clone(), store, sabotage).play().await })
}

/// Runs the schedules on every core, and gives the kinds of thing that happened in them.
fn check(schedules: u64, store: impl Fn(u64) -> Store + Sync) -> BTreeSet<String> {
    let first = setting("STIPULE_FIRST_SEED", 0);
    let threads = std::thread::available_parallelism().unwrap().get();
    let share = |thread: usize| {
        let deployments = Deployments::compile();
        let mut events = BTreeSet::new();
        for seed in (first..first + schedules).skip(thread).step_by(threads) {
            let report = run(&deployments, seed, store(seed), None);
            // A long run goes on, so that it finds every fault at once.
            if let Some(violation) = report.violation {
                eprintln!("seed {seed}: {violation}\n{}", report.trace.join("\n"));
                events.insert(VIOLATION.to_owned());
            }
            events.extend(report.events);
        }
        events
    };
    let events: BTreeSet<String> = std::thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    assert!(!events.contains(VIOLATION), "a guarantee was broken; STIPULE_TRACE=1 shows how");
    events
}

#[test]
fn no_schedule_breaks_a_guarantee() {
    let schedules = setting("STIPULE_SCHEDULES", 600);
    let events = check(schedules, |_| Store::memory());
    println!("{schedules} schedules: {events:?}");
    let statuses =
        ["ALREADY_DONE", "OUTCOME_UNKNOWN", "APPROVAL_REQUIRED", "FAILED_PRECONDITION", "UNAVAILABLE"];
    let effects = ["send", "pay", "book", "refund", "wire", "spend", "set_total"];
    let others = ["replayed", "repeated", "resolved", "probed", "deduplicated", "conflict", "new task"];
    for event in [&statuses[..], &effects, &others].concat() {
        assert!(events.contains(event) || schedules < 600, "no schedule came to {event}");
    }
}

#[test]
fn no_schedule_breaks_a_guarantee_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    check(setting("STIPULE_STORED_SCHEDULES", 20), |seed| Store::sqlite(folder.path(), &seed.to_string()));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn no_schedule_breaks_a_guarantee_on_postgres() {
    let states = crate::States::open(Some(&std::env::var("STIPULE_TEST_POSTGRES").unwrap())).unwrap();
    check(setting("STIPULE_STORED_SCHEDULES", 20), |_| states.named(&rand::random::<u64>().to_string()));
}

#[test]
fn removing_any_guard_breaks_one() {
    let deployments = Deployments::compile();
    // The search starts at a seed that is known to show it, since some take thousands of schedules to find.
    for (sabotage, violation, known) in [
        (Sabotage::IgnoreExpectations, "ran twice", 0),
        (Sabotage::IgnoreDurability, "ran twice", 2),
        (Sabotage::DropPuts("c/"), "ran twice", 0),
        (Sabotage::DropPuts("u/"), "ran twice", 0),
        (Sabotage::TrustTheTimeOfDay, "still running", 850),
        (Sabotage::IgnoreEpochs, "older than", 9362),
        (Sabotage::DropPuts("l/v/"), "stale evidence", 9),
        (Sabotage::DropPuts("v/"), "stale evidence", 22),
        (Sabotage::DropPuts("l/t/"), "over budget", 3),
        (Sabotage::DropDeletes("p/"), "without an approval", 11),
    ] {
        let breaks = |seed| {
            let report = run(&deployments, seed, Store::memory(), Some(sabotage));
            report.violation.is_some_and(|found| found.contains(violation))
        };
        let seed = (known..known + 30_000).find(|seed| breaks(*seed));
        println!("{sabotage:?} is noticed at seed {seed:?}");
        assert!(seed.is_some(), "{sabotage:?} went unnoticed");
    }
}
