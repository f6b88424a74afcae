//! Random schemas and values over a few names, so that they often meet.

use fastrand::Rng;
use serde_json::{Value, json};

const NAMES: [&str; 4] = ["a", "b", "c", "properties"];

pub fn value(rng: &mut Rng, depth: usize) -> Value {
    match rng.usize(..if depth == 0 { 4 } else { 10 }) {
        0 => Value::Null,
        1 => rng.i32(0..4).into(),
        2 => rng.choice(["x", "y", ""]).into(),
        3 => json!({}),
        4 => (0..rng.usize(..3)).map(|_| value(rng, depth - 1)).collect(),
        _ => object(rng, depth),
    }
}

pub fn object(rng: &mut Rng, depth: usize) -> Value {
    let names: Vec<_> = NAMES.into_iter().filter(|_| rng.u8(..3) == 0).collect();
    names.into_iter().map(|name| (name, value(rng, depth - 1))).collect()
}

pub fn document(rng: &mut Rng) -> Value {
    let mut root = schema(rng, 3, true);
    root["type"] = "object".into();
    root["$defs"] = json!({"shared": schema(rng, 2, false)});
    if rng.u8(..4) == 0 {
        root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    }
    root
}

fn schema(rng: &mut Rng, depth: usize, refer: bool) -> Value {
    let mut schema = json!({});
    for _ in 0..rng.usize(1..4) {
        let below = |rng: &mut Rng| self::schema(rng, depth - 1, refer);
        let name = rng.choice(NAMES).unwrap();
        match rng.usize(..if depth == 0 { 7 } else { 22 }) {
            0 => schema["type"] = rng.choice(["object", "object", "array", "string", "integer"]).into(),
            1 => schema["required"] = json!([name]),
            2 if refer => schema["$ref"] = "#/$defs/shared".into(),
            3 => schema["additionalProperties"] = rng.bool().into(),
            4 if rng.bool() => schema["enum"] = json!([value(rng, 0), "x"]),
            5 => {
                schema[rng.choice(["minimum", "maximum", "minLength", "maxItems"]).unwrap()] =
                    rng.u8(..3).into()
            }
            2 | 4 | 6 => schema["properties"][name] = json!({}),
            7..12 => schema["properties"][name] = below(rng),
            12..16 => {
                schema[rng.choice(["allOf", "anyOf", "oneOf"]).unwrap()] = json!([below(rng), below(rng)])
            }
            16 => schema["not"] = below(rng),
            17 => (schema["if"], schema["then"]) = (below(rng), below(rng)),
            18 => schema["items"] = below(rng),
            19 => schema["additionalProperties"] = below(rng),
            20 => schema["patternProperties"] = json!({"^[ab]$": below(rng)}),
            _ => schema["unevaluatedProperties"] = rng.bool().into(),
        }
    }
    schema
}
