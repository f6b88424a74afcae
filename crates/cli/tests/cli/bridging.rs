//! Every pairing of transport and era, on both sides.

use serde_json::{Value, json};

use crate::support::{Client, LEGACY, MODERN, Sandbox, eventually, status, text};

/// Runs `test` with a client of each era and transport before a server of each.
fn in_every_pairing(test: impl Fn(&mut Client, &Sandbox) + Sync) {
    std::thread::scope(|scope| {
        for pairing in 0..16 {
            let [is_modern_server, is_remote, is_modern_client, serves] =
                [1, 2, 4, 8].map(|bit| pairing & bit != 0);
            let name = format!(
                "server modern {is_modern_server} remote {is_remote}, client modern {is_modern_client} http {serves}"
            );
            let test = &test;
            let run = move || {
                let (sandbox, flags) =
                    (Sandbox::new(), &["--page", "1", "--modern"][..2 + usize::from(is_modern_server)]);
                let era = if is_modern_server { "modern" } else { "legacy" };
                let remote = is_remote.then(|| sandbox.remote_fixture(0, flags));
                let server = remote
                    .as_ref()
                    .map_or_else(|| sandbox.server(flags), |remote| json!({"url": remote.url()}));
                sandbox.write(
                    "stipule.yaml",
                    &format!("version: 1\nname: {era}\nservers: {{fixture: {server}}}"),
                );
                let (gateway, revision) =
                    (serves.then(|| sandbox.serve()), if is_modern_client { MODERN } else { LEGACY });
                let client = gateway.as_ref().map_or_else(
                    || sandbox.silent_client(revision, &[] as &[&str]),
                    |gateway| Client::on_http(gateway, revision),
                );
                test(
                    &mut client.answering(json!({"action": "accept", "content": {"name": "mine"}})).greeted(),
                    &sandbox,
                );
            };
            std::thread::Builder::new().name(name).spawn_scoped(scope, run).unwrap();
        }
    });
}

#[test]
fn calls_are_checked_and_everything_else_passes() {
    in_every_pairing(|client, sandbox| {
        let tools = client.tools();
        assert_eq!(
            (tools.len(), &tools[0]["x-vendor"]),
            (2, &json!({"kept": true})),
            "both pages, and unknown fields"
        );
        assert_eq!(
            status(&client.call("edit_file", json!({"path": "a", "dry_run": true}))),
            "INVALID_ARGUMENT"
        );
        assert_eq!(sandbox.effects(), [""; 0]);

        let result =
            client
                .request("tools/call", json!({"name": "act", "x-vendor": 1, "_meta": {"traceparent": "t"}}))
                ["result"]
                .take();
        let received: Value = serde_json::from_str(text(&result)).unwrap();
        assert_eq!(
            (&received["params"]["x-vendor"], &received["params"]["_meta"]["traceparent"]),
            (&json!(1), &json!("t"))
        );
        assert_eq!(result.get("resultType").is_some(), client.revision == MODERN);

        let first = client.request("resources/list", json!({}))["result"].take();
        assert_eq!(first.get("ttlMs").is_some(), client.revision == MODERN);
        let second = client.request("resources/list", json!({"cursor": first["nextCursor"]}));
        assert_eq!(second["result"]["resources"][0]["uri"], "fixture://b");
        assert_eq!(client.request("resources/read", json!({"uri": "fixture://a"}))["result"]["x-vendor"], 1);
        let missing = client.request("resources/read", json!({"uri": "other://a"}))["error"]["code"].take();
        assert!(missing == -32602 || (missing == -32002 && client.revision == LEGACY));
        assert_eq!(
            client.request("prompts/get", json!({"name": "greet"}))["result"]["description"],
            "\"greet\" of fixture"
        );
        assert_eq!(
            client.request("completion/complete", json!({}))["result"]["completion"]["values"][0],
            "fixture"
        );
        assert_eq!(client.request("vendor/echo", json!({"value": 5}))["result"]["echo"], 5);
    });
}

#[test]
fn questions_reach_the_client_and_answers_the_server() {
    in_every_pairing(|client, sandbox| {
        for method in ["elicitation/create", "sampling/createMessage"] {
            let result = client.call("act", json!({"ask": method, "tag": "why"}));
            assert!(text(&result).contains("mine"), "{result}");
            assert_eq!(client.notification(method)["message"], "why");
        }
        // A legacy server would keep one client's roots for all.
        let is_shared_session =
            client.process.is_none() && sandbox.read("stipule.yaml").contains("name: legacy");
        assert_eq!(
            text(&client.call("act", json!({"ask": "roots/list"}))).contains("mine"),
            !is_shared_session
        );
        assert_eq!(sandbox.effects().len(), 3);
    });
}

#[test]
fn progress_logs_and_cancellation_travel_with_their_call() {
    in_every_pairing(|client, sandbox| {
        let mut meta = json!({"progressToken": "mine"});
        if client.revision == MODERN {
            meta["io.modelcontextprotocol/logLevel"] = "warning".into();
        } else {
            client.request("logging/setLevel", json!({"level": "warning"}));
        }
        client.call_with("act", json!({"log": "info"}), meta.clone());
        client.call_with("act", json!({"progress": 2, "log": "error"}), meta);
        for step in 0..2 {
            assert_eq!(
                client.notification("notifications/progress"),
                json!({"progressToken": "mine", "progress": step})
            );
        }
        assert_eq!(client.notification("notifications/message")["level"], "error");

        let id = client.begin_call("act", json!({"sleep": 60_000}));
        eventually("the call arrives", || sandbox.effects().len() == 3);
        client.cancel(id);
        eventually("the server hears of it", || {
            sandbox.effects().iter().any(|effect| effect == "cancelled" || effect == "disconnected")
        });
    });
}

#[test]
fn changes_reach_those_who_subscribed() {
    in_every_pairing(|client, _| {
        client.tools();
        if client.revision == MODERN {
            let wanted = json!({"toolsListChanged": true, "resourceSubscriptions": ["fixture://a"]});
            client.begin("subscriptions/listen", json!({"notifications": wanted}));
            assert_eq!(
                client.notification("notifications/subscriptions/acknowledged")["notifications"],
                wanted
            );
        } else {
            assert_eq!(
                client.request("resources/subscribe", json!({"uri": "fixture://a"}))["result"],
                json!({})
            );
        }
        client.call("act", json!({"touch": "fixture://ab"}));
        client.call("act", json!({"touch": "fixture://a"}));
        assert_eq!(client.notification("notifications/resources/updated")["uri"], "fixture://a");

        client.call("act", json!({"tools": [{"name": "newer", "inputSchema": {"type": "object"}}]}));
        let changed = client.notification("notifications/tools/list_changed");
        assert_eq!(
            changed["_meta"].get("io.modelcontextprotocol/subscriptionId").is_some(),
            client.revision == MODERN
        );
        assert_eq!(client.tool_names(), ["newer"]);
    });
}

#[test]
fn a_servers_question_never_reaches_another_client() {
    for revision in [LEGACY, MODERN] {
        let sandbox = Sandbox::with_contract(&[], "");
        let gateway = sandbox.serve();
        std::thread::scope(|scope| {
            for name in ["one", "two", "three", "four"] {
                let mut client = Client::on_http(&gateway, revision)
                    .answering(json!({"action": "accept", "content": {"from": name}}))
                    .greeted();
                scope.spawn(move || {
                    for _ in 0..5 {
                        let result = client.call("act", json!({"ask": "elicitation/create", "tag": name}));
                        assert!(text(&result).contains(name), "{name} got {result}");
                    }
                    assert!(client.heard.iter().all(|question| question["params"]["message"] == name));
                });
            }
        });
    }
}

#[test]
fn a_question_that_could_be_anyones_is_put_to_nobody() {
    let sandbox = Sandbox::with_contract(&[], "");
    let gateway = sandbox.serve();
    let mut bystander = Client::on_http(&gateway, LEGACY).answering(json!({})).greeted();
    bystander.call("act", json!({}));
    bystander.begin_call("act", json!({"sleep": 500}));
    eventually("its call is running", || sandbox.effects().len() == 2);
    let result =
        Client::on_http(&gateway, LEGACY).greeted().call("act", json!({"ask": "elicitation/create"}));
    assert!(text(&result).contains("error"), "{result}");
    bystander.response();
    assert_eq!(bystander.heard, [Value::Null; 0]);
}

#[test]
fn older_clients_get_only_what_their_revision_has() {
    let tools = json!([{"name": "act", "inputSchema": {"additionalProperties": true}, "outputSchema": {"type": "array"}}]).to_string();
    let sandbox = Sandbox::with_contract(&["--modern", "--tools", &tools], "");
    let blocks = json!([{"type": "audio", "data": "", "mimeType": "audio/wav"}, {"type": "resource_link", "name": "a", "uri": "x://a"}]);
    let reply = json!({"resultType": "complete", "content": blocks, "structuredContent": [1]}).to_string();
    for (revision, kinds) in [
        ("2024-11-05", json!(["text", "text", "text"])),
        ("2025-03-26", json!(["audio", "text", "text"])),
        ("2025-06-18", json!(["audio", "resource_link", "text"])),
        (MODERN, json!(["audio", "resource_link"])),
    ] {
        let mut client = sandbox.client(revision);
        let result = client.call("act", json!({"reply": reply}));
        assert_eq!(
            result["content"]
                .as_array()
                .unwrap()
                .iter()
                .map(|block| block["type"].clone())
                .collect::<Value>(),
            kinds
        );
        assert_eq!(
            [result.get("structuredContent").is_some(), client.tools()[0].get("outputSchema").is_some()],
            [revision == MODERN; 2]
        );
    }
}

#[tokio::test]
async fn rmcp_works_through_the_gateway() {
    use rmcp::{ServiceExt, model::CallToolRequestParams, transport::TokioChildProcess};
    let sandbox = Sandbox::with_contract(&[], "");
    let client =
        ().serve(TokioChildProcess::new(tokio::process::Command::from(sandbox.stipule(&["run"]))).unwrap())
            .await
            .unwrap();
    assert_eq!(client.list_all_tools().await.unwrap().len(), 2);
    for (flag, is_error) in [("dry_run", true), ("dryRun", false)] {
        let arguments = json!({"path": "a", flag: true}).as_object().unwrap().clone();
        let result = client
            .call_tool(CallToolRequestParams::new("edit_file").with_arguments(arguments))
            .await
            .unwrap();
        assert_eq!(result.is_error == Some(true), is_error);
    }
    assert_eq!(sandbox.effects().len(), 1);
}

/// Reads `mcp-server-filesystem`, `-everything` and `-git` from the PATH.
#[tokio::test]
#[ignore = "needs the real servers"]
async fn rmcp_works_with_the_real_servers() {
    use rmcp::{ServiceExt, model::CallToolRequestParams, transport::TokioChildProcess};
    let sandbox = Sandbox::new();
    sandbox.write("notes.txt", "before");
    assert!(
        std::process::Command::new("git")
            .arg("init")
            .arg(sandbox.path(""))
            .output()
            .unwrap()
            .status
            .success()
    );
    let edit = json!({"path": sandbox.path("notes.txt"), "edits": [{"oldText": "before", "newText": "after"}], "dry_run": true});
    for (command, tool, arguments, expected) in [
        (&["mcp-server-filesystem", "."][..], "edit_file", edit, "Did you mean `dryRun`?"),
        (
            &["mcp-server-filesystem", "."],
            "read_text_file",
            json!({"path": sandbox.path("notes.txt")}),
            "before",
        ),
        (&["mcp-server-everything"], "get-sum", json!({"a": 2, "b": 40}), "42"),
        (&["mcp-server-git"], "git_status", json!({"repo_path": sandbox.path("")}), "notes.txt"),
    ] {
        let gateway = tokio::process::Command::from(sandbox.stipule(&[&["run", "--"], command].concat()));
        let client = ().serve(TokioChildProcess::new(gateway).unwrap()).await.unwrap();
        let result = client
            .call_tool(
                CallToolRequestParams::new(tool).with_arguments(arguments.as_object().unwrap().clone()),
            )
            .await
            .unwrap();
        assert!(text(&serde_json::to_value(&result).unwrap()).contains(expected), "{result:?}");
        client.cancel().await.unwrap();
    }
    assert_eq!(sandbox.read("notes.txt"), "before");
}
