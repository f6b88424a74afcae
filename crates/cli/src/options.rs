//! The options that many commands share, and the project that they name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use stipule::{Contract, States, Store};
use stipule_mcp::{Launch, Location, Remote};
use stipule_project::{DEFAULT_CONTRACT, Project, read_contract};

/// Options that every command takes.
#[derive(Clone, clap::Args)]
pub struct Options {
    /// The contract file [default: stipule.yaml, unless a command or URL is given]
    #[arg(short, long, value_name = "FILE", global = true)]
    pub contract: Option<PathBuf>,
    /// A folder for SQLite, or a postgres:// URL [default: under the user's state directory]
    #[arg(long, value_name = "FOLDER|URL", env = "STIPULE_STATE", hide_env_values = true, global = true)]
    pub state: Option<String>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

/// A server given on the command line.
#[derive(Clone, Default, clap::Args)]
pub struct Target {
    /// A server on Streamable HTTP
    #[arg(long, conflicts_with = "command")]
    pub url: Option<String>,
    /// A header for --url, as "Name: value"; may be repeated
    #[arg(long = "header", value_name = "HEADER", requires = "url")]
    pub headers: Vec<String>,
    /// The command that starts a server on stdio
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl Target {
    pub fn is_given(&self) -> bool {
        self.url.is_some() || !self.command.is_empty()
    }

    pub fn headers(&self) -> Result<Vec<(&str, &str)>> {
        let headers = self
            .headers
            .iter()
            .map(|header| header.split_once(':').map(|(name, value)| (name.trim(), value.trim())));
        headers.collect::<Option<_>>().context("--header takes \"Name: value\"")
    }

    fn location(&self) -> Result<Option<Location>> {
        if let Some(url) = &self.url {
            return Ok(Some(Location::Remote(
                Remote::new(url, self.headers()?).map_err(|reason| anyhow!("--url: {reason}"))?,
            )));
        }
        let launch = |(program, args): (&OsString, &[OsString])| Launch {
            program: program.clone(),
            args: args.to_vec(),
            ..Launch::default()
        };
        Ok(self.command.split_first().map(launch).map(Location::Local))
    }

    /// Tells this server from others in a shared state, without showing a secret in its arguments.
    fn name(&self) -> String {
        let program = self
            .command
            .first()
            .and_then(|program| Path::new(program).file_stem())
            .map_or("url".into(), |stem| stem.to_string_lossy());
        format!(
            "{program}-{:.8}",
            blake3::hash(format!("{:?}{:?}", self.url, self.command).as_bytes()).to_hex()
        )
    }
}

impl Options {
    /// The contract that the options name.
    pub fn project(&self) -> Result<Project> {
        self.project_with(&Target::default(), |_| {})
    }

    /// The same, with `target` in place of its server.
    pub fn contract_with(&self, target: &Target) -> Result<Project> {
        let contract = self.contract.clone().or_else(|| target.is_given().then(|| DEFAULT_CONTRACT.into()));
        Self { contract, ..self.clone() }.project_with(target, |_| {})
    }

    /// `target` stands in for the contract's only server, or else joins its servers. Given alone, it
    /// has no contract. `adjust` applies flags.
    pub fn project_with(&self, target: &Target, adjust: impl FnOnce(&mut Contract)) -> Result<Project> {
        let path = self.contract.clone().or_else(|| (!target.is_given()).then(|| DEFAULT_CONTRACT.into()));
        if self.contract.is_none() && path.as_ref().is_some_and(|path| !path.exists()) {
            bail!(
                "there is no {DEFAULT_CONTRACT} here; name a contract with -c, or start one with `stipule init -- COMMAND`"
            );
        }
        let mut contract = path.as_deref().map(read_contract).transpose()?.unwrap_or_default();
        adjust(&mut contract);
        Ok(match target.location()? {
            Some(location) => Project::with_server(contract, path, target.name(), location),
            None => Project::new(contract, path),
        })
    }

    /// Whether they name a contract, or there is one in this folder.
    pub fn has_contract(&self) -> bool {
        self.contract.is_some() || Path::new(DEFAULT_CONTRACT).exists()
    }

    /// The states of every contract.
    pub fn states(&self) -> Result<States> {
        stipule_project::states(self.state.as_deref())
    }

    /// The contract that the options name and its state, or else the state of gateways that have no contract.
    pub fn project_and_state(&self) -> Result<(Project, Store)> {
        let project = if self.has_contract() { self.project()? } else { Project::default() };
        // A file that cannot be read would give the wrong name, and so the wrong state.
        project.contract.document.report([])?;
        let store = project.store(self.state.as_deref())?;
        Ok((project, store))
    }
}
