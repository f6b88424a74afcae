//! `replay` of a gateway's own recordings gives the verdicts that the gateway gave.

use serde_json::{Value, json};

use crate::support::{Api, Client, LEGACY, MODERN, Sandbox, eventually, open_tools, status, verdict};

const CONTRACT: &str = "
record: true
supplied: [signed_in]
tools:
  get: {effect: read, establishes: {order: {key: args.id}}}
  refund: {effect: write, requires: {order: args.id}, changes: {order: args.id}}
  send: {effect: write}
  pay: {effect: irreversible}
  slow: {effect: write, timeout: 300ms}
  mail: {effect: write, requires: {signed_in: any}, args: {to: {from: user}}}
  audit: {effect: read, allow: '\"audit\" in caller.scopes && caller.claims.team == \"red\"'}
  find: {effect: read}
  post: {effect: write, reconcile: {call: find, args: {}, done: 'true'}}
";

fn sandbox(rest: &str) -> Sandbox {
    let names = ["get", "refund", "send", "pay", "slow", "mail", "audit", "find", "post"];
    let mut tools: Vec<Value> = serde_json::from_str(&open_tools(&names)).unwrap();
    tools.push(
        json!({"name": "typed", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}}),
    );
    let contract = format!("{CONTRACT}  typed: {{effect: read}}\n{rest}");
    let sandbox = Sandbox::with_contract(&["--tools", &json!(tools).to_string()], &contract);
    assert_eq!(sandbox.run(&["lock"]).code, 0);
    sandbox
}

/// The statuses that a gateway's clients were told, in order.
#[derive(Default)]
struct Told(Vec<String>);

impl Told {
    fn expect(&mut self, expected: &str, result: Value) -> Value {
        assert_eq!(status(&result), expected, "{result}");
        self.0.push(expected.to_owned());
        verdict(&result).clone()
    }

    fn assert_replayed(&self, sandbox: &Sandbox) {
        assert_eq!(replay(sandbox, "stipule.yaml"), self.0);
    }
}

fn replay(sandbox: &Sandbox, contract: &str) -> Vec<String> {
    sandbox.write("calls.jsonl", &sandbox.run(&["log", "--recordings"]).out);
    let report = sandbox.run(&["replay", "--json", "-c", contract, "calls.jsonl"]).json();
    report["calls"]
        .as_array()
        .unwrap()
        .iter()
        .map(|call| call["status"].as_str().unwrap().to_owned())
        .collect()
}

/// A gateway that is stopped writes out its journal.
fn stop(mut gateway: crate::support::Process) {
    gateway.signal("TERM");
    assert_eq!(gateway.exit_code(), Some(0));
}

fn operate(sandbox: &Sandbox, command: &str, id: &Value, rest: &[&str]) {
    let ran = sandbox.run(&[&[command, id.as_str().unwrap()], rest].concat());
    assert_eq!(ran.code, 0, "{}", ran.err);
}

#[test]
fn approvals_denials_repeats_and_keys_replay_as_they_were_judged() {
    let sandbox = sandbox("");
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    let mut told = Told::default();

    let proposed = told.expect("APPROVAL_REQUIRED", client.call("pay", json!({"n": 1})));
    operate(&sandbox, "approve", &proposed["proposal"], &[]);
    told.expect("OK", client.call("pay", json!({"n": 1})));
    let proposed = told.expect("APPROVAL_REQUIRED", client.call("pay", json!({"n": 2})));
    operate(&sandbox, "deny", &proposed["proposal"], &[]);
    told.expect("PERMISSION_DENIED", client.call("pay", json!({"n": 2})));

    let sent = told.expect("OK", client.call("send", json!({})));
    for expected in ["OK", "ALREADY_DONE"] {
        told.expect(expected, client.call("send", json!({"repeat_of": sent["receipt"]})));
    }
    for (key, n, expected) in [("a", 1, "OK"), ("a", 1, "OK"), ("b", 1, "OK"), ("a", 2, "INVALID_ARGUMENT")] {
        told.expect(
            expected,
            client.call_with("send", json!({"n": n}), json!({"stipule/idempotency-key": key})),
        );
    }
    told.expect("INTERNAL", client.call("typed", json!({})));
    assert!(client.request("tools/call", json!({"name": "absent"}))["error"].is_object());
    told.0.push("NOT_FOUND".to_owned());

    stop(gateway);
    told.assert_replayed(&sandbox);
}

#[test]
fn lost_answers_and_resolutions_replay_as_they_were_judged() {
    let sandbox = sandbox("");
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    let mut told = Told::default();

    for (finding, afterwards) in [("done", "ALREADY_DONE"), ("not-done", "OUTCOME_UNKNOWN")] {
        let arguments = json!({"fail": -32603, "finding": finding});
        let lost = told.expect("OUTCOME_UNKNOWN", client.call("send", arguments.clone()));
        told.expect("OUTCOME_UNKNOWN", client.call("send", arguments.clone()));
        operate(&sandbox, "resolve", &lost["receipt"], &[finding]);
        told.expect(afterwards, client.call("send", arguments));
    }
    told.expect("OUTCOME_UNKNOWN", client.call("post", json!({"crash": true})));
    told.expect("ALREADY_DONE", client.call("post", json!({"crash": true})));

    told.expect("OUTCOME_UNKNOWN", client.call("slow", json!({"sleep": 2500})));
    told.expect("OUTCOME_UNKNOWN", client.call("slow", json!({"sleep": 2500})));
    eventually("the late answer comes", || !sandbox.run(&["pending"]).out.contains("slow"));
    told.expect("ALREADY_DONE", client.call("slow", json!({"sleep": 2500})));

    stop(gateway);
    told.assert_replayed(&sandbox);
}

#[test]
fn failed_and_abandoned_writes_replay_as_they_were_judged() {
    let sandbox = sandbox("");
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    let mut told = Told::default();
    told.expect("TOOL_ERROR", client.call("send", json!({"fail": -32602})));
    let held = told.expect("OUTCOME_UNKNOWN", client.call("send", json!({"fail": -32602})));
    told.expect("TOOL_ERROR", client.call("send", json!({"fail": -32602, "repeat_of": held["receipt"]})));

    // A write whose caller left counts as done in every task.
    let arguments = json!({"sleep": 1500});
    client.begin(
        "tools/call",
        json!({"name": "send", "arguments": arguments, "_meta": {"stipule/task": "one"}}),
    );
    eventually("it is sent", || sandbox.effects().len() == 3);
    client.disconnect();
    eventually("it is done", || sandbox.run(&["log", "--event", "wrote"]).out.contains("send"));
    told.0.push("OK".to_owned());
    told.expect("ALREADY_DONE", client.call_with("send", arguments, json!({"stipule/task": "two"})));

    stop(gateway);
    told.assert_replayed(&sandbox);
}

#[test]
fn a_write_whose_gateway_was_killed_replays_as_unknown() {
    let sandbox = sandbox("");
    let arguments = json!({"sleep": 600_000});
    let mut client = sandbox.client(LEGACY);
    client.begin_call("send", arguments.clone());
    eventually("it is sent", || sandbox.effects().len() == 1);
    drop(client);

    let gateway = sandbox.serve();
    let retry = Client::on_http(&gateway, MODERN).call("send", arguments);
    assert_eq!(status(&retry), "OUTCOME_UNKNOWN");
    stop(gateway);
    assert_eq!(replay(&sandbox, "stipule.yaml"), ["OUTCOME_UNKNOWN"; 2]);
}

#[test]
fn calls_that_overlapped_replay_as_they_were_judged_and_take_turns_under_a_stricter_contract() {
    let sandbox = sandbox("");
    let gateway = sandbox.serve();
    let [mut slow, mut client] = [MODERN; 2].map(|revision| Client::on_http(&gateway, revision));
    let mut told = Told::default();

    // The read begins before the refund and ends after it, so what it saw is stale.
    told.expect("OK", client.call("get", json!({"id": 1})));
    slow.begin_call("get", json!({"id": 1, "sleep": 1500}));
    eventually("the read is sent", || sandbox.effects().len() == 2);
    told.expect("OK", client.call("refund", json!({"id": 1, "n": 1})));
    told.expect("OK", slow.response()["result"].take());
    told.expect("FAILED_PRECONDITION", client.call("refund", json!({"id": 1, "n": 2})));

    slow.begin_call("send", json!({"sleep": 1500}));
    eventually("the write is sent", || sandbox.effects().len() == 4);
    told.expect("OK", client.call("send", json!({})));
    told.expect("OK", slow.response()["result"].take());
    stop(gateway);
    told.assert_replayed(&sandbox);

    let strict =
        sandbox.read("stipule.yaml").replace("send: {effect: write}", "send: {effect: write, key: '1'}");
    sandbox.write("strict.yaml", &strict);
    assert_eq!(replay(&sandbox, "strict.yaml")[4..], ["OK", "ALREADY_DONE"]);
}

#[test]
fn scopes_supplied_facts_and_outcomes_replay_as_they_were_judged() {
    let sandbox = sandbox(
        "outcomes: {mailing: {tools: [mail], done: 'false'}}
access:
  tokens:
    - {id: a, token_file: agent, scopes: ['stipule:call', audit], claims: {team: red}}
    - {id: a, token_file: application, scopes: ['stipule:steer']}",
    );
    let [agent, application] = ["agent", "application"].map(|name| {
        sandbox.write(name, &name.repeat(4));
        name.repeat(4)
    });
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN).bearing(&agent);
    let mut told = Told::default();
    told.expect("OK", client.call("audit", json!({})));
    told.expect("FAILED_PRECONDITION", client.call("send", json!({})));

    let task = Api::new(&gateway).bearing(&application).open_task(&json!({"outcomes": ["mailing"]}));
    let within = json!({"stipule/task": task.get("").1["task"]});
    told.expect("FAILED_PRECONDITION", client.call_with("send", json!({}), within.clone()));
    task.post("/messages", &json!({"text": "Write to Sam."}));
    told.expect("FAILED_PRECONDITION", client.call_with("mail", json!({"to": "Sam"}), within.clone()));
    task.post("/facts", &json!({"fact": "signed_in"}));
    told.expect("OK", client.call_with("mail", json!({"to": "Sam"}), within.clone()));

    let mut client = client.answering(json!({"action": "accept", "content": {"confirm": true}}));
    let confirmed = client.call_with("mail", json!({"to": "Max"}), within);
    // The call is refused until the form is answered, and is decided once more with the answer in hand.
    told.0.extend(["FAILED_PRECONDITION"; 2].map(str::to_owned));
    told.expect("OK", confirmed);

    stop(gateway);
    told.assert_replayed(&sandbox);
}

#[test]
fn recordings_of_the_first_release_are_still_read() {
    let sandbox = sandbox("");
    let line = |recording: Value| json!({"at": "2027-01-01T00:00:00Z", "event": "recorded", "tool": "send", "caller": "local", "task": "chat", "recording": recording});
    let call = |result: Value| line(json!({"call": {"arguments": "{}", "result": result}}));
    let lines = [line(json!({"said": "Send it."})), call(json!({"content": []})), call(Value::Null)];
    sandbox.write("old.jsonl", &lines.map(|line| line.to_string()).join("\n"));
    let report = sandbox.run(&["replay", "--json", "old.jsonl"]).json();
    assert_eq!([&report["calls"][0]["status"], &report["calls"][1]["status"]], ["OK", "ALREADY_DONE"]);
}
