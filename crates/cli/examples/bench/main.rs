//! Each feature through each interface, beside a peer or a floor, in interleaved rounds on one machine.
//!
//! `cargo build --release --bins --examples && target/release/examples/bench`. It needs `nginx`,
//! `mcp-proxy` and a `python3` that has the package; docs/performance.md has the method.

mod backend;
mod cases;
mod commands;
mod library;
mod load;
mod pipes;
mod rig;
mod sqlite;
mod startup;
mod width;
mod workloads;

use std::time::Duration;

use anyhow::Result;
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// Only the cases whose names contain one of these
    only: Vec<String>,
    /// Rounds for each contender; the median counts
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// The length of a round
    #[arg(long, default_value = "2s", value_parser = humantime::parse_duration)]
    round: Duration,
    /// How many keys the large store is filled with
    #[arg(long, default_value_t = 1_000_000)]
    keys: u64,
    /// A PostgreSQL database to measure writes on, beside pgbench
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
    /// Be the server behind the gateways: on this port, or on stdio if it is 0
    #[arg(long, hide = true)]
    backend: Option<u16>,
    /// The workload whose tools that server has
    #[arg(long, hide = true)]
    workload: Option<String>,
}

impl Options {
    fn wants(&self, case: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| case.contains(part))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    match options.backend {
        Some(0) => backend::on_stdio(backend::Tools::new(options.workload)),
        Some(port) => backend::on_http(backend::Tools::new(options.workload), port).await,
        None => {
            cases::run(&options).await?;
            width::run(&options).await?;
            commands::run(&options)?;
            if options.wants("start-up") { startup::run() } else { Ok(()) }
        }
    }
}

/// One line: our microseconds, and how many times each floor's that is.
fn report(workload: &str, interface: &str, ours: f64, floors: &[(&str, f64)]) {
    let floors = floors.iter().map(|(name, time)| format!("{:>7.2}x {name} ({time:.1})", ours / time));
    println!("{workload:<32}{interface:<8}{ours:>12.1}   {}", floors.collect::<String>());
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}
