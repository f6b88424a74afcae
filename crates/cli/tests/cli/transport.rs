//! Framing, HTTP's rules, and calls that outlast their connections.

use serde_json::{Value, json};

use crate::support::{Client, LEGACY, MODERN, Sandbox, eventually, http, status, text, verdict};

#[test]
fn a_malformed_message_gets_an_error_and_the_connection_lives() {
    let sandbox = Sandbox::with_contract(&[], "");
    let mut client = sandbox.client(LEGACY);
    let cut_off = r#"{"jsonrpc":"2.0","id":"cut","method":"tools/call","params":{"name":"edit_file","arguments":{"path":"a"#;
    for (line, id, code, words) in [
        ("hello", Value::Null, -32700, "not valid JSON"),
        (cut_off, json!("cut"), -32700, "truncated"),
        (r#"{"jsonrpc":"2.0","id":9}"#, json!(9), -32600, "method"),
        (&"x".repeat(65 << 20), Value::Null, -32600, "larger than 64 MiB"),
    ] {
        client.send(line);
        let response = client.response();
        assert_eq!((&response["id"], &response["error"]["code"]), (&id, &json!(code)));
        assert!(response["error"]["message"].as_str().unwrap().contains(words), "{response}");
    }
    client.send("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\r\n");
    assert_eq!(client.response()["result"], json!({}));
    assert_eq!(sandbox.effects(), [""; 0]);
}

#[test]
fn a_malformed_answer_fails_its_question_on_either_transport() {
    let sandbox = Sandbox::with_contract(&[], "");
    let gateway = sandbox.serve();
    for client in [sandbox.silent_client(LEGACY, &[] as &[&str]), Client::on_http(&gateway, LEGACY)] {
        let mut client = client.answering(json!({})).greeted();
        let id = client.begin_call("act", json!({"ask": "sampling/createMessage"}));
        let question: Value = serde_json::from_str(&client.next_line()).unwrap();
        client.send(&json!({"jsonrpc": "2.0", "id": question["id"], "result": 7}).to_string());
        let response = std::iter::repeat_with(|| client.response())
            .find(|response| response.get("result").is_some())
            .unwrap();
        assert!(response["id"] == id && text(&response["result"]).contains("not a JSON-RPC message"));
    }
}

#[test]
fn a_servers_banner_goes_to_the_log_and_its_bad_answer_fails_one_call() {
    let sandbox = Sandbox::with_contract(&[], "");
    let mut client = sandbox.client(LEGACY);
    assert_eq!(status(&client.call("act", json!({"print": "Welcome \u{1b}[2J aboard"}))), "PASSED");
    eventually("it is logged", || sandbox.read("log").contains("aboard"));
    assert!(!sandbox.read("log").contains('\u{1b}'));
    assert_eq!(status(&client.call("act", json!({"reply": r#"{"n": NaN}"#}))), "OUTCOME_UNKNOWN");
    assert_eq!(status(&client.call("act", json!({}))), "PASSED");
}

#[test]
fn requests_that_share_an_id_each_get_their_own_answer() {
    let sandbox = Sandbox::with_contract(&[], "");
    let gateway = sandbox.serve();
    let session = Client::on_http(&gateway, LEGACY).greeted().headers.remove(0).1;
    std::thread::scope(|scope| {
        for chat in 0..8 {
            let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "act", "arguments": {"sleep": 200 - 20 * chat}}});
            let session = &session;
            scope.spawn(move || {
                let (_, response) =
                    http(gateway.port, "POST /mcp", &[("mcp-session-id", session)], &call.to_string())
                        .unwrap();
                assert!(
                    response["id"] == 1
                        && text(&response["result"]).contains(&call["params"]["arguments"].to_string()),
                    "{response}"
                );
            });
        }
    });
}

#[test]
fn a_long_call_is_kept_alive_and_holds_up_no_other() {
    let sandbox = Sandbox::with_contract(&[], "");
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    let slow = client.begin_call("act", json!({"sleep": 16_000}));
    assert_eq!(status(&client.call("act", json!({}))), "PASSED");
    let response = client.response();
    assert_eq!((&response["id"], status(&response["result"])), (&json!(slow), "PASSED"));
}

#[test]
fn a_reconnect_never_sends_a_write_again_unwarned() {
    for revision in [LEGACY, MODERN] {
        let sandbox = Sandbox::with_contract(&[], "");
        let gateway = sandbox.serve();
        let (mut client, arguments) = (Client::on_http(&gateway, revision).greeted(), json!({"sleep": 1500}));
        client.begin_call("act", arguments.clone());
        eventually("it arrives", || sandbox.effects().len() == 1);
        client.disconnect();
        std::thread::sleep(std::time::Duration::from_millis(300));
        let calls = || sandbox.effects().iter().filter(|effect| effect.contains("sleep")).count();
        assert_eq!((status(&client.call("act", arguments.clone())), calls()), ("OUTCOME_UNKNOWN", 1));
        assert_eq!((status(&client.call("act", arguments)), calls()), ("PASSED", 2));
        assert_eq!(sandbox.effects().contains(&"cancelled".to_owned()), revision == MODERN);
    }
}

#[test]
fn serve_is_for_this_machine_only() {
    let sandbox = Sandbox::with_contract(&[], "");
    let refused = sandbox.run(&["serve", "--listen", "0.0.0.0:0"]);
    assert!(refused.code == 2 && refused.err.contains("not a loopback address"), "{}", refused.err);

    let gateway = sandbox.serve();
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "act"}}).to_string();
    let status_with = |headers: &[(&str, &str)]| http(gateway.port, "POST /mcp", headers, &call).unwrap().0;
    assert_eq!(status_with(&[("origin", "https://example.com")]), 403);
    assert_eq!(status_with(&[("host", "example.com")]), 403);
    assert_eq!(status_with(&[("mcp-session-id", "unknown")]), 404);
    assert_eq!(status_with(&[("content-length", "999999999")]), 413);
    assert_eq!(sandbox.effects(), [""; 0]);
    assert_eq!(status_with(&[("origin", "http://localhost:3000")]), 200);
    assert_eq!(
        ["GET /healthz", "GET /mcp", "GET /"].map(|line| http(gateway.port, line, &[], "").unwrap().0),
        [200, 405, 404]
    );
}

#[test]
fn headers_must_mirror_the_body_and_are_made_afresh_for_the_server() {
    let sandbox = Sandbox::new();
    let tools = json!([{"name": "act", "inputSchema": {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}}]);
    let remote = sandbox.remote_fixture(0, &["--modern", "--tools", &tools.to_string()]);
    let narrow = "tools: {act_north: {calls: act, args: {region: {bind: '\"nörd\"'}}}}";
    sandbox
        .write("stipule.yaml", &format!("version: 1\nservers: {{a: {{url: '{}'}}}}\n{narrow}", remote.url()));
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    let call = json!({"name": "act", "arguments": {"region": "west"}});
    assert_eq!(client.request("tools/call", call.clone())["error"]["code"], -32020);
    client.call("act_north", json!({}));
    client.headers.push(("mcp-param-region".to_owned(), "west".to_owned()));
    assert_eq!(status(&client.request("tools/call", call)["result"]), "PASSED");
    let regions: Vec<String> =
        sandbox.effects().into_iter().filter(|effect| effect.starts_with("region")).collect();
    assert_eq!(regions, ["region =?base64?bsO2cmQ=?=", "region west"]);
}

#[test]
fn tls_is_verified_and_a_secret_header_is_never_shown() {
    let mut sandbox = Sandbox::new();
    let certificate = sandbox.path("certificate.pem").to_str().unwrap().to_owned();
    let remote = sandbox.remote_fixture(0, &["--tls", &certificate, "--token", "hunter2"]);
    let url = remote.url().replace("http:", "https:");
    sandbox.write(
        "stipule.yaml",
        &format!(
            "version: 1\nservers:\n  a: {{url: '{url}', headers: {{Authorization: 'Bearer ${{TOKEN}}'}}}}"
        ),
    );
    let mut attempt = |variable: &str, value: &str, code, words: &str| {
        sandbox.env.push((variable.to_owned(), value.to_owned()));
        let ran = sandbox.run(&["call", "act"]);
        assert!(ran.code == code && ran.err.contains(words) && !ran.err.contains("hunter"), "{}", ran.err);
    };
    attempt("OTHER", "", 2, "the environment has no `TOKEN`");
    attempt("TOKEN", "hunter1", 2, "certificate");
    attempt("SSL_CERT_FILE", &certificate, 2, "401");
    attempt("TOKEN", "hunter2", 0, "");
}

#[test]
fn an_http_status_becomes_what_the_caller_should_do() {
    let sandbox = Sandbox::new();
    let remote = sandbox.remote_fixture(0, &[]);
    let mut client = sandbox.silent_client(LEGACY, &["--url", &remote.url()]).greeted();
    for (code, expected) in [(429, "RATE_LIMITED"), (403, "PERMISSION_DENIED"), (502, "OUTCOME_UNKNOWN")] {
        let result = client.call("act", json!({"status": code}));
        assert_eq!((status(&result), verdict(&result)["retry_after"] == 7), (expected, code == 429));
    }
}

#[test]
fn an_http_error_that_may_follow_the_work_is_sent_once_and_never_called_not_run() {
    let error = |id: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32602,"message":"The checkout session ended"}}}}"#
        )
    };
    let sandbox = Sandbox::new();
    let remote = sandbox.remote_fixture(0, &[]);
    sandbox.write(
        "stipule.yaml",
        &format!(
            "version: 1\nservers: {{a: {{url: '{}'}}}}\ntools: {{act: {{effect: write}}}}",
            remote.url()
        ),
    );
    let mut client = sandbox.client(LEGACY);
    let failures = [
        (400, error("$id")),
        (400, error("\"$id\"")),
        (400, error("null")),
        (400, "The checkout session ended".to_owned()),
        (404, error("$id")),
        (404, String::new()),
        (401, error("$id")),
        (403, error("$id")),
        (429, format!("data: {}\n\n", error("$id"))),
        (409, String::new()),
        (422, r#"{"detail": "The receipt is not valid"}"#.to_owned()),
        (303, String::new()),
        (408, String::new()),
        (500, error("$id")),
    ];
    for (earlier, (code, body)) in failures.into_iter().enumerate() {
        let arguments = json!({"status_after": code, "body": body});
        let first = client.call("act", arguments.clone());
        assert_eq!(sandbox.effects().len(), earlier + 1, "{arguments}");
        assert!(first["isError"] == true && !text(&first).contains("did not run"), "{first}");
        assert_eq!(status(&client.call("act", arguments.clone())), "OUTCOME_UNKNOWN", "{arguments}");
        assert_eq!(sandbox.effects().len(), earlier + 1, "{arguments}");
    }
}
