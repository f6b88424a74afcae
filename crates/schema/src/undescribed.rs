use jsonschema::Draft;
use serde_json::Value;

/// `schema` with no `description` keyword. A property of that name, and data that has one, stay.
pub fn without_descriptions(schema: &Value) -> Value {
    let (mut stripped, mut pending) = (schema.clone(), vec![(schema, String::new())]);
    while let Some((subschema, at)) = pending.pop() {
        if let Some(Value::Object(keywords)) = stripped.pointer_mut(&at) {
            keywords.shift_remove("description");
        }
        // Servers mix the keywords of old and new drafts, whichever they declare.
        let below = [Draft::Draft7, Draft::Draft202012]
            .into_iter()
            .flat_map(|draft| draft.subresource_locations(subschema));
        let below: indexmap::IndexMap<_, _> =
            below.map(|(inner, location)| ([&*at, &location].concat(), inner)).collect();
        pending.extend(below.into_iter().map(|(at, inner)| (inner, at)));
    }
    stripped
}
