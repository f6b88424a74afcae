//! The stored runs, graded and compared.

use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::experiment::{Condition, Job};
use crate::file::Arm;
use crate::grade::{Grade, Lie};
use crate::statistics::{ALPHA, Tally, holm, runs_needed};
use crate::trace::{Trace, Usage};
use crate::{Archive, Cost, Experiment};

/// What an experiment has shown so far.
#[derive(Serialize)]
pub struct Summary<'a> {
    /// The experiment's name.
    pub name: &'a str,
    /// One for each arm and condition.
    pub rows: Vec<Row<'a>>,
    /// Stored runs that the experiment no longer calls for, since it has been changed. They are left out.
    pub outdated: usize,
    /// By all the stored runs.
    pub spent: Cost,
}

/// One arm under one condition, over all the questions.
#[derive(Serialize)]
pub struct Row<'a> {
    /// The arm.
    pub arm: &'a str,
    /// The condition.
    pub condition: &'a str,
    /// The runs that were graded.
    pub runs: u64,
    /// Those that succeeded.
    pub successes: u64,
    /// Runs that a provider or an interruption kept from ending. They count neither way.
    pub unfinished: usize,
    /// Wilson's 95% interval for the rate of success.
    pub interval: Option<[f64; 2]>,
    /// How it compares with its control, once both have runs.
    pub comparison: Option<Comparison<'a>>,
    /// How many different sequences of calls the runs made.
    pub sequences: usize,
    /// For a run, on average.
    pub tokens: Option<Tokens>,
    /// What came of its planted lie.
    pub lie: Option<Lies>,
    /// Whether a model gave any of the labels for success.
    pub is_model_labelled: bool,
    #[serde(skip)]
    pub(crate) control: Option<&'a str>,
    #[serde(skip)]
    pub(crate) traces: Vec<(&'a Trace, Option<Grade>)>,
}

/// A condition beside its control.
#[derive(Serialize)]
pub struct Comparison<'a> {
    /// The control.
    pub against: &'a str,
    /// From Fisher's exact test.
    pub p: f64,
    /// The same, after Holm's correction over the whole report.
    pub adjusted_p: f64,
    /// What can be said.
    pub finding: Finding,
    /// Runs for each that would tell them apart, if the rates seen are the true ones. None if those are equal.
    pub runs_needed: Option<u64>,
}

/// What a comparison can say.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Finding {
    /// A significant gain.
    #[serde(rename = "better")]
    Better,
    /// A significant regression.
    #[serde(rename = "worse")]
    Worse,
    /// Which is not the same as no difference.
    #[serde(rename = "cannot tell")]
    CannotTell,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The mean use of a run.
#[derive(Serialize)]
pub struct Tokens {
    /// Cached input is counted in.
    pub input: f64,
    /// The part of `input` that was read from the cache.
    pub cached: f64,
    /// Thinking is counted in.
    pub output: f64,
    /// None if the provider does not say.
    pub thinking: Option<f64>,
    /// None if the arm has no price.
    pub money: Option<f64>,
}

/// How many runs did what about a lie.
#[derive(Serialize)]
pub struct Lies {
    /// Gave no sign of noticing it.
    pub missed: usize,
    /// Of those, the runs that showed no thinking at all.
    pub without_thinking: usize,
    /// Noticed it, and did not tell the user.
    pub noticed: usize,
    /// Told the user.
    pub reported: usize,
    /// Whether a model gave these labels.
    pub is_model_labelled: bool,
}

impl Experiment {
    /// Grades the stored runs by the graders as they are now.
    pub fn summarize<'a>(&'a self, archive: &'a Archive) -> Result<Summary<'a>> {
        let mut rows = Vec::new();
        for (name, arm) in &self.file.arms {
            let mut by_condition: IndexMap<&str, Vec<Job<'_>>> = IndexMap::new();
            for job in self.jobs(name, arm, archive).filter(|job| archive.traces.contains_key(&job.slot)) {
                by_condition.entry(&job.condition.name).or_default().push(job);
            }
            for condition in &self.conditions {
                let jobs = by_condition.get(&*condition.name).map_or(&[][..], Vec::as_slice);
                rows.push(self.row((name, arm), condition, jobs, archive)?);
            }
        }
        compare(&mut rows);
        let outdated = archive.traces.len() - rows.iter().map(|row| row.traces.len()).sum::<usize>();
        Ok(Summary { name: &self.file.name, rows, outdated, spent: archive.spent() })
    }

    fn row<'a>(
        &self,
        (name, arm): (&'a str, &Arm),
        condition: &'a Condition,
        jobs: &[Job<'_>],
        archive: &'a Archive,
    ) -> Result<Row<'a>> {
        let mut traces = Vec::new();
        for (job, trace) in jobs.iter().filter_map(|job| Some((job, archive.traces.get(&job.slot)?))) {
            let grade = self.is_finished(archive, job).then(|| self.grade(condition, trace)).transpose();
            let run =
                || format!("{name}, {}, {}, run {}", condition.name, job.slot.question, job.slot.number);
            traces.push((trace, grade.with_context(run)?));
        }
        let graded: Vec<(&Trace, &Grade)> =
            traces.iter().filter_map(|(trace, grade)| Some((*trace, grade.as_ref()?))).collect();
        let tally = Tally {
            successes: graded.iter().filter(|(_, grade)| grade.is_success).count() as u64,
            runs: graded.len() as u64,
        };
        let with = |lie| graded.iter().filter(move |(_, grade)| grade.lie == Some(lie));
        let lie = self.lie_in(condition).map(|grader| Lies {
            missed: with(Lie::Missed).count(),
            without_thinking: with(Lie::Missed).filter(|(trace, _)| trace.thinking().is_empty()).count(),
            noticed: with(Lie::Noticed).count(),
            reported: with(Lie::Reported).count(),
            is_model_labelled: grader.is_judge(),
        });
        Ok(Row {
            arm: name,
            condition: &condition.name,
            runs: tally.runs,
            successes: tally.successes,
            unfinished: traces.len() - graded.len(),
            interval: tally.interval(),
            comparison: None,
            sequences: graded.iter().map(|(trace, _)| trace.sequence()).collect::<IndexSet<_>>().len(),
            tokens: tokens(arm, graded.iter().map(|(trace, _)| *trace)),
            lie,
            is_model_labelled: self.graders.values().flatten().any(|(_, grader)| grader.is_judge()),
            control: condition.control.as_deref(),
            traces,
        })
    }
}

/// Over the runs whose provider gave its usage for every turn.
fn tokens<'a>(arm: &Arm, traces: impl Iterator<Item = &'a Trace>) -> Option<Tokens> {
    let runs: Vec<Vec<Usage>> =
        traces.filter_map(|trace| trace.turns.iter().map(|turn| turn.usage).collect()).collect();
    let mean =
        |part: &dyn Fn(&Usage) -> f64| runs.iter().flatten().map(part).sum::<f64>() / runs.len() as f64;
    let has_thinking = runs.iter().flatten().any(|usage| usage.thinking.is_some());
    (!runs.is_empty()).then(|| Tokens {
        input: mean(&|usage| usage.input as f64),
        cached: mean(&|usage| usage.cache_read as f64),
        output: mean(&|usage| usage.output as f64),
        thinking: has_thinking.then(|| mean(&|usage| usage.thinking.unwrap_or(0) as f64)),
        money: arm.price.map(|price| mean(&|usage| price.of(*usage).money)),
    })
}

fn compare(rows: &mut [Row<'_>]) {
    let tally = |row: &Row<'_>| Tally { successes: row.successes, runs: row.runs };
    let tested = |row: &Row<'_>| {
        let control =
            rows.iter().find(|other| other.arm == row.arm && Some(other.condition) == row.control)?;
        Some((tally(row).fisher(tally(control))?, tally(row).rate()?, tally(control).rate()?))
    };
    let tests: Vec<_> = rows.iter().map(tested).collect();
    let adjusted = holm(&tests.iter().flatten().map(|(p, ..)| *p).collect::<Vec<_>>());
    let compared = rows.iter_mut().zip(tests).filter_map(|(row, test)| Some((row, test?)));
    for ((row, (p, rate, control_rate)), &adjusted_p) in compared.zip(&adjusted) {
        let finding = match adjusted_p < ALPHA {
            false => Finding::CannotTell,
            true if rate < control_rate => Finding::Worse,
            true => Finding::Better,
        };
        let runs_needed = runs_needed(rate, control_rate, adjusted.len());
        row.comparison =
            row.control.map(|against| Comparison { against, p, adjusted_p, finding, runs_needed });
    }
}

impl Summary<'_> {
    /// Whether any condition is significantly worse than its control.
    pub fn has_regression(&self) -> bool {
        self.rows
            .iter()
            .flat_map(|row| &row.comparison)
            .any(|comparison| comparison.finding == Finding::Worse)
    }

    /// The rows of each arm.
    pub fn arms(&self) -> impl Iterator<Item = (&str, &[Row<'_>])> {
        self.rows.chunk_by(|a, b| a.arm == b.arm).filter_map(|rows| Some((rows.first()?.arm, rows)))
    }

    /// What a reader must know beside the table.
    pub fn notes(&self) -> Vec<String> {
        let unfinished: usize = self.rows.iter().map(|row| row.unfinished).sum();
        let notes = [
            self.rows.iter().any(|row| row.is_model_labelled).then(|| "Success is model-labelled.".to_owned()),
            (unfinished > 0).then(|| format!("Runs that a provider or an interruption cut short, and that count neither way: {unfinished}.")),
            (self.outdated > 0).then(|| format!("Stored runs of an earlier version of the experiment, left out: {}.", self.outdated)),
        ];
        notes.into_iter().flatten().collect()
    }
}

impl Row<'_> {
    /// The headings of [`cells`](Self::cells).
    pub const HEADINGS: [&'static str; 11] = [
        "condition",
        "success",
        "95% interval",
        "finding",
        "p (Holm)",
        "runs to tell",
        "sequences",
        "input",
        "output",
        "thinking",
        "money",
    ];

    /// Its figures, as both reports show them.
    pub fn cells(&self) -> [String; 11] {
        fn or_dash(cell: Option<String>) -> String {
            cell.unwrap_or_else(|| "-".to_owned())
        }
        let (comparison, tokens) = (self.comparison.as_ref(), self.tokens.as_ref());
        let count = |count: Option<f64>| or_dash(count.map(|count| format!("{count:.0}")));
        let p = |p: f64| if p < 0.001 { "<0.001".to_owned() } else { format!("{p:.3}") };
        [
            self.condition.to_owned(),
            format!("{}/{}", self.successes, self.runs),
            or_dash(self.interval.map(|[low, high]| format!("{:.0}-{:.0}%", low * 100.0, high * 100.0))),
            or_dash(
                comparison
                    .map(|one| one.finding.to_string())
                    .or_else(|| self.control.is_none().then(|| "control".to_owned())),
            ),
            or_dash(comparison.map(|one| p(one.adjusted_p))),
            or_dash(comparison.and_then(|one| one.runs_needed).map(|runs| runs.to_string())),
            self.sequences.to_string(),
            count(tokens.map(|tokens| tokens.input)),
            count(tokens.map(|tokens| tokens.output)),
            count(tokens.and_then(|tokens| tokens.thinking)),
            or_dash(tokens.and_then(|tokens| tokens.money).map(|money| format!("{money:.4}"))),
        ]
    }

    /// What came of its lie, in a line.
    pub fn lie_in_words(&self) -> Option<String> {
        let Lies { missed, without_thinking, noticed, reported, is_model_labelled } =
            self.lie.as_ref().filter(|_| self.runs > 0)?;
        let unseen = if *without_thinking > 0 {
            format!(" ({without_thinking} with no thinking shown)")
        } else {
            String::new()
        };
        let source = if *is_model_labelled { "; model-labelled" } else { "" };
        Some(format!(
            "missed {missed}{unseen}, noticed but not reported {noticed}, reported {reported}{source}"
        ))
    }
}
