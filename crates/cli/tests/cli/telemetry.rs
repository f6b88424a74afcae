//! What an owner is told, and what nobody is.

use serde_json::{Value, json};

use crate::support::{Api, Client, MODERN, Process, Sandbox, eventually, http_text, status, text};

const TRACE: &str = "41414141414141414141414141414141";
const PARENT: &str = "4242424242424242";

fn metrics(gateway: &Process) -> String {
    http_text(gateway.port, "GET /metrics", &[], "").unwrap().2
}

fn collecting(sandbox: &mut Sandbox) -> (Sandbox, Process) {
    let folder = Sandbox::new();
    let collector = folder.remote_fixture(0, &[]);
    sandbox
        .env
        .push(("OTEL_EXPORTER_OTLP_ENDPOINT".to_owned(), format!("http://127.0.0.1:{}", collector.port)));
    (folder, collector)
}

fn stop(mut gateway: Process) {
    gateway.signal("TERM");
    assert_eq!(gateway.exit_code(), Some(0));
}

#[test]
fn calls_are_counted_under_labels_that_a_model_cannot_make_up() {
    let sandbox = Sandbox::with_contract(&[], "tools: {act: {effect: irreversible}}");
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    for n in 0..3 {
        client.call("edit_file", json!({"path": "a", format!("wrong{n}"): 1}));
        client.request("tools/call", json!({"name": format!("made_up{n}")}));
    }
    client.call("edit_file", json!({"path": "a"}));
    client.call("act", json!({}));
    let shown = metrics(&gateway);
    for line in [
        r#"stipule_calls_total{tool="edit_file",status="INVALID_ARGUMENT",stage="dispatch"} 3"#,
        r#"stipule_calls_total{tool="edit_file",status="OK",stage="result"} 1"#,
        r#"stipule_calls_total{tool="(unknown)",status="NOT_FOUND",stage="selection"} 3"#,
        r#"stipule_call_duration_seconds_count{tool="edit_file"} 4"#,
        r#"stipule_errors_total{stage="dispatch"} 4"#,
        r#"stipule_errors_total{stage="result"} 0"#,
        r#"stipule_pending{kind="approval"} 1"#,
        r#"stipule_server_up{server="fixture"} 1"#,
    ] {
        assert!(shown.lines().any(|shown| shown == line), "{line}\n{shown}");
    }
    assert!(!shown.contains("made_up") && shown.ends_with("# EOF\n"));
    assert_eq!(["/healthz", "/readyz"].map(|path| Api::new(&gateway).get(path).0), [200, 200]);
}

#[test]
fn it_is_alive_but_not_ready_with_no_server() {
    let sandbox = Sandbox::new();
    sandbox.write("stipule.yaml", "version: 1\nservers: {s: {command: [./missing]}}");
    let gateway = sandbox.serve();
    assert_eq!(["/healthz", "/readyz"].map(|path| Api::new(&gateway).get(path).0), [200, 503]);
}

#[test]
fn a_span_joins_the_clients_trace_to_the_servers() {
    let mut sandbox = Sandbox::with_contract(&[], "");
    let given = format!("00-{TRACE}-{PARENT}-01");
    let passed_on = |gateway: &Process| {
        let mut client = Client::on_http(gateway, MODERN);
        client.headers.push(("traceparent".to_owned(), given.clone()));
        let echo: Value = serde_json::from_str(text(&client.call("act", json!({})))).unwrap();
        echo["params"]["_meta"]["traceparent"].as_str().unwrap().to_owned()
    };
    assert_eq!(passed_on(&sandbox.serve()), given, "with no collector, the context is only passed on");

    let (collected, _collector) = collecting(&mut sandbox);
    let gateway = sandbox.serve();
    let own = passed_on(&gateway);
    assert!(own.starts_with(&format!("00-{TRACE}-")) && own != given);
    stop(gateway);
    let spans = collected.read("effects");
    assert!(
        ["tools/call act", "AAAAAAAAAAAAAAAA", "BBBBBBBB", "stipule.status"]
            .iter()
            .all(|part| spans.contains(part)),
        "{spans}"
    );
}

#[test]
fn a_model_can_report_a_tool() {
    let sandbox = Sandbox::with_contract(&[], "feedback: true");
    let mut client = sandbox.client(MODERN);
    assert_eq!(client.tool_names(), ["act", "edit_file", "report_tool_problem"]);
    let mut report = |problem: &str| {
        status(&client.call("report_tool_problem", json!({"tool": "act", "problem": problem}))).to_owned()
    };
    assert_eq!([report("It says MB and gives KB."), report("")], ["OK", "INVALID_ARGUMENT"]);
    assert!((0..10).any(|_| report("Again.") == "RATE_LIMITED") && sandbox.effects().is_empty());
    eventually("it is journalled", || {
        sandbox.run(&["log", "--event", "reported", "--tool", "act"]).out.contains("gives KB")
    });
}

#[test]
fn no_argument_value_is_in_the_journal_the_log_the_metrics_or_a_span() {
    const CANARY: &str = "canary7719";
    let mut sandbox = Sandbox::with_contract(
        &[],
        "repair: [json_strings]
tools:
  act: {effect: read, establishes: {seen: {key: args.v}}}
  checked: {calls: act, checks: [{that: 'false', else: 'Not {args.v}.'}]}
  needing: {calls: act, requires: {seen: args.v + 'x'}}
  guessed: {calls: act, args: {v: {from: user, schema: {type: string}}}}
  broken: {calls: act, checks: [{that: 'int(args.v) > 0', else: No.}]}
  absent: {calls: act, checks: [{that: '{\"a\": 1}[args.v] > 0', else: No.}]}
  promised: {calls: act, result: {ensures: [{that: 'false', else: 'Not {args.v}.'}]}}
  risky: {calls: act, effect: irreversible}
  written: {calls: act, effect: write, key: args.v}",
    );
    let (collected, _collector) = collecting(&mut sandbox);
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    for tool in [
        "act", "checked", "needing", "guessed", "broken", "absent", "promised", "risky", "written", "written",
    ] {
        client.call(tool, json!({"v": CANARY}));
    }
    let error = json!({"isError": true, "content": [{"type": "text", "text": CANARY}]}).to_string();
    client.call("act", json!({"v": CANARY, "reply": error}));
    client.call("act", json!({"v": CANARY, "fail": -32603, "message": CANARY}));
    client.call("written", json!({"v": format!("{CANARY}b"), "fail": -32603, "message": CANARY}));
    client.call("edit_file", json!({"path": [CANARY], "size": CANARY, "lines": format!("[\"{CANARY}\"]")}));
    let map = json!({"type": "object", "additionalProperties": {"type": "integer"}});
    let typed = json!({"a": {"enum": [1]}, "b": {"type": "integer"}, "c": {"maxLength": 1}, "d": {"pattern": "^$"}, "m": map});
    let tools = json!([
        {"name": "act", "inputSchema": {"additionalProperties": true}, "outputSchema": {"properties": typed}},
        {"name": "keyed", "inputSchema": {"properties": {"m": map}}},
    ]);
    client.call("act", json!({"tools": tools}));
    assert_eq!(status(&client.call("keyed", json!({"m": {CANARY: "x"}}))), "INVALID_ARGUMENT");
    for result in ["a", "b", "c", "d"]
        .map(|name| json!({name: CANARY}))
        .into_iter()
        .chain([json!({"m": {CANARY: "x"}})])
    {
        let echo = json!({"content": [], "structuredContent": result}).to_string();
        assert_eq!(status(&client.call("act", json!({"v": 1, "reply": echo}))), "INTERNAL");
    }
    let shown = metrics(&gateway);
    stop(gateway);

    let journal = sandbox.run(&["log", "--json"]);
    assert!(journal.json()["entries"].as_array().unwrap().len() >= 12 && !collected.effects().is_empty());
    for kept in [journal.out, sandbox.logs(), shown, collected.read("effects")] {
        assert!(!kept.contains(CANARY), "{kept}");
    }
    #[cfg(unix)]
    for path in walkdir::WalkDir::new(sandbox.path("state")) {
        let (path, mode) = (path.unwrap(), std::os::unix::fs::PermissionsExt::mode);
        assert_eq!(mode(&path.metadata().unwrap().permissions()) & 0o077, 0, "{path:?}");
    }
}
