use serde_json::{Value, json};
use stipule_core::lint::RULES;

use super::messages;

fn tool(description: &str, properties: Value) -> String {
    json!([{"name": "t", "description": description, "inputSchema": {"properties": properties}}]).to_string()
}

#[test]
fn the_contract_mends_what_the_model_sees() {
    for (id, entries) in [
        ("empty-only-map", "search: {effect: read, args: {filter: {schema: {additionalProperties: true}}}}"),
        ("invalid-default", "search: {effect: read, args: {limit: {schema: {default: 10}}}}"),
        (
            "number-without-unit",
            "fetch: {effect: read, args: {timeout: {schema: {description: In seconds.}}}}",
        ),
        ("undescribed-argument", "refund: {effect: write, args: {ref: {bind: call.id}}}"),
        ("shouting", "refund: {effect: write, description: Refund an order.}"),
        ("unusable-tool", "refund: {expose: false}"),
        (
            "omnibus-tool",
            r#"orders: {expose: false}, list: {calls: orders, args: {action: {bind: '"list"'}}}"#,
        ),
        (
            "recipe-in-prose",
            "get_order: {effect: read, establishes: {order: {}}}, \
            refund: {effect: write, requires: {order: any}}",
        ),
    ] {
        let tools = RULES.iter().find(|rule| rule.id == id).unwrap().example.tools;
        assert_eq!(messages(id, tools, &format!("tools: {{{entries}}}")), [""; 0], "{id}");
    }
}

#[test]
fn look_alikes_are_left_alone() {
    let number = |description| json!({"type": "number", "default": 300, "description": description});
    for (id, tools) in [
        (
            "empty-only-map",
            tool("", json!({"divider": {"type": "object", "properties": {}, "additionalProperties": false}})),
        ),
        ("omnibus-tool", tool("", json!({"merge_method": {"enum": ["merge", "squash", "rebase"]}}))),
        ("number-without-unit", tool("", json!({"timeout_ms": number(""), "page_size": number("")}))),
        ("number-without-unit", tool("", json!({"amount": number(""), "currency": {}}))),
        ("contradicted-schema", tool("", json!({"ttl": number("Defaults to 5 minutes.")}))),
        ("absent-argument", tool("Returns a `next_cursor`.", json!({}))),
        ("shouting", tool("Takes SQL or JSON, with AND and NOT.", json!({}))),
        (
            "undescribed-argument",
            tool("", json!({"title": {"description": "A title."}, "type": {"enum": [1]}})),
        ),
    ] {
        assert_eq!(messages(id, &tools, ""), [""; 0], "{tools}");
    }
}

#[test]
fn a_word_that_is_in_the_name_tells_two_tools_apart() {
    let pair = |[first, second]: [&str; 2]| {
        let described = |name, state| {
            let description =
                format!("List {state} orders that one customer placed, newest first, in pages.");
            json!({"name": name, "description": description})
        };
        messages(
            "near-identical-tools",
            &json!([described(first, "open"), described(second, "closed")]).to_string(),
            "",
        )
    };
    assert_eq!(pair(["open_orders", "closed_orders"]), [""; 0]);
    assert_eq!(
        pair(["orders", "purchases"]),
        ["`orders` has the same arguments, and nearly the same description"]
    );
}
