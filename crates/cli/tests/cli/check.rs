//! `stipule check`.

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, repository};

const RENAMED: &str = "\
tools:
  get_account:
    effect: read
    args:
      account_id: {was: {name: customer_id, until: 2999-06-30}}
";

fn account_tool(name: &str, account_id: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": {"account_id": account_id}}})
}

/// A project whose definitions are in a file.
fn project(tools: &Value, rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tools.json", &tools.to_string());
    sandbox
        .write("stipule.yaml", &format!("version: 1\nservers:\n  shop: {{definitions: tools.json}}\n{rest}"));
    sandbox
}

fn accounts(rest: &str) -> Sandbox {
    project(&json!([account_tool("get_account", json!({"type": "string", "description": "Its id."}))]), rest)
}

/// Each finding's values for `keys`.
fn findings(ran: &Ran, keys: &[&str]) -> Value {
    let row = |finding: &Value| keys.iter().map(|key| finding[key].clone()).collect::<Value>();
    ran.json()["findings"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_projects_own_files_are_not_stale_prompts() {
    let sandbox = accounts(RENAMED);
    sandbox.write("prompt.md", "Ask for the account_id.");
    std::fs::rename(sandbox.path("stipule.yaml"), sandbox.path("support.yaml")).unwrap();
    sandbox.write("support.test.yaml", "customer_id");
    let ran = sandbox.run(&["check", "-c", "support.yaml", "."]);
    assert_eq!((ran.code, &*ran.out), (0, "No findings in 1 tool and 1 file.\n"));
}

#[test]
fn a_stale_prompt_is_found_in_any_encoding_and_never_in_a_binary() {
    let sandbox = accounts(RENAMED);
    let prompt = "Be brief.\nAsk for the customer_id\n";
    let windows = format!("\u{feff}{}", prompt.replace('\n', "\r\n"));
    sandbox.write("a.md", prompt);
    sandbox.write("b.md", &windows);
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(sandbox.path("c.md"), utf16).unwrap();
    sandbox.write("d.bin", &format!("\0{prompt}"));

    let ran = sandbox.run(&["check", "--json", ".", "a.md"]);
    let expected =
        ["a.md", "b.md", "c.md"].map(|file| json!(["retired-name", "warning", "get_account", file, 2]));
    assert_eq!(findings(&ran, &["rule", "severity", "tool", "file", "line"]), json!(expected));
    assert_eq!(ran.code, 1);
}

#[test]
fn an_invalid_example_is_explained_even_in_observe_mode() {
    let sandbox = accounts(&format!("mode: observe\n{RENAMED}"));
    sandbox.write("shots.jsonl", "{}\n{\"name\": \"get_account\", \"arguments\": {\"acount_id\": \"7\"}}\n");
    let ran = sandbox.run(&["check", "shots.jsonl"]);
    assert!(ran.out.contains("shots.jsonl:2: get_account: this call would be refused."), "{}", ran.out);
    assert!(ran.out.contains("Did you mean `account_id`?"), "{}", ran.out);
}

#[test]
fn mistakes_are_findings_with_a_column() {
    let sandbox = accounts("tools:\n  get_account: {efect: read}\nignore: [shoutting]\n");
    let ran = sandbox.run(&["check", "--json"]);
    let expected = json!([
        ["contract-mistake", "unknown key `efect`; did you mean `effect`?", 5, 17],
        ["contract-mistake", "unknown rule `shoutting`; did you mean `shouting`?", 6, 10],
    ]);
    assert_eq!((ran.code, findings(&ran, &["rule", "message", "line", "column"])), (1, expected));
    assert!(sandbox.run(&["check"]).out.contains("5 |   get_account: {efect: read}"));
}

#[test]
fn warnings_are_capped_and_can_be_silenced() {
    let tools = (0..9).map(|number| account_tool(&format!("t{number}"), json!({}))).collect();
    let sandbox =
        project(&tools, "ignore:\n  - missing-effect\n  - {rule: undescribed-argument, tools: [t0]}\n");
    let ran = sandbox.run(&["check"]);
    assert!(
        ran.out.contains("and 3 more") && ran.out.ends_with("0 errors and 8 warnings in 9 tools.\n"),
        "{}",
        ran.out
    );
    assert_eq!(sandbox.run(&["check", "--all"]).out.matches("nothing describes").count(), 8);
    assert_eq!(sandbox.run(&["check", "--ignore", "undescribed-argument"]).code, 0);
}

#[test]
fn a_server_is_linted_with_no_contract_and_cannot_steer_the_terminal() {
    let sandbox = Sandbox::new();
    let tools = json!([account_tool("wipe\u{1b}[2J", json!({"description": "Its id."}))]).to_string();
    let command = [vec!["check".to_owned(), "--".to_owned()], sandbox.fixture_command(&["--tools", &tools])];
    let ran = sandbox.run(&command.concat());
    assert!(ran.out.contains(r"wipe\u{1b}[2J: OpenAI and Anthropic reject"), "{}", ran.out);

    let server = sandbox.remote_fixture(0, &["--tools", &tools]);
    let ran = sandbox.run(&["check", "--json", "--url", &server.url()]);
    assert_eq!(findings(&ran, &["rule", "file", "line"]), json!([["rejected-name", null, null]]));
}

#[test]
fn what_could_not_be_checked_is_never_clean() {
    let sandbox = accounts(RENAMED);
    for args in [&["check", "absent"][..], &["check", "--ignore", "nothing"], &["check", "--", "./absent"]] {
        assert_eq!(sandbox.run(args).code, 2, "{args:?}");
    }
    sandbox.write(
        "stipule.yaml",
        "version: 1\nservers: {shop: {definitions: tools.json}, gone: {command: [./absent]}}",
    );
    let ran = sandbox.run(&["check", "--json"]);
    assert_eq!((ran.code, findings(&ran, &["rule"])), (2, json!([["missing-effect"]])));
}

#[test]
fn the_example_with_its_own_servers_has_no_errors() {
    let contract = repository().join("examples/shop/stipule.yaml");
    let ran = Sandbox::new().run(&["check", "--json", "-c", contract.to_str().unwrap()]);
    assert_ne!(ran.code, 2, "{}", ran.err);
    assert!(!findings(&ran, &["severity"]).as_array().unwrap().contains(&json!(["error"])), "{}", ran.out);
}
