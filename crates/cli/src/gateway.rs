//! What `run`, `serve` and `call` make a gateway from.

mod reload;
mod saves;
mod spans;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use stipule::{Gate, TaskId};
use stipule_core::access::Unsteered;
use stipule_core::contract::file::Mode;
use stipule_core::{READ_ONLY, Repair};
use stipule_gateway::http::Door;
use stipule_gateway::{Gateway, Settings};
use stipule_project::{Project, read};

pub use self::reload::Reloader;
pub use self::spans::Spans;
use crate::options::{Options, Target};

/// The flags of every command that puts a gate before live servers.
#[derive(clap::Args)]
pub struct GateFlags {
    /// Mend arguments: null_optional, json_strings, dummy_argument, or all three if none is named
    #[arg(long, value_name = "REPAIRS", num_args = 0.., value_delimiter = ',', value_parser = parse_repair)]
    repair: Option<Vec<Repair>>,
    /// Journal what the schema, provenance, evidence and checks would refuse, and let it through
    #[arg(long)]
    observe: bool,
    /// Give each task this outcome; repeat it for several, in order
    #[arg(long = "outcome", value_name = "NAME", value_delimiter = ',')]
    outcomes: Vec<String>,
    #[command(flatten)]
    target: Target,
}

fn parse_repair(name: &str) -> Result<Repair, String> {
    let known = || Repair::OPTIONAL.map(Repair::name).join(", ");
    Repair::OPTIONAL
        .into_iter()
        .find(|repair| repair.name() == name)
        .ok_or_else(|| format!("the repairs are {}", known()))
}

#[derive(clap::Args)]
pub struct TlsFlags {
    /// Serve TLS with this chain of certificates, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl TlsFlags {
    pub fn add_to(&self, door: Door) -> Result<Door> {
        Ok(match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((chain, key)) => door.with_tls(&read(chain)?, &read(key)?)?,
            None => door,
        })
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.tls_cert.iter().chain(&self.tls_key).cloned()
    }
}

/// Where the calls come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Front {
    Command,
    Stdio,
    Http,
}

/// It is read at the start, and again for each reload.
pub struct Source<'a> {
    pub options: &'a Options,
    pub flags: &'a GateFlags,
    pub front: Front,
    pub unnamed_task: TaskId,
}

impl Source<'_> {
    /// The contract as its file now stands, with the flags applied.
    pub fn project(&self) -> Result<Project> {
        let GateFlags { repair, observe, outcomes, target } = self.flags;
        let project = self.options.project_with(target, |contract| {
            let repairs =
                repair.as_deref().map(|named| if named.is_empty() { &Repair::OPTIONAL } else { named });
            contract.file.repair.extend(repairs.into_iter().flatten());
            if *observe {
                contract.file.mode = Mode::Observe;
            }
        })?;
        if let Err(unknown) = project.contract.check_outcomes(outcomes) {
            project.contract.document.report([])?;
            bail!(unknown);
        }
        Ok(project)
    }

    pub async fn start(&self, project: &Project) -> Result<Arc<Gateway>> {
        project.start(self.settings(project, None).await?).await
    }

    async fn settings(&self, project: &Project, earlier: Option<&Gate>) -> Result<Settings> {
        let gate = match earlier {
            Some(earlier) => project.gate(earlier.store().clone()).await?.succeeding(earlier),
            None => project.gate(project.store(self.options.state.as_deref())?).await?,
        };
        let approve_in_client = project.contract.file.approve_in_client.unwrap_or(self.front == Front::Stdio);
        project.settings(
            gate.outcomes(self.outcomes(project)).build(),
            self.unnamed_task.clone(),
            approve_in_client,
        )
    }

    /// Those of a task that nobody has steered.
    fn outcomes(&self, project: &Project) -> Vec<String> {
        let file = &project.contract.file;
        let is_confined = self.front == Front::Http
            && !file.outcomes.is_empty()
            && file.access.as_ref().is_some_and(|access| access.unsteered == Unsteered::ReadOnly);
        if is_confined && self.flags.outcomes.is_empty() {
            vec![READ_ONLY.to_owned()]
        } else {
            self.flags.outcomes.clone()
        }
    }
}
