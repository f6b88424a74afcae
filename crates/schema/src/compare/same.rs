//! Whether two subschemas say the same thing, whatever their wording and the names of their definitions.

use foldhash::HashSet;
use jsonschema::Draft;
use serde_json::Value;

use crate::graph::{Applied, Graph, NodeId, OtherNames, has_reference};

/// Keywords whose subschemas are in the graph, and are compared there.
const IN_GRAPH: [&str; 13] = [
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "contains",
    "items",
    "prefixItems",
    "additionalItems",
    "properties",
    "patternProperties",
    "additionalProperties",
];

pub(super) struct Likeness<'s> {
    old: &'s Graph,
    new: &'s Graph,
    assumed: HashSet<(NodeId, NodeId)>,
}

impl<'s> Likeness<'s> {
    pub fn new(old: &'s Graph, new: &'s Graph) -> Self {
        Self { old, new, assumed: HashSet::default() }
    }

    pub fn nodes(mut self, old: NodeId, new: NodeId) -> bool {
        self.all(vec![(old, new)])
    }

    /// Whether both subschemas have this keyword, to the same effect.
    pub fn keyword(mut self, old: NodeId, new: NodeId, keyword: &str) -> bool {
        self.pairs_under(old, new, keyword).is_some_and(|pairs| self.all(pairs))
    }

    fn all(&mut self, mut pending: Vec<(NodeId, NodeId)>) -> bool {
        while let Some((old, new)) = pending.pop() {
            if !self.assumed.insert((old, new)) {
                continue;
            }
            let (ours, theirs) = (self.old, self.new);
            if ours[old].types != theirs[new].types
                || ours.defaults_to_null(old) != theirs.defaults_to_null(new)
                || ours.is_opaque(old)
                || theirs.is_opaque(new)
                || ours.assertions(old).count() != theirs.assertions(new).count()
            {
                return false;
            }
            for (keyword, _) in theirs.assertions(new) {
                let Some(pairs) = self.pairs_under(old, new, keyword) else { return false };
                pending.extend(pairs);
            }
        }
        true
    }

    /// The subschemas that must be alike for a keyword to be, or `None` if it differs already.
    fn pairs_under(&self, old: NodeId, new: NodeId, keyword: &str) -> Option<Vec<(NodeId, NodeId)>> {
        let (_, ours) = self.old.assertions(old).find(|(name, _)| *name == keyword)?;
        let theirs = self.new.source(new).get(keyword)?;
        if !self.means_the_same(keyword, theirs) {
            return None;
        }
        if !IN_GRAPH.contains(&keyword) {
            return (is_equal(keyword, ours, theirs) && !has_reference(ours)).then(Vec::new);
        }
        let (ours, theirs) = (subschemas(self.old, old, keyword), subschemas(self.new, new, keyword));
        let is_aligned = ours.iter().map(|(label, _)| label).eq(theirs.iter().map(|(label, _)| label));
        is_aligned.then(|| ours.iter().zip(&theirs).map(|(old, new)| (old.1, new.1)).collect())
    }

    fn means_the_same(&self, keyword: &str, value: &Value) -> bool {
        let dialects = [self.old.dialect, self.new.dialect];
        let [old, new] = dialects.map(|dialect| dialect.draft);
        if keyword == "format"
            && (old != new || self.old.dialect.checks_formats != self.new.dialect.checks_formats)
        {
            return self.old.checks_format(value) == self.new.checks_format(value);
        }
        old == new
            || [old, new].iter().all(|draft| *draft != Draft::Draft4 && draft.is_known_keyword(keyword))
                && !keyword.starts_with("content")
    }
}

fn is_equal(keyword: &str, ours: &Value, theirs: &Value) -> bool {
    match (keyword, ours, theirs) {
        ("required" | "type", Value::Array(ours), Value::Array(theirs)) => {
            ours.iter().all(|name| theirs.contains(name)) && theirs.iter().all(|name| ours.contains(name))
        }
        _ => ours == theirs,
    }
}

/// The subschemas that a keyword brings in, each with its role, in an order that keys cannot change.
fn subschemas(graph: &Graph, id: NodeId, keyword: &str) -> Vec<(String, NodeId)> {
    let node = &graph[id];
    let is_under = |child: &NodeId, keyword: &str| {
        let rest = graph[*child].pointer.strip_prefix(&node.pointer).and_then(|rest| rest.strip_prefix('/'));
        rest.is_some_and(|rest| rest.split('/').next() == Some(keyword))
    };
    let applied = || node.applied.iter().flat_map(Applied::targets);
    let mut found: Vec<(String, NodeId)> = match keyword {
        // A reference may lead anywhere, so it is paired by its position among the members of `allOf`.
        "$ref" | "allOf" => {
            let always = node.applied.iter().filter(|one| matches!(one, Applied::Always(_)));
            return always.flat_map(Applied::targets).map(|target| (String::new(), target)).collect();
        }
        "additionalProperties" => {
            let OtherNames::Allowed(Some(other)) = node.other_names else { return Vec::new() };
            return vec![(String::new(), other)];
        }
        _ => {
            let keywords = if keyword == "if" { &["if", "then", "else"][..] } else { &[keyword] };
            let children = graph.parts(id).chain(applied()).chain(node.probes.iter().copied());
            let own = children.filter(|child| keywords.iter().any(|keyword| is_under(child, keyword)));
            let role =
                |child: NodeId| graph[child].pointer.get(node.pointer.len()..).unwrap_or_default().to_owned();
            own.map(|child| (role(child), child)).collect()
        }
    };
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found
}
