//! `pending`, `approve`, `deny` and `resolve`. They use the state, and start no server.

use anyhow::Result;
use std::io::{self, Write};
use stipule::view::{Claim, Item};
use stipule::{Decided, Gate, Receipt, Time};
use stipule_json::Raw;

use crate::Report;
use crate::options::Options;
use crate::terminal::{self, BOLD, DIM, YELLOW, inert};

fn gate(options: &Options) -> Result<Gate> {
    let (project, store) = options.project_and_state()?;
    Ok(Gate::builder(project.contract, store).build())
}

/// Who is at the keyboard, for the journal.
pub fn operator() -> String {
    std::env::var("USER").or_else(|_| std::env::var("USERNAME")).unwrap_or_else(|_| "an operator".to_owned())
}

fn print(item: &Item, out: &mut impl Write, now: Time) -> io::Result<()> {
    let id = item.id();
    let task = item.task.as_ref().map(|task| format!(", task {task}")).unwrap_or_default();
    writeln!(
        out,
        "{YELLOW}{id}{YELLOW:#}  {BOLD}{}{BOLD:#}  {DIM}{}{}, {}{DIM:#}",
        inert(&item.tool),
        inert(&item.caller),
        inert(task),
        item.at.ago(now)
    )?;
    let Some(arguments) = &item.arguments else {
        return writeln!(out, "    {DIM}the arguments were too large to keep{DIM:#}");
    };
    for (name, value) in arguments.tree().unwrap_or_default().members() {
        writeln!(out, "    {}: {}", inert(name), inert(value))?;
    }
    for Claim { fact, key, value, tool, .. } in &item.evidence {
        let value = value.as_ref().and_then(|value| value.tree().ok()).unwrap_or_default().to_string();
        let value = stipule_schema::clipped(&value, 2000);
        writeln!(
            out,
            "    {DIM}evidence from {}:{DIM:#} {fact} {} is {}",
            inert(tool),
            inert(Raw::of(key)),
            inert(value)
        )?;
    }
    Ok(())
}

/// Confirms what a command has just done to `item`.
fn confirm(item: &Item, options: &Options, gate: &Gate, what: &str) -> Result<Report> {
    if options.json {
        terminal::print_json(item)?;
    } else {
        let mut out = terminal::stdout();
        print(item, &mut out, gate.now())?;
        writeln!(out, "{what}")?;
    }
    Ok(Report::Clean)
}

pub async fn pending(options: &Options) -> Result<Report> {
    let gate = gate(options)?;
    let (pending, now) = (gate.pending().await?, gate.now());
    if options.json {
        return terminal::print_json(&pending).map(|()| Report::Clean);
    }
    let sections = [
        ("Waiting for approval", " (stipule approve PROPOSAL, or deny)", &pending.proposals),
        ("Outcome unknown", " (stipule resolve RECEIPT done, or not-done)", &pending.unknown),
        ("Running", "", &pending.running),
    ];
    let mut out = terminal::stdout();
    for (title, how, items) in sections.iter().filter(|(.., items)| !items.is_empty()) {
        writeln!(out, "{BOLD}{title}{BOLD:#}{DIM}{how}{DIM:#}")?;
        items.iter().try_for_each(|item| print(item, &mut out, now))?;
    }
    if sections.iter().all(|(.., items)| items.is_empty()) {
        writeln!(out, "Nothing is pending.")?;
    }
    Ok(Report::Clean)
}

#[derive(clap::Args)]
pub struct Decide {
    /// The proposal's id, as `pending` shows it
    proposal: String,
}

impl Decide {
    pub async fn run(self, options: &Options, decision: Decided) -> Result<Report> {
        let gate = gate(options)?;
        let proposal = gate.decide(&self.proposal, decision, &operator()).await??;
        let what = match decision {
            Decided::Approved => "Approved. It runs once, when the agent sends it again within 15 minutes.",
            Decided::Denied => "Denied. The same call is refused for 15 minutes.",
        };
        confirm(&proposal.into(), options, &gate, what)
    }
}

#[derive(clap::Args)]
pub struct Resolve {
    /// The write's receipt, as `pending` shows it
    receipt: String,
    /// What you found at the server
    #[arg(value_parser = ["done", "not-done"])]
    outcome: String,
}

impl Resolve {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let (gate, done) = (gate(options)?, self.outcome == "done");
        let write = gate.resolve(&Receipt(self.receipt), done, &operator()).await??;
        let what = if done {
            "Recorded as done. A repeat is answered ALREADY_DONE."
        } else {
            "Recorded as not done. The call may run again."
        };
        confirm(&write.into(), options, &gate, what)
    }
}
