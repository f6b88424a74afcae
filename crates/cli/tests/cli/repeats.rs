//! What a repeated write gets, while its server, its contract and its caller change.

use serde_json::{Value, json};

use crate::support::{Client, LEGACY, MODERN, Sandbox, eventually, status, text, verdict};

/// The fixture's arguments for an error that leaves the outcome unknown, and for an ordinary one.
const INTERNAL_ERROR: i64 = -32603;
const INVALID_PARAMS: i64 = -32602;

/// Puts in force a server with one tool, and that tool's rules. The server's entry stays the same.
fn deploy(sandbox: &Sandbox, tool: &str, arguments: Value, rules: &str) -> Client {
    let mut properties = json!({"fail": {}, "sleep": {}, "body": {}});
    properties.as_object_mut().unwrap().extend(arguments.as_object().unwrap().clone());
    let tools = json!([{"name": tool, "inputSchema": {"type": "object", "properties": properties}}]);
    sandbox.write("tools.json", &tools.to_string());
    let server = sandbox.server(&["--tools", "@tools.json"]);
    sandbox
        .write("stipule.yaml", &format!("version: 1\nservers: {{a: {server}}}\ntools: {{{tool}: {rules}}}"));
    sandbox.client(LEGACY)
}

fn deploy_send(sandbox: &Sandbox, rules: &str) -> Client {
    deploy(sandbox, "send", json!({"to": {}}), rules)
}

fn in_task(client: &mut Client, task: &str, arguments: &Value) -> Value {
    client.call_with("send", arguments.clone(), json!({"stipule/task": task}))
}

fn receipt(result: &Value) -> &str {
    verdict(result)["receipt"].as_str().unwrap_or_else(|| panic!("no receipt in {result}"))
}

fn repeating(arguments: &Value, earlier: &Value) -> Value {
    let mut arguments = arguments.clone();
    arguments["repeat_of"] = receipt(earlier).into();
    arguments
}

#[test]
fn an_error_that_no_rule_names_may_have_come_after_the_work() {
    let sandbox = Sandbox::new();
    let mut client = deploy_send(&sandbox, "{effect: write}");
    let arguments = json!({"to": "a", "fail": INVALID_PARAMS});
    assert_eq!(status(&in_task(&mut client, "one", &arguments)), "TOOL_ERROR");
    let retry = in_task(&mut client, "two", &arguments);
    assert_eq!((status(&retry), sandbox.effects().len()), ("OUTCOME_UNKNOWN", 1));
    assert_eq!(sandbox.run(&["pending", "--json"]).json()["unknown"], json!([]), "nobody is asked to act");

    let again = in_task(&mut client, "two", &repeating(&arguments, &retry));
    assert_eq!((status(&again), sandbox.effects().len()), ("TOOL_ERROR", 2));
    assert_eq!(status(&in_task(&mut client, "two", &repeating(&arguments, &retry))), "OUTCOME_UNKNOWN");
    assert_eq!(sandbox.run(&["resolve", receipt(&again), "done"]).code, 0);
    assert_eq!(status(&in_task(&mut client, "three", &arguments)), "ALREADY_DONE");
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn one_approval_pays_once_whatever_the_server_answers() {
    for rules in [
        "{effect: irreversible}",
        "{effect: write, approve: true}",
        "{effect: write, approve: true, key: args.to}",
    ] {
        let sandbox = Sandbox::new();
        let mut client = deploy_send(&sandbox, rules);
        let arguments = json!({"to": "a", "fail": INVALID_PARAMS});
        let proposed = client.call("send", arguments.clone());
        sandbox.run(&["approve", verdict(&proposed)["proposal"].as_str().unwrap()]);
        let last = (0..3).map(|_| client.call("send", arguments.clone())).last().unwrap();
        assert_eq!((status(&last), sandbox.effects().len()), ("OUTCOME_UNKNOWN", 1), "{rules}");
    }
}

#[test]
fn an_error_that_a_rule_names_frees_the_write() {
    let sandbox = Sandbox::new();
    let rules = r#"{effect: write, key: args.to, result: {errors: [{when: 'text.contains("says no")', status: NOT_FOUND}]}}"#;
    let mut client = deploy_send(&sandbox, rules);
    for code in [INVALID_PARAMS, -32000] {
        assert_eq!(status(&client.call("send", json!({"to": "a", "fail": code}))), "NOT_FOUND");
    }
    assert_eq!(status(&client.call("send", json!({"to": "a"}))), "OK");
}

/// A change to the tool `send`, and the same call as it is written afterwards.
struct Change {
    tool: &'static str,
    arguments: Value,
    rules: &'static str,
    call: Value,
}

fn changes() -> Vec<Change> {
    let change = |tool, arguments, rules, call| Change { tool, arguments, rules, call };
    let with_priority = json!({"to": {}, "priority": {"default": "normal"}});
    vec![
        change("send", with_priority.clone(), "{effect: write}", json!({"to": "a"})),
        change("send", with_priority, "{effect: write}", json!({"to": "a", "priority": "normal"})),
        change("send", json!({"to": {}}), "{effect: write, key: args.to}", json!({"to": "a"})),
        change("mail", json!({"to": {}}), "{effect: write, was: {name: send}}", json!({"to": "a"})),
        change(
            "send",
            json!({"who": {}}),
            "{effect: write, args: {who: {was: {name: to}}}}",
            json!({"who": "a"}),
        ),
        change("send", json!({"who": {}}), "{effect: write}", json!({"who": "a"})),
    ]
}

#[test]
fn no_change_lets_an_unknown_write_through() {
    let change = |tool, arguments, rules, call| Change { tool, arguments, rules, call };
    let only_while_unknown = [
        change("send", json!({"to": {}}), "{effect: read}", json!({"to": "a"})),
        change("send", json!({"to": {"type": "array"}}), "{effect: write}", json!({"to": ["a"]})),
        change("mail", json!({"to": {}, "cc": {}}), "{effect: write}", json!({"to": "a", "cc": "b"})),
        change("mail", json!({"to": {}}), "{effect: write}", json!({"to": "a"})),
        change("send", json!({"to": {}}), "{effect: write, repeat: allow}", json!({"to": "a"})),
        change(
            "send",
            json!({"to": {}}),
            "{effect: write, key: args.to}",
            json!({"to": "a", "body": "reworded"}),
        ),
        change(
            "send",
            json!({"to": {}, "account": {}}),
            "{effect: write}",
            json!({"to": "a", "account": "main"}),
        ),
    ];
    let sandbox = Sandbox::new();
    deploy_send(&sandbox, "{effect: write}").call("send", json!({"to": "a", "fail": INTERNAL_ERROR}));
    for Change { tool, arguments, rules, mut call } in changes().into_iter().chain(only_while_unknown) {
        let mut client = deploy(&sandbox, tool, arguments, rules);
        call["fail"] = INTERNAL_ERROR.into();
        let retry = client.call(tool, call.clone());
        assert_eq!((status(&retry), sandbox.effects().len()), ("OUTCOME_UNKNOWN", 1), "{rules} {call}");
    }
    assert_eq!(
        status(&deploy_send(&sandbox, "{effect: write, key: args.to}").call("send", json!({"to": "b"}))),
        "OK"
    );
}

#[test]
fn an_unknown_write_blocks_a_tool_that_has_lost_its_contract() {
    let sandbox = Sandbox::with_contract(&[], "tools: {act: {effect: write}}");
    let arguments = json!({"fail": INTERNAL_ERROR});
    sandbox.client(LEGACY).call("act", arguments.clone());
    sandbox.write("stipule.yaml", &sandbox.read("stipule.yaml").replace("tools: {act: {effect: write}}", ""));
    let mut client = sandbox.client(LEGACY);
    assert_eq!(status(&client.call("act", arguments.clone())), "OUTCOME_UNKNOWN");
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert_eq!((status(&client.call("act", arguments)), sandbox.effects().len()), ("OUTCOME_UNKNOWN", 1));
}

#[test]
fn a_retry_with_a_new_argument_is_held_if_its_caller_never_heard_that_it_was_done() {
    let sandbox = Sandbox::new();
    let mut client = deploy_send(&sandbox, "{effect: write}");
    let unknown = client.call("send", json!({"to": "a", "fail": INTERNAL_ERROR}));
    sandbox.run(&["resolve", receipt(&unknown), "done"]);
    client.call("send", json!({"to": "b", "fail": INVALID_PARAMS}));
    let mut client = deploy(&sandbox, "send", json!({"to": {}, "language": {}}), "{effect: write}");
    for (to, fail) in [("a", INTERNAL_ERROR), ("b", INVALID_PARAMS)] {
        let retry = client.call("send", json!({"to": to, "fail": fail, "language": "en"}));
        assert!(status(&retry) == "OUTCOME_UNKNOWN" && text(&retry).contains("repeat_of"), "{retry}");
    }
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn a_key_that_moves_to_another_argument_does_not_block_by_coincidence() {
    let sandbox = Sandbox::new();
    deploy_send(&sandbox, "{effect: write, key: args.to}").call("send", json!({"to": 7, "body": 1}));
    let mut client = deploy_send(&sandbox, "{effect: write, key: args.body}");
    assert_eq!(status(&client.call("send", json!({"to": 9, "body": 7}))), "OK");
}

#[test]
fn no_change_makes_a_finished_write_run_again() {
    for first_rules in ["{effect: write}", r#"{effect: write, key: '[args.to, "old"]'}"#] {
        let sandbox = Sandbox::new();
        deploy_send(&sandbox, first_rules).call("send", json!({"to": "a"}));
        for Change { tool, arguments, rules, call } in changes() {
            let retry = deploy(&sandbox, tool, arguments, rules).call(tool, call.clone());
            assert_eq!(status(&retry), "ALREADY_DONE", "{rules} {call}");
        }
        // Nothing says that this is the same tool, so it is not called done either.
        let renamed =
            deploy(&sandbox, "mail", json!({"to": {}}), "{effect: write}").call("mail", json!({"to": "a"}));
        assert_eq!((status(&renamed), sandbox.effects().len()), ("OUTCOME_UNKNOWN", 1));
    }
}

#[test]
fn a_finished_call_that_relied_on_another_default_is_another_call() {
    let sandbox = Sandbox::new();
    let defaulting = |mode: &str| {
        deploy(&sandbox, "send", json!({"to": {}, "mode": {"default": mode}}), "{effect: write}")
    };
    assert_eq!(status(&defaulting("draft").call("send", json!({"to": "a"}))), "OK");
    let mut client = defaulting("live");
    assert_eq!(status(&client.call("send", json!({"to": "a", "mode": "draft"}))), "ALREADY_DONE");
    assert_eq!(status(&client.call("send", json!({"to": "a"}))), "OK");
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn a_call_is_the_same_whichever_attempt_has_a_key() {
    let sandbox = Sandbox::new();
    let mut client = deploy_send(&sandbox, "{effect: write}");
    let mut send = |arguments: &Value, key: Value| {
        status(&client.call_with("send", arguments.clone(), json!({"stipule/idempotency-key": key})))
            .to_owned()
    };
    for (arguments, first_key, second_key, expected) in [
        (json!({"to": "a", "fail": INTERNAL_ERROR}), Value::Null, json!("1"), "OUTCOME_UNKNOWN"),
        (json!({"to": "b", "fail": INTERNAL_ERROR}), json!("2"), Value::Null, "OUTCOME_UNKNOWN"),
        (json!({"to": "c"}), Value::Null, json!("3"), "ALREADY_DONE"),
        (json!({"to": "d"}), json!("4"), Value::Null, "ALREADY_DONE"),
        (json!({"to": "e"}), json!("5"), json!("6"), "OK"),
    ] {
        send(&arguments, first_key);
        assert_eq!(send(&arguments, second_key), expected, "{arguments}");
    }
    assert_eq!(sandbox.effects().len(), 6);
}

#[test]
fn a_write_that_was_unknown_or_abandoned_is_done_in_every_task() {
    let sandbox = Sandbox::new();
    let mut client = deploy_send(&sandbox, "{effect: write}");
    let lost = json!({"to": "a", "fail": INTERNAL_ERROR});
    let unknown = in_task(&mut client, "one", &lost);
    sandbox.run(&["resolve", receipt(&unknown), "done"]);
    assert_eq!(status(&in_task(&mut client, "two", &lost)), "ALREADY_DONE");

    let slow = json!({"to": "b", "sleep": 1000});
    let id = client
        .begin("tools/call", json!({"name": "send", "arguments": slow, "_meta": {"stipule/task": "one"}}));
    eventually("it arrives", || sandbox.effects().len() == 2);
    client.cancel(id);
    eventually("it ends", || sandbox.run(&["log", "--event", "wrote"]).out.contains("send"));
    assert_eq!(status(&in_task(&mut client, "two", &slow)), "ALREADY_DONE");
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn a_write_whose_client_has_closed_its_pipe_is_done_in_every_task() {
    let sandbox = Sandbox::new();
    let mut client = deploy_send(&sandbox, "{effect: write}");
    let slow = json!({"to": "a", "sleep": 500});
    client.begin("tools/call", json!({"name": "send", "arguments": slow, "_meta": {"stipule/task": "one"}}));
    eventually("it arrives", || sandbox.effects().len() == 1);
    let gateway = client.process.as_mut().unwrap();
    drop(gateway.child.stdin.take());
    gateway.exit_code();
    assert_eq!(status(&in_task(&mut sandbox.client(LEGACY), "two", &slow)), "ALREADY_DONE");
}

#[test]
fn a_write_to_another_workspace_is_not_called_done() {
    let mut sandbox = Sandbox::new();
    let mut server = sandbox.server(&[]);
    server["env"] = json!({"WORKSPACE": "${WORKSPACE}"});
    sandbox.write(
        "stipule.yaml",
        &format!("version: 1\nservers: {{a: {server}}}\ntools: {{act: {{effect: write}}}}"),
    );
    let arguments = json!({"note": "first result"});
    let mut call_in = |workspace: &str, arguments: &Value| {
        sandbox.env = vec![("WORKSPACE".to_owned(), workspace.to_owned())];
        sandbox.client(LEGACY).call("act", arguments.clone())
    };
    call_in("one", &arguments);
    let second = call_in("two", &arguments);
    assert!(status(&second) == "OUTCOME_UNKNOWN" && !text(&second).contains("first result"), "{second}");
    assert_eq!(status(&call_in("two", &repeating(&arguments, &second))), "OK");
    assert_eq!(
        status(&call_in("one", &repeating(&arguments, &second))),
        "ALREADY_DONE",
        "the receipt is spent"
    );
    assert_eq!(
        ["one", "two"].map(|workspace| status(&call_in(workspace, &arguments)).to_owned()),
        ["ALREADY_DONE"; 2]
    );
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn reconcile_runs_only_against_the_server_and_the_rules_that_got_the_write() {
    const RESENDS: &str = "{effect: write, reconcile: resend, args: {body: {bind: call.key}}}";
    let sandbox = Sandbox::new();
    let without_key = json!({"to": "a", "fail": INTERNAL_ERROR});
    deploy_send(&sandbox, "{effect: write}").call("send", without_key.clone());
    let mut client = deploy_send(&sandbox, RESENDS);
    assert_eq!(status(&client.call("send", without_key)), "OUTCOME_UNKNOWN");

    let with_key = json!({"to": "b", "fail": INTERNAL_ERROR});
    client.call("send", with_key.clone());
    sandbox.write(
        "stipule.yaml",
        &sandbox.read("stipule.yaml").replace(r#""--tools""#, r#""--modern","--tools""#),
    );
    assert_eq!(status(&sandbox.client(LEGACY).call("send", with_key)), "OUTCOME_UNKNOWN");
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn a_repeat_is_told_which_writes_have_run_since() {
    let tools = crate::support::open_tools(&["set_autopay", "reset"]);
    let rules = "tools: {set_autopay: {effect: write}, reset: {effect: write, repeat: allow}}";
    let sandbox = Sandbox::with_contract(&["--tools", &tools], rules);
    let mut client = sandbox.client(MODERN);
    client.call("set_autopay", json!({"on": true}));
    assert!(text(&client.call("set_autopay", json!({"on": true}))).contains("Its result was"));
    client.call("set_autopay", json!({"on": false}));
    client.call("reset", json!({}));
    let repeat = client.call("set_autopay", json!({"on": true}));
    assert_eq!(status(&repeat), "ALREADY_DONE");
    assert!(
        text(&repeat).contains("reset and set_autopay have run since, and may have undone it"),
        "{repeat}"
    );
    assert!(!text(&repeat).contains("Its result was"), "{repeat}");
}

#[test]
fn an_operator_can_free_a_write_that_its_caller_has_left() {
    let sandbox = Sandbox::new();
    let rules = "{effect: write, changes: {box: args.to}, establishes: {box: {key: args.to}}}";
    let mut client = deploy_send(&sandbox, rules);
    let id = client.begin_call("send", json!({"to": "a", "sleep": 600_000}));
    eventually("it arrives", || sandbox.effects().len() == 1);
    let running = sandbox.run(&["pending", "--json"]).json();
    let resolve = ["resolve", running["running"][0]["receipt"].as_str().unwrap(), "not-done"];
    assert_eq!(sandbox.run(&resolve).code, 2, "its caller is still waiting");
    client.cancel(id);
    eventually("it can be resolved", || sandbox.run(&resolve).code == 0);
    assert_eq!(status(&client.call("send", json!({"to": "a"}))), "OK");
}

#[test]
fn a_refusal_names_the_command_that_lifts_it() {
    let sandbox = Sandbox::new();
    let mut client = deploy_send(&sandbox, "{effect: write, approve: args.to == 'boss'}");
    let proposed = client.call("send", json!({"to": "boss"}));
    let proposal = verdict(&proposed)["proposal"].as_str().unwrap();
    assert!(text(&proposed).contains(&format!("`stipule approve {proposal}`")), "{proposed}");
    for unknown in [(); 2].map(|()| client.call("send", json!({"to": "a", "fail": INTERNAL_ERROR}))) {
        assert!(
            text(&unknown).contains(&format!("`stipule resolve {} done`", receipt(&unknown))),
            "{unknown}"
        );
    }
}

#[test]
fn writes_to_one_resource_arrive_in_the_order_that_they_were_sent() {
    let sandbox = Sandbox::new();
    let rules = "{effect: write, changes: {box: args.to}, establishes: {box: {key: args.to}}}";
    let mut client = deploy_send(&sandbox, rules);
    for number in 0..30 {
        client.begin_call("send", json!({"to": "a", "body": number, "sleep": 3}));
    }
    (0..30).for_each(|_| assert_eq!(status(&client.response()["result"]), "OK"));
    let body = |effect: &String| serde_json::from_str::<Value>(effect).unwrap()["arguments"]["body"].take();
    assert_eq!(sandbox.effects().iter().map(body).collect::<Value>(), (0..30).collect::<Value>());
}

#[test]
fn the_answer_to_a_tools_question_is_not_a_new_call() {
    let sandbox = Sandbox::with_contract(&["--modern"], "tools: {act: {effect: write, rate: 1/h}}");
    let mut client = sandbox.silent_client(MODERN, &[] as &[&str]).answering(json!({"action": "accept"}));
    assert_eq!(status(&client.call("act", json!({"ask": "elicitation/create", "tag": "Sure?"}))), "OK");
    assert_eq!(
        status(&client.call("act", json!({"ask": "elicitation/create", "tag": "Again?"}))),
        "RATE_LIMITED"
    );
    assert_eq!(sandbox.effects().len(), 1);
}

#[test]
fn a_caller_learns_nothing_of_the_write_that_holds_it_up() {
    let rules = r#"
access:
  tokens: [{id: alice, token_file: alice}, {id: bob, token_file: bob}]
tools:
  purge: {effect: write, allow: caller.id == "alice", changes: {doc: args.id}}
  edit: {effect: write, changes: {doc: args.id}, establishes: {doc: {key: args.id}}}"#;
    let sandbox =
        Sandbox::with_contract(&["--tools", &crate::support::open_tools(&["purge", "edit"])], rules);
    ["alice", "bob"].iter().for_each(|name| sandbox.write(name, &name.repeat(8)));
    let gateway = sandbox.serve();
    let as_caller = |name: &str| Client::on_http(&gateway, MODERN).bearing(&name.repeat(8));
    let unknown = as_caller("alice").call("purge", json!({"id": 1, "fail": INTERNAL_ERROR}));
    let held = as_caller("bob").call("edit", json!({"id": 1}));
    assert_eq!(status(&held), "OUTCOME_UNKNOWN");
    assert!(!held.to_string().contains(receipt(&unknown)) && !held.to_string().contains("purge"), "{held}");
}
