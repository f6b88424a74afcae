//! The part of the proof that is arithmetic, and the part that is left to `jsonschema`.

use jsonschema::Draft;
use jsonschema::canonical::{self, Containment};
use serde_json::{Value, json};

use super::case::{Case, Place};
use super::keywords::Kind;
use crate::Schema;
use crate::graph::has_reference;

/// Up to here, a float holds every integer.
const MAX_EXACT: f64 = 9_007_199_254_740_991.0;

/// An upper limit. A lower one is negated, so that both compare the same way.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Limit {
    value: f64,
    is_inclusive: bool,
}

impl Limit {
    fn of(schema: &Value, keyword: &str, kind: Kind) -> Option<Self> {
        let (sign, exclusive) =
            if keyword.ends_with("inimum") { (-1.0, "exclusiveMinimum") } else { (1.0, "exclusiveMaximum") };
        let value = sign * schema.get(keyword)?.as_f64().filter(|value| value.abs() <= MAX_EXACT)?;
        // In draft 4, the exclusive keyword is a flag on the other.
        let is_inclusive = keyword != exclusive && schema.get(exclusive).is_none_or(|flag| *flag != true);
        Some(match (kind, is_inclusive) {
            (Kind::Integer, true) => Self { value: value.floor(), is_inclusive },
            (Kind::Integer, false) => Self { value: value.ceil() - 1.0, is_inclusive: true },
            _ => Self { value, is_inclusive: is_inclusive && value.fract() != 0.0 },
        })
    }
}

/// Whether every number of `old` passes one numeric keyword of `schema`.
pub(super) fn is_within(old: &Case<'_>, schema: &Value, keyword: &str) -> bool {
    let Some(value) = schema.get(keyword).filter(|value| value.is_number()) else { return true };
    if keyword == "multipleOf" {
        let divides = |step: u64| {
            (step == 1 && old.kind == Kind::Integer)
                || old.keywords(keyword).filter_map(Value::as_u64).any(|ours| ours.is_multiple_of(step))
        };
        return old.keywords(keyword).any(|ours| ours == value) || value.as_u64().is_some_and(divides);
    }
    let kin = if keyword.ends_with("inimum") {
        ["minimum", "exclusiveMinimum"]
    } else {
        ["maximum", "exclusiveMaximum"]
    };
    let theirs = Limit::of(schema, keyword, old.kind);
    old.nodes.iter().any(|&id| {
        let source = old.graph.source(id);
        let mut limits = kin.iter().filter(|name| old.graph.keyword(id, name).is_some()).peekable();
        match theirs {
            Some(theirs) => {
                limits.filter_map(|name| Limit::of(source, name, old.kind)).any(|ours| ours <= theirs)
            }
            // Too large to compare as floats.
            None => limits.peek().is_some() && kin.iter().all(|name| source.get(name) == schema.get(name)),
        }
    })
}

/// Draft 4 alone does not count `1.0` as an integer.
pub(super) fn has_same_integers(old: &Case<'_>, new: &Case<'_>, types: &Value) -> bool {
    let is_draft_4 = |case: &Case<'_>| case.graph.dialect.draft == Draft::Draft4;
    let names = |types: &Value, name: &str| {
        *types == name || types.as_array().is_some_and(|all| all.contains(&name.into()))
    };
    old.kind != Kind::Integer
        || !is_draft_4(new)
        || names(types, "number")
        || (is_draft_4(old) && old.keywords("type").any(|ours| !names(ours, "number")))
}

/// Whether `jsonschema` can prove that `theirs` takes every value of this kind that `ours` does.
/// It knows nothing of closing or repairs.
pub(super) fn covers(old: &Schema, ours: &Place, new: &Schema, theirs: &Place, kind: Kind) -> bool {
    let form = |schema: &Schema, place: &Place| {
        let (graph, only_kind) = (&schema.graph, json!({"type": kind.json_type().to_string()}));
        let parts: Value =
            place.heads.iter().map(|&id| graph.source(id).clone()).chain([only_kind]).collect();
        let options = canonical::options()
            .offline()
            .with_draft(graph.dialect.draft)
            .should_validate_formats(graph.dialect.checks_formats)
            .with_custom_format("uuid")
            .with_custom_format("uri");
        (!has_reference(&parts)).then(|| options.canonicalize(&json!({ "allOf": parts })).ok())?
    };
    old.graph.dialect.draft == new.graph.dialect.draft
        && form(old, ours)
            .zip(form(new, theirs))
            .is_some_and(|(old, new)| matches!(new.covers(&old), Ok(Containment::Yes)))
}
