//! Changes, for people.

use std::collections::BTreeSet;
use std::io::{self, Write};

use clap::builder::styling::Style;
use stipule_core::diff::{Kind, Severity, Words};
use stipule_schema::clipped;

use super::Entry;
use crate::terminal::{self, BOLD, DIM, GREEN, RED, YELLOW, counted, inert, inert_lines};

/// Where the text after a severity starts.
const INDENT: usize = 14;
/// How many unchanged words are shown on each side of a changed one.
const CONTEXT: usize = 5;
const MAX_WITNESS: usize = 400;

pub fn print(entries: &[Entry]) -> io::Result<()> {
    let mut out = terminal::stdout();
    let has_servers = entries.iter().map(|entry| &entry.server).collect::<BTreeSet<_>>().len() > 1;
    for tool in entries.chunk_by(|a, b| (&a.server, &a.change.tool) == (&b.server, &b.change.tool)) {
        let Some(first) = tool.first() else { continue };
        write!(out, "{BOLD}{}{BOLD:#}", inert(first.change.subject()))?;
        if let Some(server) = first.server.as_ref().filter(|_| has_servers) {
            write!(out, " {DIM}({}){DIM:#}", inert(server))?;
        }
        writeln!(out)?;
        tool.iter().try_for_each(|entry| print_entry(&mut out, entry))?;
        if let Some(name) = tool.iter().find_map(|entry| entry.proposal.as_ref()) {
            writeln!(out, "  {}", inert(proposal(name)))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "{}", summary(entries))?;
    out.flush()
}

fn print_entry(out: &mut impl Write, entry: &Entry) -> io::Result<()> {
    let (severity, style) = (entry.change.severity.name(), style_of(entry.change.severity));
    writeln!(out, "  {style}{severity:<10}{style:#}  {}", inert(headline(entry)))?;
    for detail in details(entry) {
        writeln!(out, "{:INDENT$}{}", "", inert_lines(detail, INDENT))?;
    }
    if !entry.change.words.is_empty() {
        writeln!(out, "{:INDENT$}{}", "", word_diff(&entry.change.words, RED, GREEN))?;
    }
    Ok(())
}

fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::Breaking => RED,
        Severity::Undecided => YELLOW,
        Severity::Wording => BOLD,
        Severity::Compatible => GREEN,
    }
}

pub fn headline(Entry { change, .. }: &Entry) -> String {
    match change.path.as_deref() {
        None | Some("") => change.message.clone(),
        Some(path) => format!("{path}: {}", change.message),
    }
}

/// The witness, and the entry to paste.
pub fn details(entry: &Entry) -> impl Iterator<Item = String> {
    let witness = entry.change.witness.as_ref();
    let witness = witness.map(|witness| format!("witness: {}", clipped(&witness.to_string(), MAX_WITNESS)));
    let step = if entry.change.kind == Kind::ToolRenamed {
        "rename its entry in the contract, and add"
    } else {
        "add to the contract"
    };
    let was = entry.was.as_ref().map(|was| format!("To keep the old name working, {step}:\n{was}"));
    witness.into_iter().chain(was)
}

pub fn proposal(name: &str) -> String {
    format!("Keep the old definition, and publish the new one as `{name}`.")
}

/// In the notation of `git diff --word-diff`, with long unchanged runs cut short.
pub fn word_diff(runs: &[Words], removed: Style, added: Style) -> String {
    let show = |(index, run): (usize, &Words)| match run {
        Words::Removed(text) => format!("{removed}[-{}-]{removed:#}", inert(text)),
        Words::Added(text) => format!("{added}{{+{}+}}{added:#}", inert(text)),
        Words::Kept(text) => {
            let mut words: Vec<&str> = text.split(' ').collect();
            let [head, tail] =
                [index > 0, index + 1 < runs.len()].map(|is_near| if is_near { CONTEXT } else { 0 });
            if words.len() > head + tail + 1 {
                words.splice(head..words.len() - tail, ["…"]);
            }
            inert(words.join(" ")).to_string()
        }
    };
    runs.iter().enumerate().map(show).collect::<Vec<_>>().join(" ")
}

pub fn summary(entries: &[Entry]) -> String {
    if entries.is_empty() {
        return "No changes.".to_owned();
    }
    let tally = Severity::ALL.into_iter().filter_map(|severity| {
        let count = entries.iter().filter(|entry| entry.change.severity == severity).count();
        (count > 0).then(|| format!("{count} {}", severity.name()))
    });
    format!("{}: {}.", counted(entries.len(), "change"), tally.collect::<Vec<_>>().join(", "))
}
