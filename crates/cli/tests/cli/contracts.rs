//! The rules of contracts, each shown by a file of contract tests, and what a model is shown of them.

use serde_json::{Value, json};

use crate::support::{LEGACY, Sandbox, repository, status};

fn files_of_tests(folder: &std::path::Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = entries.flat_map(|path| {
        if path.is_dir() { files_of_tests(&path) } else { vec![path.to_str().unwrap().to_owned()] }
    });
    found.filter(|path| path.ends_with(".test.yaml")).collect()
}

#[test]
fn every_file_of_contract_tests_passes_and_exercises_every_rule() {
    let files = ["crates/cli/tests/contracts", "examples"]
        .map(|folder| files_of_tests(&repository().join(folder)))
        .concat();
    assert!(files.len() >= 10);
    let ran = Sandbox::new().run(&[vec!["test".to_owned()], files].concat());
    assert!(ran.code == 0 && !ran.out.contains("No test exercised"), "{}{}", ran.out, ran.err);
}

#[test]
fn the_model_is_shown_what_the_gate_enforces() {
    let schema = json!({"type": "object", "required": ["id", "due"], "properties": {"id": {"type": "string"}, "due": {"type": "string"}}});
    let tools = json!([
        {"name": "get", "inputSchema": schema, "outputSchema": {"type": "object", "required": ["start"]}},
        {"name": "create", "description": "Creates.", "inputSchema": schema, "annotations": {"readOnlyHint": true, "title": "Create"}},
    ]);
    let contract = "
tools:
  get:
    effect: read
    was: {name: fetch, until: 2999-01-01}
    args: {id: {was: {name: key, until: 2999-01-01}}}
    establishes: {event: {key: args.id}}
    result: {returns: {late: result.start > 9}}
  create: {effect: irreversible, expose: false}
  remind:
    calls: create
    requires: {event: args.id}
    args: {minutes: {schema: {type: integer}}, due: {bind: string(event.start - args.minutes)}}";
    let tools = Sandbox::with_contract(&["--tools", &tools.to_string()], contract).client(LEGACY).tools();
    let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(tools.iter().map(|tool| &tool["name"]).collect::<Vec<_>>(), ["get", "fetch", "remind"]);
    assert_eq!(tools[0]["outputSchema"]["required"], json!(["late"]));
    assert_eq!(tools[0]["inputSchema"]["properties"]["key"]["deprecated"], true);
    assert_eq!(tools[1]["description"], "Deprecated: use `get`. This name works through 2999-01-01.");
    assert_eq!(tools[2]["description"], "Creates.\nCall get first. Needs a person's approval.");
    assert_eq!(names(&tools[2]["inputSchema"]["properties"]), ["id", "minutes", "repeat_of"]);
    assert_eq!(
        (&tools[2]["inputSchema"]["required"], &tools[2]["annotations"]),
        (&json!(["id", "minutes"]), &json!({"readOnlyHint": false}))
    );
}

#[test]
fn a_mistake_that_only_the_server_can_show_stops_the_gateway_with_all_the_others() {
    let sandbox = Sandbox::with_contract(
        &[],
        "tools:\n  edit_file:\n    effect: write\n    approve: args.dry_run\n    timeot: 1s\n",
    );
    let ran = sandbox.run(&["run"]);
    assert!(ran.code == 2 && ran.out.is_empty());
    assert!(
        ["stipule.yaml:7:19", "did you mean `dryRun`?", "did you mean `timeout`?"]
            .iter()
            .all(|part| ran.err.contains(part)),
        "{}",
        ran.err
    );
}

#[test]
fn require_task_refuses_a_call_that_names_none() {
    let sandbox = Sandbox::with_contract(&[], "require_task: true");
    let mut client = sandbox.client(LEGACY);
    assert_eq!(status(&client.call("act", json!({}))), "FAILED_PRECONDITION");
    assert_eq!(
        status(&client.call_with("act", json!({}), json!({"vscode.conversationId": "chat"}))),
        "PASSED"
    );
}
