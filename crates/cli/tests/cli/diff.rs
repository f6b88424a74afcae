use serde_json::{Value, json};

use crate::support::{Ran, Sandbox};

fn account_tool(name: &str, argument: &str) -> Value {
    json!({
        "name": name,
        "description": "Fetch one account.",
        "inputSchema": {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]},
    })
}

fn lock(server: &str, tools: Value) -> String {
    json!({"version": 1, "servers": {server: {"tools": tools}}}).to_string()
}

fn diff(old: Value, new: Value, flags: &[&str]) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("old.json", &old.to_string());
    sandbox.write("new.json", &new.to_string());
    sandbox.run(&[&["diff", "old.json", "new.json"], flags].concat())
}

/// Each change as "severity kind path".
fn changes(ran: &Ran) -> Vec<String> {
    let line =
        |change: &Value| ["severity", "kind", "path"].map(|key| change[key].as_str().unwrap_or("")).join(" ");
    ran.json()["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| line(change).trim_end().to_owned())
        .collect()
}

/// Writes `NAME.yaml`, a contract over these tools.
fn write_contract(sandbox: &Sandbox, name: &str, tools: Value, rest: &str) {
    sandbox.write(&format!("{name}.lock"), &lock("shop", tools));
    sandbox.write(
        &format!("{name}.yaml"),
        &format!("version: 1\nservers:\n  shop: {{command: [shop]}}\n{rest}"),
    );
}

#[test]
fn a_renamed_argument_fails_with_a_witness_and_the_entry_to_paste() {
    let [old, new] = ["customer_id", "account_id"].map(|name| json!([account_tool("get_account", name)]));
    let ran = diff(old, new, &["--now", "2027-01-01"]);
    let expected = r#"get_account
  breaking    /customer_id: it seems to be `account_id` now: the new schema does not take this name
              witness: {"customer_id":"x"}
              To keep the old name working, add to the contract:
              tools:
                get_account:
                  args:
                    account_id:
                      was: {name: customer_id, until: 2027-04-01}

1 change: 1 breaking.
"#;
    assert_eq!((ran.code, ran.out.as_str()), (1, expected));
}

#[test]
fn the_suggested_alias_covers_a_rename_and_must_stay_until_its_date() {
    for (tool, argument, kind) in
        [("get_account", "account_id", "argument_removed"), ("fetch_account", "customer_id", "tool_removed")]
    {
        let sandbox = Sandbox::new();
        let renamed = json!([account_tool(tool, argument)]);
        write_contract(&sandbox, "first", json!([account_tool("get_account", "customer_id")]), "");
        write_contract(&sandbox, "bare", renamed.clone(), "");
        let run = |old: &str, new: &str, now: &str| sandbox.run(&["diff", old, new, "--json", "--now", now]);

        let bare = run("first.yaml", "bare.yaml", "2027-01-01");
        assert_eq!(bare.code, 1, "{}", bare.err);
        let entry = bare.json()["changes"][0]["was"].as_str().unwrap().to_owned();
        write_contract(&sandbox, "aliased", renamed, &format!("{entry}\n    effect: read\n"));

        let aliased = run("first.yaml", "aliased.yaml", "2027-01-01");
        assert_eq!(aliased.code, 0, "{}{}", aliased.out, aliased.err);
        let early = run("aliased.yaml", "bare.yaml", "2027-04-01");
        assert_eq!((early.code, &early.json()["changes"][0]["kind"]), (1, &json!(kind)));
        assert_eq!(run("aliased.yaml", "bare.yaml", "2027-04-02").code, 0);
    }
}

#[test]
fn a_tool_that_only_some_callers_see_is_compared_too() {
    let sandbox = Sandbox::new();
    let rules = "tools:\n  get_account: {effect: read, allow: '\"admin\" in caller.scopes'}\n";
    write_contract(&sandbox, "old", json!([account_tool("get_account", "customer_id")]), rules);
    write_contract(&sandbox, "new", json!([account_tool("get_account", "account_id")]), rules);
    let ran = sandbox.run(&["diff", "old.yaml", "new.yaml", "--json"]);
    assert_eq!(changes(&ran), ["breaking argument_renamed /customer_id"]);
}

#[test]
fn another_break_proposes_the_next_version() {
    let tool = |name: &str, most: u8| json!([{"name": name, "inputSchema": {"properties": {"limit": {"type": "integer", "maximum": most}}}}]);
    for (name, next) in [("search", "search_v2"), ("search_v2", "search_v3")] {
        let change = &diff(tool(name, 100), tool(name, 50), &["--json"]).json()["changes"][0];
        assert_eq!((&change["kind"], &change["proposal"]), (&json!("input_narrowed"), &json!(next)));
        assert!((51..=100).contains(&change["witness"]["limit"].as_u64().unwrap()));
    }
}

#[test]
fn words_new_defaults_and_hints_are_reported_without_failing() {
    let tool = |verb: &str, limit: Option<u8>, reads: bool| {
        json!([{
            "name": "search",
            "description": format!("{verb} the orders."),
            "inputSchema": {"properties": {"limit": {"type": ["integer", "null"], "default": limit}}},
            "annotations": {"readOnlyHint": reads},
        }])
    };
    let run = |flags| diff(tool("List", None, true), tool("Purge", Some(50), false), flags);
    let ran = run(&["--json"]);
    let expected =
        ["wording default_changed /limit", "wording annotation_less_safe", "wording description_changed"];
    assert_eq!((ran.code, changes(&ran)), (0, expected.map(str::to_owned).into()));
    assert!(run(&[]).out.contains("[-List-] {+Purge+} the orders."));
}

#[test]
fn a_default_that_changes_or_goes_fails() {
    let tool =
        |argument: Value| json!([{"name": "purge", "inputSchema": {"properties": {"dry_run": argument}}}]);
    let nested = |default: bool| json!({"properties": {"files": {"default": default}}});
    let deprecated = |default: bool| json!({"default": default, "deprecated": true});
    for (old, new, expected) in [
        (json!({"default": true}), json!({"default": false}), "breaking default_changed /dry_run"),
        (json!({"default": true}), json!({}), "undecided default_changed /dry_run"),
        (nested(true), nested(false), "breaking default_changed /dry_run/files"),
        (deprecated(true), deprecated(false), "breaking default_changed /dry_run"),
    ] {
        let ran = diff(tool(old), tool(new), &["--json"]);
        assert_eq!(changes(&ran), [expected]);
        assert_eq!(ran.code, 1);
    }
}

#[test]
fn outputs_are_compared_in_the_opposite_direction() {
    let tool =
        |kind: &str| json!([{"name": "count", "outputSchema": {"properties": {"total": {"type": kind}}}}]);
    assert_eq!(changes(&diff(tool("number"), tool("integer"), &["--json"])), ["compatible output_changed"]);
    assert_eq!(
        changes(&diff(tool("integer"), tool("number"), &["--json"])),
        ["breaking output_widened /total"]
    );
    let dropped = diff(tool("integer"), json!([{"name": "count"}]), &["--json"]);
    assert_eq!(changes(&dropped), ["breaking output_schema_removed"]);
}

#[test]
fn what_is_undecided_fails() {
    let tool =
        |pattern: &str| json!([{"name": "t", "inputSchema": {"properties": {"a": {"pattern": pattern}}}}]);
    let ran = diff(tool("^a+$"), tool("^(?!b)a+$"), &["--json"]);
    assert_eq!((ran.code, changes(&ran)), (1, vec!["undecided input_narrowed /a".to_owned()]));
}

#[test]
fn a_lock_equals_its_definitions_in_any_order() {
    let tools = [account_tool("b", "id"), account_tool("a", "id")];
    let mut sorted = json!([tools[1], tools[0]]);
    sorted.sort_all_objects();
    let ran =
        diff(json!({"version": 1, "servers": {"shop": {"tools": sorted}}}), json!({"tools": tools}), &[]);
    assert_eq!((ran.code, ran.out.as_str()), (0, "No changes.\n"));
}

#[test]
fn a_name_cannot_steer_the_terminal_or_the_workflow() {
    let old = json!([{"name": "a,b:100%\n::stop\u{1b}[2J"}]);
    let ran = diff(old.clone(), json!([]), &["--format", "github"]);
    let annotation =
        r"::error file=new.json,title=a%2Cb%3A100%25\n%3A%3Astop\u{1b}[2J (breaking)::the tool is gone";
    assert_eq!(ran.out.lines().collect::<Vec<_>>(), [annotation, "1 change: 1 breaking."]);
    assert!(diff(old, json!([]), &[]).out.starts_with(r"a,b:100%\n::stop\u{1b}[2J"));

    let [old, new] = ["customer_id", "account_id"].map(|name| json!([account_tool("get_account", name)]));
    assert!(diff(old, new, &["--format", "github"]).out.contains("name%0Awitness: {"));
}

#[test]
fn the_lock_is_compared_with_the_live_servers() {
    let live = json!([account_tool("get_account", "account_id")]);
    let sandbox = Sandbox::with_contract(&["--tools", &live.to_string()], "");
    let unlocked = sandbox.run(&["diff"]);
    assert!(unlocked.code == 2 && unlocked.err.contains("stipule lock"), "{}", unlocked.err);

    sandbox.write("stipule.lock", &lock("fixture", live));
    assert_eq!(sandbox.run(&["diff"]).code, 0);
    sandbox.write("stipule.lock", &lock("fixture", json!([account_tool("get_account", "customer_id")])));
    let ran = sandbox.run(&["diff", "--json"]);
    assert_eq!(changes(&ran), ["breaking argument_renamed /customer_id", "wording instructions_changed"]);
    assert_eq!(ran.code, 1);
}

#[test]
fn a_server_that_does_not_answer_has_not_lost_its_tools() {
    let sandbox = Sandbox::with_contract(&[], "  dead: {command: [./no-such-program]}\n");
    sandbox.write("stipule.lock", &lock("dead", json!([account_tool("get_account", "id")])));
    let ran = sandbox.run(&["diff"]);
    assert_eq!((ran.code, ran.out.as_str()), (2, ""));
    assert!(ran.err.contains("server `dead` did not answer"), "{}", ran.err);
}

#[test]
fn files_that_cannot_be_compared_are_named() {
    for (new, complaint) in
        [(json!({"other": 1}), "expected an array"), (json!([{"name": "t"}, {"name": "t"}]), "two tools")]
    {
        let ran = diff(json!([]), new, &[]);
        assert!(ran.code == 2 && ran.err.contains("new.json") && ran.err.contains(complaint), "{}", ran.err);
    }
}
