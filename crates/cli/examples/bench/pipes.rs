//! A workload from stdio to stdio, beside the same client and server with a bare pipe between them.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::library::time;
use crate::load::{INITIALIZE, INITIALIZED, check_reply};
use crate::rig::{backend_command, command, scratch_folder, stipule_binary, write_contract};
use crate::workloads::{PRIMER, TOOL, Workload};
use crate::{Options, median, report};

struct Client {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    reply: Vec<u8>,
    id: u64,
}

impl Client {
    fn start(mut server: Command) -> Result<Self> {
        let mut child = server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let mut client = Self {
            child,
            input,
            output: BufReader::with_capacity(1 << 16, output),
            reply: Vec::new(),
            id: 0,
        };
        client.exchange(INITIALIZE)?;
        writeln!(client.input, "{INITIALIZED}")?;
        client.call(PRIMER, r#"{"id":1,"query":""}"#, false).map(|()| client)
    }

    fn exchange(&mut self, request: &str) -> Result<()> {
        self.input.write_all([request, "\n"].concat().as_bytes())?;
        self.reply.clear();
        ensure!(self.output.read_until(b'\n', &mut self.reply)? > 0, "the server ended");
        Ok(())
    }

    fn call(&mut self, tool: &str, arguments: &str, is_refused: bool) -> Result<()> {
        self.id += 1;
        let id = self.id;
        self.exchange(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#))?;
        check_reply(&self.reply, id, is_refused)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// One call at a time, as an agent makes them.
pub async fn run(workload: &Workload, options: &Options) -> Result<()> {
    let (folder, backend) = (scratch_folder()?, backend_command(0, Some(&workload.name))?);
    write_contract(
        folder.path(),
        &serde_json::json!({"command": backend, "protocol": "legacy"}),
        &format!("tools: {}", workload.contract),
    )?;
    let mut gateway = command(stipule_binary()?, ["run", "--state", "."]);
    gateway.current_dir(folder.path());
    let mut bare = Command::new(backend.first().context("no backend")?);
    bare.args(backend.iter().skip(1));

    let (mut gateway, mut bare, arguments) =
        (Client::start(gateway)?, Client::start(bare)?, workload.arguments.to_string());
    let (mut gated, mut direct) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        gated.push(
            time(options.round / 8, async || gateway.call(TOOL, &arguments, workload.is_refused)).await?,
        );
        direct.push(time(options.round / 8, async || bare.call(TOOL, &arguments, false)).await?);
    }
    report(&workload.name, "stdio", median(gated), &[("a bare pipe", median(direct))]);
    Ok(())
}
