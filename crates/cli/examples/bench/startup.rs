//! How much later a client has its 100 tools through `stipule run` than from the server itself.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::median;
use crate::rig::{command, stipule_binary};

const RUNS: usize = 41;

pub fn run() -> Result<()> {
    let (backend, state) = (std::env::current_exe()?, tempfile::tempdir()?);
    let (mut direct, mut gated) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        direct.push(time_to_tools(command(&backend, ["--backend", "0"]))?);
        let args = [
            "run",
            "--state",
            &state.path().to_string_lossy(),
            "--",
            &backend.to_string_lossy(),
            "--backend",
            "0",
        ];
        gated.push(time_to_tools(command(stipule_binary()?, args))?);
    }
    let (direct, gated) = (median(direct), median(gated));
    println!(
        "\nstart-up with 100 tools: {direct:.1} ms alone, {gated:.1} ms through stipule, {:.1} ms added",
        gated - direct
    );
    Ok(())
}

fn time_to_tools(mut server: Command) -> Result<f64> {
    let began = Instant::now();
    let mut child = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    let mut replies = BufReader::new(output).lines();
    writeln!(
        input,
        r#"{{"jsonrpc":"2.0","id":0,"method":"initialize","params":{{"protocolVersion":"2025-11-25","capabilities":{{}}}}}}"#
    )?;
    replies.next().context("no greeting")??;
    writeln!(input, r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#)?;
    writeln!(input, r#"{{"jsonrpc":"2.0","id":1,"method":"tools/list"}}"#)?;
    let tools = replies.next().context("no tools")??;
    let elapsed = began.elapsed().as_secs_f64() * 1e3;
    ensure!(tools.contains("tool_100"), "not all tools were listed");
    drop(input);
    child.wait()?;
    Ok(elapsed)
}
