//! Changes in what a schema tells its reader, as against what it takes.

use indexmap::IndexMap;
use serde_json::Value;
use stipule_json::{Json, pointer};
use stipule_schema::{Summary, clipped};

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

pub(super) fn defaults(tool: &Definition, old: &Outline<'_>, new: &Outline<'_>) -> Vec<Change> {
    // A default of null is how generators say that there is none.
    let shown =
        |field: &Summary<'_>| field.default.filter(|default| !default.is_null()).map(Value::to_string);
    let exact = |field: &Summary<'_>| Json::from(field.default.unwrap_or_default()).canonical();
    // An alias is listed without the default that its new name has.
    let changed =
        kept(old, new).filter(|(_, before, after)| exact(before) != exact(after) && !after.is_deprecated);
    let change = |(path, before, after)| {
        let [before, after] =
            [before, after].map(|field| clipped(&shown(field).unwrap_or("none".into()), 200).into_owned());
        let message = format!("the default was {before} and is {after} now");
        Change::new(tool, Kind::DefaultChanged, Severity::Wording, message).at(path)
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
