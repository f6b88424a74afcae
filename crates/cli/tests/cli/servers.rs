//! Several servers, and servers that die.

use serde_json::{Value, json};

use crate::support::{Client, LEGACY, MODERN, Sandbox, eventually, fixture, is_alive, open_tools, status};

fn with_servers(sandbox: &Sandbox, servers: Value) {
    sandbox.write("stipule.yaml", &format!("version: 1\nservers: {servers}"));
}

#[test]
fn each_request_finds_its_server_and_a_dead_one_hides_none() {
    let sandbox = Sandbox::new();
    let mut second = sandbox.server(&["--name", "two", "--modern", "--page", "1"]);
    second["prefix"] = "two_".into();
    with_servers(
        &sandbox,
        json!({"one": sandbox.server(&["--name", "one"]), "dead": {"command": ["./absent"]}, "two": second}),
    );
    let mut client = sandbox.client(LEGACY);
    assert_eq!(client.tool_names(), ["act", "edit_file", "two_act", "two_edit_file"]);
    assert_ne!(client.call("act", json!({}))["pid"], client.call("two_act", json!({}))["pid"]);

    assert_eq!(
        client.request("resources/read", json!({"uri": "two://items/7"}))["result"]["contents"][0]["text"],
        "two"
    );
    assert_eq!(
        client.request("resources/list", json!({}))["result"]["resources"].as_array().unwrap().len(),
        4
    );
    assert_eq!(
        client.request("prompts/get", json!({"name": "two_greet"}))["result"]["description"],
        "\"greet\" of two"
    );
    let completion =
        client.request("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "greet"}}));
    assert_eq!(completion["result"]["completion"]["values"], json!(["one"]));
    eventually("the fault is reported", || sandbox.read("log").contains("server `dead` is down"));
}

#[test]
fn a_clash_of_names_asks_for_a_prefix() {
    let sandbox = Sandbox::new();
    with_servers(&sandbox, json!({"one": sandbox.server(&[]), "two": sandbox.server(&[])}));
    let ran = sandbox.run(&["run"]);
    assert!(
        ran.code == 2
            && ran.err.contains("two servers have a tool named `act`")
            && ran.err.contains("prefix: two_"),
        "{}",
        ran.err
    );
}

#[test]
fn one_process_serves_every_call_until_it_dies_and_then_another_does() {
    let sandbox = Sandbox::with_contract(&[], "");
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    let first = client.call("act", json!({}))["pid"].take();
    assert_eq!(Client::on_http(&gateway, LEGACY).greeted().call("act", json!({}))["pid"], first);
    assert_eq!(status(&client.call("act", json!({"crash": true}))), "OUTCOME_UNKNOWN");
    let second = client.call("act", json!({}))["pid"].take();
    assert!(second.is_number() && second != first);
    assert_eq!(sandbox.effects().len(), 4);
}

#[test]
fn a_remote_server_that_restarts_gets_a_new_session() {
    let sandbox = Sandbox::new();
    let remote = sandbox.remote_fixture(0, &[]);
    let (mut client, port) =
        (sandbox.silent_client(LEGACY, &["--url", &remote.url()]).greeted(), remote.port);
    assert_eq!(status(&client.call("act", json!({}))), "PASSED");
    drop(remote);
    let _again = sandbox.remote_fixture(port, &[]);
    assert_eq!(status(&client.call("act", json!({}))), "PASSED");
    assert_eq!(sandbox.effects().len(), 2);
}

#[test]
fn a_lost_session_that_is_reported_under_the_calls_id_is_renewed() {
    let sandbox = Sandbox::new();
    let remote = sandbox.remote_fixture(0, &["--session-400"]);
    let port = remote.port;
    let mut client = sandbox.silent_client(LEGACY, &["--url", &remote.url()]).greeted();
    assert_eq!(status(&client.call("act", json!({}))), "PASSED");
    drop(remote);
    let _again = sandbox.remote_fixture(port, &["--session-400"]);
    // This call may meet the lost session, and is then not sent again.
    client.begin_call("act", json!({}));
    client.response();
    assert_eq!(status(&client.call("act", json!({"last": true}))), "PASSED");
    assert_eq!(sandbox.read("effects").matches("last").count(), 1);
}

#[test]
fn a_server_that_ignores_or_dies_of_the_probe_is_still_found() {
    for probe in ["ignore", "crash"] {
        let sandbox = Sandbox::with_contract(&["--probe", probe], "");
        assert_eq!(status(&sandbox.client(MODERN).call("act", json!({}))), "PASSED", "{probe}");
    }
}

#[test]
fn a_client_that_ignores_list_changed_can_call_a_new_tool() {
    let sandbox = Sandbox::with_contract(&[], "");
    let mut client = sandbox.client(MODERN);
    client.call("act", json!({"tools": serde_json::from_str::<Value>(&open_tools(&["newer"])).unwrap()}));
    assert_eq!(status(&client.call("newer", json!({}))), "PASSED");
}

#[test]
fn only_pass_unlisted_forwards_a_tool_that_is_not_listed() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server(&[]);
    server["pass_unlisted"] = true.into();
    sandbox.write(
        "stipule.yaml",
        &format!("version: 1\nservers: {{a: {server}}}\ntools: {{act: {{expose: false}}}}"),
    );
    assert_eq!([["call", "secret"], ["call", "act"]].map(|args| sandbox.run(&args).code), [0, 2]);
    assert_eq!(sandbox.effects().len(), 1);
}

#[test]
fn the_whole_process_group_ends_with_the_gateway() {
    for ending in ["input", "TERM", "KILL"] {
        let sandbox = Sandbox::new();
        let script = format!("(trap '' TERM; exec sleep 600) >/dev/null & echo $! > pid; {}", fixture());
        let mut client = sandbox.silent_client(LEGACY, &["--", "sh", "-c", &script]).greeted();
        assert!(is_alive(&sandbox.read("pid")));
        let gateway = client.process.as_mut().unwrap();
        if ending == "input" {
            drop(gateway.child.stdin.take())
        } else {
            gateway.signal(ending)
        }
        assert_eq!(gateway.exit_code(), (ending != "KILL").then_some(0));
        eventually("the grandchild is gone", || !is_alive(&sandbox.read("pid")));
    }
}

#[test]
fn a_command_that_cannot_start_is_an_error() {
    let ran = Sandbox::new().run(&["run", "--", "./absent"]);
    assert!(
        ran.code == 2 && ran.err.contains("cannot start `./absent`") && ran.out.is_empty(),
        "{}",
        ran.err
    );
}
