use stipule_core::lint::Severity;

use super::lint;

const TOOLS: &str = r#"[
    {"name": "get_account", "inputSchema": {"required": ["account_id"], "properties": {
        "account_id": {"type": "integer"}, "full": {"type": "boolean"}, "note": {"type": "string"}
    }}},
    {"name": "get_invoice", "inputSchema": {"properties": {"customer_id": {}}}},
    {"name": "purge"}
]"#;

const CONTRACT: &str = "tools:
  get_account:
    effect: read
    allow: '\"admin\" in caller.scopes'
    was: {name: get_customer, until: 2027-01-01}
    args:
      account_id: {was: {name: customer_id, until: 2027-01-02}}
      note: {was: {name: comment}}
  purge: {expose: false}";

fn found(rule: &str, prompt: &str) -> Vec<(usize, Severity)> {
    let findings = lint(TOOLS, CONTRACT, prompt).into_iter().filter(|finding| finding.rule == rule);
    findings.map(|finding| (finding.line.unwrap(), finding.severity)).collect()
}

#[test]
fn a_retired_name_is_a_warning_through_its_last_day() {
    let prompt = "Ask for the customer_id.\r\n\r\nThen use mcp__shop__get_customer.\r\n";
    assert_eq!(found("retired-name", prompt), [(1, Severity::Warning), (3, Severity::Error)]);
}

#[test]
fn retired_names_match_as_whole_words_of_the_right_tool() {
    for (prompt, count) in [
        ("customer_ids, old_customer_id, get_customer_v2", 0),
        (r#"{"text": "Send:\ncustomer_id"}"#, 1),
        ("a customer_id-based lookup", 1),
        ("args.customer_id", 1),
        ("get_invoice takes\na customer_id", 0),
        ("get_invoice is new.\n\nSend a customer_id.", 1),
        ("get_invoice, then get_account with a customer_id", 1),
        ("{'arguments': {'customer_id': 7},\n'name': 'get_invoice'}", 0),
        ("get_invoice\n{'arguments': {'customer_id': 7},\n'name': 'get_account'}", 1),
        ("Do not comment on it.", 0),
        ("Fill in `comment`.", 1),
    ] {
        assert_eq!(found("retired-name", prompt).len(), count, "{prompt}");
    }
}

#[test]
fn calls_are_judged_in_every_shape() {
    for shape in [
        r#"{"tool_calls": [{"type": "function", "function": {"name": "get_account", "arguments": "{\"account_id\": @}"}}]}"#,
        r#"{"type": "function_call", "name": "get_account", "arguments": "{\"account_id\": @}"}"#,
        r#"```json {"type": "tool_use", "name": "get_account", "input": {"account_id": @}} ```"#,
        r#"{"method": "tools/call", "params": {"name": "get_account", "arguments": {"account_id": @}}}"#,
        r#"{"functionCall": {"name": "get_account", "args": {"account_id": @}}}"#,
        r#"{"role": "system", "content": "Say get_account({\"account_id\": @})"}"#,
        "It's { easy (really): `get_account({account_id: @})`",
        "mcp__shop__get_account(account_id=@, full=True, note='it\\'s (ok)')",
    ] {
        let call = |value| format!("First line.\n{}\n", shape.replace('@', value));
        assert_eq!(found("invalid-call", &call("7")), [], "{shape}");
        assert_eq!(found("invalid-call", &call("1.5")), [(2, Severity::Error)], "{shape}");
    }
}

#[test]
fn blanks_mentions_and_definitions_are_not_invalid_calls() {
    for prompt in [
        "get_account(), get_account(account_id) and get_account(...)",
        r#"get_account(account_id=<id>) or get_account({"account_id": "{{id}}"})"#,
        "get_account(full=True, ...)",
        "def get_account(session=None):",
        "get_account(customer_id=7)",
        r#"{"type": "function", "function": {"name": "get_account", "parameters": {}}}"#,
        r#"{"method": "prompts/get", "params": {"name": "greeting", "arguments": {}}}"#,
        r#"{"name": "Ada", "input": {"age": 36}}"#,
        &"{\"a\":[".repeat(2_000),
    ] {
        assert_eq!(found("invalid-call", prompt), [], "{prompt}");
    }
}

#[test]
fn whatever_admission_refuses_is_an_invalid_call() {
    for prompt in [
        "get_account(account_id=7, ful=<flag>)",
        "get_account(account_id=7, customer_id=8)",
        r#"get_account({"account_id": 7, "account_id": 7})"#,
        r#"{"type": "function_call", "name": "get_account", "arguments": "{\"account_id\": "}"#,
        r#"{"method": "tools/call", "params": {"name": "get_account"}}"#,
        r#"{"type": "tool_use", "name": "get_acount", "input": {}}"#,
        "purge({})",
    ] {
        assert_eq!(found("invalid-call", prompt), [(1, Severity::Error)], "{prompt}");
    }
}
