//! `pending`, `approve`, `deny` and `resolve`. They use the state, and start no server.

use std::io::{self, Write};

use anyhow::{Result, bail};
use stipule::view::{Claim, Item};
use stipule::{AllPending, Clock, Decided, Found, Gate, Gates, Receipt, Time};
use stipule_json::Raw;

use crate::Report;
use crate::options::Options;
use crate::terminal::{self, BOLD, DIM, YELLOW, inert};

/// The contract that `-c` names, or else every contract in the state. Which folder an operator is in
/// says little about which gateway is waiting.
async fn gates(options: &Options) -> Result<Gates> {
    if options.contract.is_none() {
        return Ok(options.states()?.gates().await?);
    }
    let (project, store) = options.project_and_state()?;
    Ok(Gates(vec![Gate::builder(project.contract, store).build()]))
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
fn confirm(item: &Item, options: &Options, what: &str) -> Result<Report> {
    if options.json {
        terminal::print_json(item)?;
    } else {
        let mut out = terminal::stdout();
        print(item, &mut out, Clock::default().now())?;
        writeln!(out, "{what}")?;
    }
    Ok(Report::Clean)
}

pub async fn pending(options: &Options) -> Result<Report> {
    let gates = gates(options).await?;
    let all = gates.pending().await;
    let failures: Vec<String> =
        all.unreadable.iter().map(|(contract, error)| format!("{}: {error}", inert(contract))).collect();
    let is_empty = all.proposals.is_empty() && all.unknown.is_empty() && all.running.is_empty();
    match (is_empty, options.json) {
        (true, _) if !failures.is_empty() => {}
        (_, true) => terminal::print_json(&all)?,
        (false, false) => print_all(&all, gates.0.len() > 1)?,
        (true, false) => writeln!(terminal::stdout(), "Nothing is pending.")?,
    }
    if !failures.is_empty() {
        bail!("{}", failures.join("\n"));
    }
    if gates.0.is_empty() {
        anstream::eprintln!(
            "No gateway has used this state. If yours keeps it elsewhere, name that with --state."
        );
    }
    Ok(Report::Clean)
}

fn print_all(all: &AllPending<'_>, names_contracts: bool) -> io::Result<()> {
    let sections = [
        ("Waiting for approval", " (stipule approve PROPOSAL, or deny)", &all.proposals),
        ("Outcome unknown", " (stipule resolve RECEIPT done, or not-done)", &all.unknown),
        ("Running", "", &all.running),
    ];
    let mut out = terminal::stdout();
    let now = Clock::default().now();
    for (title, how, items) in sections.iter().filter(|(.., items)| !items.is_empty()) {
        writeln!(out, "{BOLD}{title}{BOLD:#}{DIM}{how}{DIM:#}")?;
        for Found { item, contract } in *items {
            print(item, &mut out, now)?;
            if names_contracts {
                writeln!(out, "    {DIM}under the contract {}{DIM:#}", inert(contract))?;
            }
        }
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Decide {
    /// The proposal's id, as `pending` shows it
    proposal: String,
}

impl Decide {
    pub async fn run(self, options: &Options, decision: Decided) -> Result<Report> {
        let proposal = gates(options).await?.decide(&self.proposal, decision, &operator()).await??;
        let what = match decision {
            Decided::Approved => "Approved. It runs once, when the agent sends it again within 15 minutes.",
            Decided::Denied => "Denied. The same call is refused for 15 minutes.",
        };
        confirm(&proposal.into(), options, what)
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
        let done = self.outcome == "done";
        let write = gates(options).await?.resolve(&Receipt(self.receipt), done, &operator()).await??;
        let what = if done {
            "Recorded as done. A repeat is answered ALREADY_DONE."
        } else {
            "Recorded as not done. The call may run again."
        };
        confirm(&write.into(), options, what)
    }
}
