//! Reworded text, word by word.

use serde::Serialize;
use similar::{Algorithm, DiffTag};

use super::{Change, Kind, Severity};
use crate::Definition;

/// Aligning two texts can cost the product of their lengths. Longer ones are replaced whole.
const MAX_WORDS: usize = 5_000;

/// A run of words in a word diff.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Words {
    /// In both texts.
    Kept(String),
    /// Only in the old one.
    Removed(String),
    /// Only in the new one.
    Added(String),
}

pub(super) fn change(tool: &Definition, kind: Kind, subject: &str, old: &str, new: &str) -> Option<Change> {
    if old == new {
        return None;
    }
    let [old, new] = [old, new].map(|text| text.split_whitespace().collect::<Vec<_>>());
    Some(if old == new {
        Change::new(tool, kind, Severity::Wording, format!("{subject} changed only in its spacing"))
    } else {
        Change {
            words: runs(&old, &new),
            ..Change::new(tool, kind, Severity::Wording, format!("{subject} changed"))
        }
    })
}

fn runs(old: &[&str], new: &[&str]) -> Vec<Words> {
    let steps = if old.len().max(new.len()) > MAX_WORDS {
        vec![(DiffTag::Replace, 0..old.len(), 0..new.len())]
    } else {
        similar::capture_diff_slices(Algorithm::Myers, old, new)
            .iter()
            .map(|step| step.as_tag_tuple())
            .collect()
    };
    let text = |words: Option<&[&str]>| words.filter(|words| !words.is_empty()).map(|words| words.join(" "));
    let runs = steps.into_iter().flat_map(|(tag, before, after)| match tag {
        DiffTag::Equal => [text(old.get(before)).map(Words::Kept), None],
        _ => [text(old.get(before)).map(Words::Removed), text(new.get(after)).map(Words::Added)],
    });
    runs.flatten().collect()
}
