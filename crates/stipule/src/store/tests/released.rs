//! Calls on the rows that release 0a92510 stored, in `rows-1.jsonl`, under `contract-1.yaml`.
//!
//! In one task it made these calls, of which those with `lost` got an internal error:
//! `send` 1 (lost), 2, and 3 with the key `k`; `ship` 1, and 2 (lost); `pay` 1 (lost); `spend` 1;
//! `get` 1, 2 and 3; `refund` 1 (lost), and 2 with `big`, which a person then approved.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::{
    Caller, Clock, Contract, Definition, Gate, Outcome, Permit, Request, ServerTools, Status, TaskId,
    ToolResult,
};

const STORED_AT: Time = Time(1_799_084_263_000);
const CLOCK: i64 = 27;

fn rows() -> impl Iterator<Item = (String, i64, Option<i64>, Raw)> {
    include_str!("rows-1.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

/// A gate on the stored rows, and what its server has been sent.
struct Upgraded {
    gate: Gate,
    sent: parking_lot::Mutex<Vec<Value>>,
}

impl Upgraded {
    /// Its tools have one more argument than the release's had, if `has_changed`.
    fn new(store: &Store, later: Duration, has_changed: bool) -> Self {
        let mut properties = json!({"id": {}, "lost": {}, "big": {}, "token": {}, "note": {}});
        if has_changed {
            properties["priority"] = json!({"default": "normal"});
        }
        let tools = ["get", "send", "ship", "refund", "pay", "spend"].map(|name| {
            Definition::new(json!({"name": name, "inputSchema": {"properties": properties}})).unwrap()
        });
        let contract = Contract::parse("", include_str!("contract-1.yaml"));
        let gate = Gate::builder(contract, store.clone()).clock(Clock::stopped_at(STORED_AT + later)).build();
        gate.set_entry("shop", if has_changed { "another" } else { "the first" }.to_owned());
        gate.define(&[ServerTools::new("shop", tools.into())]).unwrap();
        Self { gate, sent: parking_lot::Mutex::default() }
    }

    async fn call_in(&self, task: &str, request: &Request<'_>) -> crate::Answer {
        let run = |permit: Permit| {
            self.sent.lock().push(permit.arguments().decode().unwrap());
            permit.finish(Outcome::Answered(ToolResult::from_text("second result")))
        };
        self.gate.task(Caller::default(), TaskId::Named(task.to_owned())).call(request, run).await
    }

    async fn expect(&self, task: &str, calls: &[(&str, Value, Status)]) {
        for (tool, arguments, expected) in calls {
            let answer = self.call_in(task, &Request::new(tool, arguments.to_string())).await;
            assert_eq!(answer.status(), *expected, "{tool} {arguments}: {}", answer.result.text());
        }
    }
}

async fn everything_still_holds(store: Store) {
    let lost = |id: u8| json!({"id": id, "lost": true});
    let blocks = [
        ("send", lost(1), Status::OutcomeUnknown),
        ("send", json!({"id": 2}), Status::AlreadyDone),
        ("ship", json!({"id": 1, "note": "other"}), Status::AlreadyDone),
        ("ship", json!({"id": 2}), Status::OutcomeUnknown),
        ("refund", json!({"id": 1}), Status::OutcomeUnknown),
        ("spend", json!({"id": 2}), Status::FailedPrecondition),
    ];
    let same = Upgraded::new(&store, Duration::ZERO, false);
    same.expect("chat", &blocks).await;
    let replayed =
        same.call_in("other", &Request { key: Some("k"), ..Request::new("send", r#"{"id": 3}"#) }).await;
    assert_eq!(replayed.result.text(), "first result");
    assert!(same.sent.lock().is_empty());
    same.expect(
        "chat",
        &[("refund", json!({"id": 2, "big": true}), Status::Ok), ("send", json!({"id": 9}), Status::Ok)],
    )
    .await;
    same.expect("chat", &[("pay", lost(1), Status::Ok), ("pay", lost(1), Status::AlreadyDone)]).await;
    assert!(
        include_str!("rows-1.jsonl").contains(same.sent.lock()[2]["token"].as_str().unwrap()),
        "it keeps its key"
    );

    let changed = Upgraded::new(&store, Duration::ZERO, true);
    changed.expect("chat", &blocks).await;
    changed.expect("chat", &[("refund", json!({"id": 3}), Status::FailedPrecondition)]).await;

    let next_year = Upgraded::new(&store, Duration::from_secs(400 * 24 * 60 * 60), true);
    next_year.expect("other", &[blocks[0].clone(), blocks[2].clone(), blocks[3].clone()]).await;
    let pending = next_year.gate.pending().await.unwrap();
    assert_eq!(pending.unknown.len(), 3);
    for write in pending.unknown {
        next_year.gate.resolve(&crate::Receipt(write.id().to_owned()), true, "").await.unwrap().unwrap();
    }
    next_year
        .expect(
            "third",
            &[("send", lost(1), Status::AlreadyDone), ("ship", json!({"id": 2}), Status::AlreadyDone)],
        )
        .await;
    assert!(changed.sent.lock().is_empty() && next_year.sent.lock().is_empty());
    assert_eq!(keys_under(&store, "l/", 9).await, [""; 0], "no lock is left behind");
}

#[tokio::test]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let file = format!("test-{:.16}.sqlite", blake3::hash(b"test").to_hex());
    let earlier = rusqlite::Connection::open(folder.path().join(file)).unwrap();
    earlier.execute_batch(include_str!("sqlite-1.sql")).unwrap();
    earlier.execute("UPDATE clock SET version = ?", [CLOCK]).unwrap();
    for (key, version, expires, value) in rows() {
        let row = rusqlite::params![key.as_bytes(), version, expires, value.json()];
        earlier.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", row).unwrap();
    }
    everything_still_holds(Store::sqlite(folder.path(), "test")).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres() {
    let (url, earlier) = own_schema().await;
    earlier.batch_execute(include_str!("postgres-1.sql")).await.unwrap();
    earlier.execute("INSERT INTO stipule_spaces VALUES (DEFAULT, 'test', $1, 0)", &[&CLOCK]).await.unwrap();
    for (key, version, expires, value) in rows() {
        let insert = "INSERT INTO stipule_rows VALUES (1, $1, $2, $3, $4)";
        earlier.execute(insert, &[&key.as_bytes(), &version, &expires, &value.json()]).await.unwrap();
    }
    everything_still_holds(Store::postgres(&url, "test").unwrap()).await;
}
