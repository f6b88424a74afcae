//! A workload in the caller's own process: in Rust and in Python.

use std::hint::black_box;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use stipule::{
    Contract, Definition, Gate, Object, Outcome, Raw, Request, ServerTools, Store, Text, ToolResult,
};

use crate::rig::command;
use crate::workloads::{PRIMER, TOOL, Workload};
use crate::{Options, median, report};

/// Microseconds for each run of `work`, over about `time`.
pub async fn time(time: Duration, mut work: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    let (began, mut runs, mut batch) = (Instant::now(), 0, 1);
    while began.elapsed() < time {
        for _ in 0..batch {
            work().await?;
        }
        (runs, batch) = (runs + batch, batch + batch / 4 + 1);
        // The gate's own upkeep runs on this thread.
        tokio::task::yield_now().await;
    }
    Ok(began.elapsed().as_secs_f64() * 1e6 / f64::from(runs))
}

pub async fn in_rust(workload: &Workload, options: &Options) -> Result<()> {
    let contract = Contract::parse("bench", &json!({"version": 1, "tools": workload.contract}).to_string());
    let gate = Gate::builder(contract, Store::memory()).build();
    gate.define(&[ServerTools::new(
        "bench",
        workload.definitions.iter().cloned().filter_map(Definition::new).collect(),
    )])?;
    let (task, arguments) = (gate.new_task(), Text::from(workload.arguments.to_string()));
    let (value, result) = (Raw::of(&workload.value), Object::parse(&workload.result().to_string().into())?);
    let call = async |tool, arguments: Text| {
        let outcome = || Outcome::Answered(ToolResult(result.clone()));
        task.call(&Request::new(tool, arguments), |permit| permit.finish(outcome())).await.status()
    };
    call(PRIMER, r#"{"id": 1, "query": ""}"#.into()).await;

    let (mut gated, mut parsed) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        let judge = async || {
            let status = call(TOOL, arguments.clone()).await;
            ensure!(status.is_error() == workload.is_refused, "a wrong verdict: {status}");
            Ok(())
        };
        gated.push(time(options.round / 8, judge).await?);
        let parse = async || {
            [&*arguments, value.json()]
                .into_iter()
                .try_for_each(|json| Ok(black_box(serde_json::from_str::<Value>(json)).map(drop)?))
        };
        parsed.push(time(options.round / 8, parse).await?);
    }
    report(&workload.name, "Rust", median(gated), &[("serde_json", median(parsed))]);
    Ok(())
}

pub fn in_python(workload: &Workload, options: &Options) -> Result<()> {
    let (rounds, seconds) = (options.rounds.to_string(), (options.round / 8).as_secs_f64().to_string());
    let mut python = command("python3", ["-c", include_str!("library.py"), &rounds, &seconds]);
    let mut child =
        python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start python3")?;
    child.stdin.take().context("no pipe")?.write_all(Raw::of(workload).json().as_bytes())?;
    let times: Vec<(String, f64)> =
        serde_json::from_slice(&child.wait_with_output()?.stdout).context("Python gave no figures")?;
    let ((_, ours), peers) = times.split_first().context("Python gave no figures")?;
    report(
        &workload.name,
        "Python",
        *ours,
        &peers.iter().map(|(name, time)| (name.as_str(), *time)).collect::<Vec<_>>(),
    );
    Ok(())
}
