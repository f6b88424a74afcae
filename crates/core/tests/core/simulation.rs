//! Several gateways on one store, with every step of every call interleaved at random.
//!
//! Gateways crash between any two steps, the power fails, commits and answers are lost, leases
//! lapse and clocks jump. `STIPULE_SCHEDULES` sets how many schedules are run.

mod server;
mod store;
mod world;

use std::sync::Arc;

use stipule_core::{Catalog, Contract, Definition, ServerTools};

use self::store::Sabotage;
use self::world::World;

const CONTRACT: &str = "
version: 1
tools:
  get:
    effect: read
    establishes:
      doc: {key: args.id}
  update:
    effect: write
    window: 100d
    requires: {doc: args.id}
    changes: {doc: args.id}
    args:
      seen: {bind: doc.version}
  update_first:
    calls: update
    args:
      id: {bind: '0'}
  reset: {effect: write, window: 100d, changes: {doc: all}}
  send: {effect: write, window: 100d}
  refund: {effect: write, key: args.id}
  wire: {effect: irreversible, repeat: allow}
  spend:
    effect: write
    window: 100d
    establishes:
      spent: {value: 1}
    checks:
      - {that: 'sum(facts.spent.map(key, facts.spent[key])) < 1', else: Over budget.}
  pay:
    effect: write
    key: args.id
    reconcile: resend
    args:
      token: {bind: call.key}
  book:
    effect: write
    key: args.id
    reconcile: {call: booked, args: {id: args.id}, done: result.booked, settle_after: 5s}
";

fn catalog() -> Arc<Catalog> {
    let names = ["get", "update", "reset", "send", "refund", "wire", "spend", "pay", "book", "booked"];
    let tools = names.map(|name| {
        let schema = serde_json::json!({"properties": {"id": {}, "seen": {}, "token": {}}});
        Definition::new(serde_json::json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": name == "booked"}})).unwrap()
    });
    let (catalog, mistakes) =
        Catalog::compile(Contract::parse("", CONTRACT).into(), &[ServerTools::new("server", tools.into())]);
    mistakes.unwrap();
    catalog.into()
}

#[test]
fn no_schedule_breaks_a_guarantee() {
    let schedules = std::env::var("STIPULE_SCHEDULES").map_or(600, |count| count.parse().unwrap());
    let (catalog, mut seen) = (catalog(), std::collections::BTreeMap::new());
    for seed in 0..schedules {
        let outcome = World::new(&catalog, seed, None).run(&mut seen);
        assert_eq!(outcome, Ok(()), "seed {seed}");
    }
    println!("{schedules} schedules: {seen:?}");
    for event in [
        "effect",
        "AlreadyDone",
        "OutcomeUnknown",
        "ApprovalRequired",
        "Resolved",
        "LateAnswer",
        "replayed",
        "waited",
        "conflict",
        "inquiry",
    ] {
        assert!(seen.contains_key(event), "no schedule came to {event}");
    }
}

#[test]
fn removing_any_guard_breaks_one() {
    let catalog = catalog();
    for (sabotage, violation) in [
        (Sabotage::IgnoreExpectations, "ran twice"),
        (Sabotage::IgnoreDurability, "ran twice"),
        (Sabotage::DropPuts("l/d/"), "ran twice"),
        (Sabotage::DropPuts("d/"), "ran twice"),
        (Sabotage::DropPuts("l/v/"), "stale evidence"),
        (Sabotage::DropPuts("v/"), "stale evidence"),
        (Sabotage::DropPuts("l/t/"), "over budget"),
        (Sabotage::DropDeletes("p/"), "without an approval"),
    ] {
        let breaks = |seed| {
            World::new(&catalog, seed, Some(sabotage))
                .run(&mut Default::default())
                .is_err_and(|found| found.contains(violation))
        };
        assert!((0..5000).any(breaks), "{sabotage:?} went unnoticed");
    }
}
