//! Guesses which new name took the place of a removed one. A guess never changes a severity.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde_json::Value;
use stipule_schema::{did_you_mean, words};

use super::fields::{Outline, split};
use crate::Definition;

/// The mean likeness of names, descriptions and arguments from which two tools count as one.
const ALIKE: f64 = 0.4;
/// A clue that more new tools than this share points to none of them. That keeps the search linear.
const MAX_SHARERS: usize = 8;

/// The sets of words in a tool's name, in its description, and in its arguments' names.
struct Traits([BTreeSet<String>; 3]);

impl Traits {
    fn of(tool: &Definition) -> Self {
        let properties =
            tool.input_schema().and_then(|schema| schema.get("properties")).and_then(Value::as_object);
        Self([
            words(tool.name()).into_iter().collect(),
            tool.description().split_whitespace().flat_map(words).collect(),
            properties
                .into_iter()
                .flat_map(|properties| properties.keys())
                .map(|name| words(name).concat())
                .collect(),
        ])
    }

    /// Each word, and each whole set for when all its words are common.
    fn clues(&self) -> impl Iterator<Item = (usize, Vec<&String>)> {
        let sets = self.0.iter().enumerate();
        sets.flat_map(|(index, set)| {
            set.iter().map(|word| vec![word]).chain([set.iter().collect()]).map(move |clue| (index, clue))
        })
    }

    fn likeness(&self, other: &Self) -> f64 {
        let sets =
            self.0.iter().zip(&other.0).filter(|(ours, theirs)| !ours.is_empty() || !theirs.is_empty());
        let shares: Vec<f64> = sets
            .map(|(ours, theirs)| {
                ours.intersection(theirs).count() as f64 / ours.union(theirs).count() as f64
            })
            .collect();
        shares.iter().sum::<f64>() / shares.len().max(2) as f64
    }
}

/// The successor of each removed tool that seems to have one, by the removed tool's name.
pub(super) fn of_tools<'a>(
    removed: &[&'a Definition],
    added: &[&'a Definition],
) -> HashMap<&'a str, &'a Definition> {
    if removed.is_empty() {
        return HashMap::default();
    }
    let traits: Vec<Traits> = added.iter().map(|tool| Traits::of(tool)).collect();
    let mut sharers: HashMap<_, Vec<usize>> = HashMap::default();
    for (index, traits) in traits.iter().enumerate() {
        traits.clues().for_each(|clue| sharers.entry(clue).or_default().push(index));
    }
    let mut pairs = Vec::new();
    for tool in removed {
        let ours = Traits::of(tool);
        let telling = ours
            .clues()
            .filter_map(|clue| sharers.get(&clue).filter(|all| all.len() <= MAX_SHARERS).cloned());
        let candidates = telling.flatten().collect::<BTreeSet<_>>().into_iter();
        pairs.extend(
            candidates.filter_map(|index| {
                Some((ours.likeness(traits.get(index)?), tool.name(), *added.get(index)?))
            }),
        );
    }
    pairs.retain(|(likeness, ..)| *likeness >= ALIKE);
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));

    let (mut successors, mut taken) = (HashMap::default(), HashSet::default());
    for (_, name, successor) in pairs {
        if !successors.contains_key(name) && taken.insert(successor.name()) {
            successors.insert(name, successor);
        }
    }
    successors
}

/// The path of the successor of each removed argument that seems to have one.
pub(super) fn of_arguments<'a>(
    removed: &[&str],
    added: &[&'a str],
    old: &Outline<'_>,
    new: &Outline<'_>,
) -> HashMap<String, &'a str> {
    let mut successors: HashMap<String, &str> = HashMap::default();
    for &path in removed {
        let Some(field) = old.get(path) else { continue };
        let (parent, name) = split(path);
        let is_free =
            |other: &&str| split(other).0 == parent && !successors.values().any(|taken| taken == other);
        let siblings = added
            .iter()
            .copied()
            .filter(is_free)
            .filter_map(|path| Some((path, split(path).1, new.get(path)?)));
        let siblings: Vec<_> = siblings
            .filter(|(.., other)| other.types.iter().any(|kind| field.types.contains(kind)))
            .collect();

        let meant = did_you_mean(&name, siblings.iter().map(|(_, name, _)| name.as_str()));
        let by_name = siblings.iter().find(|(_, name, _)| Some(name.as_str()) == meant);
        let is_described_alike = |other: &[&str]| !other.is_empty() && other == field.descriptions;
        let by_description =
            || only(siblings.iter().filter(|(.., other)| is_described_alike(&other.descriptions)));
        // One required name went, and one came.
        let by_role = || {
            let is_peer =
                |other: &&&str| split(other).0 == parent && old.get(**other).is_some_and(|it| it.is_required);
            only(removed.iter().filter(is_peer)).filter(|_| field.is_required)?;
            only(siblings.iter().filter(|(.., other)| other.is_required))
        };
        if let Some((successor, ..)) = by_name.or_else(by_description).or_else(by_role) {
            successors.insert(path.to_owned(), successor);
        }
    }
    successors
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
