//! `route`.

use std::sync::Arc;

use anyhow::Result;
use stipule::{Caller, Catalog, Clock, Routing, Time};

use crate::Report;
use crate::options::Options;
use crate::terminal;

#[derive(clap::Args)]
pub struct Route {
    /// What the user said
    text: String,
    /// The time, as 2027-01-31T09:30:00Z [default: now]
    #[arg(long)]
    now: Option<Time>,
}

impl Route {
    pub fn run(self, options: &Options) -> Result<Report> {
        let project = options.project()?;
        let (catalog, mistakes) = Catalog::assuming(Arc::clone(&project.contract), project.recorded_tools()?);
        mistakes?;
        let routing =
            catalog.route(&self.text, &Caller::default(), self.now.unwrap_or_else(|| Clock::default().now()));
        terminal::print_json(&routing)?;
        Ok(Report::of(!matches!(routing, Routing::Bound { .. })))
    }
}
