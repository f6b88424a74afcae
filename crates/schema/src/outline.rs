//! What a schema tells a reader about each place in a value.

use indexmap::IndexMap;
use serde_json::Value;
use stipule_json::pointer;

use crate::Schema;
use crate::graph::{Graph, NodeId, OtherNames};

/// Shared definitions can multiply the places beyond any use.
const MAX_FIELDS: usize = 5_000;

/// What all the subschemas for one place say of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary<'s> {
    /// The different descriptions that it has, such as one in each branch of a union.
    pub descriptions: Vec<&'s str>,
    /// The first default that it has.
    pub default: Option<&'s Value>,
    /// The names of the types that it may have, other than null.
    pub types: Vec<&'static str>,

    /// Whether some subschema requires it.
    pub is_required: bool,
    /// Whether it is marked `deprecated`.
    pub is_deprecated: bool,
}

impl Schema {
    /// The places that the schema declares, by JSON Pointer, with `*` for any item or other name.
    pub fn outline(&self) -> IndexMap<String, Summary<'_>> {
        let mut outline =
            Outline { graph: &self.graph, fields: IndexMap::new(), above: Vec::new(), visits: 0 };
        outline.visit(NodeId::ROOT, "", false);
        outline.fields
    }
}

struct Outline<'s> {
    graph: &'s Graph,
    fields: IndexMap<String, Summary<'s>>,
    above: Vec<NodeId>,
    visits: usize,
}

impl Outline<'_> {
    fn visit(&mut self, head: NodeId, path: &str, is_required: bool) {
        let graph = self.graph;
        self.visits += 1;
        if self.visits > MAX_FIELDS {
            return;
        }
        let mut parts = graph.in_place(head);
        let field = self.fields.entry(path.to_owned()).or_default();
        field.is_required |= is_required;

        let types = graph[head].types.iter().map(|kind| kind.as_str());
        field
            .types
            .extend(types.filter(|kind| *kind != "null" && !field.types.contains(kind)).collect::<Vec<_>>());
        for source in parts.iter().map(|&id| graph.source(id)) {
            let description = source.get("description").and_then(Value::as_str);
            field.descriptions.extend(description.filter(|text| !field.descriptions.contains(text)));
            field.default = field.default.or(source.get("default"));
            field.is_deprecated |= source.get("deprecated").is_some_and(|flag| *flag == true);
        }

        // A recursive schema is described once.
        parts.retain(|id| !self.above.contains(id));
        let depth = self.above.len();
        self.above.extend(&parts);
        for node in parts.iter().map(|&id| &graph[id]) {
            for (name, &id) in &node.properties {
                let is_required = parts.iter().any(|&id| graph[id].required.contains(name));
                self.visit(id, &pointer::child(path, name), is_required);
            }
            for (index, &id) in node.prefix_items.iter().enumerate() {
                self.visit(id, &pointer::child(path, index), false);
            }
            let others = if let OtherNames::Allowed(others) = node.other_names { others } else { None };
            for id in node.items.into_iter().chain(others) {
                self.visit(id, &pointer::child(path, "*"), false);
            }
        }
        self.above.truncate(depth);
    }
}
