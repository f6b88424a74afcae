//! `lock`.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use stipule::Catalog;

use crate::Report;
use crate::options::{Options, Target};
use crate::terminal::{self, counted, inert};

pub async fn run(options: &Options, target: &Target) -> Result<Report> {
    let project = options.contract_with(target)?;
    project.contract.document.report([])?;
    let (servers, instructions) = project.live_tools_and_instructions().await?;
    if let Some(silent) = servers.iter().find(|server| server.tools.is_none()) {
        bail!("server `{}` did not list its tools, so the lock is left as it is", silent.name);
    }
    // It may be damaged, which is one reason to write it afresh. One from a later release is kept.
    let before = match project.lock() {
        Err(error) if matches!(error.downcast_ref(), Some(stipule_core::LockError::Newer(_))) => {
            return Err(error);
        }
        before => before.ok().flatten().map(|lock| lock.render()),
    };
    let path = project.lock_path().context("there is no contract")?;
    let text = project.lock_of(&servers, instructions)?.render();
    let changed = before.as_ref() != Some(&text);
    if changed {
        // A gateway that starts meanwhile must not read half a lock.
        let draft = path.with_extension("lock.new");
        std::fs::write(&draft, text)
            .and_then(|()| std::fs::rename(&draft, &path))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }

    let tools = servers.iter().flat_map(|server| server.tools.iter().flatten()).count();
    if options.json {
        terminal::print_json(
            &serde_json::json!({"lock": path, "servers": servers.len(), "tools": tools, "changed": changed}),
        )?;
    } else {
        let (tools, servers) = (counted(tools, "tool"), counted(servers.len(), "server"));
        writeln!(
            terminal::stdout(),
            "{} {}: {tools} of {servers}.",
            if changed { "Wrote" } else { "No change to" },
            inert(path.display())
        )?;
    }
    let (_, mistakes) = Catalog::compile(Arc::clone(&project.contract), &servers);
    if let Err(mistakes) = &mistakes {
        anstream::eprintln!("The contract no longer fits:\n\n{}", mistakes.render(true));
    }
    Ok(Report::of(mistakes.is_err()))
}
