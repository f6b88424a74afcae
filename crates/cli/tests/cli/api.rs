//! The HTTP API, `export` and `route`.

use serde_json::{Value, json};

use crate::support::{Api, MODERN, Sandbox, open_tools, status};

const CONTRACT: &str = "
  app: {definitions: own.json}
supplied: [signed_in]
tools:
  read: {effect: read, establishes: {page: {}}}
  write: {effect: write, requires: {page: any}, args: {to: {from: user}}}
  mail: {effect: write, requires: {signed_in: any}}
outcomes:
  look: {tools: [read], done: size(facts.page) > 0}
routes:
  timer: {forms: 'set a timer for {length:duration}', call: read, args: {seconds: length.getSeconds()}}";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_contract(&["--tools", &open_tools(&["read", "write"])], CONTRACT);
    sandbox.write("own.json", &open_tools(&["mail"]));
    sandbox
}

fn anthropic(calls: &[(&str, Value)]) -> Value {
    let block = |(id, (name, input)): (usize, &(&str, Value))| json!({"type": "tool_use", "id": id.to_string(), "name": name, "input": input});
    json!({"stop_reason": "tool_use", "content": calls.iter().enumerate().map(block).collect::<Value>()})
}

#[test]
fn a_response_is_dispatched_to_servers_and_to_the_programs_own_tools() {
    let sandbox = sandbox();
    let gateway = sandbox.serve();
    let task = Api::new(&gateway).open_task(&json!({}));
    assert_eq!(task.get("/offer?format=anthropic&narrow=list").1["tools"].as_array().unwrap().len(), 1);
    assert_eq!(task.post("/messages", &json!({"text": "Write to Sam."})).0, 204);
    assert_eq!(task.post("/facts", &json!({"fact": "signed_in"})).0, 204);

    let calls = [
        ("read", json!({})),
        ("write", json!({"to": "Max"})),
        ("mail", json!({"n": 1})),
        ("write", json!({"to": "Sam"})),
    ];
    let (_, progress) = task.post("/dispatch", &anthropic(&calls));
    assert_eq!((&progress["run"]["tool"], &progress["run"]["arguments"]), (&json!("mail"), &json!({"n": 1})));
    let run = format!("/runs/{}", progress["run"]["id"].as_str().unwrap());
    assert_eq!(Api::new(&gateway).open_task(&json!({})).post(&run, &json!({"result": 1})).0, 404);
    assert_eq!(task.post(&run, &json!({"reslt": 1})).0, 400);

    let (_, turn) = task.post(&run, &json!({"crashed": "it threw"}));
    let statuses: Vec<_> = turn["calls"].as_array().unwrap().iter().map(|call| &call["status"]).collect();
    assert_eq!(statuses, ["OK", "FAILED_PRECONDITION", "OUTCOME_UNKNOWN", "OK"]);
    assert_eq!(turn["messages"][1]["content"][1]["is_error"], true);
    assert_eq!(turn["done"], false);
    assert_eq!((sandbox.effects().len(), task.post(&run, &json!({"result": 1})).0), (2, 404));
    assert_eq!(task.get("/claims").1["claims"].as_array().unwrap().len(), 2);
}

#[test]
fn an_mcp_client_that_joins_a_task_is_held_to_its_outcomes() {
    let sandbox = sandbox();
    let gateway = sandbox.serve();
    let task = Api::new(&gateway).open_task(&json!({"outcomes": ["look"]}));
    let (state, mut client) = (task.get("").1, crate::support::Client::on_http(&gateway, MODERN));
    assert_eq!((&state["outcome"], &state["offer"]), (&json!("look"), &json!(["read"])));
    let mut call =
        |tool| status(&client.call_with(tool, json!({}), json!({"stipule/task": state["task"]}))).to_owned();
    assert_eq!([call("read"), call("write")], ["OK", "FAILED_PRECONDITION"]);
    assert_eq!(task.get("").1["outcome"], Value::Null);
}

#[test]
fn a_bad_request_is_told_why() {
    let sandbox = sandbox();
    let gateway = sandbox.serve();
    let (api, task) = (Api::new(&gateway), Api::new(&gateway).open_task(&json!({})));
    for ((code, reply), expected, words) in [
        (api.post("/v1/tasks", &json!({"outcomes": ["lok"]})), 400, "the outcomes are look, read_only"),
        (api.post("/v1/tasks", &json!({"outcome": "look"})), 400, "unknown field `outcome`"),
        (api.get(&format!("/v1/tasks/task_{:032}/claims", 0)), 404, "no such task"),
        (task.get("/offer?format=claude"), 400, "`anthropic`"),
        (task.post("/dispatch", &json!({"role": "assistant"})), 400, "whole response"),
        (task.post("/facts", &json!({"fact": "signedin"})), 400, "signed_in"),
        (task.post("/calls", &json!({"tool": "read", "arguments": {}, "key": ""})), 400, "1 to 512 bytes"),
        (task.get("/dispatch"), 404, "/openapi.json"),
    ] {
        assert!(code == expected && reply["error"].as_str().unwrap().contains(words), "{code} {reply}");
    }
    assert_eq!(api.get("/openapi.json").1["paths"].as_object().unwrap().len(), 15);
}

#[test]
fn an_idempotency_key_is_honoured_or_refused() {
    let sandbox = Sandbox::with_contract(&[], "supplied: [signed_in]");
    let gateway = sandbox.serve();
    let mut api = Api::new(&gateway);
    let mut task = api.open_task(&json!({}));
    api.headers.push(("idempotency-key", "k".to_owned()));
    task.headers.push(("idempotency-key", "k".to_owned()));
    for (code, reply) in [
        task.post("/dispatch", &anthropic(&[("act", json!({}))])),
        task.post("/messages", &json!({"text": "Hello."})),
        task.post("/facts", &json!({"fact": "signed_in"})),
        task.post("/runs/run_1", &json!({"result": 1})),
        api.post("/v1/tasks", &json!({})),
        api.post("/v1/proposals/p/approve", &json!({})),
    ] {
        assert!(
            code == 400 && reply["error"].as_str().unwrap().contains("Idempotency-Key"),
            "{code} {reply}"
        );
    }
    assert_eq!(sandbox.effects(), [""; 0]);
    assert_eq!(task.get("/claims"), (200, json!({"claims": []})));

    for _ in 0..2 {
        assert_eq!(task.post("/calls", &json!({"tool": "act"})).1["answer"]["status"], "OK");
    }
    assert_eq!(sandbox.effects().len(), 1);
}

#[test]
fn route_prints_its_answer_and_exits_0_only_for_a_call() {
    let sandbox = sandbox();
    for (text, code, route) in [
        ("Set a timer for 1 hour 30 minutes.", 0, "bound"),
        ("Set a timer for 5", 1, "unresolved"),
        ("Don't set a timer for 5 minutes", 1, "none"),
    ] {
        let ran = sandbox.run(&["route", text]);
        assert_eq!((ran.code, &ran.json()["route"]), (code, &json!(route)));
        assert!(code == 1 || ran.json()["args"] == json!({"seconds": 5400}));
    }
}

#[test]
fn what_export_writes_serves_as_definitions() {
    let sandbox = sandbox();
    for format in ["openai", "openai-responses", "anthropic", "gemini", "mcp"] {
        let exported = sandbox.run(&["export", "--format", format]);
        assert_eq!(
            exported.err.contains("not strict: it takes any names"),
            !["gemini", "mcp"].contains(&format)
        );
        sandbox.write("again.json", &exported.out);
        sandbox.write("again.yaml", "version: 1\nservers: {s: {definitions: again.json}}");
        let again = sandbox.run(&["export", "-c", "again.yaml", "--format", format]);
        assert_eq!(again.json(), exported.json(), "{format}");
    }
}
