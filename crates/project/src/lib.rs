//! A contract, where it lives, and the servers, lock and state that go with it.
//!
//! The command, the Python package and the lab all open a contract here, so each finds the same
//! state. Errors are messages for the person who wrote the files.

mod access;
mod recorded;
pub mod secrets;
mod servers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use stipule::{Contract, Definition, Gate, GateBuilder, States, Store, StoreError};
use stipule_core::contract::file::Scalar;
use stipule_mcp::Location;

/// The contract file, when none is named.
pub const DEFAULT_CONTRACT: &str = "stipule.yaml";
/// Names the state of gates that have no contract file.
const DEFAULT_STATE_NAME: &str = "default";

/// A contract in its place.
#[derive(Clone, Default)]
pub struct Project {
    /// The contract.
    pub contract: Arc<Contract>,
    /// Its file, if it has one.
    pub path: Option<PathBuf>,
    /// A server from the command line, by its name in the contract.
    given: Option<(String, Location)>,
    /// Stand in for variables of the environment.
    variables: Vec<(String, String)>,
    /// Tools that the program runs itself.
    functions: Vec<Definition>,
}

/// Reads a text file, naming it if that fails.
pub fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads a contract file. Its mistakes are reported when it is compiled.
pub fn read_contract(path: &Path) -> Result<Contract> {
    Ok(Contract::parse(&path.to_string_lossy(), &read(path)?))
}

/// The states of every contract at `location`, which is as for [`Project::store`].
pub fn states(location: Option<&str>) -> Result<States> {
    Ok(States::open(location.filter(|location| !location.is_empty()))?)
}

impl Project {
    /// A contract that is, or would be, at `path`.
    pub fn new(contract: Contract, path: Option<PathBuf>) -> Self {
        Self { contract: contract.into(), path, ..Self::default() }
    }

    /// The contract at `path`.
    pub fn at(path: &Path) -> Result<Self> {
        Ok(Self::new(read_contract(path)?, Some(path.to_owned())))
    }

    /// A contract in which `location` stands in for its only server, or else joins its servers as `name`.
    pub fn with_server(
        mut contract: Contract,
        path: Option<PathBuf>,
        name: String,
        location: Location,
    ) -> Self {
        let servers = &mut contract.file.servers;
        let name = servers.keys().next().filter(|_| servers.len() == 1).cloned().unwrap_or(name);
        let entry = servers.entry(name.clone()).or_default();
        // Its own address is not used, so the variables in it are not needed.
        (entry.command, entry.url, entry.cwd) = (Some(vec![Scalar::Text(name.clone())]), None, None);
        entry.headers.clear();
        Self { given: Some((name, location)), ..Self::new(contract, path) }
    }

    /// Gives values to some of its `${VARIABLES}`, ahead of the environment.
    #[must_use]
    pub fn with_variables(self, variables: Vec<(String, String)>) -> Self {
        Self { variables, ..self }
    }

    /// Adds tools that the program runs itself. One that a `definitions` file names takes its place there.
    #[must_use]
    pub fn with_functions(self, functions: Vec<Definition>) -> Self {
        Self { functions, ..self }
    }

    /// The folder that the contract's paths are relative to.
    pub fn folder(&self) -> Result<PathBuf> {
        let path = std::path::absolute(self.path.as_deref().unwrap_or(Path::new(DEFAULT_CONTRACT)))?;
        Ok(path.parent().unwrap_or(&path).to_owned())
    }

    /// The files that it is made of. Its lock is among them, whether or not there is one yet.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let (file, folder) = (&self.contract.file, self.folder()?);
        let definitions = file.servers.values().filter_map(|server| server.definitions.as_ref());
        let tokens = file
            .access
            .iter()
            .flat_map(|access| &access.tokens)
            .filter_map(|token| token.token_file.as_ref());
        let named = definitions.chain(tokens).map(|name| folder.join(name));
        Ok(self.path.clone().into_iter().chain(self.lock_path()).chain(named).collect())
    }

    /// Its state at `location`: a folder, a `postgres://` URL, or by default the user's state directory.
    pub fn store(&self, location: Option<&str>) -> Result<Store> {
        let states = states(location)?;
        Ok(match (&self.contract.file.name, &self.path) {
            (Some(name), _) => states.named(name),
            (None, None) => states.named(DEFAULT_STATE_NAME),
            (None, Some(path)) => {
                // A path differs between machines, and replicas that disagreed on the name would share nothing.
                ensure!(
                    !location.is_some_and(Store::is_postgres),
                    "a contract needs a `name` to keep its state in PostgreSQL"
                );
                states.of_file(path)?
            }
        })
    }

    /// Starts on a gate for its contract and its lock. It fails if a later release wrote the state.
    /// Any other fault of the store may pass, and refuses only the calls that need it.
    pub async fn gate(&self, store: Store) -> Result<GateBuilder> {
        // With no contract file, most gates never touch the state.
        if self.path.is_some()
            && let Err(newer @ StoreError::NewerFormat(_)) = store.check().await
        {
            return Err(newer.into());
        }
        Ok(Gate::builder(Arc::clone(&self.contract), store).lock(self.lock_in_force()?))
    }

    fn variable(&self, name: &str) -> Option<String> {
        let given = self.variables.iter().find(|(known, _)| known == name);
        given.map(|(_, value)| value.clone()).or_else(|| std::env::var(name).ok())
    }
}
