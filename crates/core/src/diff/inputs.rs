//! Arguments: the new schema must take all that the old one did.

use foldhash::HashMap;
use stipule_schema::{Cause, Narrowing, Schema};

use super::fields::{self, Outline};
use super::{Change, Kind, Severity, renames};
use crate::Definition;
use crate::catalog::input_schema;

pub(super) fn changes(old: &Definition, new: &Definition) -> Vec<Change> {
    if old.input_schema() == new.input_schema() {
        return Vec::new();
    }
    match (input_schema(old), input_schema(new)) {
        (Ok(before), Ok(after)) => between(old, &before, &after),
        (Ok(_), Err(reason)) => vec![Change::new(old, Kind::ToolUnusable, Severity::Breaking, reason)],
        (Err(reason), _) => {
            let message = format!("no call passed before, because {reason}");
            vec![Change::new(old, Kind::InputChanged, Severity::Compatible, message)]
        }
    }
}

fn between(tool: &Definition, old: &Schema, new: &Schema) -> Vec<Change> {
    let narrowings = old.narrowings(new);
    let is_proved = narrowings.is_empty();
    let (before, after) = (old.outline(), new.outline());
    let removed = narrowings.iter().filter(|narrowing| narrowing.cause == Cause::Name);
    let removed: Vec<&str> = removed.map(|narrowing| narrowing.path.as_str()).collect();
    let added = fields::added(&before, &after);
    let successors = renames::of_arguments(&removed, &added, &before, &after);

    // A rename says all there is to say about its new name.
    let is_successor = |path: &str| successors.values().any(|successor| *successor == path);
    let is_told = |narrowing: &Narrowing| {
        let was_required = |path: &String| before.get(path).is_some_and(|field| field.is_required);
        narrowing.cause == Cause::Required
            && successors.iter().any(|(old, new)| *new == narrowing.path && was_required(old))
    };
    let narrowed = narrowings.into_iter().filter(|narrowing| !is_told(narrowing));
    let mut changes: Vec<_> =
        narrowed.map(|narrowing| narrowing_change(tool, narrowing, &successors)).collect();

    let is_reported = |path: &str| changes.iter().any(|change| change.path.as_deref() == Some(path));
    let fresh: Vec<_> = added.into_iter().filter(|path| !is_successor(path) && !is_reported(path)).collect();
    changes.extend(fresh.into_iter().map(|path| addition(tool, path, &after)));
    changes.extend(fields::defaults(tool, &before, &after));

    changes.extend(fields::descriptions(tool, "its description", &before, &after));
    if is_proved && changes.iter().all(|change| change.kind != Kind::ArgumentAdded) && !new.is_within(old) {
        changes.push(Change::new(
            tool,
            Kind::InputChanged,
            Severity::Compatible,
            "the input schema takes all that it did",
        ));
    } else if changes.is_empty() {
        changes.push(Change::new(
            tool,
            Kind::InputChanged,
            Severity::Compatible,
            "the input schema is written differently",
        ));
    }
    changes
}

fn narrowing_change(tool: &Definition, narrowing: Narrowing, successors: &HashMap<String, &str>) -> Change {
    let renamed_to = successors.get(&narrowing.path).map(|path| fields::split(path).1);
    let kind = match (&narrowing.cause, &renamed_to) {
        (Cause::Name, Some(_)) => Kind::ArgumentRenamed,
        (Cause::Name, None) => Kind::ArgumentRemoved,
        (Cause::Required, _) => Kind::ArgumentRequired,
        (Cause::DroppedNull, _) => Kind::NullDropped,
        _ => Kind::InputNarrowed,
    };
    let mut change = Change::narrowed(tool, kind, "the new schema", narrowing);
    if let Some(name) = &renamed_to {
        change.message = format!("it seems to be `{name}` now: {}", change.message);
    }
    Change { renamed_to, ..change }
}

fn addition(tool: &Definition, path: &str, outline: &Outline<'_>) -> Change {
    let is_required = outline.get(path).is_some_and(|field| field.is_required);
    let message = if is_required { "a new argument" } else { "a new optional argument" };
    Change::new(tool, Kind::ArgumentAdded, Severity::Compatible, message).at(path)
}
