//! `replay`: what the contract would have said to calls that have already happened.

mod call;
mod documents;
mod journal;
mod non_finite;
mod order;
mod summary;
mod transcript;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use stipule::{Caller, Catalog, Clock, Definition, Event, Gate, Request, Store, Task, TaskId, Time};

use self::call::judge;
use self::journal::Journal;
use self::summary::{Judged, Summary};
use self::transcript::{Record, Turn};
use crate::Report;
use crate::options::Options;

#[derive(clap::Args)]
pub struct Replay {
    /// Conversations, as JSON Lines or a JSON array, or the output of `log --recordings`. `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The time that the conversations took place at [default: now]
    #[arg(long, value_name = "TIME")]
    now: Option<Time>,
    /// Give each conversation this outcome; repeat it for several, in order
    #[arg(long = "outcome", value_name = "NAME", value_delimiter = ',')]
    outcomes: Vec<String>,
}

impl Replay {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let project = options.project()?;
        // A transcript has what the model saw, which is seldom the structured content.
        let catalog = project.offline_catalog(Definition::forget_output_schema)?;
        catalog.contract().check_outcomes(&self.outcomes)?;
        let readers = self
            .files
            .iter()
            .map(|path| open(path).with_context(|| format!("cannot read {}", path.display())));
        let readers = readers.collect::<Result<Vec<_>>>()?;
        let mut summary = Summary::start(options.json)?;
        let mut unreadable = Vec::new();
        let (gate, clock) = self.world(&project.offline_catalog(|_| {})?);
        let outcomes = Some(self.outcomes.clone()).filter(|outcomes| !outcomes.is_empty());
        let mut journal = Journal::new(gate, clock, self.now, outcomes);
        for (path, reader) in self.files.iter().zip(readers) {
            let mut is_empty = true;
            for document in documents::read(reader).with_context(|| path.display().to_string())? {
                let document = document.with_context(|| path.display().to_string())?;
                for (index, record) in transcript::read(&document.bytes) {
                    is_empty &=
                        matches!(&record, Ok(Record::Journal(entry)) if entry.event != Event::Recorded);
                    let index = index.map(|index| format!("[{index}]")).unwrap_or_default();
                    let place = format!("{}:{}{index}", path.display(), document.line);
                    match record {
                        Err(error) => unreadable.push(format!("{place}: {error}")),
                        Ok(Record::Conversation { id, turns }) => {
                            let task = self
                                .world(&catalog)
                                .0
                                .task(Caller::default(), TaskId::Named("replay".to_owned()));
                            judge_turns(&task, &id.unwrap_or(place), turns, &mut summary).await?;
                        }
                        Ok(Record::Journal(entry)) => journal.take(*entry, &mut summary).await?,
                    }
                }
            }
            if is_empty {
                unreadable.push(format!("{}: it holds no conversation and no recording", path.display()));
            }
        }
        journal.finish(&mut summary).await?;
        let report = summary.finish()?;
        if !unreadable.is_empty() {
            let shown = unreadable.iter().take(10).cloned().collect::<Vec<_>>().join("\n");
            bail!("{} could not be read:\n{shown}", crate::terminal::counted(unreadable.len(), "input"));
        }
        Ok(report)
    }

    fn world(&self, catalog: &Arc<Catalog>) -> (Gate, Clock) {
        let clock = Clock::stopped_at(self.now.unwrap_or_else(|| Clock::default().now()));
        let gate = Gate::builder(Arc::clone(catalog.contract()), Store::memory())
            .clock(clock.clone())
            .outcomes(self.outcomes.clone())
            .replaying()
            .build();
        gate.install(Arc::clone(catalog));
        (gate, clock)
    }
}

fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    Ok(if path == "-" {
        Box::new(io::stdin().lock())
    } else {
        Box::new(BufReader::with_capacity(1 << 16, File::open(path)?))
    })
}

async fn judge_turns(task: &Task, run: &str, turns: Vec<Turn>, summary: &mut Summary) -> Result<()> {
    for turn in turns {
        match turn {
            Turn::Said(message) => task.hear(&message).await?,
            Turn::Call { id, tool, arguments, result } => {
                let (verdict, tool_failed) = judge(task, &Request::new(&tool, arguments), result).await;
                summary.add(&Judged { run, call_id: &id, tool: &tool, verdict: &verdict, tool_failed })?;
            }
        }
    }
    Ok(())
}
