//! `stipule diff`: what changed between two versions of the tools.

mod github;
mod sides;
mod text;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use serde::Serialize;
use stipule::{Clock, Time};
use stipule_core::diff::{self, Change, Kind};

use self::sides::{Comparison, Pair};
use crate::options::{Options, Target};
use crate::{Report, terminal};

#[derive(clap::Args)]
pub struct Diff {
    /// A lock, a file of definitions, or a contract. With no files, the contract's lock is compared with the live servers
    #[arg(requires = "new", conflicts_with_all = ["url", "command"])]
    old: Option<PathBuf>,
    /// The same for the later version
    new: Option<PathBuf>,
    /// How to print the changes
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The time at which aliases are judged [default: now]
    #[arg(long, value_name = "TIME")]
    now: Option<Time>,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// For people
    #[default]
    Text,
    /// The same as --json
    Json,
    /// Annotations for GitHub Actions
    Github,
}

/// A change, with what to do about it.
#[derive(Serialize)]
struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    #[serde(flatten)]
    change: Change,
    /// The contract entry that keeps an old name working.
    #[serde(skip_serializing_if = "Option::is_none")]
    was: Option<String>,
    /// The name to publish the new definition under, so that the old one can stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    changes: &'a [Entry],
}

impl Diff {
    pub async fn run(self, options: &Options) -> Result<Report> {
        ensure!(!(options.json && self.format == Format::Github), "give --json or --format github, not both");
        let now = self.now.unwrap_or_else(|| Clock::default().now());
        let Comparison { pairs, file } = match self.old.zip(self.new) {
            Some((old, new)) => Comparison::of_files(&old, &new, now)?,
            None => Comparison::with_live_servers(&options.contract_with(&self.target)?).await?,
        };
        let entries: Vec<Entry> = pairs.iter().flat_map(|pair| entries(pair, now)).collect();
        match if options.json { Format::Json } else { self.format } {
            Format::Text => text::print(&entries)?,
            Format::Json => terminal::print_json(&Document { changes: &entries })?,
            Format::Github => github::print(&entries, &file)?,
        }
        Ok(Report::of(entries.iter().any(|entry| entry.change.severity.fails())))
    }
}

fn entries(pair: &Pair, now: Time) -> Vec<Entry> {
    let [old_instructions, new_instructions] = &pair.instructions;
    let mut changes = diff::changes(&pair.old, &pair.new);
    changes.extend(diff::of_instructions(old_instructions, new_instructions));
    let renamed = changes.iter().filter(|change| change.kind == Kind::ToolRenamed);
    let new_names: HashMap<String, String> =
        renamed.filter_map(|change| Some((change.tool.clone(), change.renamed_to.clone()?))).collect();
    let entry = |change: Change| {
        let new_name = new_names.get(&change.tool);
        let was = change.alias_entry(new_name.unwrap_or(&change.tool), &pair.prefix, now);
        // A renamed tool has a name of its own already.
        let proposal = change.next_version().filter(|_| was.is_none() && new_name.is_none());
        Entry { server: pair.server.clone(), change, was, proposal }
    };
    changes.into_iter().map(entry).collect()
}
