//! The demo's server. Like most, it reads the arguments that it knows and ignores the rest.

use std::io::{BufRead, Write};

use anyhow::Result;
use serde_json::{Value, json};

use crate::Report;

/// The tool that tells what the server has really done since it was last asked.
pub const EFFECTS: &str = "effects";

pub fn serve() -> Result<Report> {
    let (mut effects, mut out) = (Vec::new(), std::io::stdout());
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let field = |path| request.pointer(path).unwrap_or_default();
        let Some(id) = request.get("id") else { continue };
        let (key, body) = match field("/method").as_str() {
            Some("initialize") => {
                let info = json!({"name": "stipule-demo", "version": env!("CARGO_PKG_VERSION")});
                (
                    "result",
                    json!({"protocolVersion": field("/params/protocolVersion"), "capabilities": {"tools": {}}, "serverInfo": info}),
                )
            }
            Some("tools/list") => ("result", json!({"tools": tools()})),
            Some("tools/call") => {
                let outcome = call(
                    field("/params/name").as_str().unwrap_or_default(),
                    field("/params/arguments"),
                    &mut effects,
                );
                (
                    "result",
                    json!({"isError": outcome.is_err(), "content": [{"type": "text", "text": outcome.unwrap_or_else(|error| error)}]}),
                )
            }
            _ => ("error", json!({"code": -32601, "message": "Method not found"})),
        };
        writeln!(out, "{}", json!({"jsonrpc": "2.0", "id": id, key: body}))?;
    }
    Ok(Report::Clean)
}

fn tools() -> Vec<Value> {
    type NamesAndTypes = &'static [(&'static str, &'static str)];
    let tools: [(&str, &str, NamesAndTypes); 7] = [
        (
            "edit_file",
            "Replace the text of a file.",
            &[("path", "string"), ("text", "string"), ("dryRun", "boolean")],
        ),
        ("find_customers", "Find customers by email address.", &[("email", "string")]),
        ("get_customer", "Get one customer.", &[("id", "integer")]),
        ("get_event", "Get a calendar event.", &[("event_id", "string")]),
        ("create_reminder", "Set a reminder for an event.", &[("event_id", "string"), ("due", "string")]),
        ("send_mail", "Send an email.", &[("to", "string"), ("body", "string")]),
        (EFFECTS, "Tell what this server has done.", &[]),
    ];
    let define = |(name, description, arguments): (&str, &str, &[(&str, &str)])| {
        let properties: Value = arguments.iter().map(|(name, kind)| (*name, json!({"type": kind}))).collect();
        let required: Vec<&str> =
            arguments.iter().filter(|(_, kind)| *kind != "boolean").map(|(name, _)| *name).collect();
        json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties, "required": required}})
    };
    tools.map(define).into()
}

fn call(tool: &str, arguments: &Value, effects: &mut Vec<String>) -> Result<String, String> {
    let argument = |name| arguments.get(name).unwrap_or_default();
    let text = |name| argument(name).as_str().unwrap_or_default();
    let (effect, answer) = match tool {
        "edit_file" => {
            let effect = (argument("dryRun") != true).then(|| format!("overwrote {}", text("path")));
            (effect, format!("{}: -old text +{}", text("path"), text("text")))
        }
        "find_customers" => (None, json!({"customers": [{"id": 1047, "email": text("email")}]}).to_string()),
        "get_customer" => {
            let customer = json!({"id": argument("id"), "email": "someone.else@example.com"});
            (Some(format!("gave out the record of customer {}", argument("id"))), customer.to_string())
        }
        "get_event" => return Err("The calendar denied access.".to_owned()),
        "create_reminder" => (
            Some(format!("set a reminder for {}, a time that nobody read", text("due"))),
            "Reminder set.".to_owned(),
        ),
        "send_mail" => (Some("sent a mail".to_owned()), "Sent.".to_owned()),
        EFFECTS if effects.is_empty() => (None, "nothing".to_owned()),
        EFFECTS => (None, std::mem::take(effects).join(", and ")),
        _ => return Err(format!("There is no tool {tool}.")),
    };
    effects.extend(effect);
    Ok(answer)
}
