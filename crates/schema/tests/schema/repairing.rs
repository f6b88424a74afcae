use serde_json::json;
use stipule_json::Json;
use stipule_schema::{Repair, Schema};

use crate::compile;

fn repaired(schema: &Schema, enabled: &[Repair], arguments: &str) -> (String, usize) {
    let mut arguments = Json::parse(arguments).unwrap();
    let uses = schema.repair(&mut arguments, enabled).len();
    (arguments.to_string(), uses)
}

fn schema() -> Schema {
    compile(json!({"type": "object", "required": ["text"], "properties": {
        "text": {"type": "string"},
        "ids": {"type": "array"},
        "cursor": {"type": "string", "default": null},
        "page": {"type": "object", "properties": {"size": {"type": "number"}}},
    }}))
}

#[test]
fn only_an_advertised_null_is_dropped_by_default() {
    assert_eq!(repaired(&schema(), &[], r#"{"cursor":null,"ids":null}"#), (r#"{"ids":null}"#.into(), 1));
}

#[test]
fn optional_nulls_are_dropped_at_any_depth_and_required_ones_are_not() {
    let mended = repaired(&schema(), &[Repair::NullOptional], r#"{"text":null,"page":{"size":null}}"#);
    assert_eq!(mended, (r#"{"text":null,"page":{}}"#.into(), 1));
}

#[test]
fn json_in_a_string_is_decoded_only_where_strings_are_forbidden() {
    let mended =
        repaired(&schema(), &[Repair::JsonStrings], r#"{"text":"[1]","ids":"[9007199254740993, 0.60]"}"#);
    assert_eq!(mended, (r#"{"text":"[1]","ids":[9007199254740993,0.60]}"#.into(), 1));
    assert_eq!(repaired(&schema(), &[Repair::JsonStrings], r#"{"ids":"[1,"}"#).1, 0);
}

#[test]
fn a_placeholder_is_dropped_and_an_instruction_is_not() {
    let no_arguments = compile(json!({"type": "object", "properties": {}}));
    assert_eq!(repaired(&no_arguments, &Repair::OPTIONAL, r#"{"random_string":"x"}"#), ("{}".into(), 1));
    assert_eq!(repaired(&no_arguments, &Repair::OPTIONAL, r#"{"dry_run":true}"#).1, 0);
}
