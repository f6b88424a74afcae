//! Changes, as the workflow commands of GitHub Actions.

use std::io::{self, Write};
use std::path::Path;

use clap::builder::styling::Style;
use stipule_core::diff::Severity;

use super::{Entry, text};
use crate::terminal::{self, inert, inert_lines};

pub fn print(entries: &[Entry], file: &Path) -> io::Result<()> {
    let mut out = terminal::plain_stdout();
    for entry in entries {
        let change = &entry.change;
        let level = match change.severity {
            Severity::Breaking | Severity::Undecided => "error",
            Severity::Wording => "warning",
            Severity::Compatible => "notice",
        };
        let words =
            (!change.words.is_empty()).then(|| text::word_diff(&change.words, Style::new(), Style::new()));
        let lines = [text::headline(entry)].into_iter().chain(text::details(entry)).chain(words);
        let lines: Vec<_> = lines.chain(entry.proposal.as_deref().map(text::proposal)).collect();
        writeln!(
            out,
            "::{level} file={},title={}::{}",
            property(&file.to_string_lossy()),
            property(&format!("{} ({})", change.subject(), change.severity.name())),
            message(&inert_lines(lines.join("\n"), 0).to_string())
        )?;
    }
    writeln!(out, "{}", text::summary(entries))?;
    out.flush()
}

/// `text` has no control characters left but line feeds and tabs.
fn message(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    message(&inert(text).to_string()).replace(':', "%3A").replace(',', "%2C")
}
