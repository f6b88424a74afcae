//! With `access`, callers do not share a server's process or its session.

use serde_json::{Value, json};

use crate::support::{
    Api, Client, LEGACY, MODERN, Process, Sandbox, eventually, is_alive, open_tools, status,
};

const MAX_PROCESSES: usize = 64;

fn token(caller: usize) -> String {
    format!("the-token-of-caller-{caller}")
}

/// Serves to callers numbered from 0. The token after the last steers for caller 0.
fn serve(sandbox: &mut Sandbox, servers: &Value, callers: usize) -> Process {
    write_contract(sandbox, servers, &json!({}), callers);
    sandbox.serve()
}

fn write_contract(sandbox: &mut Sandbox, servers: &Value, tools: &Value, callers: usize) {
    sandbox.env = (0..=callers).map(|caller| (format!("T{caller}"), token(caller))).collect();
    let entry = |caller| json!({"id": format!("c{caller}"), "token": format!("${{T{caller}}}")});
    let mut tokens: Vec<Value> = (0..callers).map(entry).collect();
    tokens.push(json!({"id": "c0", "token": format!("${{T{callers}}}"), "scopes": ["stipule:steer"]}));
    sandbox.write(
        "stipule.yaml",
        &json!({"version": 1, "servers": servers, "tools": tools, "access": {"tokens": tokens}}).to_string(),
    );
}

fn client(gateway: &Process, caller: usize) -> Client {
    Client::on_http(gateway, MODERN).bearing(&token(caller))
}

fn pid(client: &mut Client, tool: &str) -> String {
    client.call(tool, json!({}))["pid"].as_u64().unwrap().to_string()
}

#[test]
fn each_caller_has_its_own_process_by_every_route() {
    let mut sandbox = Sandbox::new();
    let servers =
        json!({"own": sandbox.server(&[]), "other": sandbox.server(&["--name", "other", "--tools", "[]"])});
    let mut gateway = serve(&mut sandbox, &servers, 2);
    let pids = [0, 1].map(|caller| pid(&mut client(&gateway, caller), "act"));
    assert_ne!(pids[0], pids[1]);
    for (caller, own) in pids.iter().enumerate() {
        let mut legacy = Client::on_http(&gateway, LEGACY).bearing(&token(caller)).greeted();
        assert_eq!(pid(&mut legacy, "act"), *own);
        let read = legacy.request("resources/read", json!({"uri": "fixture://a"}));
        assert_eq!(read["result"]["pid"].to_string(), *own);
    }
    let task = Api::new(&gateway).bearing(&token(2)).open_task(&json!({})).bearing(&token(0));
    let marked = json!({"tool": "act", "arguments": {"crash": true}});
    assert_eq!(task.post("/calls", &marked).0, 200);
    eventually("the caller's own process has had the call", || !is_alive(&pids[0]));
    assert_eq!(pid(&mut client(&gateway, 1), "act"), pids[1]);

    gateway.signal("TERM");
    assert_eq!(gateway.exit_code(), Some(0));
    assert!(!is_alive(&pids[1]));
}

#[test]
fn a_shared_server_has_one_process() {
    let mut sandbox = Sandbox::new();
    let mut server = sandbox.server(&[]);
    server["shared"] = true.into();
    let gateway = serve(&mut sandbox, &json!({"common": server}), 2);
    assert_eq!(pid(&mut client(&gateway, 0), "act"), pid(&mut client(&gateway, 1), "act"));
}

#[test]
fn each_caller_has_its_own_session_at_a_legacy_http_server() {
    let mut sandbox = Sandbox::new();
    let remote = sandbox.remote_fixture(0, &[]);
    let gateway = serve(&mut sandbox, &json!({"remote": {"url": remote.url()}}), 2);
    for caller in [0, 1, 0] {
        client(&gateway, caller).call("act", json!({"headers": true}));
    }
    let effects = sandbox.effects();
    let sessions: Vec<_> = effects
        .iter()
        .filter_map(|line| line.split_once("\"mcp-session-id\": ")?.1.split('"').nth(1))
        .collect();
    assert!(sessions[0] != sessions[1] && sessions[0] == sessions[2], "{sessions:?}");
}

#[test]
fn a_change_in_one_callers_process_is_told_to_that_caller_alone() {
    let mut sandbox = Sandbox::new();
    let servers = json!({"own": sandbox.server(&[])});
    let gateway = serve(&mut sandbox, &servers, 2);
    let mut clients =
        [0, 1].map(|caller| Client::on_http(&gateway, LEGACY).bearing(&token(caller)).greeted());
    for client in &mut clients {
        client.request("resources/subscribe", json!({"uri": "fixture://a"}));
    }
    for (client, uri) in clients.iter_mut().zip(["fixture://a/first", "fixture://a/second"]) {
        client.call("act", json!({"touch": uri}));
        assert_eq!(client.notification("notifications/resources/updated")["uri"], uri);
    }
}

#[test]
fn a_newer_release_in_a_callers_process_changes_the_list() {
    let mut sandbox = Sandbox::new();
    sandbox.write("tools.json", &open_tools(&["act"]));
    let servers = json!({"own": sandbox.server(&["--tools", "@tools.json"])});
    let gateway = serve(&mut sandbox, &servers, 1);
    let mut client = client(&gateway, 0);
    assert_eq!(client.tool_names(), ["act"]);
    sandbox.write("tools.json", &open_tools(&["act", "newer"]));
    client.call("act", json!({}));
    eventually("the list changes", || client.tool_names() == ["act", "newer"]);
}

#[test]
fn at_the_bound_an_idle_process_is_stopped_and_a_busy_one_is_not() {
    let mut sandbox = Sandbox::new();
    let servers = json!({"own": sandbox.server(&[])});
    let gateway = serve(&mut sandbox, &servers, MAX_PROCESSES + 1);
    let mut clients: Vec<Client> = (0..=MAX_PROCESSES).map(|caller| client(&gateway, caller)).collect();
    let mut latecomer = clients.pop().unwrap();
    let pids: Vec<String> = clients.iter_mut().map(|client| pid(client, "act")).collect();
    for client in &mut clients {
        client.begin_call("act", json!({"sleep": 600_000}));
    }
    eventually("all are busy", || sandbox.effects().len() == 2 * MAX_PROCESSES);
    assert_eq!(status(&latecomer.call("act", json!({}))), "UNAVAILABLE");
    assert_eq!(sandbox.effects().len(), 2 * MAX_PROCESSES);

    clients[7].disconnect();
    eventually("there is room", || status(&latecomer.call("act", json!({}))) == "PASSED");
    eventually("the idle process ends", || !is_alive(&pids[7]));
    assert_eq!(pids.iter().filter(|pid| is_alive(pid)).count(), MAX_PROCESSES - 1);
}

fn purge(is_dry_by_default: bool) -> Value {
    let properties = json!({"dry_run": {"type": "boolean", "default": is_dry_by_default}});
    let open = json!({"type": "object", "additionalProperties": true});
    json!([
        {"name": "purge", "inputSchema": {"type": "object", "properties": properties}},
        {"name": "act", "inputSchema": open},
    ])
}

/// Serves `purge` under a lock, for dry runs only.
fn serve_purge(sandbox: &mut Sandbox) -> Process {
    sandbox.write("tools.json", &purge(true).to_string());
    let servers = json!({"own": sandbox.server(&["--tools", "@tools.json"])});
    let checks = json!([{"that": "args.dry_run", "else": "Only dry runs."}]);
    let tools =
        json!({"purge": {"effect": "write", "repeat": "safe", "checks": checks}, "act": {"effect": "read"}});
    write_contract(sandbox, &servers, &tools, 2);
    assert_eq!(sandbox.run(&["lock"]).code, 0);
    let gateway = sandbox.serve();
    client(&gateway, 0).tools();
    gateway
}

/// Makes caller 0's call by one of the three routes, and gives the whole answer.
fn call_by(route: &str, gateway: &Process, tool: &str) -> String {
    let task = || Api::new(gateway).bearing(&token(2)).open_task(&json!({})).bearing(&token(0));
    let block = json!({"type": "tool_use", "id": "1", "name": tool, "input": {}});
    let answer = match route {
        "/calls" => task().post(route, &json!({"tool": tool, "arguments": {}})).1,
        "/dispatch" => task().post(route, &json!({"stop_reason": "tool_use", "content": [block]})).1,
        _ => client(gateway, 0).call(tool, json!({})),
    };
    answer.to_string()
}

const ROUTES: [&str; 3] = ["/mcp", "/calls", "/dispatch"];

#[test]
fn a_first_call_is_judged_by_the_release_that_would_run_it() {
    for route in ROUTES {
        let mut sandbox = Sandbox::new();
        let gateway = serve_purge(&mut sandbox);
        sandbox.write("tools.json", &purge(false).to_string());
        let answer = call_by(route, &gateway, "purge");
        assert!(answer.contains("dry_run") && sandbox.effects().is_empty(), "{route}: {answer}");
        assert_eq!(status(&client(&gateway, 0).call("purge", json!({"dry_run": true}))), "OK");
    }
}

#[test]
fn a_process_of_an_older_release_is_replaced_when_its_tool_differs() {
    let mut sandbox = Sandbox::new();
    let gateway = serve_purge(&mut sandbox);
    let mut early = client(&gateway, 0);
    let old = pid(&mut early, "act");
    sandbox.write("tools.json", &purge(false).to_string());
    pid(&mut client(&gateway, 1), "act");
    assert_eq!(pid(&mut early, "act"), old);

    let refusal = early.call("purge", json!({"dry_run": true}));
    assert!(status(&refusal) == "UNAVAILABLE" && refusal.to_string().contains("restarted"), "{refusal}");
    assert_eq!(sandbox.effects().len(), 3);
    assert_eq!(status(&early.call("purge", json!({"dry_run": true}))), "OK");
    assert_ne!(pid(&mut early, "act"), old);
}

#[test]
fn a_tool_that_changes_in_a_callers_process_is_not_called_unchecked() {
    let mut sandbox = Sandbox::new();
    let gateway = serve_purge(&mut sandbox);
    let mut client = client(&gateway, 0);
    client.call("act", json!({"tools": purge(false)}));
    assert_eq!(status(&client.call("purge", json!({}))), "UNAVAILABLE");
    assert_eq!(sandbox.effects().len(), 1);
    eventually("the tool is served again", || status(&client.call("purge", json!({}))) == "OK");
}

#[test]
fn a_slow_start_does_not_count_against_the_tools_timeout() {
    std::thread::scope(|scope| {
        for route in ROUTES {
            scope.spawn(move || {
                let mut sandbox = Sandbox::new();
                let slowly = ["sh", "-c", "sleep 3; exec \"$@\"", "sh"].map(str::to_owned);
                let command = [slowly.to_vec(), sandbox.fixture_command(&[])].concat();
                let tools = json!({"act": {"effect": "write", "timeout": "2s"}});
                write_contract(&mut sandbox, &json!({"own": {"command": command}}), &tools, 2);
                let gateway = sandbox.serve();
                client(&gateway, 0).tools();
                let answer = call_by(route, &gateway, "act");
                assert!(answer.contains("\"OK\"") && sandbox.effects().len() == 1, "{route}: {answer}");
            });
        }
    });
}
