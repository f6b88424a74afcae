//! Printing. Text from a model, a server or a file never gets to steer the terminal.

use std::fmt;
use std::io::{self, BufWriter, Write};

use anstream::AutoStream;
use clap::builder::styling::AnsiColor;
pub use clap::builder::styling::Style;
use stipule::{Diagnostics, Status};
use stipule_gateway::StartError;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

/// Standard output, with colour only where it is wanted. It is flushed when dropped.
pub fn stdout() -> impl Write {
    BufWriter::new(AutoStream::auto(io::stdout()))
}

/// Standard output for data, which has no styles to strip.
pub fn plain_stdout() -> impl Write {
    BufWriter::new(io::stdout())
}

/// Prints one JSON document.
pub fn print_json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut out = plain_stdout();
    serde_json::to_writer_pretty(&mut out, document).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

pub fn style_of(status: Status) -> Style {
    if status.is_error() { RED } else { GREEN }
}

/// Someone else's text, with its control and direction characters spelt out.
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
                ('\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}', _) => {
                    shown.extend(letter.escape_unicode())
                }
                _ if letter.is_control() => shown.extend(letter.escape_debug()),
                _ => shown.push(letter),
            }
        }
        f.pad(&shown)
    }
}

/// Logs to standard error from a thread of its own, which drops lines rather than hold up a call.
pub fn start_log(is_gateway: bool) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(2048).finish(io::stderr());
    let level = if is_gateway { LevelFilter::INFO } else { LevelFilter::WARN };
    tracing_subscriber::fmt()
        .with_writer(writer)
        .with_max_level(level)
        .without_time()
        .with_target(false)
        .init();
    guard
}

pub fn report_error(error: &anyhow::Error) {
    let mistakes = match error.downcast_ref::<StartError>() {
        Some(StartError::Contract(mistakes)) => Some(mistakes),
        _ => error.downcast_ref::<Diagnostics>(),
    };
    match mistakes {
        Some(mistakes) => anstream::eprintln!("{}", mistakes.render(true)),
        None => anstream::eprintln!("{RED}error{RED:#}: {}", inert_lines(format_args!("{error:#}"), 2)),
    }
}

/// `count` and `noun`, which takes an `s` unless there is one.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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
