//! The places in a value that a schema describes, for reading a schema as a model does.

use std::collections::VecDeque;

use foldhash::HashSet;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;
use stipule_json::Json;

use crate::Schema;
use crate::graph::{Graph, NodeId, OtherNames};

/// One place in a value, with everything that the schema says of it.
pub struct Field<'s> {
    /// As people write it: `edits[].oldText`. Empty for the whole value.
    pub path: String,
    /// The last name on its path.
    pub name: &'s str,
    /// How many steps its path has.
    pub depth: usize,
    /// Whether every object that declares it requires it.
    pub is_required: bool,
    /// Its subschemas, through references and combinators, the outermost first.
    pub parts: Vec<Part<'s>>,
}

/// One subschema.
pub struct Part<'s> {
    /// As it was written.
    pub source: &'s Value,
    graph: &'s Graph,
    id: NodeId,
}

impl<'s> Part<'s> {
    /// Whether it takes `value`.
    pub fn accepts(&self, value: &Value) -> bool {
        self.graph.accepts(self.id, &Json::from(value))
    }

    /// Its `default`, if it forbids that itself.
    pub fn invalid_default(&self) -> Option<&'s Value> {
        self.source.get("default").filter(|_| self.graph.default_of(self.id).is_none())
    }

    /// Whether its `type` names `kind`.
    pub fn has_type(&self, kind: &str) -> bool {
        match self.source.get("type") {
            Some(Value::Array(kinds)) => kinds.iter().any(|listed| listed == kind),
            single => single.is_some_and(|single| single == kind),
        }
    }
}

impl<'s> Field<'s> {
    /// The value of `keyword` in each part that has it.
    pub fn keywords(&self, keyword: &str) -> impl Iterator<Item = &'s Value> {
        self.parts.iter().filter_map(move |part| part.source.get(keyword))
    }

    /// Its outermost description, or nothing.
    pub fn description(&self) -> &'s str {
        self.keywords("description").find_map(Value::as_str).unwrap_or_default().trim()
    }

    /// The values that its `enum` and `const` keywords list.
    pub fn choices(&self) -> impl Iterator<Item = &'s Value> {
        self.keywords("enum").filter_map(Value::as_array).flatten().chain(self.keywords("const"))
    }

    fn children(&self, graph: &'s Graph) -> IndexMap<Child<'s>, Vec<(NodeId, bool)>> {
        let mut children: IndexMap<_, Vec<_>> = IndexMap::new();
        for node in self.parts.iter().map(|part| &graph[part.id]) {
            for (name, &id) in &node.properties {
                children.entry(Child::Member(name)).or_default().push((id, node.required.contains(name)));
            }
            for id in node.prefix_items.iter().copied().chain(node.items) {
                children.entry(Child::Item).or_default().push((id, false));
            }
            let other = if let OtherNames::Allowed(other) = node.other_names { other } else { None };
            for id in node.patterns.iter().map(|(_, id)| *id).chain(other) {
                children.entry(Child::AnyMember).or_default().push((id, false));
            }
        }
        children
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Child<'s> {
    Member(&'s str),
    AnyMember,
    Item,
}

impl Schema {
    /// Every field, the whole value first and shallow ones before deep ones. A subschema that several
    /// paths lead to is listed under the shortest, so a recursive schema ends.
    pub fn fields(&self) -> Vec<Field<'_>> {
        let graph = &self.graph;
        let parts = |heads: &[(NodeId, bool)]| {
            let ids: IndexSet<NodeId> = heads.iter().flat_map(|(head, _)| graph.in_place(*head)).collect();
            ids.into_iter().map(|id| Part { source: graph.source(id), graph, id }).collect()
        };
        let root = parts(&[(NodeId::ROOT, true)]);
        let mut waiting = VecDeque::from([Field {
            path: String::new(),
            name: "",
            depth: 0,
            is_required: true,
            parts: root,
        }]);
        let (mut fields, mut seen) = (Vec::new(), HashSet::default());
        while let Some(field) = waiting.pop_front() {
            for (child, heads) in field.children(graph) {
                if heads.iter().filter(|(head, _)| seen.insert(*head)).count() == 0 {
                    continue;
                }
                let (path, name) = match child {
                    Child::Member(name) if field.depth == 0 => (name.to_owned(), name),
                    Child::Member(name) => (format!("{}.{name}", field.path), name),
                    Child::AnyMember => (format!("{}.*", field.path), field.name),
                    Child::Item => (format!("{}[]", field.path), field.name),
                };
                let is_required = heads.iter().all(|(_, is_required)| *is_required);
                waiting.push_back(Field {
                    path,
                    name,
                    depth: field.depth + 1,
                    is_required,
                    parts: parts(&heads),
                });
            }
            fields.push(field);
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{Schema, Strictness};

    #[test]
    fn references_are_followed_and_recursion_ends() {
        let children = json!({"items": {"$ref": "#/$defs/node"}});
        let node = json!({"description": "A node.", "properties": {"children": children}});
        let document = json!({"properties": {"tree": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}});
        let schema = Schema::compile(document, Strictness::Closed).unwrap();
        let fields = schema.fields();
        let paths: Vec<_> = fields.iter().map(|field| field.path.as_str()).collect();
        assert_eq!(paths, ["", "tree", "tree.children", "tree.children[]"]);
        assert_eq!(fields[1].description(), "A node.");
    }
}
