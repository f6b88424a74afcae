//! `run` and `serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Result, bail};
use stipule::TaskId;
use stipule_core::Repair;
use stipule_core::contract::file::Mode;
use stipule_gateway::{Gateway, http, stdio};

use crate::Report;
use crate::options::{Options, Target};

/// The flags of every command that puts a gate before live servers.
#[derive(clap::Args)]
pub struct GateFlags {
    /// Mend arguments: null_optional, json_strings, dummy_argument, or all three if none is named
    #[arg(long, value_name = "REPAIRS", num_args = 0.., value_delimiter = ',', value_parser = parse_repair)]
    repair: Option<Vec<Repair>>,
    /// Journal what the schema, provenance, evidence and checks would refuse, and let it through
    #[arg(long)]
    observe: bool,
    /// Give each task this outcome; repeat it for several, in order
    #[arg(long = "outcome", value_name = "NAME", value_delimiter = ',')]
    outcomes: Vec<String>,
    #[command(flatten)]
    target: Target,
}

fn parse_repair(name: &str) -> Result<Repair, String> {
    let known = || Repair::OPTIONAL.map(Repair::name).join(", ");
    Repair::OPTIONAL
        .into_iter()
        .find(|repair| repair.name() == name)
        .ok_or_else(|| format!("the repairs are {}", known()))
}

impl GateFlags {
    /// `approves_in_client` is the default for a contract that does not say.
    pub async fn start(
        self,
        options: &Options,
        unnamed_task: TaskId,
        approves_in_client: bool,
    ) -> Result<Arc<Gateway>> {
        let project = options.project_with(&self.target, |contract| {
            let repairs =
                self.repair.map(|named| if named.is_empty() { Repair::OPTIONAL.into() } else { named });
            contract.file.repair.extend(repairs.into_iter().flatten());
            if self.observe {
                contract.file.mode = Mode::Observe;
            }
        })?;
        let file = &project.contract.file;
        if let Err(unknown) = project.contract.check_outcomes(&self.outcomes) {
            project.contract.document.report([])?;
            bail!(unknown);
        }
        let gate =
            project.gate(project.store(options.state.as_deref())?).await?.outcomes(self.outcomes).build();
        project.start(gate, unnamed_task, file.approve_in_client.unwrap_or(approves_in_client)).await
    }
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    gate: GateFlags,
}

impl Run {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let stop = stop_signal()?;
        // Claude Code names its conversation to a stdio server only this way.
        let conversation = std::env::var("CLAUDE_CODE_SESSION_ID").ok().filter(|id| !id.is_empty());
        let task = conversation
            .map_or_else(|| TaskId::Shared(format!("stdio-{:016x}", rand::random::<u64>())), TaskId::Named);
        stdio::serve(&self.gate.start(options, task, true).await?, stop).await?;
        Ok(Report::Clean)
    }
}

#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on, which must be loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = parse_address)]
    listen: SocketAddr,
    /// Threads that serve calls [default: half the cores, at most 8]
    #[arg(long, value_name = "COUNT")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    gate: GateFlags,
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let port_alone =
        text.trim_start_matches(':').parse().map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    let resolved = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    port_alone.ok().or_else(resolved).ok_or_else(|| "expected an address such as 127.0.0.1:8080".to_owned())
}

impl Serve {
    /// The servers behind the gateway, and often its clients, need the other half.
    pub fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.threads.map_or((cores / 2).clamp(1, 8), NonZeroUsize::get)
    }

    pub async fn run(self, options: &Options) -> Result<Report> {
        let (stop, listener) = (stop_signal()?, http::listen(self.listen)?);
        let gateway = self.gate.start(options, TaskId::Shared("http".to_owned()), false).await?;
        tracing::info!("listening on http://{}/mcp", listener.local_addr()?);
        http::serve(&gateway, listener, stop).await?;
        Ok(Report::Clean)
    }
}

/// Ready once the process is asked to stop. Signals are caught from the moment that this is called.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
