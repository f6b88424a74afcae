//! Gateways are killed under clients that retry, and what each client was told is held against
//! what the server did. `STIPULE_KILLS` sets how many kills there are.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Sandbox, eventually, http, status, verdict};

const CLIENTS: usize = 8;

/// The last thing that a client heard of one write.
enum Told {
    Done,
    Unknown(String),
}

/// Sends one write until it hears that it is done or unknown. It does not wait for a lease to lapse:
/// that call is put aside, and sent again at the end.
fn attempt(ports: &[AtomicU16], id: u64, may_put_aside: bool) -> Option<Told> {
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "act", "arguments": {"id": id, "sleep": id % 3}}});
    loop {
        let response = http(
            fastrand::choice(ports)?.load(Relaxed),
            "POST /mcp",
            &[("accept", "application/json")],
            &call.to_string(),
        );
        match response.as_ref().map(|(_, response)| &response["result"]).filter(|result| result.is_object()) {
            Some(result) if matches!(status(result), "OK" | "ALREADY_DONE") => return Some(Told::Done),
            Some(result) if status(result) == "OUTCOME_UNKNOWN" => {
                return Some(Told::Unknown(verdict(result)["receipt"].as_str()?.to_owned()));
            }
            Some(result) => assert_eq!(status(result), "UNAVAILABLE", "{result}"),
            None if may_put_aside && fastrand::u8(..8) > 0 => return None,
            None => {}
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Sends the writes that were put aside. Each waits for a challenge to go unanswered, so many go at once.
fn send_again(ports: &[AtomicU16], writes: Vec<(u64, Option<Told>)>) -> Vec<(u64, Told)> {
    let put_aside: Vec<u64> = writes.iter().filter(|(_, told)| told.is_none()).map(|(id, _)| *id).collect();
    let mut told: Vec<_> = writes.into_iter().filter_map(|(id, told)| Some((id, told?))).collect();
    for ids in put_aside.chunks(100) {
        std::thread::scope(|scope| {
            let send = |&id| scope.spawn(move || (id, attempt(ports, id, false).unwrap()));
            let clients: Vec<_> = ids.iter().map(send).collect();
            told.extend(clients.into_iter().map(|client| client.join().unwrap()));
        });
    }
    told
}

fn counts(sandbox: &Sandbox) -> HashMap<u64, usize> {
    let mut counts = HashMap::new();
    for effect in sandbox.effects().iter().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        *counts.entry(effect["arguments"]["id"].as_u64().unwrap()).or_default() += 1;
    }
    counts
}

fn survives(sandbox: &Sandbox, replicas: usize, kills: usize, mut after_kill: impl FnMut(usize)) {
    let server = sandbox.remote_fixture(0, &["--modern"]);
    let contract = format!(
        "version: 1\nname: chaos-{}\nservers: {{a: {{url: '{}'}}}}\ntools: {{act: {{effect: write}}}}",
        fastrand::u64(..),
        server.url()
    );
    sandbox.write("stipule.yaml", &contract);
    let mut gateways: Vec<_> = (0..replicas).map(|_| sandbox.serve()).collect();
    let ports: Vec<AtomicU16> = gateways.iter().map(|gateway| gateway.port.into()).collect();
    let (next_id, is_over) = (AtomicU64::new(0), AtomicBool::new(false));

    let told: Vec<(u64, Option<Told>)> = std::thread::scope(|scope| {
        // A client that waits out a lease is idle, so new ones keep coming.
        let client = || {
            let ids = std::iter::repeat_with(|| next_id.fetch_add(1, Relaxed))
                .take_while(|_| !is_over.load(Relaxed));
            let until_interrupted = ids.take(200).scan(true, |goes_on, id| {
                let told = std::mem::take(goes_on).then(|| attempt(&ports, id, true))?;
                *goes_on = told.is_some();
                Some((id, told))
            });
            until_interrupted.collect::<Vec<_>>()
        };
        let mut clients = Vec::new();
        for kill in 0..kills {
            clients.extend((0..CLIENTS).map(|_| scope.spawn(client)));
            std::thread::sleep(Duration::from_millis(fastrand::u64(10..80)));
            let victim = fastrand::usize(..replicas);
            gateways[victim].child.kill().unwrap();
            after_kill(kill);
            gateways[victim] = sandbox.serve();
            ports[victim].store(gateways[victim].port, Relaxed);
        }
        is_over.store(true, Relaxed);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });

    let told = send_again(&ports, told);
    let (done, mut unknown) = (counts(sandbox), [0, 0]);
    for (id, told) in &told {
        let Told::Unknown(receipt) = told else {
            assert_eq!(done.get(id), Some(&1), "write {id} was reported done");
            continue;
        };
        let happened = done.contains_key(id);
        unknown[usize::from(happened)] += 1;
        // It is unknown unless its own gateway has recorded it since.
        sandbox.run(&["resolve", receipt, if happened { "done" } else { "not-done" }]);
        assert!(matches!(attempt(&ports, *id, false), Some(Told::Done)));
    }
    let done = counts(sandbox);
    assert!(told.iter().all(|(id, _)| done.get(id) == Some(&1)), "a write was doubled or lost");
    // The contract is named, since other tests leave writes open in the same database.
    let pending = || sandbox.run(&["pending", "-c", "stipule.yaml"]).out;
    eventually("nothing is left open", || pending() == "Nothing is pending.\n");
    println!(
        "{kills} kills, {} writes, {} unknown and done, {} unknown and not done",
        told.len(),
        unknown[1],
        unknown[0]
    );
    assert!(unknown[0] + unknown[1] > 0, "no kill hit a write");
}

fn kills(usual: usize) -> usize {
    std::env::var("STIPULE_KILLS").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn no_write_is_doubled_or_lost_on_sqlite() {
    survives(&Sandbox::new(), 2, kills(15), |_| {});
}

/// `STIPULE_TEST_POSTGRES_RESTART` is a shell command that crashes the database and starts it again.
#[test]
#[ignore = "needs PostgreSQL"]
fn no_write_is_doubled_or_lost_on_postgres() {
    let (mut sandbox, restart) = (Sandbox::new(), std::env::var("STIPULE_TEST_POSTGRES_RESTART").unwrap());
    sandbox.env.push(("STIPULE_STATE".to_owned(), std::env::var("STIPULE_TEST_POSTGRES").unwrap()));
    survives(&sandbox, 3, kills(30), |kill| {
        if kill % 20 == 9 {
            assert!(std::process::Command::new("sh").args(["-c", &restart]).status().unwrap().success());
        }
    });
}
