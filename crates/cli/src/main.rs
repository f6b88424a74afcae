//! The `stipule` command: arguments, files and printing. It decides nothing about a call.

mod commands;
mod gateway;
mod options;
mod signals;
mod terminal;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::options::Options;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Enforces the contracts of an agent's tools, outside the model.
#[derive(Parser)]
#[command(
    name = "stipule",
    version,
    after_help = "Exit status: 0 is clean, 1 is findings, 2 is could not run."
)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Command,
}

/// How a command that could run came out.
#[derive(Clone, Copy, PartialEq)]
enum Report {
    Clean = 0,
    Findings = 1,
}

impl Report {
    fn of(has_findings: bool) -> Self {
        if has_findings { Self::Findings } else { Self::Clean }
    }
}

fn main() -> ExitCode {
    let Cli { options, command } = Cli::parse();
    let log = terminal::start_log(command.is_gateway());
    let outcome = command.runtime().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command.run(&options));
        // A read of the terminal cannot be interrupted, so it is not waited for.
        runtime.shutdown_background();
        outcome
    });
    drop(log);
    match outcome {
        Ok(report) => ExitCode::from(report as u8),
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::report_error(&error);
            ExitCode::from(2)
        }
    }
}
