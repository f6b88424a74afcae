//! The closed schema that a model is shown.
//!
//! Unknown names are refused by [`crate::unknown`], whatever is written here. This writes
//! `additionalProperties: false` wherever one subschema can state that rule exactly, and leaves
//! alone a subschema for which it would refuse a valid call or admit an invalid one.

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use jsonschema::JsonType;
use serde_json::{Value, json};
use stipule_json::Json;

use crate::Strictness;
use crate::graph::{Applied, Graph, Node, NodeId, OtherNames};
use crate::nearest_branch::literals;

pub(crate) fn closed(graph: &Graph, strictness: Strictness) -> Value {
    let mut survey =
        Survey { graph, marks: HashMap::default(), seen: HashSet::default(), pending: Vec::new() };
    survey.run(strictness);

    let mut document = graph.document.clone();
    for id in graph.ids() {
        let bad_default = graph[id].has_default && graph.default_of(id).is_none();
        let names = survey.marks.remove(&id).flatten();
        if names.is_none() && !bad_default {
            continue;
        }
        let Some(Value::Object(schema)) = document.pointer_mut(&graph[id].pointer) else { continue };
        if bad_default {
            schema.shift_remove("default");
        }
        for name in names.iter().flatten().filter(|name| !graph[id].properties.contains_key(**name)) {
            // A name that was allowed as an additional property keeps that schema.
            let stub = schema.get("additionalProperties").filter(|other| other.is_object()).cloned();
            if let Value::Object(properties) = schema.entry("properties").or_insert_with(|| json!({})) {
                properties.insert((*name).to_owned(), stub.unwrap_or_else(|| json!({})));
            }
        }
        if names.is_some() {
            schema.insert("additionalProperties".to_owned(), false.into());
        }
    }
    document
}

struct Survey<'g> {
    graph: &'g Graph,
    /// The names to close a subschema on, or `None` once any use of it rules closing out.
    marks: HashMap<NodeId, Option<IndexSet<&'g str>>>,
    seen: HashSet<NodeId>,
    pending: Vec<NodeId>,
}

impl<'g> Survey<'g> {
    fn run(&mut self, strictness: Strictness) {
        let graph = self.graph;
        self.place(NodeId::ROOT, Some(strictness));
        while let Some(head) = self.pending.pop() {
            self.place(head, None);
        }
        let mut frozen = HashSet::default();
        for id in graph.ids() {
            // Narrowing a probe, or one of two overlapping `oneOf` branches, can widen the whole.
            let overlapping = graph[id].applied.iter().filter_map(|applied| match applied {
                Applied::Union { branches, exactly_one: true } if !disjoint(graph, branches) => {
                    Some(branches)
                }
                _ => None,
            });
            self.freeze(overlapping.flatten().chain(&graph[id].probes).copied().collect(), &mut frozen);
        }
    }

    /// Surveys the object that `head` describes. `root` is given for the arguments themselves.
    fn place(&mut self, head: NodeId, root: Option<Strictness>) {
        let graph = self.graph;
        let parts = graph.in_place(head);
        let names: IndexSet<&str> = parts.iter().flat_map(|&id| graph[id].names()).collect();
        let invites = |&id: &NodeId| matches!(graph[id].other_names, OtherNames::Allowed(_));
        let open = match root {
            Some(Strictness::ClosedRoot) => false,
            Some(_) => parts.iter().any(invites),
            None => parts.iter().any(invites) || may_be_unnamed(graph, head),
        };
        let holder = if root.is_some() && !self.is_bare_reference(head) { head } else { holder(graph, head) };
        let expressible = graph[holder].other_names != OtherNames::Forbidden
            && !self.is_bare_reference(holder)
            && parts.iter().all(|&id| {
                (id == holder || graph[id].patterns.is_empty())
                    && graph.source(id).get("unevaluatedProperties").is_none()
            });
        for &id in &parts {
            let mark = (id == holder && !open && expressible).then(|| names.clone());
            let agreed = self.marks.entry(id).or_insert_with(|| mark.clone());
            if *agreed != mark {
                *agreed = None;
            }
        }
        self.descend(&parts);
    }

    fn descend(&mut self, parts: &[NodeId]) {
        let graph = self.graph;
        let mut by_step: HashMap<Option<&str>, IndexSet<NodeId>> = HashMap::default();
        for node in parts.iter().map(|&id| &graph[id]) {
            for (name, &child) in &node.properties {
                by_step.entry(Some(name)).or_default().insert(child);
            }
        }
        // Schemas that are not tied to one name can meet any sibling's, so they are only surveyed alone.
        let with_children = parts.iter().filter(|&&id| children(&graph[id]).next().is_some()).count();
        for node in parts.iter().map(|&id| &graph[id]) {
            let overlaps =
                !node.patterns.is_empty() || (with_children > 1 && unnamed_children(node).next().is_some());
            if overlaps {
                return self.freeze(
                    parts.iter().flat_map(|&id| children(&graph[id])).collect(),
                    &mut HashSet::default(),
                );
            }
            self.pending.extend(unnamed_children(node).filter(|&child| self.seen.insert(child)));
        }
        for heads in by_step.into_values() {
            let targets: IndexSet<NodeId> = heads.iter().map(|&head| holder(graph, head)).collect();
            if targets.len() == 1 {
                self.pending.extend(heads.into_iter().filter(|&head| self.seen.insert(head)));
            } else {
                self.freeze(heads.into_iter().collect(), &mut HashSet::default());
            }
        }
    }

    /// Rules out closing these subschemas, and all that they reach.
    fn freeze(&mut self, mut pending: Vec<NodeId>, frozen: &mut HashSet<NodeId>) {
        while let Some(id) = pending.pop() {
            if frozen.insert(id) {
                self.marks.insert(id, None);
                let node = &self.graph[id];
                pending.extend(children(node).chain(node.applied.iter().flat_map(Applied::targets)));
            }
        }
    }

    fn is_bare_reference(&self, id: NodeId) -> bool {
        self.graph.dialect.ignores_ref_siblings() && self.graph.source(id).get("$ref").is_some()
    }
}

fn unnamed_children(node: &Node) -> impl Iterator<Item = NodeId> {
    let other = if let OtherNames::Allowed(id) = node.other_names { id } else { None };
    node.patterns
        .iter()
        .map(|(_, id)| *id)
        .chain(other)
        .chain(node.prefix_items.iter().copied())
        .chain(node.items)
}

fn children(node: &Node) -> impl Iterator<Item = NodeId> {
    node.properties.values().copied().chain(unnamed_children(node))
}

/// The innermost subschema that every object under `id` goes through: past references, and past
/// the `anyOf` that makes a model optional.
fn holder(graph: &Graph, mut id: NodeId) -> NodeId {
    while !graph[id].declares_names()
        && let [applied @ (Applied::Always(_) | Applied::Union { .. })] = &*graph[id].applied
        && let [only] = *objects_among(graph, &applied.targets())
    {
        id = only;
    }
    id
}

fn objects_among(graph: &Graph, ids: &[NodeId]) -> Vec<NodeId> {
    ids.iter().copied().filter(|&id| graph.admits(id, JsonType::Object)).collect()
}

/// Whether some object could pass through `head` without meeting a declared name.
fn may_be_unnamed(graph: &Graph, head: NodeId) -> bool {
    fn visit(graph: &Graph, id: NodeId, known: &mut HashMap<NodeId, bool>) -> bool {
        if let Some(&answer) = known.get(&id) {
            return answer;
        }
        let answer = !graph[id].declares_names()
            && graph[id].applied.iter().all(|applied| match applied {
                Applied::Always(target) => visit(graph, *target, known),
                Applied::Union { branches, .. } => {
                    objects_among(graph, branches).into_iter().any(|id| visit(graph, id, known))
                }
                Applied::Conditional { .. } | Applied::Dependent { .. } => true,
            });
        known.insert(id, answer);
        answer
    }
    !graph.admits(head, JsonType::Object) || visit(graph, head, &mut HashMap::default())
}

/// Whether no array or object can match two of the branches.
fn disjoint(graph: &Graph, branches: &[NodeId]) -> bool {
    let objects: Vec<&Node> =
        objects_among(graph, branches).into_iter().map(|id| &graph[holder(graph, id)]).collect();
    let is_tag = |name: &String| {
        let mut seen = HashSet::default();
        objects.iter().all(|node| {
            let values = node.properties.get(name).and_then(|&id| literals(graph, id));
            node.required.contains(name)
                && values.is_some_and(|values| {
                    values.into_iter().all(|value| seen.insert(Json::from(value).canonical()))
                })
        })
    };
    branches.iter().filter(|&&id| graph.admits(id, JsonType::Array)).count() <= 1
        && match *objects {
            [] | [_] => true,
            [first, ..] => first.required.iter().any(is_tag),
        }
}
