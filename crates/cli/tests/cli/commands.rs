//! `demo`, `call`, `test`, `replay` and `log`.

use serde_json::{Value, json};

use crate::support::{LEGACY, Sandbox, eventually, open_tools};

const CONTRACT: &str = "
record: true
tools:
  get:
    effect: read
    args: {id: {from: user}}
    establishes: {order: {key: args.id}}
  refund:
    effect: write
    requires: {order: args.id}
    checks: [{that: args.amount <= order.total, else: 'Over {order.total}.'}]
    changes: {order: args.id}
";

fn sandbox(contract: &str) -> Sandbox {
    Sandbox::with_contract(&["--tools", &open_tools(&["get", "refund"])], contract)
}

#[test]
fn the_demo_shows_each_effect_prevented() {
    let ran = Sandbox::new().run(&["demo"]);
    let effects: Vec<&str> =
        ran.out.lines().filter_map(|line| line.trim().strip_prefix("at the server: ")).collect();
    assert_eq!((ran.code, effects.len()), (0, 10), "{}", ran.err);
    assert_eq!(effects[..2], ["overwrote notes.txt", "nothing"]);
    assert_eq!([effects[3], effects[5], effects[7]], ["nothing"; 3]);
    assert_eq!(effects[8..], ["sent a mail, and sent a mail", "sent a mail"]);
}

#[test]
fn call_prints_for_a_person_and_exits_by_the_verdict() {
    let sandbox = Sandbox::with_contract(&[], "");
    let reply = json!({"reply": json!({"content": [{"type": "text", "text": "a\u{1b}[2J\nb"}]}).to_string()})
        .to_string();
    let passed = sandbox.run(&["call", "act", &reply]);
    assert_eq!((passed.code, passed.out.as_str()), (0, "a\\u{1b}[2J\nb\n"));
    let cut_off = sandbox.run(&["call", "edit_file", r#"{"path": "a"#]);
    assert!(cut_off.code == 1 && cut_off.out.contains("truncated"), "{}", cut_off.out);
    assert_eq!(
        sandbox.run(&["call", "edit_file", "--json"]).json()["_meta"]["stipule/verdict"]["problems"][0]["field"],
        "/path"
    );
    assert_eq!((sandbox.run(&["call", "absent"]).code, sandbox.effects().len()), (2, 1));
}

#[test]
fn test_names_the_step_that_failed_and_the_rules_that_never_acted() {
    let sandbox = sandbox(CONTRACT);
    sandbox.write("stipule.test.yaml", "version: 1\ntests:\n  - name: hopeful\n    steps:\n      - say: hello\n      - call: refund\n        args: {id: 1}\n");
    let ran = sandbox.run(&["test"]);
    assert_eq!(ran.code, 1);
    assert!(
        ran.out.contains("stipule.test.yaml:6: expected OK, got FAILED_PRECONDITION")
            && ran.out.ends_with("0 passed, 1 failed\n"),
        "{}",
        ran.out
    );
    let idle = sandbox.run(&["test", "--json"]).json()["unexercised"].take();
    let idle: Vec<&Value> = idle.as_array().unwrap().iter().map(|rule| &rule["rule"]).collect();
    assert_eq!(
        idle,
        ["get.args.id.from", "get.establishes.order", "refund.checks[0]", "refund.changes.order"]
    );

    sandbox.write("stipule.test.yaml", "version: 1\ntests: [{name: a, steps: [{call: get, expct: OK}]}]");
    let ran = sandbox.run(&["test"]);
    assert!(
        ran.code == 2 && ran.err.contains("did you mean `expect`?") && sandbox.effects().is_empty(),
        "{}",
        ran.err
    );
}

/// One conversation in each provider's form. Every call has the same id, as in some real logs.
fn conversations() -> [Value; 3] {
    let said = json!({"role": "user", "content": [{"type": "text", "text": "Refund order 7."}]});
    let calls = [
        ("get", json!({"id": 8}), r#"{"total": 5}"#),
        ("refund", json!({"id": 8, "amount": 6}), "done"),
        ("refund", json!({"id": 8, "amount": 1}), "done"),
        ("get", json!({"id": 7}), r#"{"total": 5}"#),
        ("refund", json!({"id": 7, "amount": 5}), "done"),
    ];
    let with = |pair: &dyn Fn(&str, &Value, &str) -> [Value; 2]| -> Value {
        [said.clone()]
            .into_iter()
            .chain(calls.iter().flat_map(|(tool, arguments, result)| pair(tool, arguments, result)))
            .collect()
    };
    let chat = with(&|tool, arguments, result| {
        let call = json!({"id": "c", "type": "function", "function": {"name": tool, "arguments": arguments.to_string()}});
        [
            json!({"role": "assistant", "content": null, "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": "c", "content": result}),
        ]
    });
    let responses = with(&|tool, arguments, result| {
        [
            json!({"type": "function_call", "call_id": "c", "name": tool, "arguments": arguments.to_string()}),
            json!({"type": "function_call_output", "call_id": "c", "output": result}),
        ]
    });
    let anthropic = with(&|tool, arguments, result| {
        let result =
            json!({"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": result}]});
        [
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": tool, "input": arguments}]}),
            json!({"role": "user", "content": [result]}),
        ]
    });
    [json!({"id": "chat", "messages": chat}), json!({"input": responses}), anthropic]
}

fn rules_refusing(report: &Value) -> Vec<&str> {
    report["calls"]
        .as_array()
        .unwrap()
        .iter()
        .map(|call| call["rules"][0].as_str().unwrap_or("ran"))
        .collect()
}

#[test]
fn replay_judges_every_form_alike_and_counts_a_refused_calls_result() {
    let sandbox = sandbox(CONTRACT);
    sandbox.write(
        "runs.jsonl",
        &format!("\u{feff}{}\r\n\r\n", conversations().map(|line| line.to_string()).join("\r\n")),
    );
    let ran = sandbox.run(&["replay", "--json", "runs.jsonl"]);
    let report = ran.json();
    assert_eq!(
        rules_refusing(&report),
        ["get.args.id.from", "refund.checks[0]", "refund.requires.order", "ran", "ran"].repeat(3)
    );
    let ran_well = json!({"run": "runs.jsonl:2", "call_id": "c", "tool": "refund", "status": "OK", "stage": "result", "refused": false});
    assert_eq!((ran.code, &report["calls"][0]["run"], &report["calls"][9]), (1, &json!("chat"), &ran_well));
    assert_eq!(
        report["rules"]["refund.checks[0]"],
        json!({"refused": 3, "asked_for_a_read": 0, "tool_failed": 0})
    );

    sandbox.write("runs.jsonl", &format!("{{\"messages\": [\n{}", conversations()[0]));
    let ran = sandbox.run(&["replay", "runs.jsonl"]);
    assert!(
        ran.code == 2
            && ran.err.contains("runs.jsonl:1: the line ends in the middle")
            && ran.out.contains("5 calls"),
        "{}",
        ran.err
    );
}

#[test]
fn replay_of_a_file_with_nothing_in_it_is_an_error() {
    let sandbox = sandbox(CONTRACT);
    for contents in ["", "\n\n", "[]", r#"{"at": "2027-01-01T00:00:00Z", "event": "count"}"#] {
        sandbox.write("runs.jsonl", contents);
        let ran = sandbox.run(&["replay", "runs.jsonl"]);
        assert!(ran.code == 2 && ran.err.contains("runs.jsonl: it holds no conversation"), "{}", ran.err);
    }
}

#[test]
fn replay_reads_arrays_and_pretty_printed_files() {
    let sandbox = sandbox(CONTRACT);
    let all = json!(conversations());
    let each = conversations().map(|conversation| format!("{conversation:#}\n"));
    for (contents, last_run) in [
        (all.to_string(), "runs.json:1[2]".to_owned()),
        (format!("\u{feff}\n{all:#}"), "runs.json:2[2]".to_owned()),
        (each.concat(), format!("runs.json:{}", each[..2].concat().lines().count() + 1)),
    ] {
        sandbox.write("runs.json", &contents);
        let report = sandbox.run(&["replay", "--json", "runs.json"]).json();
        assert_eq!(
            rules_refusing(&report),
            ["get.args.id.from", "refund.checks[0]", "refund.requires.order", "ran", "ran"].repeat(3)
        );
        assert_eq!(report["calls"][14]["run"], last_run);
    }
    sandbox.write("runs.json", r#"[{"turns": []}]"#);
    assert_eq!(sandbox.run(&["replay", "runs.json"]).code, 2);
}

#[test]
fn replay_reads_a_line_with_nan_and_still_refuses_it_in_arguments() {
    let sandbox = sandbox("tools: {get: {effect: read}}");
    let call = |input: &str| format!(r#"{{"type": "tool_use", "id": "c", "name": "get", "input": {input}}}"#);
    let calls = [call(r#"{"note": "\" NaN"}"#), call(r#"{"n": NaN}"#)].join(", ");
    let messages = format!(r#"[{{"role": "assistant", "content": [{calls}]}}]"#);
    sandbox.write(
        "runs.jsonl",
        &format!(r#"{{"score": NaN, "range": [-Infinity, Infinity], "messages": {messages}}}"#),
    );
    let ran = sandbox.run(&["replay", "--json", "runs.jsonl"]);
    assert_eq!((ran.code, rules_refusing(&ran.json())), (1, vec!["ran", "get.schema"]), "{}", ran.err);
}

#[test]
fn a_gateways_recordings_replay_under_a_stricter_contract_and_only_they_hold_values() {
    let sandbox = sandbox("record: true\ntools: {refund: {effect: write}}");
    let mut client = sandbox.client(LEGACY);
    client.call("refund", json!({"id": "a-secret", "amount": 1}));
    client.call("refund", json!({"id": "a-secret", "amount": 1}));
    eventually("both are recorded", || {
        sandbox.run(&["log", "--recordings"]).out.matches("decided").count() == 2
    });
    let journal = sandbox.run(&["log"]).out;
    assert!(
        journal.contains("wrote")
            && journal.contains("ALREADY_DONE at dispatch")
            && !journal.contains("a-secret"),
        "{journal}"
    );
    assert!(!sandbox.read("log").contains("a-secret"));

    sandbox.write("calls.jsonl", &sandbox.run(&["log", "--recordings"]).out);
    sandbox.write("strict.yaml", &format!("version: 1\n{CONTRACT}"));
    let report = sandbox.run(&["replay", "--json", "-c", "strict.yaml", "calls.jsonl"]).json();
    assert_eq!(rules_refusing(&report), ["refund.requires.order", "refund.repeat"]);
}

#[test]
fn successes_that_have_no_line_are_counted() {
    let sandbox = Sandbox::with_contract(&[], "");
    let mut client = sandbox.client(LEGACY);
    (0..3).for_each(|_| _ = client.call("act", json!({})));
    let gateway = client.process.as_mut().unwrap();
    drop(gateway.child.stdin.take());
    assert_eq!(gateway.exit_code(), Some(0));
    let entries = sandbox.run(&["log", "--json"]).json()["entries"].take();
    assert_eq!(
        (entries.as_array().unwrap().len(), &entries[0]["tool"], &entries[0]["count"]),
        (1, &json!("act"), &json!(3))
    );
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let ran = Sandbox::new().run(&["completions", shell]);
        assert!(ran.code == 0 && ran.out.contains("tls-cert"), "{shell}");
    }
}
