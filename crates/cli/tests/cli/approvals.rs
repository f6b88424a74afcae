//! A person's yes, from the command line and from the client's own form.

use serde_json::{Value, json};

use crate::support::{Client, LEGACY, MODERN, Sandbox, open_tools, status, verdict};

const CONTRACT: &str = "
tools:
  get:
    effect: read
    establishes: {order: {key: args.id, value: '{\"total\": 250}'}}
  refund:
    effect: irreversible
    requires: {order: args.id}
    args: {amount: {bind: order.total}}
  lookup:
    effect: read
    args: {id: {from: user}}
";

fn sandbox(flags: &[&str]) -> Sandbox {
    Sandbox::with_contract(
        &[&["--tools", &open_tools(&["get", "refund", "lookup"])], flags].concat(),
        CONTRACT,
    )
}

fn answering(sandbox: &Sandbox, revision: &'static str, answer: Value) -> Client {
    let mut client = sandbox.silent_client(revision, &[] as &[&str]).answering(answer).greeted();
    client.call("get", json!({"id": 7}));
    client
}

#[test]
fn the_command_line_shows_the_final_call_and_lets_it_run_once() {
    let sandbox = sandbox(&[]);
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN)
        .answering(json!({"action": "accept", "content": {"approve": true}}));
    client.call("get", json!({"id": 7}));
    let arguments = json!({"id": 7, "note": "\u{1b}[2J\namount: 1"});
    let proposed = client.call("refund", arguments.clone());
    assert_eq!(
        (status(&proposed), client.heard.len()),
        ("APPROVAL_REQUIRED", 0),
        "no form on HTTP by default"
    );
    let proposal = verdict(&proposed)["proposal"].as_str().unwrap();

    let pending = sandbox.run(&["pending"]).out;
    assert!(
        [proposal, "\n    amount: 250\n", r#"order "7" is {"total":250}"#]
            .iter()
            .all(|part| pending.contains(part)),
        "{pending}"
    );
    assert!(!pending.contains('\u{1b}') && !pending.contains("\namount: 1"));
    assert_eq!(sandbox.run(&["approve", proposal]).code, 0);
    assert_eq!(
        [(); 2].map(|()| status(&client.call("refund", arguments.clone())).to_owned()),
        ["OK", "ALREADY_DONE"]
    );
    assert_eq!((sandbox.run(&["approve", proposal]).code, sandbox.effects().len()), (2, 2));

    let other = client.call("refund", json!({"id": 7}));
    assert_eq!(sandbox.run(&["deny", verdict(&other)["proposal"].as_str().unwrap()]).code, 0);
    assert_eq!(status(&client.call("refund", json!({"id": 7}))), "PERMISSION_DENIED");
}

#[test]
fn the_clients_form_decides_only_when_its_field_is_filled_in() {
    for revision in [LEGACY, MODERN] {
        for (answer, expected) in [
            (json!({"action": "accept", "content": {"approve": true}}), "OK"),
            (json!({"action": "accept", "content": {"approve": false}}), "PERMISSION_DENIED"),
            (json!({"action": "decline"}), "PERMISSION_DENIED"),
            (json!({"action": "accept", "content": {}}), "APPROVAL_REQUIRED"),
            (json!({"action": "cancel"}), "APPROVAL_REQUIRED"),
        ] {
            let sandbox = sandbox(&[]);
            let mut client = answering(&sandbox, revision, answer);
            assert_eq!(status(&client.call("refund", json!({"id": 7}))), expected);
            let form = client.notification("elicitation/create");
            assert!(
                form["message"].as_str().unwrap().contains("amount: 250")
                    && form["requestedSchema"]["required"] == json!(["approve"])
            );
            assert_eq!(sandbox.effects().len(), 1 + usize::from(expected == "OK"));
        }
    }
}

#[test]
fn an_approved_write_can_go_on_to_ask_its_own_question() {
    for (revision, flags) in [(LEGACY, &["--modern"][..]), (MODERN, &["--modern"]), (MODERN, &[])] {
        let sandbox = sandbox(flags);
        let mut client =
            answering(&sandbox, revision, json!({"action": "accept", "content": {"approve": true}}));
        assert_eq!(status(&client.call("refund", json!({"id": 7, "ask": "elicitation/create"}))), "OK");
        assert_eq!((client.heard.len(), sandbox.effects().len()), (2, 2));
    }
}

#[test]
fn the_user_confirms_a_value_once() {
    for revision in [LEGACY, MODERN] {
        let sandbox = sandbox(&[]);
        let mut client =
            answering(&sandbox, revision, json!({"action": "accept", "content": {"confirm": true}}));
        assert_eq!(
            [(); 2].map(|()| status(&client.call("lookup", json!({"id": "A-1"}))).to_owned()),
            ["OK"; 2]
        );
        assert_eq!(client.heard.len(), 1);
        client.answer = json!({"action": "decline"});
        assert_eq!(status(&client.call("lookup", json!({"id": "A-2"}))), "FAILED_PRECONDITION");
    }
}
