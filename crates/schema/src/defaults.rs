//! The values that a server would assume: fills them in, and finds where they apply.

use stipule_json::{Json, pointer};

use crate::graph::Graph;
use crate::position::{Heads, Position};

pub(crate) fn fill(graph: &Graph, heads: &Heads, value: &mut Json<'_>) {
    if !graph.has_defaults || heads.is_empty() || !matches!(value, Json::Object(_) | Json::Array(_)) {
        return;
    }
    let position = Position::new(graph, heads, value);
    match value {
        Json::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                fill(graph, &position.item(index), item);
            }
        }
        Json::Object(members) => {
            for (name, member) in members.iter_mut() {
                fill(graph, &position.member(name), member);
            }
            for (name, id) in position.properties() {
                if let Some(default) = graph.default_of(id)
                    && !members.iter().any(|(present, _)| present == name)
                {
                    members.push((name.to_owned().into(), default.clone()));
                }
            }
        }
        _ => {}
    }
}

/// Decides whether a member stays, given its path, its value and its default.
pub(crate) type Keep<'k> = dyn FnMut(&str, &Json<'_>, &Json<'_>) -> bool + 'k;

pub(crate) fn retain(graph: &Graph, heads: &Heads, value: &mut Json<'_>, path: &str, keep: &mut Keep<'_>) {
    if !graph.has_defaults || heads.is_empty() || !matches!(value, Json::Object(_) | Json::Array(_)) {
        return;
    }
    let position = Position::new(graph, heads, value);
    match value {
        Json::Array(items) => {
            let path = pointer::child(path, "*");
            for (index, item) in items.iter_mut().enumerate() {
                retain(graph, &position.item(index), item, &path, keep);
            }
        }
        Json::Object(members) => members.retain_mut(|(name, member)| {
            let path = pointer::child(path, &name);
            let mut declarations = position.properties().filter(|(known, _)| known == name);
            let default = declarations.find_map(|(_, id)| graph.default_of(id));
            let stays = default.is_none_or(|default| keep(&path, member, default));
            if stays {
                retain(graph, &position.member(name), member, &path, keep);
            }
            stays
        }),
        _ => {}
    }
}
