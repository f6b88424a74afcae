//! `call`.

use std::io::Write;

use anyhow::{Result, bail};
use stipule::{TaskId, ToolResult};
use stipule_json::Raw;

use crate::Report;
use crate::gateway::{Front, GateFlags, Source};
use crate::options::Options;
use crate::signals::stop_signal;
use crate::terminal::{self, DIM, inert_lines};

#[derive(clap::Args)]
pub struct Call {
    /// The tool's name
    tool: String,
    /// Its arguments, as a JSON object
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
    /// The task that the call belongs to [default: one that all such calls share]
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// An idempotency key
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    gate: GateFlags,
}

impl Call {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let (stop, task) =
            (stop_signal()?, self.task.map_or_else(|| TaskId::Shared("call".to_owned()), TaskId::Named));
        let source = Source { options, flags: &self.gate, front: Front::Command, unnamed_task: task };
        let gateway = source.start(&source.project()?).await?;
        let reply = tokio::select! {
            // Text that is not JSON is the gate's to refuse, and it never gets further.
            reply = gateway.call(&self.tool, Raw::stored(self.arguments), self.key) => Some(reply),
            () = stop => None,
        };
        gateway.stop().await;
        let Some(reply) = reply.transpose()? else { bail!("interrupted") };
        let result = ToolResult(reply?);
        if stipule_mcp::needs_input(&result.0) {
            bail!("the tool needs input from a client, which `call` cannot give");
        }
        if options.json {
            terminal::print_json(&result.0)?;
        } else {
            print(&result)?;
        }
        Ok(Report::of(result.is_error()))
    }
}

fn print(result: &ToolResult) -> std::io::Result<()> {
    let mut out = terminal::stdout();
    writeln!(out, "{}", inert_lines(result.shown().trim_end(), 0))?;
    let blocks = result.0.get("content").and_then(Raw::as_array).unwrap_or_default();
    for kind in blocks
        .iter()
        .filter_map(|block| Some(block.as_object()?.str("type")?.into_owned()))
        .filter(|kind| kind != "text")
    {
        writeln!(out, "{DIM}[{} content; --json shows it]{DIM:#}", terminal::inert(kind))?;
    }
    out.flush()?;
    if let Some((status, Some(receipt))) = result
        .verdict()
        .filter(|verdict| !verdict.is_refusal())
        .map(|verdict| (verdict.status, verdict.receipt))
    {
        anstream::eprintln!("{DIM}{status}, receipt {}{DIM:#}", terminal::inert(receipt));
    }
    Ok(())
}
