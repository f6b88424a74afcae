//! The part of the proof that goes into objects and arrays.

use std::rc::Rc;

use indexmap::IndexSet;
use serde_json::{Value, json};
use stipule_json::Json;

use super::case::{Case, Key, count, is_certain};
use super::doubt::{Cause, Doubt, Suspects, Turn};
use super::keywords::{Kind, reach};
use super::proof::Proof;
use crate::graph::{Applied, has_reference};

/// Each combination of patterns is a class of names to check.
const MAX_PATTERNS: usize = 6;

pub(super) fn members<'s>(proof: &mut Proof<'s>, old: &Rc<Case<'s>>, new: &Case<'s>) -> Vec<Doubt<'s>> {
    let Some(keys) = keys(&[old, new]) else {
        return vec![Doubt::new(Cause::Intricate, Suspects::Case(Rc::clone(old), Vec::new()))];
    };
    let mut doubts = Vec::new();
    for key in keys {
        let found = member(proof, old, new, &key);
        doubts.extend(found.into_iter().map(|doubt| doubt.inside(old, Turn::Member(key.clone()))));
    }
    let demanded = new.required().filter(|name| !old.required().any(|required| required == *name));
    doubts.extend(
        demanded.map(|name| Doubt::new(Cause::Required, Suspects::Without(Rc::clone(old), name.clone()))),
    );
    doubts
}

fn member<'s>(proof: &mut Proof<'s>, old: &Case<'s>, new: &Case<'s>, key: &Key) -> Vec<Doubt<'s>> {
    let (ours, theirs) = (old.member(key), new.member(key));
    let is_taken = new.takes(key) && is_evaluated(new, key);
    let is_dropped = !new.is_forked && new.drops_null(key) && !new.may_require(key);
    let mut doubts = Vec::new();
    if old.may_take(key) {
        if is_taken {
            let kinds: Vec<_> =
                Kind::ALL.into_iter().filter(|&kind| !(is_dropped && kind == Kind::Null)).collect();
            doubts = proof.places(&ours, &theirs, &kinds);
            if is_dropped && old.graph.all_accept(&ours.heads, &Value::Null) {
                doubts.push(Doubt::new(Cause::DroppedNull, Suspects::Value(Value::Null)));
            }
        } else if Kind::ALL.iter().any(|&kind| ours.heads.iter().all(|&id| old.graph.leaves_room(id, kind))) {
            let is_declared = old.lenders().into_iter().any(|id| !old.declared(id, key).is_empty());
            let is_named = matches!(key, Key::Named(_)) && (is_declared || old.requires(key));
            let cause = if is_named { Cause::Name } else { Cause::OtherNames };
            doubts.push(Doubt::new(cause, Suspects::Anything(ours)));
        }
    }
    let takes_null = || is_dropped || (is_taken && new.graph.all_accept(&theirs.heads, &Value::Null));
    if old.drops_null(key) && !old.requires(key) && !takes_null() {
        doubts.push(Doubt::new(Cause::Value(Value::Null), Suspects::Value(Value::Null)));
    }
    doubts
}

/// Whether the key is out of the reach of every `unevaluatedProperties` that could refuse it.
fn is_evaluated(case: &Case<'_>, key: &Key) -> bool {
    let graph = case.graph;
    let evaluates =
        |id| !case.declared(id, key).is_empty() || graph.keyword(id, "additionalProperties").is_some();
    case.nodes.iter().all(|&id| {
        let certain = |id| {
            let targets = graph[id].applied.iter().filter(|one| is_certain(one));
            targets.flat_map(Applied::targets).filter(|id| case.nodes.contains(id))
        };
        graph.keyword(id, "unevaluatedProperties").is_none_or(|others| *others == true)
            || reach([id], certain).into_iter().any(evaluates)
    })
}

/// Classes of names that the cases treat alike, which together hold every name.
fn keys(cases: &[&Case<'_>]) -> Option<Vec<Key>> {
    let (mut names, mut patterns) = (IndexSet::new(), IndexSet::new());
    for case in cases {
        for id in case.lenders() {
            names.extend(case.graph[id].names());
            patterns.extend(case.graph[id].patterns.iter().map(|(_, id)| case.graph.label(*id)));
        }
    }
    let combination = |bits: usize| {
        let chosen = patterns.iter().enumerate().filter(|(index, _)| bits >> index & 1 == 1);
        Key::Other(chosen.map(|(_, pattern)| pattern.clone()).collect())
    };
    let named = names.into_iter().map(|name| Key::Named(name.to_owned()));
    (patterns.len() <= MAX_PATTERNS).then(|| named.chain((0..1 << patterns.len()).map(combination)).collect())
}

/// All the names that a value of the case can have, if they are few.
fn possible_names(case: &Case<'_>) -> Option<Vec<String>> {
    let keys = keys(&[case])?.into_iter().filter(|key| !case.lacks(key));
    keys.map(|key| if let Key::Named(name) = key { Some(name) } else { None }).collect()
}

pub(super) fn has_size(old: &Case<'_>, keyword: &str, limit: &Value) -> bool {
    count(limit).is_some_and(|limit| match keyword {
        "minProperties" => old.least(keyword).max(old.required().collect::<IndexSet<_>>().len()) >= limit,
        _ => old.most(keyword) <= limit || possible_names(old).is_some_and(|names| names.len() <= limit),
    })
}

/// Whether every name passes the `propertyNames` of `new`.
pub(super) fn has_only_names(old: &Case<'_>, new: &Case<'_>, schema: &Value) -> bool {
    let passes = |names: Vec<String>| {
        let validator = new.graph.dialect.compile(schema);
        validator
            .is_ok_and(|validator| names.iter().all(|name| validator.is_valid(&Json::String(name.into()))))
    };
    [json!(true), json!({}), json!({"type": "string"})].contains(schema)
        || (!has_reference(schema) && possible_names(old).is_some_and(passes))
}

/// Whether each dependency is on a name that never comes, or asks for names that always do.
pub(super) fn meets_dependencies(old: &Case<'_>, dependencies: &Value) -> bool {
    dependencies.as_object().into_iter().flatten().all(|(on, needs)| {
        let is_required = |name: &Value| old.required().any(|required| name == required);
        !old.may_take(&Key::Named(on.clone()))
            || needs.as_array().is_some_and(|needs| needs.iter().all(is_required))
    })
}

pub(super) fn items<'s>(proof: &mut Proof<'s>, old: &Rc<Case<'s>>, new: &Case<'s>) -> Vec<Doubt<'s>> {
    let rest = old.prefix_length().max(new.prefix_length());
    let mut doubts = Vec::new();
    for index in (0..=rest).take(old.most("maxItems")) {
        let turn = || if index == rest { Turn::Items(index) } else { Turn::Item(index) };
        let found = proof.places(&old.item(index), &new.item(index), &Kind::ALL);
        doubts.extend(found.into_iter().map(|doubt| doubt.inside(old, turn())));
    }
    doubts
}
