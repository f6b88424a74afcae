//! A contract's changes to a tool's top-level arguments.

use serde_json::{Map, Value, json};

use crate::Schema;
use crate::graph::NodeId;

/// One change to an argument.
#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    /// Applies a JSON Merge Patch to its schema. An argument that is not there is added, and is
    /// required unless it has a default.
    Patch(&'a str, &'a Value),
    /// Adds an optional argument.
    Offer(&'a str, &'a Value),
    /// Makes it required.
    Require(&'a str),
    /// Takes it out.
    Remove(&'a str),
    /// Lets the second name do instead wherever the first is required.
    StandIn(&'a str, &'a str),
}

impl Schema {
    /// The document with `edits` made wherever it declares those arguments: at the root, behind
    /// references, or in the branches of a union.
    pub fn edited(&self, edits: &[Edit<'_>]) -> Value {
        let graph = &self.graph;
        let parts = graph.in_place(NodeId::ROOT);
        let mut document = graph.document.clone();
        for &edit in edits {
            let (Edit::Patch(name, _)
            | Edit::Offer(name, _)
            | Edit::Require(name)
            | Edit::Remove(name)
            | Edit::StandIn(name, _)) = edit;
            let is_known = parts.iter().any(|&id| graph[id].names().any(|known| known == name));
            let root = self.effective_root();
            for &id in &parts {
                let Some(Value::Object(schema)) = document.pointer_mut(&graph[id].pointer) else { continue };
                let declares = graph[id].properties.contains_key(name);
                match edit {
                    Edit::Require(_)
                        if declares && !graph[id].required.iter().any(|required| required == name) =>
                    {
                        require(schema, name)
                    }
                    Edit::Remove(_) => remove(schema, name),
                    Edit::StandIn(_, other) => require_either(schema, name, other),
                    Edit::Patch(_, patch) | Edit::Offer(_, patch) if declares || id == root => {
                        let property = property(schema, name);
                        property.into_iter().for_each(|property| merge_patch(property, patch));
                        if !is_known && matches!(edit, Edit::Patch(..)) && patch.get("default").is_none() {
                            require(schema, name);
                        }
                    }
                    // A branch that forbids other names has to hear of the new one.
                    _ if !is_known && schema.get("additionalProperties").is_some() => {
                        _ = property(schema, name)
                    }
                    _ => {}
                }
            }
        }
        document
    }

    /// The root, or what it refers to in a draft where a `$ref` replaces its siblings.
    fn effective_root(&self) -> NodeId {
        let graph = &self.graph;
        let counts =
            |&id: &NodeId| !graph.dialect.ignores_ref_siblings() || graph.source(id).get("$ref").is_none();
        graph.in_place(NodeId::ROOT).into_iter().find(counts).unwrap_or(NodeId::ROOT)
    }
}

fn property<'a>(schema: &'a mut Map<String, Value>, name: &str) -> Option<&'a mut Value> {
    Some(
        schema
            .entry("properties")
            .or_insert_with(|| json!({}))
            .as_object_mut()?
            .entry(name)
            .or_insert_with(|| json!({})),
    )
}

fn require(schema: &mut Map<String, Value>, name: &str) {
    if let Value::Array(required) = schema.entry("required").or_insert_with(|| json!([])) {
        required.push(name.into());
    }
}

fn require_either(schema: &mut Map<String, Value>, name: &str, other: &str) {
    let Some(Value::Array(required)) = schema.get_mut("required") else { return };
    let Some(index) = required.iter().position(|required| required == name) else { return };
    required.remove(index);
    if required.is_empty() {
        schema.shift_remove("required");
    }
    if let Value::Array(all) = schema.entry("allOf").or_insert_with(|| json!([])) {
        all.push(json!({"anyOf": [{"required": [name]}, {"required": [other]}]}));
    }
}

fn remove(schema: &mut Map<String, Value>, name: &str) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.shift_remove(name);
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|required| required != name);
        if required.is_empty() {
            schema.shift_remove("required");
        }
    }
}

/// RFC 7396, keeping the order of members.
fn merge_patch(target: &mut Value, patch: &Value) {
    let (Value::Object(members), Value::Object(changes)) = (&mut *target, patch) else {
        *target = if patch.is_object() { json!({}) } else { patch.clone() };
        return patch.as_object().into_iter().for_each(|_| merge_patch(target, patch));
    };
    for (name, change) in changes {
        if change.is_null() {
            members.shift_remove(name);
        } else {
            merge_patch(members.entry(name).or_insert(Value::Null), change);
        }
    }
}
