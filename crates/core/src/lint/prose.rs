//! Reading text that was written for a model.

use std::fmt::Display;

const MAX_LISTED: usize = 8;

pub(super) fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '-' | '.')
}

/// Each run of text that could be the name of a tool or an argument, with its offset.
pub(super) fn names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut offset = 0;
    text.split_inclusive(|letter| !is_in_name(letter)).filter_map(move |piece| {
        let start = offset;
        offset += piece.len();
        // Inside a JSON string, a line break would otherwise join the next word as an `n`.
        let is_escaped = text.get(..start).is_some_and(|before| before.ends_with('\\'));
        let rest = piece.strip_prefix(['n', 'r', 't']).filter(|_| is_escaped).unwrap_or(piece);
        let rest = rest.trim_start_matches(['-', '.']);
        let name = rest.trim_end_matches(|letter: char| !letter.is_alphanumeric() && letter != '_');
        (!name.is_empty()).then_some((offset - rest.len(), name))
    })
}

/// A tool's name without what a client puts before it, as in `mcp__shop__refund` or `functions.refund`.
pub(super) fn unqualified(name: &str) -> &str {
    let name = name.rsplit('.').next().unwrap_or(name);
    name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")).map_or(name, |(_, tool)| tool)
}

/// Whether a word could only be a name from code.
pub(super) fn is_identifier(word: &str) -> bool {
    word.contains('_') || (word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase))
}

/// Whether the `name` at `offset` is set in quotes or backticks.
pub(super) fn is_quoted(text: &str, offset: usize, name: &str) -> bool {
    text.get(..offset).is_some_and(|before| before.ends_with(['`', '\'', '"']))
        && text.get(offset + name.len()..).is_some_and(|after| after.starts_with(['`', '\'', '"', '\\']))
}

pub(super) fn mentions(text: &str, name: &str) -> bool {
    text.contains(name) && names(text).any(|(_, found)| found.split('.').any(|part| part == name))
}

pub(super) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split(". ")).map(str::trim).filter(|sentence| !sentence.is_empty())
}

/// The words of a text, in lower case.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// Whether `word` is in a list separated by spaces.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The first few of `items`, in backticks.
pub(super) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items.by_ref().take(MAX_LISTED).map(|item| format!("`{item}`")).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// The start of someone else's text, to show in a message.
pub(super) fn excerpt(text: impl Display) -> String {
    stipule_schema::clipped(&text.to_string(), 120).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_punctuation_and_escapes() {
        let found: Vec<_> = names(r"Use get-user.\nuser_id, --dry é").collect();
        assert_eq!(found, [(0, "Use"), (4, "get-user"), (15, "user_id"), (26, "dry"), (30, "é")]);
    }
}
