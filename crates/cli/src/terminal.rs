//! Printing. Text from a model, a server or a file never gets to steer the terminal.

use std::io::{self, BufWriter, Write};

use anstream::AutoStream;
use clap::builder::styling::AnsiColor;
pub use clap::builder::styling::Style;
pub use stipule::view::{inert, inert_lines};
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

/// The mistakes in a contract, if they are what `error` is.
pub fn mistakes_in(error: &anyhow::Error) -> Option<&Diagnostics> {
    match error.downcast_ref::<StartError>() {
        Some(StartError::Contract(mistakes)) => Some(mistakes),
        _ => error.downcast_ref(),
    }
}

pub fn report_error(error: &anyhow::Error) {
    match mistakes_in(error) {
        Some(mistakes) => anstream::eprintln!("{}", mistakes.render(true)),
        None => anstream::eprintln!("{RED}error{RED:#}: {}", inert_lines(format_args!("{error:#}"), 2)),
    }
}

/// `count` and `noun`, which takes an `s` unless there is one.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
