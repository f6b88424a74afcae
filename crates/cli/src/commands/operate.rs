//! `pending`, `approve`, `deny` and `resolve`. They use the state, and start no server.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use stipule::{Decided, Fact, Gate, OpenWrite, Proposal, Receipt, TaskId, Time};
use stipule_json::Raw;

use crate::Report;
use crate::project::{Options, Project};
use crate::terminal::{self, BOLD, DIM, YELLOW, inert};

fn gate(options: &Options) -> Result<Gate> {
    let project = Project::open_or_default(options)?;
    // A file that cannot be read would give the wrong name, and so the wrong state.
    project.contract.document.report([])?;
    Ok(Gate::builder(Arc::clone(&project.contract), project.store(options)?).build())
}

/// Who is at the keyboard, for the journal.
fn operator() -> String {
    std::env::var("USER").or_else(|_| std::env::var("USERNAME")).unwrap_or_else(|_| "an operator".to_owned())
}

/// A proposal or an open write, as people and scripts are shown it.
#[derive(Serialize)]
struct Item<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    receipt: Option<&'a str>,
    tool: &'a str,
    caller: &'a str,
    task: Option<&'a str>,
    at: String,
    arguments: Option<&'a Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<Vec<Evidence<'a>>>,
    #[serde(skip)]
    time: Time,
}

#[derive(Serialize)]
struct Evidence<'a> {
    fact: &'a str,
    key: &'a str,
    value: Option<&'a Raw>,
    tool: &'a str,
    receipt: &'a Receipt,
}

impl<'a> Item<'a> {
    fn new(tool: &'a str, caller: &'a str, task: &'a TaskId, time: Time, arguments: Option<&'a Raw>) -> Self {
        Self {
            proposal: None,
            receipt: None,
            tool,
            caller,
            task: task.name(),
            at: time.to_string(),
            arguments,
            evidence: None,
            time,
        }
    }

    fn of_proposal(proposal: &'a Proposal) -> Self {
        let cite = |fact: &'a Fact| Evidence {
            fact: &fact.name,
            key: &fact.key,
            value: fact.value.as_ref(),
            tool: &fact.tool,
            receipt: &fact.receipt,
        };
        let item = Self::new(
            &proposal.tool,
            &proposal.caller,
            &proposal.task,
            proposal.at,
            Some(&proposal.arguments),
        );
        Self {
            proposal: Some(&proposal.id),
            evidence: Some(proposal.evidence.iter().map(cite).collect()),
            ..item
        }
    }

    fn of_write(write: &'a OpenWrite) -> Self {
        Self {
            receipt: Some(&write.receipt.0),
            ..Self::new(&write.tool, &write.caller, &write.task, write.began, write.arguments.as_ref())
        }
    }

    fn print(&self, out: &mut impl Write, now: Time) -> io::Result<()> {
        let (id, task) = (
            self.proposal.or(self.receipt).unwrap_or_default(),
            self.task.map(|task| format!(", task {task}")).unwrap_or_default(),
        );
        writeln!(
            out,
            "{YELLOW}{id}{YELLOW:#}  {BOLD}{}{BOLD:#}  {DIM}{}{}, {}{DIM:#}",
            inert(self.tool),
            inert(self.caller),
            inert(task),
            self.time.ago(now)
        )?;
        let Some(arguments) = self.arguments else {
            return writeln!(out, "    {DIM}the arguments were too large to keep{DIM:#}");
        };
        for (name, value) in arguments.tree().unwrap_or_default().members() {
            writeln!(out, "    {}: {}", inert(name), inert(value))?;
        }
        for Evidence { fact, key, value, tool, .. } in self.evidence.iter().flatten() {
            let value = value.and_then(|value| value.tree().ok()).unwrap_or_default().to_string();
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

    /// Confirms what a command has just done to it.
    fn confirm(&self, options: &Options, gate: &Gate, what: &str) -> Result<Report> {
        if options.json {
            terminal::print_json(self)?;
        } else {
            let mut out = terminal::stdout();
            self.print(&mut out, gate.now())?;
            writeln!(out, "{what}")?;
        }
        Ok(Report::Clean)
    }
}

#[derive(Serialize)]
struct Pending<'a> {
    proposals: Vec<Item<'a>>,
    unknown: Vec<Item<'a>>,
    running: Vec<Item<'a>>,
}

pub async fn pending(options: &Options) -> Result<Report> {
    let gate = gate(options)?;
    let (proposals, writes, now) = (gate.proposals().await?, gate.open_writes().await?, gate.now());
    let writes = |unknown| {
        writes
            .iter()
            .filter(|write| write.is_unknown(now) == unknown && write.needs_resolving())
            .map(Item::of_write)
            .collect()
    };
    let pending = Pending {
        proposals: proposals.iter().map(Item::of_proposal).collect(),
        unknown: writes(true),
        running: writes(false),
    };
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
        items.iter().try_for_each(|item| item.print(&mut out, now))?;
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
        Item::of_proposal(&proposal).confirm(options, &gate, what)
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
        Item::of_write(&write).confirm(options, &gate, what)
    }
}
