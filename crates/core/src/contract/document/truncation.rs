//! Tells whether a file may be only the first part of a save. The first half of a YAML file is often a valid one.

use super::Document;

/// Losing a token only keeps a caller out, and revoking one must take no second step.
const TOKENS: &str = "/access/tokens/";

impl Document {
    /// Whether it stops short of where `earlier`, a whole version of the same file, ended.
    pub fn seems_cut_short(&self, earlier: &Self) -> bool {
        let ends_within_a_line = earlier.source.ends_with('\n') && !self.source.ends_with(['\n', '}', ']']);
        ends_within_a_line || earlier.last_entry().is_some_and(|last| self.lacks(last, earlier))
    }

    /// Whether both were read from the same text.
    pub fn has_same_text(&self, other: &Self) -> bool {
        self.source == other.source
    }

    /// The pointer of the innermost entry that the file ends with.
    fn last_entry(&self) -> Option<&str> {
        let entries = self.places.iter().filter(|(at, _)| !at.starts_with(TOKENS));
        let (last, _) =
            entries.max_by_key(|(at, place)| (place.key.start.max(place.value.start), at.len()))?;
        Some(last)
    }

    /// Whether `last` is gone, or is a value of several lines that has lost its end.
    fn lacks(&self, last: &str, earlier: &Self) -> bool {
        let is_content = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
        let lost_text = earlier.source.strip_prefix(&self.source).filter(|_| !TOKENS.starts_with(last));
        !self.places.contains_key(last) || lost_text.is_some_and(|lost| lost.lines().any(is_content))
    }
}

#[cfg(test)]
mod tests {
    use crate::Contract;

    const WHOLE: &str = "version: 1
tools:
  get: {effect: read}
  refund:
    effect: write
    checks:
      - else: Too much.
        that: >
          args.amount > 0
          && args.amount <= 100
# The end.
";

    fn seems_cut_short(text: &str) -> bool {
        Contract::parse("new", text).document.seems_cut_short(&Contract::parse("old", WHOLE).document)
    }

    #[test]
    fn every_cut_that_loses_a_rule_is_noticed() {
        for (end, _) in WHOLE.char_indices().take_while(|(at, _)| Some(*at) <= WHOLE.find("0\n#")) {
            assert!(seems_cut_short(WHOLE.split_at(end).0), "at byte {end}");
        }
        assert!(seems_cut_short(
            "version: 1\ntools:\n  added: {effect: read}\n  refund:\n    effect: write\n"
        ));
    }

    #[test]
    fn an_edit_that_keeps_the_end_is_whole() {
        for (old, new) in [("100", "10"), ("  get: {effect: read}\n", ""), ("# The end.\n", "")] {
            assert!(!seems_cut_short(&WHOLE.replace(old, new)), "{old}");
        }
    }
}
