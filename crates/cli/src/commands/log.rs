//! `log`.

mod journals;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use stipule::{Clock, Entry, Event, Time};
use stipule_json::Raw;

use self::journals::Journals;
use crate::Report;
use crate::options::Options;
use crate::terminal::{self, BOLD, DIM, inert, style_of};

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Log {
    /// Only this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only this task
    #[arg(long)]
    task: Option<String>,
    /// Only this caller
    #[arg(long)]
    caller: Option<String>,
    /// Only this status, such as FAILED_PRECONDITION
    #[arg(long)]
    status: Option<String>,
    /// Only this stage: selection, dispatch or result
    #[arg(long)]
    stage: Option<String>,
    /// Only this kind of entry, such as refused, observed or alias
    #[arg(long)]
    event: Option<String>,
    /// Only entries since a time, or since a while ago, such as 10m
    #[arg(long, value_parser = parse_since)]
    since: Option<Time>,
    /// Print the calls kept under `record: true`, as JSON Lines for `replay`
    #[arg(long)]
    recordings: bool,
    /// Count who still uses each old name
    #[arg(long, conflicts_with_all = ["recordings", "follow"])]
    aliases: bool,
    /// Keep printing entries as they come; with --json, one to a line
    #[arg(short, long)]
    follow: bool,
}

fn parse_since(text: &str) -> Result<Time, String> {
    let ago = |duration: Duration| Time(0) + (Clock::default().now() - Time(0)).saturating_sub(duration);
    humantime::parse_duration(text).map(ago).or_else(|_| text.parse())
}

impl Log {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let mut journals = Journals::open(options)?;
        if self.aliases {
            return self.count_aliases(journals, options.json).await;
        }
        let mut out = terminal::stdout();
        let mut separator = "";
        let is_document = options.json && !self.follow && !self.recordings;
        write!(out, "{}", if is_document { r#"{"entries":["# } else { "" })?;
        loop {
            let page = journals.next_page().await?;
            for (store, entry) in page.iter().filter(|(_, entry)| self.wants(entry, options.json)) {
                match (is_document, options.json || self.recordings) {
                    (true, _) => {
                        write!(out, "{}\n{}", std::mem::replace(&mut separator, ","), inert_json(entry))?
                    }
                    (_, true) => writeln!(out, "{}", inert_json(entry))?,
                    (_, false) => print(&mut out, entry, journals.are_several().then(|| store.name()))?,
                }
            }
            if page.is_empty() {
                if !self.follow {
                    break;
                }
                out.flush()?;
                tokio::time::sleep(POLL).await;
            }
        }
        write!(out, "{}", if is_document { "\n]}\n" } else { "" })?;
        Ok(out.flush().map(|()| Report::Clean)?)
    }

    async fn count_aliases(&self, mut journals: Journals, as_json: bool) -> Result<Report> {
        let mut uses = BTreeMap::<_, (u64, Time)>::new();
        while let page @ [_, ..] = &*journals.next_page().await? {
            for (_, entry) in
                page.iter().filter(|(_, entry)| entry.event == Event::Alias && self.wants(entry, false))
            {
                let (count, latest) = uses
                    .entry((
                        entry.tool.clone(),
                        entry.detail.clone().unwrap_or_default(),
                        entry.caller.clone(),
                    ))
                    .or_default();
                (*count, *latest) = (*count + 1, entry.at);
            }
        }
        if as_json {
            let uses = uses.iter().map(|((tool, name, caller), (count, latest))| json!({"tool": tool, "name": name, "caller": caller, "count": count, "last": latest.to_string()}));
            return terminal::print_json(&json!({"aliases": uses.collect::<Vec<_>>()}))
                .map(|()| Report::Clean);
        }
        let mut out = terminal::stdout();
        for ((tool, name, caller), (count, latest)) in &uses {
            writeln!(
                out,
                "{count:>7}  {BOLD}{}{BOLD:#}: {}  {DIM}by {}, last {}{DIM:#}",
                inert(tool),
                inert(name),
                inert(caller),
                latest.ago(Clock::default().now())
            )?;
        }
        write!(out, "{}", if uses.is_empty() { "No old name has been used.\n" } else { "" })?;
        Ok(Report::Clean)
    }

    fn wants(&self, entry: &Entry, as_json: bool) -> bool {
        let is = |wanted: &Option<String>, actual: Option<String>| {
            wanted
                .as_ref()
                .is_none_or(|wanted| actual.is_some_and(|actual| actual.eq_ignore_ascii_case(wanted)))
        };
        let is_shown =
            if self.recordings { entry.is_replayed() } else { as_json || entry.event != Event::Recorded };
        is_shown
            && self.since.is_none_or(|since| entry.at >= since)
            && [(&self.tool, &entry.tool), (&self.task, &entry.task), (&self.caller, &entry.caller)]
                .iter()
                .all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == *actual))
            && is(&self.status, entry.status.map(|status| status.to_string()))
            && is(&self.stage, entry.stage.map(|stage| stage.to_string()))
            && is(&self.event, Some(entry.event.to_string()))
    }
}

/// JSON leaves DEL and the C1 controls bare, and a terminal would act on them.
fn inert_json(entry: &Entry) -> String {
    let escape = |letter: char| {
        if letter.is_control() { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() }
    };
    let json = Raw::of(entry).to_string().replace(['\n', '\r', '\t'], " ");
    if json.contains(char::is_control) { json.chars().map(escape).collect() } else { json }
}

fn print(out: &mut impl Write, entry: &Entry, contract: Option<&str>) -> io::Result<()> {
    write!(
        out,
        "{DIM}{:.19}Z{DIM:#} {:<9} {BOLD}{}{BOLD:#}",
        entry.at.to_string(),
        entry.event.to_string(),
        inert(&entry.tool)
    )?;
    if let Some((status, stage)) = entry.status.zip(entry.stage) {
        write!(out, " {0}{status}{0:#} at {stage}", style_of(status))?;
    }
    let bound = entry.bound.iter().map(|binding| format!("{} = {}", binding.argument, binding.expression));
    let details = [
        ("count", entry.count.map(|count| count.to_string()).unwrap_or_default()),
        ("rule", entry.rules.join(", ")),
        ("field", entry.fields.join(", ")),
        ("bound", bound.collect::<Vec<_>>().join(", ")),
        ("receipt", entry.receipt.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("proposal", entry.proposal.clone().unwrap_or_default()),
        ("task", if entry.task.starts_with("~shared") { String::new() } else { entry.task.clone() }),
        ("contract", contract.unwrap_or_default().to_owned()),
        ("detail", entry.detail.clone().unwrap_or_default()),
    ];
    for (name, value) in details.iter().filter(|(_, value)| !value.is_empty()) {
        write!(out, "  {DIM}{name}{DIM:#} {}", inert(value))?;
    }
    writeln!(out)
}
