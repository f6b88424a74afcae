//! Fills in the values that a server would assume.

use stipule_json::Json;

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
