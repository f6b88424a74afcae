//! Each workload through each interface, beside a floor that does no checking.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::load::Load;
use crate::rig::Process;
use crate::workloads::{self, PRIMER, TOOL, Workload};
use crate::{Options, backend, library, median, pipes, report, sqlite};

type Adjust = fn(&mut Load);

pub async fn run(options: &Options) -> Result<()> {
    println!("\n{:<32}{:<8}{:>12}   times the floor's", "workload", "through", "µs");
    for (name, make) in workloads::all() {
        for interface in ["HTTP", "stdio", "Rust", "Python"] {
            if options.wants(&format!("{name}, {interface}")) {
                let workload = make();
                let ran = match interface {
                    "HTTP" => over_http(&workload, &name, |_| {}, options).await,
                    "stdio" => pipes::run(&workload, options).await,
                    "Rust" => library::in_rust(&workload, options).await,
                    _ => library::in_python(&workload, options),
                };
                ran.with_context(|| format!("{name}, {interface}"))?;
            }
        }
    }
    let small = workloads::all().first().map(|(_, make)| make()).context("no workloads")?;
    let in_tasks =
        serde_json::json!({TOOL: {"effect": "read", "establishes": {"order": {"key": "args.id"}}}});
    let traffic: [(_, _, Adjust); 4] = [
        ("answers as SSE", None, |load| load.tool = backend::STREAMING.to_owned()),
        ("1000 connections", None, |load| load.connections = 1_000),
        ("a fact in each of 10000 tasks", Some(&in_tasks), |load| load.tasks = 10_000),
        ("a fact in each of 100000 tasks", Some(&in_tasks), |load| load.tasks = 100_000),
    ];
    for (name, contract, adjust) in
        traffic.into_iter().filter(|(name, ..)| options.wants(&format!("{name}, HTTP")))
    {
        let rows_stored = contract.is_some().into();
        let workload =
            Workload { contract: contract.unwrap_or(&small.contract).clone(), rows_stored, ..small.clone() };
        over_http(&workload, name, adjust, options).await.with_context(|| name.to_owned())?;
    }
    Ok(())
}

async fn over_http(workload: &Workload, name: &str, adjust: Adjust, options: &Options) -> Result<()> {
    let backend = Process::backend(Some(&workload.name))?;
    let gateway =
        Process::stipule(Some(backend.port), false, &format!("tools: {}", workload.contract), None)?;
    let nginx = Process::nginx(backend.port)?;
    Load::new(gateway.port, PRIMER).once().await?;

    let arguments = workload.arguments.to_string();
    // Fewer, where each call moves megabytes.
    let connections = if arguments.len() + workload.value.to_string().len() > 100_000 { 4 } else { 32 };
    let mut bare =
        Load { arguments: Arc::new(move |_| arguments.clone()), connections, ..Load::new(nginx.port, TOOL) };
    adjust(&mut bare);
    let gated = Load { port: gateway.port, is_refused: workload.is_refused, ..bare.clone() };
    gated.run(std::time::Duration::MAX, gated.tasks).await?;

    let (mut ours, mut proxied, mut stored) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        ours.push(1e6 / gated.run(options.round / 4, u64::MAX).await?);
        proxied.push(1e6 / bare.run(options.round / 4, u64::MAX).await?);
        if workload.rows_stored > 0 {
            stored.push(sqlite::store(workload.rows_stored, options.round / 8).await?);
        }
    }
    let floors =
        [("nginx", proxied), ("raw SQLite", stored)].into_iter().filter(|(_, times)| !times.is_empty());
    report(
        name,
        "HTTP",
        median(ours),
        &floors.map(|(floor, times)| (floor, median(times))).collect::<Vec<_>>(),
    );
    Ok(())
}
