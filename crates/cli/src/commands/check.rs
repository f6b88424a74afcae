//! `check`.

mod prompts;
mod report;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use stipule::{Catalog, Clock};
use stipule_core::contract::file::Mode;
use stipule_core::lint::{Finding, Ignore, Linter, RULES};

use crate::Report;
use crate::options::{Options, Target};
use crate::terminal;

#[derive(clap::Args)]
pub struct Check {
    /// Prompts and few-shot files, or folders of them, to search for retired names and invalid calls
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A rule to silence; may be repeated
    #[arg(long, value_name = "RULE", value_parser = rule_ids(), hide_possible_values = true)]
    ignore: Vec<String>,
    /// List every warning, instead of the first few of each rule
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    target: Target,
}

fn rule_ids() -> PossibleValuesParser {
    PossibleValuesParser::new(RULES.iter().map(|rule| rule.id))
}

impl Check {
    pub async fn run(self, options: &Options) -> Result<Report> {
        // An example that only `observe` lets through is still a bad example.
        let project = options.project_with(&self.target, |contract| contract.file.mode = Mode::Enforce)?;
        let prompts = prompts::find(&self.paths, &project)?;
        let mut servers = project.recorded_tools()?;
        let asked = project.ask_servers(&mut servers).await;
        let names: Vec<String> = servers.iter().map(|server| server.name.clone()).collect();
        let (catalog, mistakes) = Catalog::assuming(Arc::clone(&project.contract), servers);
        let mistakes = mistakes.err();
        if names.is_empty() && mistakes.is_none() {
            tracing::warn!("the contract has no servers, so no definitions are checked");
        }

        let ignored: Vec<Ignore> = self.ignore.into_iter().map(Ignore::Everywhere).collect();
        let linter = Linter::new(&catalog, &names, &ignored, Clock::default().now());
        let mut findings: Vec<Finding> = mistakes.iter().flat_map(Finding::of_mistakes).collect();
        findings.extend(linter.catalog());
        let mut files = 0;
        for path in prompts {
            let Some(text) = prompts::read(&path)? else { continue };
            findings.extend(linter.prompt(&path.to_string_lossy(), &text));
            files += 1;
        }

        if options.json {
            terminal::print_json(&serde_json::json!({"findings": findings}))?;
        } else if asked.is_ok() || !findings.is_empty() {
            let checked = report::Checked { tools: catalog.plans().count(), files };
            report::print(&findings, mistakes.as_ref(), &checked, self.all)?;
        }
        match asked {
            // The mistakes may be why it could not be asked, and they come first either way.
            Err(error) if mistakes.is_some() => {
                tracing::warn!("{}", terminal::inert(format_args!("{error:#}")))
            }
            asked => asked?,
        }
        Ok(Report::of(!findings.is_empty()))
    }
}
