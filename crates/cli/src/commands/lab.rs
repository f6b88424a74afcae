//! `lab check`, `lab run` and `lab report`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use stipule_lab::{
    Archive, Checked, Cost, Difference, Estimate, Experiment, Finding, Halt, Progress, Row, Summary,
};
use tokio_util::sync::CancellationToken;

use crate::Report;
use crate::options::Options;
use crate::signals::stop_signal;
use crate::terminal::{self, BOLD, DIM, GREEN, RED, Style, counted, inert};

#[derive(clap::Subcommand)]
pub enum Lab {
    /// Prove that the variants differ only in their descriptions
    Check {
        /// The experiment
        #[arg(default_value = "experiment.yaml")]
        file: PathBuf,
    },
    /// Run what the experiment still lacks, within its budget
    Run {
        #[command(flatten)]
        place: Place,
        /// Only this arm; may be repeated
        #[arg(long = "arm", value_name = "NAME")]
        arms: Vec<String>,
        /// Check and estimate, and ask no model
        #[arg(long)]
        dry_run: bool,
    },
    /// Grade the stored runs, and exit 1 on a significant regression
    Report {
        #[command(flatten)]
        place: Place,
        /// Where to write the page [default: report.html among the runs]
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Place {
    /// The experiment
    #[arg(default_value = "experiment.yaml")]
    file: PathBuf,
    /// The folder of its runs [default: FILE, with .runs for its extension]
    #[arg(long, value_name = "FOLDER")]
    runs: Option<PathBuf>,
}

impl Place {
    fn open(self) -> Result<(Experiment, PathBuf)> {
        let experiment = Experiment::open(&self.file)?;
        let folder = self.runs.unwrap_or_else(|| experiment.usual_archive());
        Ok((experiment, folder))
    }
}

impl Lab {
    pub async fn run(self, options: &Options) -> Result<Report> {
        match self {
            Self::Check { file } => show_check(&Experiment::open(&file)?.check().await?, options.json),
            Self::Run { place, arms, dry_run } => run(place.open()?, &arms, dry_run, options.json).await,
            Self::Report { place, html } => report(place.open()?, html, options.json),
        }
    }
}

fn show_check(checked: &Checked, as_json: bool) -> Result<Report> {
    let mut out = terminal::stdout();
    if as_json {
        terminal::print_json(checked)?;
    } else if checked.differences.is_empty() && checked.variants.len() == 1 {
        writeln!(out, "{GREEN}ok{GREEN:#}  there is one set of descriptions, and so nothing to compare")?;
    } else if checked.differences.is_empty() {
        writeln!(
            out,
            "{GREEN}ok{GREEN:#}  only descriptions differ among {}",
            counted(checked.variants.len(), "variant")
        )?;
        checked.caught.iter().try_for_each(|path| {
            writeln!(out, "{GREEN}ok{GREEN:#}  the check fails when {} is retyped", inert(path))
        })?;
    } else {
        for Difference { variant, path, message } in &checked.differences {
            writeln!(out, "{RED}{}{RED:#}  {}: {}", inert(variant), inert(path), inert(message))?;
        }
    }
    Ok(Report::of(!checked.differences.is_empty()))
}

async fn run(
    (experiment, folder): (Experiment, PathBuf),
    named: &[String],
    is_dry: bool,
    as_json: bool,
) -> Result<Report> {
    let known: Vec<&str> = experiment.arms().collect();
    if let Some(unknown) = named.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no arm `{unknown}`; the arms are {}", known.join(", "));
    }
    let arms = if named.is_empty() { known } else { named.iter().map(String::as_str).collect() };
    let checked = experiment.check().await?;
    if (!as_json || !checked.differences.is_empty()) && show_check(&checked, as_json)? == Report::Findings {
        return Ok(Report::Findings);
    }
    let archive =
        if is_dry { Archive::read(&folder) } else { Archive::claim(&folder) }?.with_servers(&checked)?;
    let estimates = experiment.estimate(&checked, &archive, &arms);
    if !as_json {
        show_estimates(&estimates)?;
    }
    let progress =
        if is_dry { None } else { Some(run_with_progress(&experiment, &checked, &archive, &arms).await?) };
    if as_json {
        terminal::print_json(&json!({"estimates": estimates, "progress": progress}))?;
    }
    let Some(Progress { runs, finished, failures, spent, halt }) = progress else { return Ok(Report::Clean) };
    if !as_json {
        let why = if halt == Some(Halt::OutOfBudget) { " The budget allows no more." } else { "" };
        writeln!(
            terminal::stdout(),
            "{finished} of {runs} runs are finished, for {}.{why}",
            in_words(spent)
        )?;
    }
    match (halt, failures.last()) {
        (Some(Halt::Failed(reason)), _) => bail!("{reason}; run it again to go on"),
        (Some(Halt::Interrupted), _) => bail!("interrupted; run it again to go on"),
        (_, Some(last)) => bail!(
            "{} did not finish, the last because {last}; run it again to go on",
            counted(failures.len(), "run")
        ),
        _ => Ok(Report::Clean),
    }
}

async fn run_with_progress(
    experiment: &Experiment,
    checked: &Checked,
    archive: &Archive,
    arms: &[&str],
) -> Result<Progress> {
    let (stop, first_signal) = (CancellationToken::new(), stop_signal()?);
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len}  {msg}  {elapsed}")?);
    let show = |Progress { runs, finished, spent, .. }: &Progress| {
        bar.set_length(*runs as u64);
        bar.set_position(*finished as u64);
        bar.set_message(in_words(*spent));
        if !std::io::stderr().is_terminal() {
            anstream::eprintln!("{finished}/{runs}  {}", in_words(*spent));
        }
    };
    let signals = async {
        first_signal.await;
        stop.cancel();
        bar.suspend(|| {
            anstream::eprintln!(
                "Waiting for the answers that are already paid for. Press Ctrl-C again to drop them."
            )
        });
        stop_signal()?.await;
        bail!("interrupted; run it again to go on")
    };
    let progress = tokio::select! {
        progress = experiment.run(checked, archive, arms, stop.clone(), show) => progress,
        interrupted = signals => interrupted,
    };
    bar.finish_and_clear();
    progress
}

fn in_words(Cost { tokens, money }: Cost) -> String {
    if money > 0.0 { format!("{tokens} tokens and {money:.2} in money") } else { format!("{tokens} tokens") }
}

fn show_estimates(estimates: &[Estimate]) -> std::io::Result<()> {
    let mut out = terminal::stdout();
    for Estimate { arm, runs, cost, is_measured, affordable } in
        estimates.iter().filter(|estimate| estimate.runs > 0)
    {
        let source = if *is_measured { "by its finished runs" } else { "a guess" };
        let short =
            if affordable < runs { format!("; the budget may cover {affordable}") } else { String::new() };
        writeln!(
            out,
            "{BOLD}{arm}{BOLD:#}: {} to do, about {} ({source}){short}",
            counted(*runs, "run"),
            in_words(*cost)
        )?;
    }
    out.flush()
}

fn report(
    (experiment, folder): (Experiment, PathBuf),
    page: Option<PathBuf>,
    as_json: bool,
) -> Result<Report> {
    let archive = Archive::read(&folder)?;
    let summary = experiment.summarize(&archive)?;
    // A gate that passed on nothing would be no gate.
    ensure!(
        summary.rows.iter().any(|row| row.runs > 0),
        "{} has no finished run of the experiment as it is now; `stipule lab run` makes them",
        folder.display()
    );
    let page = page.unwrap_or_else(|| archive.folder().join("report.html"));
    std::fs::write(&page, summary.page()).with_context(|| format!("cannot write {}", page.display()))?;
    if as_json {
        terminal::print_json(&summary)?
    } else {
        print_tables(&summary, &page)?
    }
    Ok(Report::of(summary.has_regression()))
}

fn print_tables(summary: &Summary<'_>, page: &Path) -> std::io::Result<()> {
    let mut out = terminal::stdout();
    for (arm, rows) in summary.arms().filter(|(_, rows)| rows.iter().any(|row| row.runs > 0)) {
        let style = |row: &Row<'_>| match row.comparison.as_ref().map(|comparison| comparison.finding) {
            Some(Finding::Better) => GREEN,
            Some(Finding::Worse) => RED,
            _ => Style::new(),
        };
        let heading = (DIM, Row::HEADINGS.map(str::to_owned));
        let lines: Vec<_> =
            [heading].into_iter().chain(rows.iter().map(|row| (style(row), row.cells()))).collect();
        let width = |column: usize| {
            lines.iter().filter_map(|(_, cells)| cells.get(column)).map(String::len).max().unwrap_or(0)
        };
        writeln!(out, "{BOLD}{arm}{BOLD:#}")?;
        for (style, cells) in &lines {
            let padded = cells.iter().enumerate().map(|(column, cell)| match column {
                0 => format!("{cell:<0$}", width(0)),
                _ => format!("  {cell:>0$}", width(column)),
            });
            writeln!(out, "{style}{}{style:#}", padded.collect::<String>())?;
        }
        for (row, words) in rows.iter().filter_map(|row| Some((row, row.lie_in_words()?))) {
            writeln!(out, "The lie in {}: {words}.", row.condition)?;
        }
        writeln!(out)?;
    }
    summary.notes().iter().try_for_each(|note| writeln!(out, "{note}"))?;
    writeln!(
        out,
        "{DIM}Tokens and money are means for a run. Plots and traces: {}{DIM:#}",
        inert(page.display())
    )
}
