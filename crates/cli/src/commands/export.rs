//! `export`.

use std::sync::Arc;

use anyhow::{Context, Result};
use stipule::{Caller, Catalog, Format, Gate, Store, TaskId, ToolLoss};

use crate::Report;
use crate::options::{Options, Target};
use crate::terminal::{self, BOLD, inert};

#[derive(clap::Args)]
pub struct Export {
    /// The API that will be given the definitions
    #[arg(long, value_parser = ["openai", "openai-responses", "anthropic", "gemini", "mcp"])]
    format: String,
    /// Whose tools to export, as JSON such as '{"id": "a", "scopes": ["pay"]}'; it decides `allow`
    #[arg(long, value_name = "JSON")]
    caller: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Export {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let caller: Caller =
            serde_json::from_str(self.caller.as_deref().unwrap_or("{}")).context("--caller")?;
        let project = options.project_with(&self.target, |_| {})?;
        let mut servers = project.recorded_tools()?;
        project.ask_servers(&mut servers).await?;
        let (catalog, mistakes) = Catalog::compile(Arc::clone(&project.contract), &servers);
        mistakes?;
        for fault in catalog.faults() {
            anstream::eprintln!(
                "{BOLD}{}{BOLD:#}: left out, since {}",
                inert(&fault.tool),
                inert(&fault.reason)
            );
        }
        let report = Report::of(!catalog.faults().is_empty());
        let gate = Gate::builder(Arc::clone(&project.contract), Store::memory()).build();
        let Ok(format) = self.format.parse::<Format>() else {
            return terminal::print_json(&catalog.listing(&caller, gate.now())).map(|()| report);
        };
        gate.install(catalog.into());
        let export = gate.task(caller, TaskId::Shared(String::new())).export(format);
        for ToolLoss { tool, path, reason } in &export.losses {
            let dot = if path.is_empty() { "" } else { "." };
            anstream::eprintln!("{BOLD}{}{dot}{}{BOLD:#}: {}", inert(tool), inert(path), inert(reason));
        }
        let tools: Vec<_> = export.tools.iter().map(|tool| tool.decode::<serde_json::Value>()).collect();
        terminal::print_json(&tools).map(|()| report)
    }
}
