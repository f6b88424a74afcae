//! Changes in what a schema tells its reader, as against what it takes.

use indexmap::IndexMap;
use serde_json::Value;
use stipule_json::{Json, pointer};
use stipule_schema::{Schema, Summary, clipped};

use super::{Change, Kind, Severity, words};
use crate::Definition;

pub(super) type Outline<'s> = IndexMap<String, Summary<'s>>;

/// A pointer's parent, and its last name.
pub(super) fn split(path: &str) -> (&str, String) {
    let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
    (parent, pointer::steps(path).last().unwrap_or_default())
}

/// The new names in objects that were there before.
pub(super) fn added<'a>(old: &Outline<'_>, new: &'a Outline<'_>) -> Vec<&'a str> {
    let is_new =
        |path: &&str| !old.contains_key(*path) && !path.ends_with("/*") && old.contains_key(split(path).0);
    new.keys().map(String::as_str).filter(is_new).collect()
}

fn kept<'a>(
    old: &'a Outline<'_>,
    new: &'a Outline<'_>,
) -> impl Iterator<Item = (&'a str, &'a Summary<'a>, &'a Summary<'a>)> {
    old.iter().filter_map(|(path, before)| Some((path.as_str(), before, new.get(path)?)))
}

/// A default of null is how generators say that there is none.
fn default_of<'s>(field: &Summary<'s>) -> Option<&'s Value> {
    field.default.filter(|default| !default.is_null())
}

/// An empty default is another way to say that there is none. Some servers take JSON inside a string.
fn is_empty(default: &Value) -> bool {
    matches!(default.to_string().trim_matches('"'), "" | "[]" | "{}")
}

fn has_other_default((_, before, after): &(&str, &Summary<'_>, &Summary<'_>)) -> bool {
    let exact = |field: &Summary<'_>| Json::from(field.default.unwrap_or_default()).canonical();
    exact(before) != exact(after)
}

/// The paths at which `old` gave a default that `new` does not.
pub(crate) fn lapsed_defaults(old: &Schema, new: &Schema) -> Vec<String> {
    let (old, new) = (old.outline(), new.outline());
    let lapsed =
        kept(&old, &new).filter(has_other_default).filter(|(_, before, _)| default_of(before).is_some());
    lapsed.map(|(path, ..)| path.to_owned()).collect()
}

pub(super) fn defaults(tool: &Definition, old: &Outline<'_>, new: &Outline<'_>) -> Vec<Change> {
    // An alias is listed without the default that its new name has.
    let changed = kept(old, new)
        .filter(has_other_default)
        .filter(|(.., after)| !after.is_deprecated || default_of(after).is_some());
    let shown = |field| {
        default_of(field).map_or("none".into(), |default| clipped(&default.to_string(), 200).into_owned())
    };
    let change = |(path, before, after)| {
        let message = format!("the default was {} and is {} now", shown(before), shown(after));
        // A call that leaves the argument out still passes, and does something else, or may.
        let severity = match (default_of(before), default_of(after)) {
            (Some(_), Some(_)) => Severity::Breaking,
            (Some(gone), None) if !is_empty(gone) => Severity::Undecided,
            _ => Severity::Wording,
        };
        Change::new(tool, Kind::DefaultChanged, severity, message).at(path)
    };
    changed.map(change).collect()
}

pub(super) fn descriptions(
    tool: &Definition,
    subject: &str,
    old: &Outline<'_>,
    new: &Outline<'_>,
) -> Vec<Change> {
    let change = |(path, before, after): (&str, &Summary<'_>, &Summary<'_>)| {
        let [before, after] = [before, after].map(|field| {
            let mut descriptions = field.descriptions.clone();
            descriptions.sort_unstable();
            descriptions.join("\n")
        });
        Some(words::change(tool, Kind::DescriptionChanged, subject, &before, &after)?.at(path))
    };
    kept(old, new).filter_map(change).collect()
}
