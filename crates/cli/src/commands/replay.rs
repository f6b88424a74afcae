//! `replay`: what the contract would have said to calls that have already happened.

mod documents;
mod non_finite;
mod summary;
mod transcript;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use stipule::{
    Caller, Catalog, Clock, Definition, Gate, Outcome, Request, Stage, Status, Step, Store, Task, TaskId,
    Time, ToolResult, Verdict,
};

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
        // A transcript has what the model saw, which is seldom the structured content.
        let catalog = options.project()?.offline_catalog(Definition::forget_output_schema)?;
        catalog.contract().check_outcomes(&self.outcomes)?;
        let readers = self
            .files
            .iter()
            .map(|path| open(path).with_context(|| format!("cannot read {}", path.display())));
        let readers = readers.collect::<Result<Vec<_>>>()?;
        let mut summary = Summary::start(options.json)?;
        let mut unreadable = Vec::new();
        // A gateway's recordings share one state, as their calls did.
        let recordings = self.world(&catalog);
        for (path, reader) in self.files.iter().zip(readers) {
            let mut is_empty = true;
            for document in documents::read(reader).with_context(|| path.display().to_string())? {
                let document = document.with_context(|| path.display().to_string())?;
                for (index, record) in transcript::read(&document.bytes) {
                    is_empty = false;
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
                        Ok(Record::Recording { at, caller, task: label, turn }) => {
                            recordings.1.set(self.now.unwrap_or(at));
                            let task = recordings.0.task(Caller::new(caller), TaskId::from_label(&label));
                            judge_turns(&task, &label, vec![turn], &mut summary).await?;
                        }
                    }
                }
            }
            if is_empty {
                unreadable.push(format!("{}: it holds no conversation and no recording", path.display()));
            }
        }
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

/// The verdict, and whether the recorded result is an error. That result counts even if the call is refused, since it did happen.
async fn judge(task: &Task, request: &Request<'_>, result: Option<ToolResult>) -> (Verdict, bool) {
    let verdict = match task.begin(request).await {
        Ok(step) => settle(step, result.as_ref()).await,
        Err(unknown) => unknown.verdict(),
    };
    let ran = match (verdict.is_refusal(), &result) {
        (true, Some(_)) => match task.assume(request).await {
            Ok(step) => settle(step, result.as_ref()).await.status,
            Err(_) => Status::ToolError,
        },
        _ => verdict.status,
    };
    (verdict, result.is_some() && ran.is_error())
}

async fn settle(mut step: Step, result: Option<&ToolResult>) -> Verdict {
    loop {
        step = match step {
            Step::Answer(answer) => {
                let status = answer.status();
                return answer
                    .verdict
                    .map_or_else(|| Verdict::new(status, Stage::Result), |verdict| *verdict);
            }
            Step::Run(permit) if permit.is_inquiry() => {
                permit.finish(Outcome::Lost("it was not recorded".to_owned())).await
            }
            // With no result on record, nothing is known to have happened.
            Step::Run(permit) => {
                permit.finish(result.cloned().map_or(Outcome::Suspended, Outcome::Answered)).await
            }
        };
    }
}
