//! `serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;

use anyhow::Result;
use stipule::TaskId;
use stipule_gateway::Live;
use stipule_gateway::http::{self, Listener};

use crate::Report;
use crate::gateway::{Front, GateFlags, Reloader, Source, Spans, TlsFlags};
use crate::options::Options;
use crate::signals::stop_signal;

#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on. Any but loopback needs `access` in the contract
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = parse_address)]
    listen: SocketAddr,
    #[command(flatten)]
    tls: TlsFlags,
    /// Serve off loopback with no TLS, behind a proxy that ends it
    #[arg(long, conflicts_with = "tls_cert")]
    plain_http: bool,
    /// Threads that serve calls [default: half the cores, at most 8]
    #[arg(long, value_name = "COUNT")]
    threads: Option<NonZeroUsize>,
    /// Do not watch the contract's files for changes
    #[arg(long)]
    no_reload: bool,
    #[command(flatten)]
    gate: GateFlags,
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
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
        let (stop, spans) = (stop_signal()?, Spans::from_environment()?);
        let source = Source {
            options,
            flags: &self.gate,
            front: Front::Http,
            unnamed_task: TaskId::Shared("http".to_owned()),
        };
        let project = source.project()?;
        // A mistake in `access` would leave a door that is not the one meant.
        if project.contract.file.access.is_some() || !self.listen.ip().is_loopback() {
            project.check_alone()?;
        }
        let listener = Listener::bind(self.listen, self.tls.add_to(project.door()?)?, self.plain_http)?;
        let reloader = Reloader::new(&source, !self.no_reload, project, Some((&listener, &self.tls)))?;
        let live = Live::new(source.start(&reloader.in_force).await?);
        spans.follow(&live.current());
        tracing::info!("listening on {}/mcp", listener.origin());
        tokio::select! {
            served = http::serve(&live, &listener, stop) => Ok(served.map(|()| Report::Clean)?),
            never = reloader.run(&live) => match never {},
        }
    }
}
