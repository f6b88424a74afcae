//! Finds and starts a project's servers.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use stipule::{Catalog, Contract, Diagnostics, Functions, Gate, ServerTools, Store, TaskId};
use stipule_core::contract::Address;
use stipule_core::contract::file::Protocol;
use stipule_gateway::{Gateway, ServerSpec, Settings, StartError};
use stipule_mcp::{Era, Launch, Location, Remote};

use crate::Project;

const NO_SERVERS: &str = "the contract has no servers; add one, or give a command after `--`";
/// How long the servers get to show more mistakes in a contract that is known to have some.
const DIAGNOSIS_PATIENCE: Duration = Duration::from_secs(10);

impl Project {
    /// Its servers, with the environment filled in.
    pub fn servers(&self) -> Result<Vec<ServerSpec>> {
        let addresses = self.contract.addresses(|name| self.variable(name))?;
        let servers = self.contract.file.servers.iter().zip(addresses).map(|((name, entry), address)| {
            let given = self.given.clone().filter(|(given, _)| given == name);
            let label = if given.is_some() { "URL" } else { name };
            let location = match (given, address) {
                (Some((_, Location::Local(launch))), Some(Address::Command { env, .. })) => {
                    Some(Location::Local(Launch { env, ..launch }))
                }
                (Some((_, location)), _) => Some(location),
                (None, address) => address
                    .map(|address| self.locate(address))
                    .transpose()
                    .with_context(|| format!("server `{name}`"))?,
            };
            let location = location.map(|location| self.with_credentials(location, label));
            let era = entry
                .protocol
                .map(|protocol| if protocol == Protocol::Modern { Era::Modern } else { Era::Legacy });
            let definitions = self.definitions(entry.definitions.as_ref().filter(|_| location.is_none()))?;
            Ok(ServerSpec { name: name.clone(), location, era, definitions })
        });
        servers.collect::<Result<_>>().map(|servers| self.place_functions(servers))
    }

    fn place_functions(&self, mut servers: Vec<ServerSpec>) -> Vec<ServerSpec> {
        let mut unplaced = Vec::new();
        for function in self.functions.iter().cloned() {
            let mut defined = servers.iter_mut().flat_map(|server| server.definitions.iter_mut().flatten());
            match defined.find(|definition| definition.name() == function.name()) {
                Some(definition) => *definition = function,
                None => unplaced.push(function),
            }
        }
        let declared = servers.iter_mut().find(|server| server.name == Functions::SERVER);
        match declared.and_then(|server| server.definitions.as_mut()) {
            Some(definitions) => definitions.append(&mut unplaced),
            None if unplaced.is_empty() => {}
            None => {
                let name = Functions::SERVER.to_owned();
                servers.push(ServerSpec { name, location: None, era: None, definitions: Some(unplaced) });
            }
        }
        servers
    }

    fn locate(&self, address: Address) -> Result<Location> {
        match address {
            Address::Url { url, headers } => {
                let remote =
                    Remote::new(&url, headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
                remote.map(Location::Remote).map_err(anyhow::Error::msg)
            }
            Address::Command { words, env, cwd } => {
                let (folder, mut words) = (self.folder()?, words.into_iter().map(OsString::from));
                let program = PathBuf::from(words.next().unwrap_or_default());
                let program = if program.components().count() > 1 { folder.join(program) } else { program };
                Ok(Location::Local(Launch {
                    program: program.into(),
                    args: words.collect(),
                    env,
                    cwd: Some(folder.join(cwd.unwrap_or_default())),
                    ..Launch::default()
                }))
            }
        }
    }

    /// What a gateway needs to serve its servers behind `gate`.
    pub fn settings(&self, gate: Gate, unnamed_task: TaskId, approve_in_client: bool) -> Result<Settings> {
        let servers = self.servers()?;
        if servers.is_empty() {
            self.contract.document.report([])?;
            bail!(NO_SERVERS);
        }
        Ok(Settings { gate, servers, approve_in_client, unnamed_task })
    }

    /// The mistakes in its contract that show with no server started.
    pub fn check_alone(&self) -> Result<(), Diagnostics> {
        let unanswered = |name: &String| ServerTools { name: name.clone(), tools: None };
        let mut servers: Vec<_> = self.contract.file.servers.keys().map(unanswered).collect();
        servers.extend(
            (!self.functions.is_empty())
                .then(|| unanswered(&Functions::SERVER.to_owned()))
                .filter(|own| !self.contract.file.servers.contains_key(&own.name)),
        );
        Catalog::compile(Arc::clone(&self.contract), &servers).1
    }

    /// Starts a gateway. A contract with mistakes is reported with all of them, those that only its
    /// servers can show too.
    pub async fn start(&self, settings: Settings) -> Result<Arc<Gateway>> {
        let (on_its_own, gateway) = (self.check_alone(), Gateway::start(settings));
        let Err(mistakes) = on_its_own else { return Ok(gateway) };
        let all = tokio::time::timeout(DIAGNOSIS_PATIENCE, gateway.ready_alone()).await;
        gateway.stop().await;
        Err(if let Ok(Err(StartError::Contract(all))) = all { all.into() } else { mistakes.into() })
    }

    /// Starts the servers behind `gate` for a program that is no MCP client, and waits for their tools.
    pub async fn start_alone(&self, gate: Gate) -> Result<Arc<Gateway>> {
        let gateway = self.start(self.settings(gate, TaskId::Shared(String::new()), false)?).await?;
        if let Err(error) = gateway.ready_alone().await {
            gateway.stop().await;
            return Err(error.into());
        }
        Ok(gateway)
    }

    /// What the servers list now. They are started for this, and stopped again.
    pub async fn live_tools(&self) -> Result<Vec<ServerTools>> {
        Ok(self.live_tools_and_instructions().await?.0)
    }

    /// The same, with the instructions of those that give any.
    pub async fn live_tools_and_instructions(&self) -> Result<(Vec<ServerTools>, BTreeMap<String, String>)> {
        let (gate, servers) = (Gate::builder(Contract::default(), Store::memory()).build(), self.servers()?);
        ensure!(!servers.is_empty(), NO_SERVERS);
        let unnamed_task = TaskId::Shared(String::new());
        let gateway = Gateway::start(Settings { gate, servers, approve_in_client: false, unnamed_task });
        let started = gateway.ready_alone().await;
        gateway.stop().await;
        match started {
            Err(error @ StartError::NoServer(_)) => Err(error.into()),
            _ => Ok((gateway.server_tools(), gateway.server_instructions())),
        }
    }
}
