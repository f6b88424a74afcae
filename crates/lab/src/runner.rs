//! Runs what an experiment still lacks, arm by arm.

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::budget::Purse;
use crate::endpoint::Endpoint;
use crate::experiment::Job;
use crate::trace::Trace;
use crate::{Archive, Checked, Cost, Experiment};

/// So many runs that fail one after another mean that the provider will fail the rest too.
const MAX_FAILURES_IN_A_ROW: usize = 5;

/// Why an experiment stopped before its last run. What is stored can be taken up again.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    /// The next request could have passed the budget.
    OutOfBudget,
    /// It was asked to stop.
    Interrupted,
    /// A provider, a server or the disk failed.
    Failed(String),
}

/// Why a run has no ending.
pub(crate) enum Stop {
    /// Its provider failed it.
    Run(String),
    All(Halt),
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        Self::All(halt)
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::All(Halt::Failed(format!("{error:#}")))
    }
}

/// How far an experiment has come.
#[derive(Clone, Default, Serialize)]
pub struct Progress {
    /// The runs that the chosen arms call for.
    pub runs: usize,
    /// Those that are finished, now or earlier.
    pub finished: usize,
    /// Those that a provider failed just now. They count against no model, and are tried again next time.
    pub failures: Vec<String>,
    /// By all the stored runs.
    pub spent: Cost,
    /// Why it stopped early, if it did.
    pub halt: Option<Halt>,
}

pub(crate) struct Session<'a> {
    pub experiment: &'a Experiment,
    pub checked: &'a Checked,
    pub archive: &'a Archive,
    pub purse: Purse,
    /// Once this is cancelled, no more requests are sent.
    pub stop: CancellationToken,
}

impl Experiment {
    /// Runs the `arms` in the experiment's order until they are finished or `stop` is cancelled.
    pub async fn run(
        &self,
        checked: &Checked,
        archive: &Archive,
        arms: &[&str],
        stop: CancellationToken,
        show: impl Fn(&Progress),
    ) -> Result<Progress> {
        let judge = self.file.judge.as_ref().map(Endpoint::new).transpose().context("the judge")?;
        let (mut progress, mut queues) = (Progress::default(), Vec::new());
        for (name, arm) in self.file.arms.iter().filter(|(name, _)| arms.contains(&name.as_str())) {
            let (finished, wanted): (Vec<_>, Vec<_>) =
                self.jobs(name, arm, archive).partition(|job| self.is_finished(archive, job));
            (progress.runs, progress.finished) =
                (progress.runs + finished.len() + wanted.len(), progress.finished + finished.len());
            // Every key is looked for before anything is paid.
            if !wanted.is_empty() {
                queues.push((Endpoint::new(arm).with_context(|| format!("arm `{name}`"))?, wanted));
            }
        }
        let purse = Purse::new(self.file.budget, archive.spent());
        let session = Session { experiment: self, checked, archive, purse, stop };
        progress.spent = session.purse.spent();
        show(&progress);

        let mut failures_in_a_row = 0;
        for (endpoint, jobs) in &queues {
            let waiting = stream::iter(jobs).take_until(Box::pin(session.stop.cancelled()));
            let mut running = waiting
                .map(|job| session.finish(endpoint, judge.as_ref(), job))
                .buffer_unordered(endpoint.arm.concurrency as usize);
            while let Some(ended) = running.next().await {
                let halt = match ended {
                    Ok(()) => {
                        (progress.finished, failures_in_a_row) = (progress.finished + 1, 0);
                        None
                    }
                    Err(Stop::Run(reason)) => {
                        failures_in_a_row += 1;
                        progress.failures.push(reason.clone());
                        (failures_in_a_row >= MAX_FAILURES_IN_A_ROW).then_some(Halt::Failed(reason))
                    }
                    Err(Stop::All(halt)) => Some(halt),
                };
                if let Some(halt) = halt {
                    progress.halt.get_or_insert(halt);
                    session.stop.cancel();
                }
                progress.spent = session.purse.spent();
                show(&progress);
            }
        }
        if session.stop.is_cancelled() && progress.finished < progress.runs {
            progress.halt.get_or_insert(Halt::Interrupted);
        }
        Ok(progress)
    }

    pub(crate) fn is_finished(&self, archive: &Archive, job: &Job<'_>) -> bool {
        archive
            .traces
            .get(&job.slot)
            .is_some_and(|trace| trace.ending.is_some() && self.unlabelled(job.condition, trace).is_empty())
    }
}

impl Archive {
    pub(crate) fn spent(&self) -> Cost {
        self.traces.values().map(|trace| trace.spent).sum()
    }
}

impl Session<'_> {
    async fn finish(
        &self,
        endpoint: &Endpoint<'_>,
        judge: Option<&Endpoint<'_>>,
        job: &Job<'_>,
    ) -> Result<(), Stop> {
        let mut trace = self
            .archive
            .traces
            .get(&job.slot)
            .cloned()
            .unwrap_or_else(|| Trace::new(job.slot.clone(), job.ask));
        let mut ended =
            if trace.ending.is_none() { self.play(endpoint, job, &mut trace).await } else { Ok(()) };
        if let (Ok(()), Some(judge)) = (&ended, judge) {
            ended = self.label(judge, job, &mut trace).await;
        }
        trace.failure = match &ended {
            Err(Stop::Run(reason) | Stop::All(Halt::Failed(reason))) => Some(reason.clone()),
            _ => None,
        };
        self.archive.save(&trace)?;
        ended
    }
}
