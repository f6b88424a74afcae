//! Evidence and claims across calls that overlap, processes that share a state, and stores that fail.

use serde_json::{Value, json};

use crate::support::{Client, LEGACY, MODERN, Sandbox, eventually, open_tools, status, text, verdict};

const CONTRACT: &str = "
tools:
  get:
    effect: read
    establishes: {doc: {key: args.id}}
  update:
    effect: write
    requires: {doc: args.id}
    changes: {doc: args.id}
  send: {effect: write, result: {errors: [{when: is_error, status: TOOL_ERROR}]}}
  slow: {effect: write, timeout: 200ms}
  flaky: {effect: read, timeout: 100ms, retries: 2}
  book:
    effect: write
    reconcile: {call: get, args: {id: args.id, reply: args.found}, done: result.booked}
  pay:
    effect: write
    timeout: 200ms
    reconcile: resend
    args: {token: {bind: call.key}}
";

fn sandbox() -> Sandbox {
    Sandbox::with_contract(
        &["--tools", &open_tools(&["get", "update", "send", "slow", "flaky", "book", "pay", "plain"])],
        CONTRACT,
    )
}

fn statuses(client: &mut Client, count: usize) -> Vec<String> {
    let mut statuses: Vec<String> =
        (0..count).map(|_| status(&client.response()["result"]).to_owned()).collect();
    statuses.sort();
    statuses
}

#[test]
fn a_write_sent_beside_its_prerequisite_is_refused() {
    let sandbox = sandbox();
    let mut client = sandbox.client(LEGACY);
    client.begin_call("get", json!({"id": 1, "sleep": 500}));
    let early = client.call("update", json!({"id": 1}));
    assert_eq!((status(&early), &verdict(&early)["call_first"]), ("FAILED_PRECONDITION", &json!(["get"])));
    client.response();
    assert_eq!(status(&client.call("update", json!({"id": 1}))), "OK");
}

#[test]
fn another_process_makes_a_fact_stale_and_overtakes_a_read() {
    let sandbox = sandbox();
    let (mut one, mut other) = (sandbox.client(LEGACY), sandbox.client(MODERN));
    one.call("get", json!({"id": 1}));
    assert_eq!(
        status(&other.call("update", json!({"id": 1}))),
        "FAILED_PRECONDITION",
        "facts belong to their task"
    );
    one.begin_call("get", json!({"id": 1, "sleep": 1000}));
    eventually("the read has begun", || sandbox.effects().len() == 2);
    other.call("get", json!({"id": 1}));
    assert_eq!(status(&other.call("update", json!({"id": 1}))), "OK");
    one.response();
    assert!(text(&one.call("update", json!({"id": 1, "v": 2}))).contains("has changed since it was read"));
}

#[test]
fn a_task_is_named_by_meta_a_header_or_the_clients_own_id() {
    let sandbox = sandbox();
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    client.call_with("get", json!({"id": 1}), json!({"x-codex-turn-metadata": {"session_id": "chat"}}));
    assert_eq!(status(&client.call("update", json!({"id": 1}))), "FAILED_PRECONDITION");
    client.headers.push(("stipule-task".to_owned(), "chat".to_owned()));
    assert_eq!(
        status(&client.call_with("update", json!({"id": 1}), json!({"stipule/task": "other"}))),
        "FAILED_PRECONDITION"
    );
    assert_eq!(status(&client.call("update", json!({"id": 1}))), "OK");
}

#[test]
fn repeats_wait_for_the_running_call_and_writes_take_turns() {
    let sandbox = sandbox();
    let mut client = sandbox.client(LEGACY);
    (0..6).for_each(|_| _ = client.begin_call("send", json!({"sleep": 200})));
    assert_eq!(statuses(&mut client, 6), [["ALREADY_DONE"; 5].as_slice(), &["OK"]].concat());
    client.call("get", json!({"id": 1}));
    (0..3).for_each(|version| _ = client.begin_call("update", json!({"id": 1, "v": version, "sleep": 100})));
    assert_eq!(statuses(&mut client, 3), ["FAILED_PRECONDITION", "FAILED_PRECONDITION", "OK"]);
    assert_eq!(sandbox.effects().len(), 3);
}

#[test]
fn a_write_is_seen_through_when_its_caller_leaves_and_remembered_after_a_restart() {
    let sandbox = sandbox();
    let (mut client, arguments) = (sandbox.client(MODERN), json!({"sleep": 700}));
    let id = client.begin_call("send", arguments.clone());
    eventually("it arrives", || sandbox.effects().len() == 1);
    client.cancel(id);
    let gateway = client.process.as_mut().unwrap();
    gateway.signal("TERM");
    assert_eq!(gateway.exit_code(), Some(0));
    let again = sandbox.client(LEGACY).call("send", arguments);
    assert!(status(&again) == "ALREADY_DONE" && text(&again).contains("\"sleep\":700"), "{again}");
    assert_eq!(sandbox.effects().len(), 1);
}

#[test]
fn a_programs_key_replays_the_result_even_with_no_contract() {
    let sandbox = sandbox();
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    let first = client.call_with("plain", json!({}), json!({"stipule/idempotency-key": "k"}));
    client.headers.push(("idempotency-key".to_owned(), "k".to_owned()));
    let second = client.call("plain", json!({}));
    assert_eq!((&second["content"], &verdict(&second)["replayed"]), (&first["content"], &json!(true)));
    assert_eq!(sandbox.effects().len(), 1);
}

#[test]
fn a_catch_all_rule_names_any_error_but_an_internal_one() {
    let sandbox = sandbox();
    let mut client = sandbox.client(LEGACY);
    for (arguments, expected) in
        [(json!({"fail": -32602}), "TOOL_ERROR"), (json!({"fail": -32603}), "OUTCOME_UNKNOWN")]
    {
        assert_eq!(
            [(); 2].map(|()| status(&client.call("send", arguments.clone())).to_owned()),
            [expected; 2]
        );
    }
    assert_eq!(sandbox.effects().len(), 3);
}

#[test]
fn a_crash_leaves_the_outcome_unknown_until_a_person_resolves_it() {
    let sandbox = sandbox();
    let (mut client, arguments) = (sandbox.client(LEGACY), json!({"crash": true}));
    for (finding, then, effects) in [("not-done", "OUTCOME_UNKNOWN", 2), ("done", "ALREADY_DONE", 2)] {
        let unknown = client.call("send", arguments.clone());
        assert_eq!(status(&client.call("send", arguments.clone())), "OUTCOME_UNKNOWN");
        let pending = sandbox.run(&["pending", "--json"]).json();
        assert_eq!(
            (&pending["unknown"][0]["receipt"], &pending["unknown"][0]["arguments"]),
            (&verdict(&unknown)["receipt"], &arguments)
        );
        let resolve = ["resolve", verdict(&unknown)["receipt"].as_str().unwrap(), finding];
        assert_eq!([sandbox.run(&resolve).code, sandbox.run(&resolve).code], [0, 2]);
        assert_eq!(
            (status(&client.call("send", arguments.clone())), sandbox.effects().len()),
            (then, effects)
        );
    }
}

#[test]
fn a_late_answer_settles_a_timeout() {
    let sandbox = sandbox();
    let (mut client, arguments) = (sandbox.client(LEGACY), json!({"sleep": 600}));
    assert_eq!(status(&client.call("slow", arguments.clone())), "OUTCOME_UNKNOWN");
    eventually("it is known to be done", || {
        status(&client.call("slow", arguments.clone())) == "ALREADY_DONE"
    });
    assert_eq!(sandbox.effects().len(), 1);
}

#[test]
fn a_lease_is_renewed_while_its_write_runs_and_lapses_when_its_gateway_dies() {
    let sandbox = sandbox();
    let (mut living, mut dying) = (sandbox.client(LEGACY), sandbox.client(LEGACY));
    living.begin_call("send", json!({"sleep": 13_000}));
    eventually("the first arrives", || sandbox.effects().len() == 1);
    dying.begin_call("send", json!({"sleep": 60_000}));
    eventually("the second arrives", || sandbox.effects().len() == 2);
    drop(dying);
    assert_eq!(status(&sandbox.client(LEGACY).call("send", json!({"sleep": 60_000}))), "OUTCOME_UNKNOWN");
    let pending = sandbox.run(&["pending", "--json"]).json();
    assert_eq!(pending["unknown"].as_array().unwrap().len(), 1);
    assert_eq!((status(&living.response()["result"]), sandbox.effects().len()), ("OK", 2));
}

#[test]
fn reconcile_asks_a_read_or_sends_the_same_key_again() {
    let sandbox = sandbox();
    let mut client = sandbox.client(LEGACY);
    let booking = json!({"id": 1, "fail": -32603, "found": json!({"content": [], "structuredContent": {"booked": true}}).to_string()});
    assert_eq!(
        [(); 2].map(|()| status(&client.call("book", booking.clone())).to_owned()),
        ["OUTCOME_UNKNOWN", "ALREADY_DONE"]
    );
    (0..2).for_each(|_| _ = client.call("pay", json!({"sleep": 60_000})));
    let effects: Vec<Value> =
        sandbox.effects().iter().map(|effect| serde_json::from_str(effect).unwrap()).collect();
    assert_eq!(
        effects.iter().map(|effect| &effect["tool"]).collect::<Vec<_>>(),
        ["book", "get", "pay", "pay"]
    );
    assert!(effects[2]["arguments"]["token"].is_string() && effects[2] == effects[3]);
}

#[test]
fn a_safe_call_is_retried_and_then_unavailable() {
    let sandbox = sandbox();
    assert_eq!(status(&sandbox.client(LEGACY).call("flaky", json!({"sleep": 60_000}))), "UNAVAILABLE");
    assert_eq!(sandbox.effects().iter().filter(|effect| effect.contains("flaky")).count(), 3);
}

#[test]
fn without_the_store_a_write_is_refused_unsent_and_the_rest_go_on() {
    let unusable = sandbox();
    unusable.write("state", "a file where the folder should be");
    let mut client = unusable.client(LEGACY);
    let outcomes = ["send", "update", "get", "plain"]
        .map(|tool| status(&client.call(tool, json!({"id": 1}))).to_owned());
    assert_eq!(
        (outcomes, unusable.effects().len()),
        (["UNAVAILABLE", "UNAVAILABLE", "OK", "PASSED"].map(str::to_owned), 2)
    );

    let locked = sandbox();
    let mut client = locked.client(LEGACY);
    let file =
        std::fs::read_dir(locked.path("state")).unwrap().map(|file| file.unwrap().path()).min().unwrap();
    let holder = rusqlite::Connection::open(&file).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    client.begin_call("send", json!({}));
    assert_eq!(status(&client.call("plain", json!({}))), "PASSED");
    assert_eq!((status(&client.response()["result"]), locked.effects().len()), ("UNAVAILABLE", 1));
    holder.execute_batch("COMMIT").unwrap();
    assert_eq!(status(&client.call("send", json!({}))), "OK");

    holder.execute_batch("PRAGMA user_version = 3").unwrap();
    let newer = locked.run(&["run"]);
    assert!(newer.code == 2 && newer.err.contains("format 3"), "{}", newer.err);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
}
