use serde_json::json;
use stipule_json::Json;
use stipule_schema::{Schema, SchemaError, Strictness};

use crate::{compile, generate, wrong_fields};

#[test]
fn closing_never_admits_what_the_original_refuses() {
    let mut rng = fastrand::Rng::with_seed(2);
    let (mut narrowed, mut passed) = (0, 0);
    for _ in 0..1000 {
        let document = generate::document(&mut rng);
        let original = jsonschema::validator_for(&document).unwrap();
        let gate = compile(document.clone());
        let shown = jsonschema::validator_for(&gate.closed()).unwrap();
        for _ in 0..30 {
            let value = generate::object(&mut rng, 3);
            let passes = wrong_fields(&gate, &value).is_empty();
            assert!(!shown.is_valid(&value) || original.is_valid(&value), "widened: {document} {value}");
            assert!(!passes || shown.is_valid(&value), "shown is stricter than the gate: {document} {value}");
            narrowed += usize::from(original.is_valid(&value) && !passes);
            passed += usize::from(passes);
        }
    }
    assert!(narrowed > 1500 && passed > 1500, "the generator is lopsided: {narrowed}, {passed}");
}

#[test]
fn names_are_gathered_across_references_unions_and_conditionals() {
    let schema = compile(json!({
        "type": "object",
        "$defs": {"base": {"properties": {"id": {}}}},
        "allOf": [{"$ref": "#/$defs/base"}],
        "oneOf": [{"required": ["page"]}, {"required": ["block"]}],
        "if": {"properties": {"mode": {"const": "deep"}}}, "then": {"properties": {"depth": {}}},
    }));
    assert!(wrong_fields(&schema, &json!({"id": 1, "page": 1, "mode": "deep", "depth": 2})).is_empty());
    assert_eq!(wrong_fields(&schema, &json!({"page": 1, "other": 1})), ["/other"]);
    assert_eq!(schema.closed()["additionalProperties"], false);
}

#[test]
fn a_root_that_declares_no_names_takes_none() {
    assert_eq!(wrong_fields(&compile(json!({"type": "object"})), &json!({"a": 1})), ["/a"]);
}

#[test]
fn a_free_form_map_stays_open_and_its_values_are_closed() {
    let schema = compile(json!({"type": "object", "properties": {
        "filter": {"type": "object"},
        "either": {"anyOf": [{"properties": {"x": {}}}, {"type": "object"}]},
        "by_name": {"additionalProperties": {"properties": {"x": {}}}},
    }}));
    let arguments =
        json!({"filter": {"a": {"$gt": 1}}, "either": {"y": 1}, "by_name": {"k": {"x": 1, "y": 2}}});
    assert_eq!(wrong_fields(&schema, &arguments), ["/by_name/k/y"]);
    assert_eq!(schema.closed()["properties"]["filter"], json!({"type": "object"}));
}

#[test]
fn an_open_branch_opens_only_the_values_that_match_it() {
    let schema = compile(json!({"type": "object", "properties": {"to": {"anyOf": [
        {"properties": {"kind": {"const": "page"}, "id": {}}, "required": ["kind"]},
        {"properties": {"kind": {"const": "raw"}}, "required": ["kind"], "additionalProperties": true},
    ]}}}));
    assert!(wrong_fields(&schema, &json!({"to": {"kind": "raw", "x": 1}})).is_empty());
    assert_eq!(wrong_fields(&schema, &json!({"to": {"kind": "page", "x": 1}})), ["/to/x"]);
}

#[test]
fn closed_root_overrules_a_schema_that_takes_any_name() {
    let document = json!({"type": "object", "properties": {"a": {}}, "additionalProperties": true});
    assert!(wrong_fields(&compile(document.clone()), &json!({"b": 1})).is_empty());
    let schema = Schema::compile(document, Strictness::ClosedRoot).unwrap();
    assert_eq!(wrong_fields(&schema, &json!({"b": 1})), ["/b"]);
    assert_eq!(schema.closed()["additionalProperties"], false);
}

#[test]
fn parameters_named_like_keywords_are_parameters() {
    let schema = compile(json!({"type": "object", "properties": {
        "properties": {"type": "object"}, "title": {"type": "string"}, "description": {"type": "string"},
        "default": {"type": "string"},
    }}));
    assert!(
        wrong_fields(&schema, &json!({"properties": {"any": 1}, "title": "t", "default": "d"})).is_empty()
    );
    assert_eq!(wrong_fields(&schema, &json!({"description": 1})), ["/description"]);
    assert_eq!(schema.closed()["properties"], schema.document()["properties"]);
}

#[test]
fn every_kind_of_local_reference_resolves_and_is_closed() {
    let model = json!({"type": "object", "properties": {"x": {"type": "integer"}}});
    let with = |key: &str, name: &str| {
        let mut model = model.clone();
        model[key] = name.into();
        model
    };
    let draft7 = "http://json-schema.org/draft-07/schema#";
    for (dialect, section, name, definition, reference) in [
        (None, "$defs", "M", model.clone(), "#/$defs/M"),
        (Some(draft7), "definitions", "a b/c", model.clone(), "#/definitions/a%20b~1c"),
        (None, "$defs", "M", with("$anchor", "m"), "#m"),
        (None, "$defs", "M", with("$id", "model.json"), "model.json"),
    ] {
        let mut document = json!({"type": "object", section: {name: definition},
            "properties": {"m": {"anyOf": [{"$ref": reference}, {"type": "null"}]}}});
        if let Some(dialect) = dialect {
            document["$schema"] = dialect.into();
        }
        let schema = compile(document);
        assert!(wrong_fields(&schema, &json!({"m": {"x": 1}})).is_empty(), "{reference}");
        assert_eq!(wrong_fields(&schema, &json!({"m": {"x": "1", "y": 1}})), ["/m/y", "/m/x"], "{reference}");
        assert_eq!(schema.closed()[section][name]["additionalProperties"], false, "{reference}");
    }
}

#[test]
fn a_default_that_the_schema_forbids_is_not_shown() {
    let schema = compile(json!({"type": "object", "properties": {
        "a": {"type": "string", "default": null}, "b": {"minimum": 1, "default": 0}, "c": {"type": "integer", "default": 5},
    }}));
    let shown = json!({"a": {"type": "string"}, "b": {"minimum": 1}, "c": {"type": "integer", "default": 5}});
    assert_eq!(schema.closed()["properties"], shown);
    let mut arguments = Json::parse("{}").unwrap();
    schema.fill_defaults(&mut arguments);
    assert_eq!(arguments.to_string(), r#"{"c":5}"#);
}

#[test]
fn schemas_that_cannot_be_trusted_do_not_compile() {
    let error = |document| Schema::compile(document, Strictness::Closed).err().unwrap();
    assert!(matches!(error(json!({"$ref": "http://127.0.0.1:1/schema.json"})), SchemaError::Invalid { .. }));
    assert!(matches!(error(json!({"$schema": "urn:mine"})), SchemaError::Dialect(_)));
    assert!(matches!(error(json!({"allOf": [{"$ref": "#"}]})), SchemaError::EndlessReferences));
    assert!(matches!(error(json!({"anyOf": vec![json!({}); 30_000]})), SchemaError::TooLarge));
}

#[test]
fn references_that_double_at_each_step_are_walked_once() {
    let step = |n: usize| json!({"anyOf": [{"$ref": format!("#/$defs/{}", n + 1)}, {"$ref": format!("#/$defs/{}", n + 1)}]});
    let mut definitions: serde_json::Value = (0..30).map(|n| (n.to_string(), step(n))).collect();
    definitions["30"] = json!({"type": "object", "properties": {"x": {"type": "integer"}}});
    let schema =
        compile(json!({"type": "object", "$defs": definitions, "properties": {"m": {"$ref": "#/$defs/0"}}}));
    assert_eq!(wrong_fields(&schema, &json!({"m": {"x": "1", "y": 1}})), ["/m/y", "/m/x"]);
    assert_eq!(schema.closed()["additionalProperties"], false);
}
