//! What a person reads is what is there.

use std::fmt;

/// Someone else's text, with its control, direction and invisible characters spelt out.
pub struct Inert<T> {
    text: T,
    indent: Option<usize>,
}

/// On one line.
pub fn inert<T: fmt::Display>(text: T) -> Inert<T> {
    Inert { text, indent: None }
}

/// Keeping its line breaks, with each later line indented.
pub fn inert_lines<T: fmt::Display>(text: T, indent: usize) -> Inert<T> {
    Inert { text, indent: Some(indent) }
}

impl<T: fmt::Display> fmt::Display for Inert<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::new();
        for letter in self.text.to_string().chars() {
            match (letter, self.indent) {
                ('\n', Some(indent)) => shown.extend(["\n", &" ".repeat(indent)]),
                ('\t', Some(_)) => shown.push(letter),
                _ if is_unseen(letter) => shown.extend(letter.escape_unicode()),
                _ if letter.is_control() => shown.extend(letter.escape_debug()),
                _ => shown.push(letter),
            }
        }
        f.pad(&shown)
    }
}

/// These reorder or hide text. The joiners are left alone, since scripts and emoji need them.
fn is_unseen(letter: char) -> bool {
    matches!(letter, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_and_not_obeyed() {
        assert_eq!(inert("a\x1b[2J\r\nb\u{202e}").to_string(), r"a\u{1b}[2J\r\nb\u{202e}");
        assert_eq!(inert_lines("a\nb", 2).to_string(), "a\n  b");
    }
}
