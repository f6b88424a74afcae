//! What a server with no contract is spared.

use serde_json::{Value, json};

use crate::support::{Client, LEGACY, Sandbox, eventually, status, text, verdict};

fn raw_call(client: &mut Client, params: &str) -> Value {
    client.send(&format!(r#"{{"jsonrpc":"2.0","id":"raw","method":"tools/call","params":{params}}}"#));
    client.response()
}

fn with_flags(sandbox: &Sandbox, flags: &[&str]) -> Client {
    let command = sandbox.fixture_command(&[]);
    sandbox
        .silent_client(
            LEGACY,
            &[flags, &["--"], &command.iter().map(String::as_str).collect::<Vec<_>>()].concat(),
        )
        .greeted()
}

#[test]
fn a_misspelt_name_is_refused_with_the_right_one() {
    let sandbox = Sandbox::new();
    let mut client = with_flags(&sandbox, &[]);
    let result = client.call("edit_file", json!({"path": "a", "dry_run": true}));
    let problem = json!({"field": "/dry_run", "reason": "unknown argument", "did_you_mean": "dryRun"});
    assert_eq!(
        *verdict(&result),
        json!({"status": "INVALID_ARGUMENT", "stage": "dispatch", "problems": [problem]})
    );
    assert!(
        result["isError"] == true
            && result.get("structuredContent").is_none()
            && text(&result).starts_with("INVALID_ARGUMENT")
    );
    assert_eq!(client.tools()[1]["inputSchema"]["additionalProperties"], false);

    let unknown = client.request("tools/call", json!({"name": "edit_fil"}))["error"].take();
    assert!(
        unknown["code"] == -32602 && unknown["message"].as_str().unwrap().contains("edit_file"),
        "{unknown}"
    );
    assert_eq!(sandbox.effects(), [""; 0]);
}

#[test]
fn numbers_and_results_pass_exactly() {
    let sandbox = Sandbox::new();
    let mut client = with_flags(&sandbox, &[]);
    let arguments =
        r#"{"path": "\u0061", "lines": [9007199254740993, 0.6, 1.10, 123456789012345678901234567890]}"#;
    assert!(
        text(&raw_call(&mut client, &format!(r#"{{"name":"edit_file","arguments":{arguments}}}"#))["result"])
            .contains(arguments)
    );

    let reply = r#"{ "structuredContent" : {"n": 1.10, "big": 123456789012345678901234567890}, "content": [], "x": "\u00e9" }"#;
    client.begin_call("act", json!({"reply": reply}));
    assert!(client.next_line().ends_with(&format!(r#""result":{reply}}}"#)));
}

#[test]
fn arguments_that_a_server_could_read_another_way_are_refused() {
    let sandbox = Sandbox::new();
    let mut client = with_flags(&sandbox, &[]);
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    for (arguments, expected) in [
        (r#"{"path":"a","dryRun":true,"dryRun":false}"#, "`dryRun`: duplicate key"),
        (r#"{"$serde_json::private::RawValue":"{\"path\":\"a\"}"}"#, "unknown argument"),
        (r#"{"path":"a","lines":"[1]"}"#, "not a string that holds one"),
        (r#""{\"path\":\"a\"}""#, "must be an object"),
        (&format!(r#"{{"path":"a","lines":{deep}}}"#), "nested more than 100 levels"),
    ] {
        let response = raw_call(&mut client, &format!(r#"{{"name":"edit_file","arguments":{arguments}}}"#));
        assert!(text(&response["result"]).contains(expected), "{response}");
    }
    for params in [
        r#"{"name":"edit_file","name":"act"}"#,
        r#"{"name":"edit_file","arguments":{"path":"a"},"Arguments":{"dry_run":1}}"#,
    ] {
        assert!(raw_call(&mut client, params).get("error").is_some());
    }
    assert_eq!(sandbox.effects(), [""; 0]);
}

#[test]
fn no_route_lets_a_call_past_unchecked() {
    let sandbox = Sandbox::new();
    let mut client = with_flags(&sandbox, &[]);
    let bad = json!({"name": "edit_file", "arguments": {"path": "a", "dry_run": true}});
    client.send(&json!({"jsonrpc": "2.0", "method": "tools/call", "params": bad}).to_string());
    let batch = [(1, "tools/call"), (2, "Tools/Call"), (3, "tasks/result"), (4, "ping")];
    client.send(
        &batch
            .map(|(id, method)| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": bad}))
            .into_iter()
            .collect::<Value>()
            .to_string(),
    );
    let mut responses = client.response().as_array().unwrap().clone();
    responses.sort_by_key(|response| response["id"].as_u64());
    assert_eq!(status(&responses[0]["result"]), "INVALID_ARGUMENT");
    assert_eq!([&responses[1]["error"]["code"], &responses[2]["error"]["code"]], [-32601; 2]);
    assert_eq!(responses[3]["result"], json!({}));
    assert_eq!(sandbox.effects(), [""; 0]);

    let as_task = client.request("tools/call", json!({"name": "act", "task": {"ttl": 1}}));
    assert!(!text(&as_task["result"]).contains("ttl"));
    assert_eq!(
        status(&client.call("act", json!({"reply": r#"{"resultType":"task","taskId":"1"}"#}))),
        "OUTCOME_UNKNOWN"
    );
}

#[test]
fn repairs_are_asked_for_and_journalled() {
    let sandbox = Sandbox::new();
    let mut client = with_flags(&sandbox, &["--repair", "json_strings,null_optional"]);
    let result =
        client.call("edit_file", json!({"path": "[1]", "lines": "[9007199254740993]", "size": null}));
    assert!(text(&result).contains(r#"{"path":"[1]","lines":[9007199254740993]}"#), "{result}");
    eventually("both are journalled", || {
        sandbox.run(&["log", "--event", "repaired"]).out.lines().count() == 2
    });
    assert!(
        sandbox.read("log").contains("json_strings") && !sandbox.read("log").contains("9007199254740993")
    );
}

#[test]
fn observing_journals_what_it_lets_through() {
    let sandbox = Sandbox::new();
    let mut client = with_flags(&sandbox, &["--observe"]);
    assert_eq!(status(&client.call("edit_file", json!({"path": "a", "dry_run": true}))), "PASSED");
    assert_eq!(sandbox.effects().len(), 1);
    eventually("it is journalled", || {
        sandbox.run(&["log", "--json", "--event", "observed"]).json()["entries"][0]["fields"]
            == json!(["/dry_run"])
    });
}

#[test]
fn a_result_must_keep_its_output_schema() {
    let output = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let tools =
        json!([{"name": "act", "inputSchema": {"additionalProperties": true}, "outputSchema": output}])
            .to_string();
    let sandbox = Sandbox::with_contract(&["--tools", &tools], "");
    let mut client = sandbox.client(LEGACY);
    for (reply, expected) in [
        (json!({"content": [], "structuredContent": {"n": 1, "more": 2}}), "PASSED"),
        (json!({"content": [], "isError": true}), "PASSED"),
        (json!({"content": [], "structuredContent": {"n": "a secret"}}), "INTERNAL"),
        (json!({"content": []}), "INTERNAL"),
    ] {
        let result = client.call("act", json!({"reply": reply.to_string()}));
        assert_eq!(status(&result), expected);
        assert!(if expected == "PASSED" {
            result == reply
        } else {
            !result.to_string().contains("secret") && verdict(&result)["stage"] == "result"
        });
    }
}

#[test]
fn a_tool_whose_schema_cannot_be_used_takes_no_other_with_it() {
    let remote = json!({"properties": {"a": {"$ref": "http://127.0.0.1:1/a.json"}}});
    let tools = json!([{"name": "bare"}, {"name": "remote", "inputSchema": remote}, {"name": "fine", "inputSchema": {"type": "object"}}]);
    let sandbox = Sandbox::with_contract(&["--tools", &tools.to_string()], "");
    let mut client = sandbox.client(LEGACY);
    assert_eq!(client.tool_names(), ["fine"]);
    assert_eq!(
        ["bare", "remote", "fine"].map(|tool| status(&client.call(tool, json!({}))).to_owned()),
        ["INTERNAL", "INTERNAL", "PASSED"]
    );
    assert_eq!(sandbox.effects().len(), 1);
    eventually("its owner is told", || {
        sandbox.read("log").contains("`bare` is not served: it has no `inputSchema`")
    });
}
