//! A client's configuration: `mcpServers`, or VS Code's `servers`, with comments or without.

use std::path::Path;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use stipule_core::contract::file::Scalar;

use super::entry::Entry;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    #[serde(rename = "type")]
    transport: String,
    command: Option<String>,
    args: Vec<Scalar>,
    env: IndexMap<String, Scalar>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: IndexMap<String, Scalar>,
    disabled: bool,
}

/// The servers, and why any others are left out.
pub fn read(text: &str, workspace: &Path) -> Result<(Vec<Entry>, Vec<String>)> {
    let file: Value =
        jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &Default::default())?;
    let servers =
        ["/mcpServers", "/servers", "/mcp/servers"].into_iter().find_map(|at| file.pointer(at)?.as_object());
    let (mut entries, mut left_out) = (Vec::new(), Vec::new());
    for (name, server) in servers.context("expected an object with `mcpServers`")? {
        // serde's own message would quote the value, which may be a secret.
        let server = Server::deserialize(server)
            .ok()
            .with_context(|| format!("server `{name}` has a key of the wrong type"))?;
        match entry(name, &server, &workspace.to_string_lossy()) {
            _ if server.disabled => {}
            Ok(entry) => entries.push(entry),
            Err(reason) => left_out.push(format!("`{name}` {reason}")),
        }
    }
    if entries.is_empty() {
        bail!(
            "it has no server that can be used{}",
            left_out.iter().map(|reason| format!("; {reason}")).collect::<String>()
        );
    }
    Ok((entries, left_out))
}

fn entry(name: &str, server: &Server, workspace: &str) -> Result<Entry, &'static str> {
    let portable = |text: &str| portable(text, workspace);
    let texts = |map: &IndexMap<String, Scalar>| {
        map.iter().map(|(key, value)| (key.clone(), portable(&value.text()))).collect()
    };
    let Some(program) = &server.command else {
        let url = server.url.as_deref().map(portable).ok_or("has neither a command nor a URL")?;
        let is_streamable = server.transport != "sse";
        return is_streamable
            .then(|| Entry {
                name: name.to_owned(),
                url: Some(url),
                headers: texts(&server.headers),
                ..Entry::default()
            })
            .ok_or("uses HTTP+SSE, which is not supported");
    };
    let mut command: Vec<String> = [portable(program)]
        .into_iter()
        .chain(server.args.iter().map(|word| portable(&word.text())))
        .collect();
    if Path::new(program).file_stem().is_some_and(|stem| stem == "stipule")
        && command.get(1).is_some_and(|word| word == "run")
    {
        command.drain(..=command.iter().position(|word| word == "--").ok_or("is behind Stipule already")?);
    }
    Ok(Entry {
        name: name.to_owned(),
        command,
        env: texts(&server.env),
        cwd: server.cwd.as_deref().map(portable),
        ..Entry::default()
    })
}

/// Editors have their own spellings of a variable. The workspace stays absolute, since a server may resolve `.` anywhere.
fn portable(text: &str, workspace: &str) -> String {
    let spellings =
        [("${env:", "${"), ("${input:", "${"), ("${workspaceFolder}", workspace), ("${userHome}", "${HOME}")];
    spellings.into_iter().fold(text.to_owned(), |text, (theirs, ours)| text.replace(theirs, ours))
}
