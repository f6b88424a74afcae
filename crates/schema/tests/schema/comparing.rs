use fastrand::Rng;
use serde_json::{Value, json};
use stipule_schema::{Cause, Narrowing, Schema, Strictness};

use crate::{compile, generate};

fn of_argument(schema: &Value) -> Value {
    json!({"type": "object", "properties": {"a": schema}})
}

/// Also checks each witness against both schemas.
fn narrowings(old: &Schema, new: &Schema) -> Vec<Narrowing> {
    let narrowings = old.narrowings(new);
    for Narrowing { cause, witness, .. } in &narrowings {
        let Some(witness) = witness else { continue };
        let passes = |schema: &Schema| match cause {
            Cause::DroppedNull => schema.accepts(&witness.into()),
            _ => schema.lets_through(witness),
        };
        assert!(passes(old) && !passes(new), "{witness}");
    }
    narrowings
}

fn broken_paths(old: Value, new: Value) -> Vec<String> {
    let found = narrowings(&compile(old.clone()), &compile(new.clone()));
    assert!(found.iter().all(|narrowing| narrowing.witness.is_some()), "{old} to {new}: {found:?}");
    found.into_iter().map(|narrowing| narrowing.path).collect()
}

fn tagged(tag: &str, name: &str, kind: &str) -> Value {
    json!({"type": "object", "properties": {"tag": {"const": tag}, name: {"type": kind}}, "required": ["tag"]})
}

#[test]
fn widening_is_proved_and_narrowing_is_witnessed() {
    let text = |more: Value| json!({"type": "string", "allOf": [more]});
    let narrow_and_wide = [
        (json!({"type": "integer"}), json!({"type": "number"})),
        (json!({"type": "string"}), json!({"anyOf": [{"type": "string"}, {"type": "null"}]})),
        (json!({"enum": ["p"]}), json!({"enum": ["p", "q"]})),
        (json!({"enum": ["p", "x"]}), json!({"type": "string"})),
        (json!({"type": "integer", "exclusiveMinimum": 9}), json!({"type": "integer", "minimum": 9})),
        (json!({"type": "number", "exclusiveMaximum": 0.25}), json!({"type": "number", "maximum": 0.25})),
        (json!({"type": "integer", "maximum": 9_007_199_254_740_991_u64}), json!({"type": "integer"})),
        (json!({"type": "integer", "multipleOf": 10}), json!({"type": "integer", "multipleOf": 5})),
        (
            json!({"type": "integer", "minimum": 0, "maximum": 9}),
            json!({"anyOf": [{"type": "integer", "minimum": 0, "maximum": 4}, {"type": "integer", "minimum": 5}]}),
        ),
        (text(json!({"maxLength": 5000})), text(json!({"maxLength": 6000}))),
        (text(json!({"format": "uuid"})), text(json!({}))),
        (
            text(json!({"pattern": "^(?!-)[A-Z]{2,}-\\d+$", "maxLength": 40})),
            text(json!({"pattern": "^(?!-)[A-Z]{2,}-\\d+$"})),
        ),
        (text(json!({"pattern": "^a{1,50}$"})), text(json!({"pattern": "^[ab]+$"}))),
        (text(json!({"pattern": "^a{1,50}$"})), text(json!({"pattern": "^a+$"}))),
        (text(json!({"not": {"const": "root"}})), text(json!({}))),
        (json!({"type": "array", "maxItems": 100}), json!({"type": "array"})),
        (json!({"type": "array", "uniqueItems": true}), json!({"type": "array"})),
        (json!({"type": "array", "contains": {"const": 1}}), json!({"type": "array"})),
        (json!({"type": "array", "prefixItems": [{}, {"type": "string"}]}), json!({"type": "array"})),
        (json!({"type": "object", "additionalProperties": {"type": "string"}}), json!({"type": "object"})),
        (
            json!({"type": "object", "patternProperties": {"^x-": {"type": "string"}}}),
            json!({"type": "object"}),
        ),
        (json!({"type": "object", "propertyNames": {"maxLength": 3}}), json!({"type": "object"})),
        (json!({"type": "object", "maxProperties": 20}), json!({"type": "object"})),
        (json!({"type": "object", "properties": {"b": {}}}), json!({"type": "object"})),
        (
            json!({"properties": {"b": {}, "c": {}}, "dependentRequired": {"b": ["c"]}}),
            json!({"properties": {"b": {}, "c": {}}}),
        ),
        (
            json!({"properties": {"b": {}, "c": {}}, "if": {"required": ["b"]}, "then": {"required": ["c"]}}),
            json!({"properties": {"b": {}, "c": {}}}),
        ),
        (
            json!({"oneOf": [tagged("p", "b", "integer"), tagged("q", "c", "integer")]}),
            json!({"oneOf": [tagged("q", "c", "number"), tagged("p", "b", "integer")]}),
        ),
        (json!({"type": "string"}), json!({"type": "string", "default": null})),
    ];
    for (narrow, wide) in narrow_and_wide {
        assert_eq!(broken_paths(of_argument(&narrow), of_argument(&wide)), [""; 0], "{narrow} to {wide}");
        let paths = broken_paths(of_argument(&wide), of_argument(&narrow));
        assert!(!paths.is_empty() && paths.iter().all(|path| path.starts_with("/a")), "{wide}: {paths:?}");
    }
}

#[test]
fn different_spellings_of_one_schema_are_proved_both_ways() {
    for (one, other) in [
        (json!({"type": "integer", "exclusiveMinimum": 0}), json!({"type": "integer", "minimum": 1})),
        (json!({"type": "boolean"}), json!({"enum": [false, true]})),
        (json!({"type": "string"}), json!({"type": "string", "format": "binary"})),
        (json!({"properties": {"b": {}}}), json!({"properties": {"b": {}}, "additionalProperties": false})),
        (
            json!({"properties": {"b": {}}}),
            json!({"allOf": [{"properties": {"b": {}}}], "unevaluatedProperties": false}),
        ),
    ] {
        assert_eq!(broken_paths(of_argument(&one), of_argument(&other)), [""; 0], "{one} to {other}");
        assert_eq!(broken_paths(of_argument(&other), of_argument(&one)), [""; 0], "{other} to {one}");
    }
}

#[test]
fn a_new_argument_breaks_only_a_schema_that_took_any_name() {
    let new =
        json!({"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": true});
    assert_eq!(broken_paths(json!({"type": "object"}), new.clone()), [""; 0]);
    assert_eq!(broken_paths(json!({"type": "object", "additionalProperties": true}), new), ["/a"]);
}

#[test]
fn a_new_branch_that_overlaps_another_breaks_one_of() {
    let branch = |name: &str| json!({"type": "object", "required": [name], "additionalProperties": true});
    let both = json!({"oneOf": [branch("b"), branch("c")]});
    assert_eq!(broken_paths(of_argument(&branch("b")), of_argument(&both)), ["/a"]);
    assert_eq!(
        broken_paths(of_argument(&json!({"type": "object", "required": ["b"]})), of_argument(&both)),
        [""; 0]
    );
}

#[test]
fn recursive_schemas_are_compared() {
    let tree = |name: &str, leaf: &str| {
        let node = json!({"$ref": format!("#/$defs/{name}")});
        let properties = json!({"leaf": {"type": leaf}, "children": {"type": "array", "items": node}});
        json!({"type": "object", "properties": {"a": node}, "$defs": {name: {"type": "object", "properties": properties}}})
    };
    assert_eq!(broken_paths(tree("old", "integer"), tree("new", "number")), [""; 0]);
    assert!(broken_paths(tree("old", "number"), tree("new", "integer")).contains(&"/a/leaf".to_owned()));
}

#[test]
fn what_is_neither_proved_nor_witnessed_is_undecided() {
    let [old, new] =
        ["^[0-9]+$", "^(?!x)[0-9]+$"].map(|pattern| compile(of_argument(&json!({"pattern": pattern}))));
    let found = narrowings(&old, &new);
    assert_eq!((found.len(), &found[0].witness), (1, &None));
}

/// Changes one subschema a little, as a release would.
fn mutate(rng: &mut Rng, schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    let name = rng.choice(keywords.keys().cloned().collect::<Vec<_>>()).unwrap_or_default();
    let below = match keywords.get_mut(&name) {
        Some(Value::Array(all)) if name.ends_with("Of") => rng.choice(all),
        Some(Value::Object(all)) if ["properties", "patternProperties", "$defs"].contains(&name.as_str()) => {
            rng.choice(all.values_mut())
        }
        other => other.filter(|value| value.is_object()),
    };
    match (below, rng.u8(..8)) {
        (Some(below), 0..5) => mutate(rng, below),
        (_, 0 | 1 | 5) => _ = keywords.shift_remove(&name),
        (_, 2 | 6) => _ = keywords.insert("default".into(), Value::Null),
        _ => {
            let donor = generate::document(rng);
            let (keyword, value) = rng.choice(donor.as_object().unwrap()).unwrap();
            keywords.insert(keyword.clone(), value.clone());
        }
    }
}

#[test]
fn nothing_proved_compatible_has_a_counterexample() {
    let pairs = std::env::var("STIPULE_TEST_PAIRS").map_or(200, |pairs| pairs.parse().unwrap());
    let (mut proved, mut witnessed, mut undecided, mut tried) = (0, 0, 0, 0);
    for seed in 0..pairs {
        let rng = &mut Rng::with_seed(seed);
        let mut documents = [generate::document(rng), Value::Null];
        (0..rng.u8(..4)).for_each(|_| mutate(rng, &mut documents[0]));
        documents[1] = documents[0].clone();
        (0..rng.u8(1..3)).for_each(|_| mutate(rng, &mut documents[1]));
        rng.shuffle(&mut documents);
        let strictness = if seed % 4 == 0 { Strictness::AsWritten } else { Strictness::Closed };
        let [Ok(old), Ok(new)] = documents.map(|document| Schema::compile(document, strictness)) else {
            continue;
        };
        let found = narrowings(&old, &new);
        if found.iter().any(|narrowing| narrowing.witness.is_some()) {
            witnessed += 1;
        } else if !found.is_empty() {
            undecided += 1;
        } else if old.document() != new.document() {
            proved += 1;
            for value in (0..200).map(|_| generate::object(rng, 3)).filter(|value| old.lets_through(value)) {
                tried += 1;
                assert!(
                    new.lets_through(&value),
                    "seed {seed}: {value}\n{}\n{}",
                    old.document(),
                    new.document()
                );
            }
        }
    }
    println!("{proved} proved and tried on {tried} values, {witnessed} witnessed, {undecided} undecided");
    assert!(
        proved > pairs / 5 && witnessed > pairs / 10 && tried > pairs * 5,
        "too few pairs were put to the test"
    );
}

#[test]
fn a_null_that_passes_only_by_being_dropped_is_a_narrowing_of_its_own() {
    let taking = |argument| compile(json!({"type": "object", "properties": {"a": argument}}));
    let nullable = taking(json!({"type": ["string", "null"]}));
    let dropping = taking(json!({"type": "string", "default": null}));
    let expected =
        Narrowing { path: "/a".into(), cause: Cause::DroppedNull, witness: Some(json!({"a": null})) };
    assert_eq!(narrowings(&nullable, &dropping), [expected]);
    assert_eq!(narrowings(&dropping, &nullable), []);
}
