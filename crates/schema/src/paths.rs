//! Which paths into a value a schema provides for.

use indexmap::IndexSet;

use crate::graph::{NodeId, OtherNames};
use crate::{Schema, Strictness};

/// One step into a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// A member of an object.
    Member(String),
    /// Every item of an array.
    Items,
}

impl Schema {
    /// The first name on `path` that the schema has no place for, with the names that it has there.
    /// A path into a free-form value is never wrong.
    pub fn dead_end<'p>(&self, path: &'p [Step]) -> Option<(&'p str, Vec<&str>)> {
        let graph = &self.graph;
        let mut heads = vec![NodeId::ROOT];
        for (depth, step) in path.iter().enumerate() {
            let parts: IndexSet<NodeId> = heads.drain(..).flat_map(|head| graph.in_place(head)).collect();
            let nodes = || parts.iter().map(|&id| &graph[id]);
            let Step::Member(name) = step else {
                heads.extend(nodes().flat_map(|node| node.prefix_items.iter().copied().chain(node.items)));
                continue;
            };
            let names: IndexSet<&str> = nodes().flat_map(|node| node.names()).collect();
            let open = match depth {
                0 if self.strictness != Strictness::AsWritten => self.takes_any_name(),
                _ => {
                    names.is_empty() || nodes().any(|node| matches!(node.other_names, OtherNames::Allowed(_)))
                }
            };
            if !open && !nodes().any(|node| node.knows(name)) {
                return Some((name, names.into_iter().collect()));
            }
            nodes().for_each(|node| node.member(name, |id| heads.push(id)));
        }
        None
    }
}
