//! Turns a doubt into a whole value that one gate takes and the other refuses.

use std::rc::Rc;

use serde_json::Value;
use stipule_json::{Json, pointer};

use super::case::{Case, Key};
use super::doubt::{Cause, Doubt, Suspects, Turn};
use super::keywords::reach;
use super::sample::{Sampler, Values, spare_names};
use super::strings;
use crate::Schema;
use crate::graph::Applied;

/// How many values are tried for one doubt, in each of its surroundings.
const MAX_SUSPECTS: usize = 200;
/// Enough that other faults of a witness do not hide the one that is looked for.
const MAX_FAULTS: usize = 200;

pub(super) enum Found {
    /// A witness that is refused for what the doubt is about.
    Here(Value),
    /// A witness that is refused for something else.
    Elsewhere(Value),
    Nothing,
}

impl Found {
    pub fn is_here(&self) -> bool {
        matches!(self, Self::Here(_))
    }
}

pub(super) fn search<'s>(doubt: &Doubt<'s>, old: &'s Schema, new: &'s Schema) -> Found {
    let mut found = Found::Nothing;
    // Optional members around the suspect can be what rules out another branch of a union.
    for is_full in [false, true] {
        let sampler = Sampler::new(old);
        let Some(frame) = Frame::new(doubt, &sampler, is_full) else { continue };
        for suspect in suspects(doubt, &sampler, new).take(MAX_SUSPECTS) {
            let value = frame.around(suspect);
            if doubt.cause == Cause::DroppedNull {
                let as_sent = Json::from(&value);
                if old.accepts(&as_sent) && !new.accepts(&as_sent) {
                    return Found::Here(value);
                }
            }
            if !old.lets_through(&value) || new.lets_through(&value) {
                continue;
            }
            if frame.is_at_fault(doubt, new, &value) {
                return Found::Here(value);
            }
            if matches!(found, Found::Nothing) {
                found = Found::Elsewhere(value);
            }
        }
    }
    found
}

fn suspects<'a, 's>(doubt: &'a Doubt<'s>, sampler: &'a Sampler<'s>, new: &'s Schema) -> Values<'a> {
    match &doubt.suspects {
        Suspects::Anything(place) => sampler.at(place.clone(), 0),
        Suspects::Value(value) => Box::new(std::iter::once(value.clone())),
        Suspects::Without(case, name) => Box::new(
            sampler.of(Rc::clone(case), Vec::new(), 0).filter(move |value| value.get(name).is_none()),
        ),
        Suspects::Case(case, hints) => {
            let graph = &new.graph;
            let beside =
                |id| graph[id].applied.iter().flat_map(Applied::targets).chain(graph[id].probes.clone());
            let hints = reach(hints.iter().copied(), beside).into_iter().map(|id| graph.source(id));
            sampler.of(Rc::clone(case), hints.collect(), 0)
        }
    }
}

/// A whole value with a hole where the suspect goes.
struct Frame {
    value: Value,
    hole: String,
}

impl Frame {
    fn new<'s>(doubt: &Doubt<'s>, sampler: &Sampler<'s>, is_full: bool) -> Option<Self> {
        let mut frame = Self { value: Value::Null, hole: String::new() };
        for (case, turn) in &doubt.route {
            let (value, step) = match turn {
                Turn::Member(key) => {
                    let (mut object, name) = (sampler.object(case, is_full, 0), name_for(case, key)?);
                    sampler.set(case, &mut object, &name, frame.value, 0);
                    (object.into(), name)
                }
                Turn::Item(index) | Turn::Items(index) => {
                    let mut items = sampler.array(case, case.least("minItems").max(index + 1), 0);
                    items.resize(items.len().max(index + 1), Value::Null);
                    *items.get_mut(*index)? = frame.value;
                    (items.into(), index.to_string())
                }
            };
            frame = Self { value, hole: pointer::child("", step) + &frame.hole };
        }
        Some(frame)
    }

    fn around(&self, suspect: Value) -> Value {
        let mut value = self.value.clone();
        if let Some(hole) = value.pointer_mut(&self.hole) {
            *hole = suspect;
        }
        value
    }

    /// Whether `new` finds fault with the suspect, with a part of it, or with a value around it.
    fn is_at_fault(&self, doubt: &Doubt<'_>, new: &Schema, value: &Value) -> bool {
        let at = match &doubt.suspects {
            Suspects::Without(_, name) => pointer::child(&self.hole, name),
            _ => self.hole.clone(),
        };
        new.problems_up_to(&new.as_judged(value), MAX_FAULTS).iter().any(|problem| {
            let field = problem.field.as_deref().unwrap_or_default();
            pointer::steps(field).zip(pointer::steps(&at)).all(|(a, b)| a == b)
        })
    }
}

fn name_for(case: &Case<'_>, key: &Key) -> Option<String> {
    match key {
        Key::Named(name) => Some(name.clone()),
        Key::Other(patterns) => {
            let fitting = patterns.iter().flat_map(|pattern| strings::matching(pattern, &[]));
            let is_in_class = |name: &String| {
                let named = Key::Named(name.clone());
                case.lenders().into_iter().all(|id| case.declared(id, &named) == case.declared(id, key))
            };
            fitting.chain(spare_names(case).take(MAX_SUSPECTS)).find(is_in_class)
        }
    }
}
