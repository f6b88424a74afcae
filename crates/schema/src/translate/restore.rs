//! The way back, from arguments that follow a translation to those that the tool takes.

use stipule_json::Json;

use super::Dialect;
use super::shape::{Others, Property, ShapeId, Shapes};

/// What a translation changed about the arguments themselves.
pub(super) struct Rewrites {
    pub dialect: Dialect,
    /// Null stands for an optional property that is left out.
    pub nulls: bool,
    /// Some property is shown under another name.
    pub names: bool,
}

impl Rewrites {
    /// Mends a value that has one of the shapes `at`, and says whether that changed it.
    pub fn undo(&self, shapes: &Shapes, at: Vec<ShapeId>, value: &mut Json<'_>) -> bool {
        if at.is_empty() || !matches!(value, Json::Object(_) | Json::Array(_)) {
            return false;
        }
        let (alternatives, mut changed) = (shapes.alternatives(at), false);
        let objects = alternatives.iter().filter(|plain| plain.is("object")).count();
        match value {
            Json::Object(members) => members.retain_mut(|(name, member)| {
                let properties = alternatives.iter().flat_map(|plain| &plain.properties);
                let declared: Vec<&Property> = properties
                    .filter(|property| self.dialect.property_name(&property.name) == *name)
                    .collect();
                // A null that the tool takes may be all that tells one branch of a union from another.
                let is_ours = |one: &&Property| !one.is_required && (!one.takes_null || objects == 1);
                if self.nulls && matches!(member, Json::Null) && declared.iter().any(is_ours) {
                    changed = true;
                    return false;
                }
                if let Some(renamed) = declared.iter().find(|property| property.name != *name) {
                    (*name, changed) = (renamed.name.clone().into(), true);
                }
                let others = alternatives.iter().filter_map(|plain| match &plain.others {
                    Others::Like(slot) => Some(slot.shape),
                    _ => None,
                });
                let below = declared.iter().map(|property| property.slot.shape).chain(others).collect();
                changed |= self.undo(shapes, below, member);
                true
            }),
            Json::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let slots = alternatives
                        .iter()
                        .filter_map(|plain| plain.prefix_items.get(index).or(plain.items.as_ref()));
                    changed |= self.undo(shapes, slots.map(|slot| slot.shape).collect(), item);
                }
            }
            _ => {}
        }
        changed
    }
}
