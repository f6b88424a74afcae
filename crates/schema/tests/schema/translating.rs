use fastrand::Rng;
use serde_json::{Value, json};
use stipule_json::Json;
use stipule_schema::{Dialect, Schema, Strictness, Translation, portable_name};

use crate::{compile, generate};

fn object(properties: Value, required: &[&str]) -> Schema {
    compile(json!({"type": "object", "properties": properties, "required": required}))
}

fn restored(translation: &Translation, arguments: &Value) -> Value {
    let mut arguments = Json::from(arguments);
    translation.restore(&mut arguments);
    arguments.to_value()
}

fn obstacle(schema: &Schema, dialect: Dialect) -> String {
    schema
        .translate(dialect)
        .strict
        .err()
        .map(|loss| format!("{} {}", loss.path, loss.reason))
        .unwrap_or_default()
}

#[test]
fn openai_requires_everything_and_its_nulls_are_taken_out_again() {
    let edit = json!({"type": "object", "required": ["old"], "properties": {"old": {"type": "string"}, "count": {"type": "integer", "default": 1}}});
    let schema = object(
        json!({"edits": {"type": "array", "items": edit}, "mode": {"enum": ["a"]}, "note": {"type": ["string", "null"]}}),
        &["edits", "note"],
    );
    let strict = schema.translate(Dialect::OpenAi).strict.unwrap();
    assert_eq!(strict.schema["required"], json!(["edits", "mode", "note"]));
    assert_eq!(
        strict.schema["properties"]["edits"]["items"]["properties"]["count"],
        json!({"type": ["integer", "null"], "description": "(default: 1)"})
    );
    assert_eq!(
        restored(
            &strict,
            &json!({"edits": [{"old": null, "count": null}], "mode": null, "note": null, "stray": null})
        ),
        json!({"edits": [{"old": null}], "note": null, "stray": null})
    );
}

#[test]
fn maps_stay_open_keywords_stay_parameters_and_old_references_resolve_in_every_dialect() {
    let schema = compile(json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"filter": {"type": "object"}, "title": {"$ref": "#/definitions/text"}, "description": {"type": "integer"}, "properties": {"type": "boolean"}},
        "definitions": {"text": {"type": "string"}},
    }));
    for dialect in [Dialect::OpenAi, Dialect::Anthropic, Dialect::Gemini] {
        let shown = Schema::compile(schema.translate(dialect).loose.schema, Strictness::AsWritten).unwrap();
        let takes = |arguments: Value| shown.accepts(&Json::from(&arguments));
        assert!(takes(
            json!({"filter": {"age": {"$gt": 1}}, "title": "a", "description": 1, "properties": true})
        ));
        assert!(["title", "description", "properties"].iter().all(|name| !takes(json!({*name: []}))));
    }
    assert!(
        [Dialect::OpenAi, Dialect::Anthropic]
            .iter()
            .all(|dialect| obstacle(&schema, *dialect).starts_with("filter"))
    );
}

#[test]
fn a_null_that_clears_a_field_is_never_forced_on_the_model() {
    let patch = object(json!({"assignee": {"type": ["string", "null"]}}), &[]);
    assert_eq!(obstacle(&patch, Dialect::OpenAi), "assignee not strict: null and leaving it out may differ");
    let loose = patch.translate(Dialect::OpenAi).loose;
    assert_eq!(restored(&loose, &json!({"assignee": null})), json!({"assignee": null}));
    assert_eq!(
        obstacle(
            &object(json!({"page": {"type": ["string", "null"], "default": null}}), &[]),
            Dialect::OpenAi
        ),
        ""
    );
}

#[test]
fn what_tells_branches_apart_survives() {
    let clearable = json!({"type": ["string", "null"], "default": null});
    let branch = |name: &str| json!({"type": "object", "properties": {"kind": {"const": name, "default": name}, name: clearable}});
    let strict = object(json!({"u": {"anyOf": [branch("email"), branch("phone")]}}), &["u"])
        .translate(Dialect::OpenAi)
        .strict
        .unwrap();
    assert_eq!(strict.schema["properties"]["u"]["anyOf"][0]["properties"]["kind"]["type"], "string");
    let arguments = json!({"u": {"kind": "phone", "phone": null}});
    assert_eq!(restored(&strict, &arguments), arguments);

    let needs_it = json!({"properties": {"v": clearable}, "required": ["v"]});
    let root = compile(
        json!({"type": "object", "oneOf": [needs_it, {"properties": {"w": {"type": "string"}}, "required": ["w"]}]}),
    );
    assert_eq!(obstacle(&root, Dialect::OpenAi), "v not strict: null and leaving it out may differ");
}

#[test]
fn what_a_dialect_cannot_say_is_described_and_reported() {
    let schema = object(
        json!({"n": {"type": "integer", "maximum": 5, "description": "Rows."}, "s": {"type": "string", "pattern": "^(?!x)"}}),
        &["n"],
    );
    let strict = schema.translate(Dialect::Anthropic).strict.unwrap();
    assert_eq!(
        strict.schema["properties"]["n"],
        json!({"type": "integer", "description": "Rows. (maximum: 5)"})
    );
    assert_eq!(strict.losses.iter().map(|loss| &*loss.path).collect::<Vec<_>>(), ["n", "s"]);
    assert_eq!((strict.optional, strict.unions), (1, 0));
    assert_eq!(
        obstacle(&object(json!({"tags": {"type": "object"}}), &[]), Dialect::Anthropic),
        "tags not strict: it takes any names"
    );
}

#[test]
fn a_union_at_the_root_becomes_one_object() {
    let branch = |kind: &str, name: &str| json!({"properties": {"kind": {"const": kind}, name: {"type": "string"}}, "required": ["kind", name]});
    let schema =
        compile(json!({"type": "object", "oneOf": [branch("card", "number"), branch("bank", "iban")]}));
    let strict = schema.translate(Dialect::Anthropic).strict.unwrap();
    assert_eq!((&strict.schema["required"], strict.schema.get("oneOf")), (&json!(["kind"]), None));
    assert_eq!(
        strict.note,
        r#"Pass one of these sets of arguments: (kind = "card", number); (kind = "bank", iban)."#
    );
}

#[test]
fn recursion_is_kept_where_the_dialect_has_it() {
    let node = json!({"type": "object", "required": ["below"], "properties": {"below": {"type": "array", "items": {"$ref": "#/$defs/node"}}}});
    let schema = compile(
        json!({"type": "object", "properties": {"top": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}),
    );
    assert_eq!(obstacle(&schema, Dialect::OpenAi), "");
    assert_eq!(obstacle(&schema, Dialect::Anthropic), " not strict: it is recursive");
    assert_eq!(schema.translate(Dialect::Gemini).loose.schema["$defs"]["shape1"].get("required"), None);
}

#[test]
fn odd_names_are_replaced_and_restored() {
    let loose =
        object(json!({"filter[status]": {"type": "string"}}), &[]).translate(Dialect::Anthropic).loose;
    let shown = loose.schema["properties"].as_object().unwrap().keys().next().unwrap();
    assert!(shown.starts_with("filter_status_"));
    assert_eq!(restored(&loose, &json!({shown: "open"})), json!({"filter[status]": "open"}));
    assert_eq!(
        ["a.b", "1st", "fine-1"].map(|name| portable_name(name, |_| false)),
        ["a_b", "_1st", "fine-1"]
    );
    let long = ["a", "b"].map(|end| portable_name(&("x".repeat(70) + end), |_| false));
    assert!(long[0] != long[1] && long[0].len() == 64);
}

#[test]
fn references_that_double_at_each_step_stay_small() {
    let step = |level: usize| {
        let next = json!({"$ref": format!("#/$defs/d{}", level + 1)});
        (format!("d{level}"), json!({"type": "object", "properties": {"a": next, "b": next}}))
    };
    let definitions: Value =
        (0..60).map(step).chain([("d60".to_owned(), json!({"type": "string"}))]).collect();
    let schema = compile(json!({"type": "object", "$ref": "#/$defs/d0", "$defs": definitions}));
    assert!(schema.translate(Dialect::Gemini).loose.schema.to_string().len() < 20_000);
    assert_eq!(obstacle(&schema, Dialect::OpenAi), " not strict: it is nested more than 10 deep");
}

/// A schema of the kinds that tools have, and a value that passes it.
fn typed(rng: &mut Rng, depth: usize) -> (Value, Value) {
    match rng.usize(..if depth == 0 { 4 } else { 9 }) {
        0 => (json!({"type": "string", "maxLength": 3}), json!("x")),
        1 => (json!({"type": "integer", "minimum": 1}), json!(2)),
        2 => (json!({"enum": ["x", 1]}), json!(1)),
        3 => (json!({"type": ["boolean", "null"]}), rng.choice([json!(null), json!(true)]).unwrap()),
        4 => {
            let (items, item) = typed(rng, depth - 1);
            (json!({"type": "array", "items": items}), json!([item]))
        }
        5 | 6 => {
            let [(first, value), (second, _)] = [(); 2].map(|()| typed(rng, depth - 1));
            (json!({"anyOf": if rng.bool() { [first, second] } else { [second, first] }}), value)
        }
        _ => record(rng, depth),
    }
}

fn record(rng: &mut Rng, depth: usize) -> (Value, Value) {
    let (mut schema, mut value, mut required) = (json!({"type": "object"}), json!({}), Vec::new());
    for name in ["a", "b", "c d"].into_iter().take(rng.usize(1..4)) {
        let member;
        (schema["properties"][name], member) = typed(rng, depth - 1);
        let presence = rng.u8(..3);
        required.extend((presence == 0).then_some(name));
        if presence < 2 {
            value[name] = member;
        }
    }
    schema["required"] = required.into();
    (schema, value)
}

/// `value` as a model that follows `schema` would write it, if one could.
fn written(root: &Value, schema: &Value, value: &Value) -> Option<Value> {
    if let Some(reference) = schema["$ref"].as_str() {
        return written(root, root.pointer(reference.trim_start_matches('#'))?, value);
    }
    if let Some(branches) = schema["anyOf"].as_array() {
        return branches.iter().find_map(|branch| written(root, branch, value));
    }
    let value = match (value, schema["properties"].as_object()) {
        (Value::Array(items), _) => {
            items.iter().map(|item| written(root, &schema["items"], item)).collect::<Option<_>>()?
        }
        (Value::Object(members), Some(properties)) => {
            let required = schema["required"].as_array().into_iter().flatten();
            let mut object: Value = required.map(|name| (name.as_str().unwrap(), Value::Null)).collect();
            for (name, member) in members {
                let shown =
                    if properties.contains_key(name) { name.clone() } else { portable_name(name, |_| true) };
                object[&shown] = written(root, properties.get(&shown)?, member)?;
            }
            object
        }
        _ => value.clone(),
    };
    let mut alone = schema.as_object().cloned().unwrap_or_default();
    alone.extend(root.get("$defs").map(|definitions| ("$defs".to_owned(), definitions.clone())));
    Schema::compile(alone.into(), Strictness::AsWritten)
        .unwrap()
        .accepts(&Json::from(&value))
        .then_some(value)
}

#[test]
fn valid_arguments_survive_the_round_trip() {
    let mut strict_ones = 0;
    for seed in 0..400 {
        let (document, value) = record(&mut Rng::with_seed(seed), 3);
        let schema = compile(document);
        for dialect in [Dialect::OpenAi, Dialect::Anthropic, Dialect::Gemini] {
            let translations = schema.translate(dialect);
            strict_ones += usize::from(translations.strict.is_ok());
            for translation in translations.strict.iter().chain([&translations.loose]) {
                let sent = written(&translation.schema, &translation.schema, &value);
                let sent =
                    sent.unwrap_or_else(|| panic!("seed {seed}: {value} is lost in {}", translation.schema));
                assert_eq!(restored(translation, &sent), value, "seed {seed}, {dialect:?}");
            }
        }
    }
    assert!(strict_ones > 500, "{strict_ones}");
}

#[test]
fn any_schema_translates_to_a_valid_one_with_a_plain_root() {
    for seed in 0..500 {
        let Ok(schema) = Schema::compile(generate::document(&mut Rng::with_seed(seed)), Strictness::Closed)
        else {
            continue;
        };
        for dialect in [Dialect::OpenAi, Dialect::Anthropic, Dialect::Gemini] {
            let translations = schema.translate(dialect);
            for Translation { schema, .. } in translations.strict.iter().chain([&translations.loose]) {
                assert!(
                    schema["type"] == "object"
                        && ["anyOf", "oneOf", "allOf", "not"].iter().all(|key| schema.get(key).is_none())
                );
                assert!(
                    Schema::compile(schema.clone(), Strictness::AsWritten).is_ok(),
                    "seed {seed}: {schema}"
                );
            }
        }
    }
}
