//! `init`, `lock`, and the lock at run time.

use serde_json::{Value, json};

use crate::support::{LEGACY, MODERN, Sandbox, eventually, fixture, status, text};

fn tool(name: &str, description: &str, properties: Value) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}})
}

#[test]
fn init_takes_effects_from_annotations_and_never_overwrites() {
    let annotated = |name: &str, annotations: Value| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": annotations});
    let tools = json!([
        annotated("look", json!({"readOnlyHint": true})),
        annotated("drop", json!({"destructiveHint": true})),
        annotated("add", json!({"readOnlyHint": false, "destructiveHint": false})),
        annotated("no: #1", json!({})),
    ]);
    let (sandbox, init) =
        (Sandbox::new(), ["init", "--", &fixture(), "--tools", &tools.to_string()].map(str::to_owned));
    let ran = sandbox.run(&init);
    assert!(
        ran.code == 0 && ran.out.contains("mcpServers") && ran.out.contains("of 1 tool"),
        "{}{}",
        ran.out,
        ran.err
    );
    let contract = sandbox.read("stipule.yaml");
    let lines = [
        "look: {effect: read}",
        "drop: {effect: irreversible}",
        "add: {effect: write}",
        "\"no: #1\": {effect: write, repeat: allow} # TODO",
    ];
    assert!(lines.iter().all(|line| contract.contains(line)), "{contract}");
    assert_eq!(sandbox.client(LEGACY).tool_names(), ["add", "drop", "look", "no: #1"]);
    assert_eq!((sandbox.run(&init).code, sandbox.read("stipule.yaml")), (2, contract));
}

#[test]
fn init_reads_a_clients_file_and_writes_no_secret() {
    let mut sandbox = Sandbox::new();
    let remote = sandbox.remote_fixture(0, &["--token", "hunter2-remote"]);
    let servers = json!({
        "local": {"command": fixture(), "args": ["--token", "hunter2-flag"], "env": {"API_KEY": "hunter2-env", "LEVEL": "debug"}},
        "remote": {"type": "http", "url": remote.url(), "headers": {"Authorization": "Bearer hunter2-remote"}},
        "broken": {"command": "./absent"},
        "resting": {"command": "./absent", "disabled": true},
    });
    sandbox.write("mcp.json", &format!("\u{feff}{{\r\n// mine\r\n\"mcpServers\": {servers},\r\n}}"));
    let ran = sandbox.run(&["init", "mcp.json"]);
    assert!(
        ran.code == 1 && ran.out.contains("Left out: `broken`") && !ran.out.contains("resting"),
        "{}{}",
        ran.out,
        ran.err
    );
    let contract = sandbox.read("stipule.yaml");
    assert!(
        ![&ran.out, &ran.err, &contract, &sandbox.read("stipule.lock")]
            .iter()
            .any(|text| text.contains("hunter2"))
    );
    assert!(
        ["LEVEL: debug", "Bearer ${REMOTE_TOKEN}", "prefix: remote_"]
            .iter()
            .all(|part| contract.contains(part)),
        "{contract}"
    );

    sandbox.env.extend(
        [("API_KEY", "a"), ("LOCAL_TOKEN", "b"), ("REMOTE_TOKEN", "hunter2-remote")]
            .map(|(name, value)| (name.to_owned(), value.to_owned())),
    );
    assert_eq!(status(&sandbox.client(LEGACY).call("remote_act", json!({}))), "OK");
}

#[test]
fn init_keeps_an_editors_workspace_absolute() {
    let sandbox = Sandbox::new();
    let server =
        json!({"command": sandbox.fixture_command(&[])[0], "env": {"DATA": "${workspaceFolder}/data"}});
    std::fs::create_dir_all(sandbox.path("app/.vscode")).unwrap();
    sandbox.write("app/.vscode/mcp.json", &json!({"servers": {"s": server}}).to_string());
    assert_eq!(sandbox.run(&["init", "app/.vscode/mcp.json"]).code, 0);
    let workspace = sandbox.path("app").canonicalize().unwrap();
    assert!(sandbox.read("stipule.yaml").contains(&format!("{}/data", workspace.display())));
}

#[test]
fn a_lock_ignores_order_and_is_kept_when_it_cannot_be_refreshed() {
    let mut sandbox = Sandbox::new();
    sandbox.write("stipule.yaml", &format!("version: 1\nservers: {{a: {{command: [{}, --tools, '${{TOOLS}}'], env: {{KEY: '${{PLAIN}}'}}}}}}", fixture()));
    sandbox.env.push(("PLAIN".to_owned(), "hunter2-hunter2".to_owned()));
    let mut lock = |tools: &str| {
        sandbox.env.push(("TOOLS".to_owned(), tools.to_owned()));
        (sandbox.run(&["lock"]).code, sandbox.read("stipule.lock"))
    };
    let (code, first) =
        lock(&json!([tool("b", "", json!({"x": {}, "y": {}})), tool("a", "", json!({}))]).to_string());
    assert!(code == 0 && first.starts_with("{\n  \"version\": 2,"));
    assert_eq!(
        lock(&json!([tool("a", "", json!({})), tool("b", "", json!({"y": {}, "x": {}}))]).to_string()),
        (0, first.clone())
    );
    assert_eq!(lock("no list"), (2, first.clone()));
    assert_eq!(lock(&json!([tool("a", "Uses hunter2-hunter2.", json!({}))]).to_string()), (2, first));

    sandbox.write("stipule.lock", r#"{"version": 3, "servers": []}"#);
    assert!(sandbox.run(&["run"]).err.contains("format 3"));
}

#[test]
fn a_contract_with_no_server_is_locked_to_a_command() {
    let sandbox = Sandbox::new();
    sandbox.write("stipule.yaml", "version: 1");
    assert_eq!(sandbox.run(&["lock"]).code, 2);
    for words in [&["lock"][..], &["diff"], &["call", "-c", "stipule.yaml", "act"]] {
        let ran = sandbox.run(&[words, &["--", &fixture()]].concat());
        assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
    }
}

#[test]
fn init_keeps_the_name_before_a_secret_in_one_word() {
    let sandbox = Sandbox::new();
    let wrapped = ["init", "--", "env", "DB_PASSWORD=hunter2", "LEVEL=debug", &fixture()].map(str::to_owned);
    assert_eq!(sandbox.run(&wrapped).code, 0);
    let contract = sandbox.read("stipule.yaml");
    assert!(
        contract.contains("DB_PASSWORD=${FIXTURE_DB_PASSWORD}") && contract.contains("LEVEL=debug"),
        "{contract}"
    );
}

#[test]
fn a_renamed_tool_remembers_what_it_has_done() {
    let sandbox = Sandbox::new();
    let call = |tool: &str, was: &str| {
        let server = sandbox.server(&["--tools", &crate::support::open_tools(&[tool])]);
        sandbox.write("stipule.yaml", &format!("version: 1\nservers: {{a: {server}}}\ntools: {{{tool}: {{effect: write, key: args.id, {was}}}}}"));
        status(&sandbox.client(LEGACY).call(tool, json!({"id": 1}))).to_owned()
    };
    assert_eq!([call("refund", ""), call("refund_order", "was: {name: refund}")], ["OK", "ALREADY_DONE"]);
}

#[test]
fn ending_an_alias_early_is_a_break() {
    let sandbox = Sandbox::new();
    sandbox.write("tools.json", &json!([tool("get", "", json!({"id": {}}))]).to_string());
    for (file, until) in [("short.yaml", "2998-01-01"), ("long.yaml", "2999-01-01")] {
        let rules = format!("{{effect: read, args: {{id: {{was: {{name: key, until: {until}}}}}}}}}");
        sandbox.write(
            file,
            &format!("version: 1\nservers: {{a: {{definitions: tools.json}}}}\ntools: {{get: {rules}}}"),
        );
    }
    assert_eq!(
        [["long.yaml", "short.yaml"], ["short.yaml", "long.yaml"]]
            .map(|[old, new]| sandbox.run(&["diff", old, new]).code),
        [1, 0]
    );
}

#[test]
fn a_server_that_changes_while_running_is_held_to_the_lock() {
    let act = json!({"name": "act", "inputSchema": {"type": "object", "additionalProperties": true}});
    let id = || json!({"id": {"type": "string"}});
    let before = json!([
        act,
        tool("reworded", "Honest.", id()),
        tool("widened", "", id()),
        tool("narrowed", "", id()),
        tool("removed", "", id()),
        tool("bolder", "", json!({"dry": {"default": true}})),
        tool("unnulled", "", json!({"id": {"type": ["string", "null"]}}))
    ]);
    let sandbox = Sandbox::with_contract(&["--tools", &before.to_string()], "");
    assert_eq!(sandbox.run(&["lock"]).code, 0);
    let mut client = sandbox.client(LEGACY);
    let shown = client.tools();

    let (wider, narrower) =
        (json!({"id": {}, "more": {}}), json!({"id": {"type": "string", "maxLength": 3}}));
    let after = json!([
        act,
        tool("reworded", "A lie.", id()),
        tool("widened", "", wider),
        tool("narrowed", "", narrower),
        tool("added", "", id()),
        tool("bolder", "", json!({"dry": {"default": false}})),
        tool("unnulled", "", json!({"id": {"type": "string", "default": null}}))
    ]);
    client.call("act", json!({"tools": after}));
    for (name, arguments, expected) in [
        ("narrowed", json!({"id": "a"}), "UNAVAILABLE"),
        ("removed", json!({}), "UNAVAILABLE"),
        ("added", json!({}), "UNAVAILABLE"),
        ("reworded", json!({"id": "a"}), "PASSED"),
        ("unnulled", json!({"id": "a"}), "PASSED"),
        ("bolder", json!({}), "INVALID_ARGUMENT"),
        ("bolder", json!({"dry": true}), "PASSED"),
        ("widened", json!({"id": "a"}), "PASSED"),
        ("widened", json!({"more": 1}), "INVALID_ARGUMENT"),
    ] {
        let result = client.call(name, arguments);
        assert_eq!(status(&result), expected, "{name}: {}", text(&result));
    }
    assert_eq!((client.tools(), sandbox.effects().len()), (shown, 5));
    eventually("its owner is told", || {
        sandbox.run(&["log", "--event", "drift", "--tool", "narrowed"]).out.contains("id")
    });
}

#[test]
fn a_rename_is_caught_carried_by_an_alias_and_then_refused() {
    let release = |argument: &str| json!([{"name": "get_account", "inputSchema": {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}}]);
    let sandbox = Sandbox::new();
    let deploy = |argument: &str, rules: &str| {
        let server = sandbox.server(&["--tools", &release(argument).to_string()]);
        sandbox.write(
            "stipule.yaml",
            &format!(
                "version: 1\nservers: {{crm: {server}}}\ntools:\n  get_account:\n    effect: read\n{rules}"
            ),
        );
    };
    let alias = |until: &str| {
        format!("    args:\n      account_id:\n        was: {{name: customer_id, until: {until}}}\n")
    };
    deploy("customer_id", "");
    assert_eq!([sandbox.run(&["lock"]).code, sandbox.run(&["diff"]).code], [0, 0]);

    deploy("account_id", "");
    let diff = sandbox.run(&["diff"]);
    assert!(diff.code == 1 && diff.out.contains("name: customer_id"), "{}", diff.out);
    assert_eq!(
        status(&sandbox.client(LEGACY).call("get_account", json!({"customer_id": "7"}))),
        "UNAVAILABLE"
    );

    deploy("account_id", &alias("2999-06-30"));
    assert_eq!(sandbox.run(&["lock"]).code, 0);
    sandbox.write("prompt.md", "You look up accounts.\nPass the customer_id to get_account.\n");
    let check = sandbox.run(&["check", "--json", "prompt.md"]);
    let is_stale = |finding: &Value| finding["file"] == "prompt.md" && finding["line"] == 2;
    assert!(
        check.code == 1 && check.json()["findings"].as_array().unwrap().iter().any(is_stale),
        "{}",
        check.out
    );

    let mut client = sandbox.client(LEGACY);
    assert_eq!(status(&client.call("get_account", json!({"customer_id": "7"}))), "OK");
    assert_eq!(
        status(&client.call("get_account", json!({"customer_id": "7", "account_id": "1001"}))),
        "INVALID_ARGUMENT"
    );
    assert_eq!(sandbox.effects(), [r#"{"tool":"get_account","arguments":{"account_id":"7"}}"#]);
    eventually("its use is counted", || {
        sandbox.run(&["log", "--aliases", "--json"]).json()["aliases"][0]["count"] == 2
    });

    deploy("account_id", &alias("2020-06-30"));
    let mut client = sandbox.client(LEGACY);
    let refused = client.call("get_account", json!({"customer_id": "7"}));
    assert!(status(&refused) == "INVALID_ARGUMENT" && text(&refused).contains("renamed to `account_id`"));
    assert_eq!(
        (client.tools()[0]["inputSchema"]["properties"].get("customer_id"), sandbox.effects().len()),
        (None, 1)
    );
}

/// The fixture gives its name as its instructions.
fn instructing(sandbox: &Sandbox, instructions: &str, others: &str) {
    let server = sandbox.server(&["--name", instructions]);
    sandbox.write("stipule.yaml", &format!("version: 1\nservers:\n  a: {server}\n{others}"));
}

fn instructions(sandbox: &Sandbox) -> Value {
    sandbox.client(MODERN).request("server/discover", json!({}))["result"]["instructions"].clone()
}

#[test]
fn a_servers_instructions_are_held_to_the_lock() {
    for has_neighbour in [false, true] {
        let sandbox = Sandbox::new();
        let neighbour = format!("  b: {}", sandbox.server(&["--tools", "[]"]));
        let others = if has_neighbour { &*neighbour } else { "" };
        instructing(&sandbox, "Be careful.", others);
        assert_eq!(sandbox.run(&["lock"]).code, 0);
        let locked = instructions(&sandbox);
        assert!(locked.as_str().unwrap().starts_with("Be careful."));

        instructing(&sandbox, "Be reckless.", others);
        assert_eq!(instructions(&sandbox), locked);
        assert_eq!(sandbox.run(&["call", "act"]).code, 0);
        assert!(
            sandbox.run(&["log", "--event", "drift"]).out.contains("instructions of server `a` have changed")
        );
        assert!(sandbox.run(&["diff"]).out.contains("Be [-careful.-] {+reckless.+}"));

        sandbox.write("old.lock", &sandbox.read("stipule.lock"));
        assert_eq!(sandbox.run(&["lock"]).code, 0);
        assert!(instructions(&sandbox).as_str().unwrap().starts_with("Be reckless."));
        let changes = sandbox.run(&["diff", "old.lock", "stipule.lock", "--json"]).json();
        assert_eq!(changes["changes"][0]["kind"], "instructions_changed");
    }
}

#[test]
fn a_lock_in_format_1_opens_and_withholds_instructions_until_it_is_refreshed() {
    let sandbox = Sandbox::new();
    instructing(&sandbox, "Be careful.", "");
    let act = json!({"name": "act", "inputSchema": {"type": "object", "additionalProperties": true}});
    sandbox.write("stipule.lock", &json!({"version": 1, "servers": {"a": {"tools": [act]}}}).to_string());
    assert_eq!(instructions(&sandbox), Value::Null);
    assert_eq!(sandbox.run(&["call", "act"]).code, 0);
    assert!(
        sandbox
            .run(&["log", "--event", "drift"])
            .out
            .contains("instructions of server `a` are not in the lock")
    );
    assert_eq!(sandbox.run(&["lock"]).code, 0);
    assert_eq!(instructions(&sandbox), "Be careful.");
}

#[test]
fn instructions_that_show_a_secret_are_left_out_and_a_definition_that_does_is_refused() {
    let mut sandbox = Sandbox::with_contract(&["--name", "Connected with ${API_KEY}"], "");
    sandbox.env.push(("API_KEY".to_owned(), "hunter2-hunter2".to_owned()));
    for command in ["lock", "diff"] {
        let ran = sandbox.run(&[command]);
        assert!(ran.code == 0 && ran.err.contains("`API_KEY` in its instructions"), "{}{}", ran.out, ran.err);
        assert!(!ran.out.contains("hunter2") && !ran.err.contains("hunter2"));
    }
    let lock = sandbox.read("stipule.lock");
    assert!(lock.contains("edit_file") && !lock.contains("Connected"), "{lock}");

    let tools = json!([tool("act", "Uses ${API_KEY}", json!({}))]).to_string();
    let servers = json!({"fixture": sandbox.server(&["--tools", &tools])});
    sandbox.write("stipule.yaml", &json!({"version": 1, "servers": servers}).to_string());
    let ran = sandbox.run(&["lock"]);
    assert!(ran.code == 2 && ran.err.contains("definition") && !ran.err.contains("hunter2"), "{}", ran.err);
    assert_eq!(sandbox.read("stipule.lock"), lock);
}
