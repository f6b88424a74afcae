//! `init`: a starting contract and its lock, from servers as they are configured today.

mod client_file;
mod draft;
mod entry;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use stipule::ServerTools;

use self::entry::{Entry, Variables};
use crate::Report;
use crate::options::{Options, Target};
use crate::terminal::{self, BOLD, counted, inert};
use stipule::Contract;
use stipule_project::{DEFAULT_CONTRACT, Project, read};

#[derive(clap::Args)]
pub struct Init {
    /// A client's configuration file with `mcpServers`, or a server's URL
    #[arg(value_name = "FILE|URL", conflicts_with_all = ["url", "command", "from"])]
    source: Option<String>,
    /// A client's configuration file with `mcpServers`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "command"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

impl Init {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let path = options.contract.clone().unwrap_or_else(|| DEFAULT_CONTRACT.into());
        let lock_path = path.with_extension("lock");
        if let Some(taken) = [&path, &lock_path].into_iter().find(|path| path.symlink_metadata().is_ok()) {
            bail!(
                "{} is already there, and is left as it is; name another contract with -c",
                taken.display()
            );
        }
        let (mut entries, mut left_out) = self.entries()?;
        let mut variables = Variables::default();
        let (here, folder) = (std::env::current_dir()?, std::path::absolute(&path)?.with_file_name(""));
        for entry in &mut entries {
            entry.hide_secrets(&mut variables);
            entry.cwd = entry.cwd.take().or_else(|| {
                (entry.url.is_none() && here != folder).then(|| here.to_string_lossy().into_owned())
            });
        }

        let project = Project::new(
            Contract::parse(&path.to_string_lossy(), &draft::contract(&entries, &[])),
            Some(path.clone()),
        )
        .with_variables(variables.values());
        let (mut servers, instructions) = project.live_tools_and_instructions().await?;
        left_out.extend(
            servers
                .extract_if(.., |server| server.tools.is_none())
                .map(|server| format!("`{}` did not list its tools", server.name)),
        );
        entries.retain(|entry| servers.iter().any(|server| server.name == entry.name));
        if entries.is_empty() {
            bail!("no server listed its tools, so nothing was written");
        }
        let (contract, lock) =
            (draft::contract(&entries, &servers), project.lock_of(&servers, instructions)?.render());
        create(&path, &contract)?;
        create(&lock_path, &lock).inspect_err(|_| _ = std::fs::remove_file(&path))?;

        let needed: Vec<&str> =
            variables.names().filter(|name| contract.contains(&format!("${{{name}}}"))).collect();
        let client = client_configuration(&std::path::absolute(&path)?, &needed);
        if options.json {
            terminal::print_json(
                &json!({"contract": path, "lock": lock_path, "variables": needed, "left_out": left_out, "client": client}),
            )?;
        } else {
            report(&path, &servers, &needed, &left_out, &client)?;
        }
        Ok(Report::of(!left_out.is_empty()))
    }

    /// The servers, and why any others are left out.
    fn entries(mut self) -> Result<(Vec<Entry>, Vec<String>)> {
        self.target.url = self.target.url.or(self
            .source
            .take_if(|source| source.starts_with("http://") || source.starts_with("https://")));
        match self.from.or(self.source.map(PathBuf::from)) {
            Some(file) => client_file::read(&read(&file)?, &workspace_of(&file)?)
                .with_context(|| file.display().to_string()),
            None if self.target.is_given() => Ok((vec![Entry::of_target(&self.target)?], Vec::new())),
            None => bail!("give a command after `--`, a URL, or a client's configuration file"),
        }
    }
}

/// The folder above a `.vscode` or `.cursor` that holds `file`, and otherwise this one.
fn workspace_of(file: &Path) -> Result<PathBuf> {
    let file = std::fs::canonicalize(file)?;
    let settings = file.parent().filter(|folder| folder.ends_with(".vscode") || folder.ends_with(".cursor"));
    Ok(settings.and_then(Path::parent).map_or_else(std::env::current_dir, |above| Ok(above.to_owned()))?)
}

fn create(path: &Path, text: &str) -> Result<()> {
    std::fs::File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn client_configuration(contract: &Path, variables: &[&str]) -> Value {
    let env: Value = variables.iter().map(|name| (*name, format!("${{{name}}}"))).collect();
    let members = [("command", json!("stipule")), ("args", json!(["run", "-c", contract])), ("env", env)];
    json!({"mcpServers": {"stipule": members.into_iter().filter(|(_, value)| *value != json!({})).collect::<Value>()}})
}

fn report(
    path: &Path,
    servers: &[ServerTools],
    variables: &[&str],
    left_out: &[String],
    client: &Value,
) -> std::io::Result<()> {
    let mut out = terminal::stdout();
    let tools = || servers.iter().flat_map(|server| server.tools.iter().flatten());
    let (contract, lock) = (inert(path.display()), path.with_extension("lock"));
    writeln!(
        out,
        "Wrote {BOLD}{contract}{BOLD:#} and {BOLD}{}{BOLD:#}, with {}.",
        inert(lock.display()),
        counted(tools().count(), "tool")
    )?;
    match tools().filter(|tool| draft::effect(tool).is_none()).count() {
        0 => {}
        unsure => writeln!(
            out,
            "No annotation gives the effect of {}: see the lines marked TODO.",
            counted(unsure, "tool")
        )?,
    }
    left_out.iter().try_for_each(|reason| writeln!(out, "Left out: {}.", inert(reason)))?;
    if !variables.is_empty() {
        writeln!(out, "The contract takes these from the environment: {}.", inert(variables.join(", ")))?;
    }
    writeln!(
        out,
        "\nIn your client's configuration, put this in place of the servers that it covers:\n\n{client:#}"
    )
}
