//! `run`.

use anyhow::Result;
use stipule::TaskId;
use stipule_gateway::{Live, stdio};

use crate::Report;
use crate::gateway::{Front, GateFlags, Reloader, Source, Spans};
use crate::options::Options;
use crate::signals::stop_signal;

#[derive(clap::Args)]
pub struct Run {
    /// Apply changes to the contract's files while running. Keep them out of the agent's reach
    #[arg(long)]
    reload: bool,
    /// The default, which is accepted for configurations that still name it
    #[arg(long, hide = true, conflicts_with = "reload")]
    no_reload: bool,
    #[command(flatten)]
    gate: GateFlags,
}

impl Run {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let (stop, spans) = (stop_signal()?, Spans::from_environment()?);
        // Claude Code names its conversation to a stdio server only this way.
        let conversation = std::env::var("CLAUDE_CODE_SESSION_ID").ok().filter(|id| !id.is_empty());
        let unnamed_task = conversation
            .map_or_else(|| TaskId::Shared(format!("stdio-{:016x}", rand::random::<u64>())), TaskId::Named);
        let source = Source { options, flags: &self.gate, front: Front::Stdio, unnamed_task };
        let reloader = Reloader::new(&source, self.reload, source.project()?, None)?;
        let live = Live::new(source.start(&reloader.in_force).await?);
        spans.follow(&live.current());
        tokio::select! {
            served = stdio::serve(&live, stop) => Ok(served.map(|()| Report::Clean)?),
            never = reloader.run(&live) => match never {},
        }
    }
}
