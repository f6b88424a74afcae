//! Which branch of a union a wrong value was meant for.

use serde_json::Value;
use stipule_json::Json;

use crate::graph::{Applied, Graph, Node, NodeId};

/// The branch whose tag the value carries, else the one that shares most names with it.
pub(crate) fn choose(graph: &Graph, branches: &[NodeId], value: &Json<'_>) -> Option<NodeId> {
    // Reversed, because `max_by_key` keeps the last of equals and the first branch is the usual one.
    branches.iter().rev().copied().max_by_key(|&branch| affinity(graph, branch, value))
}

fn affinity(graph: &Graph, branch: NodeId, value: &Json<'_>) -> (isize, isize) {
    let parts: Vec<&Node> = graph.in_place(branch).into_iter().map(|id| &graph[id]).collect();
    let sign = |good: bool| if good { 1 } else { -1 };
    let (mut tags, mut names) = (0, 0);
    for (name, member) in value.members() {
        names += sign(parts.iter().any(|part| part.knows(name)));
        let tag_schemas = tag_schemas(graph, &parts, name);
        if !tag_schemas.is_empty() {
            tags += sign(tag_schemas.iter().any(|&id| graph.accepts(id, member)));
        }
    }
    for required in parts.iter().flat_map(|part| &part.required) {
        names += sign(value.get(required).is_some());
    }
    for (index, item) in value.items().iter().enumerate().take(4) {
        let fits = |part: &&Node| {
            part.item(index).is_some_and(|id| graph.admits(id, crate::instance::type_of(item)))
        };
        names += sign(parts.iter().any(fits));
    }
    (tags, names)
}

fn tag_schemas(graph: &Graph, parts: &[&Node], name: &str) -> Vec<NodeId> {
    let declared = parts.iter().filter_map(|part| part.properties.get(name).copied());
    declared.filter(|&id| literals(graph, id).is_some()).collect()
}

/// A member that every branch fixes to some values and that fits none, with all those values.
pub(crate) fn wrong_tag<'v, 'g>(
    graph: &'g Graph,
    branches: &[NodeId],
    value: &'v Json<'_>,
) -> Option<(&'v str, Vec<&'g Value>)> {
    let branches: Vec<Vec<&Node>> = branches
        .iter()
        .map(|&branch| graph.in_place(branch).into_iter().map(|id| &graph[id]).collect())
        .collect();
    value.members().iter().find_map(|(name, member)| {
        let mut allowed = Vec::new();
        for parts in &branches {
            let schemas = tag_schemas(graph, parts, name);
            if schemas.is_empty() || schemas.iter().any(|&id| graph.accepts(id, member)) {
                return None;
            }
            allowed.extend(schemas.into_iter().filter_map(|id| literals(graph, id)).flatten());
        }
        Some((&**name, allowed))
    })
}

/// The values that a subschema lists, if it takes no others apart from null.
pub(crate) fn literals(graph: &Graph, id: NodeId) -> Option<Vec<&Value>> {
    let mut values = Vec::new();
    let mut pending = vec![id];
    let mut seen = Vec::new();
    while let Some(id) = pending.pop() {
        if seen.contains(&id) {
            continue;
        }
        seen.push(id);
        let source = graph.source(id);
        match (source.get("const"), source.get("enum").and_then(Value::as_array), &*graph[id].applied) {
            (Some(value), ..) => values.push(value),
            (_, Some(listed), _) => values.extend(listed),
            (.., [Applied::Always(target)]) => pending.push(*target),
            (.., [Applied::Union { branches, .. }]) => pending.extend(branches.iter().rev()),
            _ if source.get("type").is_some_and(|kind| kind == "null") => values.push(&Value::Null),
            _ => return None,
        }
    }
    Some(values)
}
