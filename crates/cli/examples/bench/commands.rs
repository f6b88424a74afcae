//! The commands, each beside one `serde_json` parse of the files that it reads.

use std::hint::black_box;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::backend::source_text;
use crate::rig::{scratch_folder, stipule_binary, write_contract};
use crate::{Options, median, report};

const RULES: &str = "
tools:
  tool_0: {effect: read, establishes: {order: {key: args.id}}}
  tool_1: {effect: write, requires: {order: args.id}, checks: [{that: args.limit <= order.total, else: Too much.}]}
routes:
  find: {forms: 'find order {id:integer}', call: tool_0, args: {id: id}}";

pub fn run(options: &Options) -> Result<()> {
    let folder = scratch_folder()?;
    let folder = folder.path();
    write_contract(folder, &json!({"definitions": "tools.json"}), RULES)?;
    for count in [100, 1_000] {
        std::fs::write(folder.join("tools.json"), tools(count, 100))?;
        std::fs::write(folder.join("later.json"), tools(count, 50))?;
        let commands: [(&[&str], &[&str]); 4] = [
            (&["export", "--format", "openai"], &["tools.json"]),
            (&["route", "find order 7"], &["tools.json"]),
            (&["check"], &["tools.json"]),
            (&["diff", "tools.json", "later.json"], &["tools.json", "later.json"]),
        ];
        for (args, files) in commands {
            measure(
                &format!("{}, {count} tools", args.first().unwrap_or(&"")),
                folder,
                args,
                files,
                options,
            )?;
        }
    }
    std::fs::write(folder.join("tools.json"), tools(10, 100))?;
    for megabytes in [10, 100] {
        let name = format!("replay of {megabytes} MB");
        if options.wants(&format!("{name}, CLI")) {
            let line = conversation() + "\n";
            std::fs::write(folder.join("runs.jsonl"), line.repeat(megabytes * 1_000_000 / line.len()))?;
            measure(&name, folder, &["replay", "runs.jsonl"], &["runs.jsonl"], options)?;
        }
    }
    Ok(())
}

fn measure(name: &str, folder: &Path, args: &[&str], files: &[&str], options: &Options) -> Result<()> {
    if !options.wants(&format!("{name}, CLI")) {
        return Ok(());
    }
    let (mut ran, mut parsed) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        let mut command = std::process::Command::new(stipule_binary()?);
        let began = Instant::now();
        let status =
            command.args(args).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        ensure!(matches!(status.code(), Some(0 | 1)), "{command:?} could not run");
        ran.push(began.elapsed().as_secs_f64() * 1e6);

        let began = Instant::now();
        for file in files {
            for line in std::fs::read_to_string(folder.join(file))?.lines() {
                black_box(serde_json::from_str::<Value>(line)?);
            }
        }
        parsed.push(began.elapsed().as_secs_f64() * 1e6);
    }
    report(name, "CLI", median(ran), &[("serde_json", median(parsed))]);
    Ok(())
}

/// Every tenth tool takes at most `most` rows, so that two lists differ.
fn tools(count: usize, most: usize) -> String {
    let tool = |n: usize| {
        let text =
            |what: &str| json!({"type": "string", "description": format!("The {what} of record type {n}.")});
        let limit = json!({"type": "integer", "description": "Rows.", "maximum": if n % 10 == 9 { most } else { 100 }});
        let filter = json!({"type": "object", "description": "Which rows.", "properties": {"owner": text("owner"), format!("field_{n}"): text("state")}});
        let properties = json!({"id": {"type": "integer", "description": "Its number."}, "limit": limit, "query": text("name"), "filter": filter});
        json!({"name": format!("tool_{n}"), "description": format!("Works on records of type {n}."), "inputSchema": {"type": "object", "required": ["id"], "properties": properties}})
    };
    (0..count).map(tool).collect::<Value>().to_string()
}

fn conversation() -> String {
    let exchange = |n: usize| {
        let function = json!({"name": format!("tool_{}", n % 2), "arguments": json!({"id": n / 2, "limit": 5}).to_string()});
        [
            json!({"role": "user", "content": source_text(200)}),
            json!({"role": "assistant", "tool_calls": [{"id": n.to_string(), "type": "function", "function": function}]}),
            json!({"role": "tool", "tool_call_id": n.to_string(), "content": json!({"total": 50, "notes": source_text(600)}).to_string()}),
        ]
    };
    json!({"messages": (0..12).flat_map(exchange).collect::<Value>()}).to_string()
}
