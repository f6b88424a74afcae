//! A contract, where it lives, and the servers and state that go with it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use etcetera::BaseStrategy;
use stipule::{Catalog, Contract, Definition, Gate, ServerTools, Store, StoreError, TaskId};
use stipule_core::Lock;
use stipule_core::contract::Address;
use stipule_core::contract::file::{Protocol, Scalar};
use stipule_gateway::{Gateway, ServerSpec, Settings, StartError};
use stipule_json::Raw;
use stipule_mcp::{Era, Launch, Location, Remote};

use crate::secrets::{is_secret_name, looks_secret};

pub const DEFAULT_CONTRACT: &str = "stipule.yaml";
/// Names the state of gateways that have no contract file.
const DEFAULT_STATE_NAME: &str = "default";

const NO_SERVERS: &str = "the contract has no servers; add one, or give a command after `--`";

/// Options that every command takes.
#[derive(clap::Args)]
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
#[derive(clap::Args, Default)]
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

pub struct Project {
    pub contract: Arc<Contract>,
    /// The contract file, if there is one.
    pub path: Option<PathBuf>,
    /// The server from the command line, by its name in the contract.
    given: Option<(String, Location)>,
    /// Stand in for variables of the environment.
    variables: Vec<(String, String)>,
}

/// Reads a text file, naming it if that fails.
pub fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

impl Project {
    /// The contract that the options name.
    pub fn open(options: &Options) -> Result<Self> {
        Self::with_target(options, &Target::default(), |_| {})
    }

    /// The same, with `target` in place of its server.
    pub fn with_contract(options: &Options, target: &Target) -> Result<Self> {
        let contract =
            options.contract.clone().or_else(|| target.is_given().then(|| DEFAULT_CONTRACT.into()));
        Self::with_target(&Options { contract, state: None, json: options.json }, target, |_| {})
    }

    /// The contract at `path`.
    pub fn at(path: &Path) -> Result<Self> {
        Ok(Self::unsaved(path, &read(path)?, Vec::new()))
    }

    /// A contract as it would be at `path`, with values for some of its variables.
    pub fn unsaved(path: &Path, text: &str, variables: Vec<(String, String)>) -> Self {
        Self {
            contract: Contract::parse(&path.to_string_lossy(), text).into(),
            path: Some(path.to_owned()),
            given: None,
            variables,
        }
    }

    /// The contract that the options name, or the one shared by gateways that have none.
    pub fn open_or_default(options: &Options) -> Result<Self> {
        if options.contract.is_none() && !Path::new(DEFAULT_CONTRACT).exists() {
            return Ok(Self { contract: Arc::default(), path: None, given: None, variables: Vec::new() });
        }
        Self::open(options)
    }

    /// `target` stands in for the contract's only server, or else joins its servers. `adjust` applies flags.
    pub fn with_target(
        options: &Options,
        target: &Target,
        adjust: impl FnOnce(&mut Contract),
    ) -> Result<Self> {
        let path = options.contract.clone().or_else(|| (!target.is_given()).then(|| DEFAULT_CONTRACT.into()));
        if options.contract.is_none() && path.as_ref().is_some_and(|path| !path.exists()) {
            bail!(
                "there is no {DEFAULT_CONTRACT} here; name a contract with -c, or start one with `stipule init -- COMMAND`"
            );
        }
        let mut contract = match &path {
            Some(path) => Contract::parse(&path.to_string_lossy(), &read(path)?),
            None => Contract::default(),
        };
        adjust(&mut contract);
        let given = target.location()?.map(|location| {
            let servers = &mut contract.file.servers;
            let name = servers
                .keys()
                .next()
                .filter(|_| servers.len() == 1)
                .cloned()
                .unwrap_or_else(|| target.name());
            let entry = servers.entry(name.clone()).or_default();
            // Its own address is not used, so the variables in it are not needed.
            (entry.command, entry.url, entry.cwd) = (Some(vec![Scalar::Text(name.clone())]), None, None);
            entry.headers.clear();
            (name, location)
        });
        Ok(Self { contract: contract.into(), path, given, variables: Vec::new() })
    }

    /// The folder that the contract's paths are relative to.
    pub fn folder(&self) -> Result<PathBuf> {
        let path = std::path::absolute(self.path.as_deref().unwrap_or(Path::new(DEFAULT_CONTRACT)))?;
        Ok(path.parent().unwrap_or(&path).to_owned())
    }

    pub fn store(&self, options: &Options) -> Result<Store> {
        let name = self.contract.file.name.clone();
        let folder = match options.state.as_deref().filter(|state| !state.is_empty()) {
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                // A path differs between machines, and replicas that disagreed on the name would share nothing.
                let name = name.or_else(|| self.path.is_none().then(|| DEFAULT_STATE_NAME.to_owned()));
                return Ok(Store::postgres(
                    url,
                    &name.context("a contract needs a `name` to keep its state in PostgreSQL")?,
                )?);
            }
            Some(url) if url.contains("://") => bail!("the state must be a folder or a postgres:// URL"),
            Some(folder) => PathBuf::from(folder),
            None => {
                let home = etcetera::choose_base_strategy()
                    .context("there is no home directory to keep state in; give --state")?;
                home.state_dir().unwrap_or_else(|| home.data_dir()).join("stipule")
            }
        };
        let path = self
            .path
            .as_deref()
            .map(std::fs::canonicalize)
            .transpose()?
            .map(|path| path.to_string_lossy().into_owned());
        Ok(Store::sqlite(&folder, name.or(path).as_deref().unwrap_or(DEFAULT_STATE_NAME)))
    }

    fn definitions(&self, file: Option<&String>) -> Result<Option<Vec<Definition>>> {
        let Some(path) = file.map(|file| self.folder().map(|folder| folder.join(file))).transpose()? else {
            return Ok(None);
        };
        Ok(Some(Definition::parse_list(&read(&path)?).with_context(|| path.display().to_string())?))
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.variables
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.clone())
            .or_else(|| std::env::var(name).ok())
    }

    /// The lock for these tools, unless a server has put one of its own secrets in a definition.
    pub fn lock_of(&self, servers: &[ServerTools]) -> Result<Lock> {
        let lock = Lock::of(servers);
        let text = lock.render();
        let is_shown = |value: &str| text.contains(Raw::of(value).json().trim_matches('"'));
        match self.secrets().into_iter().find(|(_, value)| is_shown(value)) {
            Some((name, _)) => bail!(
                "a server shows the value of `{name}` in a tool's definition, which is therefore neither stored nor printed"
            ),
            None => Ok(lock),
        }
    }

    /// The variables and headers that its servers are given and that may be secret, with their values.
    fn secrets(&self) -> Vec<(String, String)> {
        let used = std::cell::RefCell::new(Vec::new());
        let addresses = self.contract.addresses(|name| {
            self.variable(name).inspect(|value| used.borrow_mut().push((name.to_owned(), value.clone())))
        });
        let given = addresses.into_iter().flatten().flatten().flat_map(|address| match address {
            Address::Command { env: pairs, .. } | Address::Url { headers: pairs, .. } => pairs,
        });
        // Without a scheme such as `Bearer`.
        let given =
            given.map(|(name, value)| (name, value.rsplit(' ').next().unwrap_or_default().to_owned()));
        // A short one would turn up in any text by chance.
        used.into_inner()
            .into_iter()
            .chain(given)
            .filter(|(name, value)| value.len() >= 8 && (is_secret_name(name) || looks_secret(value)))
            .collect()
    }

    fn servers(&self) -> Result<Vec<ServerSpec>> {
        let addresses = self.contract.addresses(|name| self.variable(name))?;
        let servers = self.contract.file.servers.iter().zip(addresses).map(|((name, entry), address)| {
            let location = match (self.given.clone().filter(|(given, _)| given == name), address) {
                (Some((_, Location::Local(launch))), Some(Address::Command { env, .. })) => {
                    Some(Location::Local(Launch { env, ..launch }))
                }
                (Some((_, location)), _) => Some(location),
                (None, address) => address
                    .map(|address| self.locate(address))
                    .transpose()
                    .with_context(|| format!("server `{name}`"))?,
            };
            let era = entry
                .protocol
                .map(|protocol| if protocol == Protocol::Modern { Era::Modern } else { Era::Legacy });
            let definitions = self.definitions(entry.definitions.as_ref().filter(|_| location.is_none()))?;
            Ok(ServerSpec { name: name.clone(), location, era, definitions })
        });
        servers.collect()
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
                    is_quiet: false,
                }))
            }
        }
    }

    /// Starts the servers behind `gate`. A contract with mistakes is reported with all of them,
    /// those that only its servers can show too.
    pub async fn start(
        &self,
        gate: Gate,
        unnamed_task: TaskId,
        approve_in_client: bool,
    ) -> Result<Arc<Gateway>> {
        let unanswered: Vec<_> = self
            .contract
            .file
            .servers
            .keys()
            .map(|name| ServerTools { name: name.clone(), tools: None })
            .collect();
        let (_, on_its_own) = Catalog::compile(Arc::clone(&self.contract), &unanswered);
        if unanswered.is_empty() {
            self.contract.document.report([])?;
            bail!(NO_SERVERS);
        }
        let gateway =
            Gateway::start(Settings { gate, servers: self.servers()?, approve_in_client, unnamed_task });
        let Err(mistakes) = on_its_own else { return Ok(gateway) };
        let all = tokio::time::timeout(std::time::Duration::from_secs(10), gateway.ready_alone()).await;
        gateway.stop().await;
        Err(if let Ok(Err(StartError::Contract(all))) = all { all.into() } else { mistakes.into() })
    }

    /// What the servers list now. They are started for this, and stopped again.
    pub async fn live_tools(&self) -> Result<Vec<ServerTools>> {
        let gate = Gate::builder(Contract::default(), Store::memory()).build();
        let servers = self.servers()?;
        ensure!(!servers.is_empty(), NO_SERVERS);
        let gateway = Gateway::start(Settings {
            gate,
            servers,
            approve_in_client: false,
            unnamed_task: TaskId::Shared(String::new()),
        });
        let started = gateway.ready_alone().await;
        gateway.stop().await;
        match started {
            Err(error @ StartError::NoServer(_)) => Err(error.into()),
            _ => Ok(gateway.server_tools()),
        }
    }

    /// Where the contract's lock is, or would be.
    pub fn lock_path(&self) -> Option<PathBuf> {
        self.path.as_ref().map(|path| path.with_extension("lock"))
    }

    pub fn lock(&self) -> Result<Option<Lock>> {
        let Some(path) = self.lock_path().filter(|path| path.exists()) else { return Ok(None) };
        Ok(Some(Lock::parse(&read(&path)?).with_context(|| path.display().to_string())?))
    }

    /// Each server's tools as the lock has them, or else its `definitions`. No server is started.
    pub fn recorded_tools(&self) -> Result<Vec<ServerTools>> {
        let mut locked = self.lock()?.unwrap_or_default().servers;
        let servers = self.contract.file.servers.iter().map(|(name, entry)| {
            let tools = locked
                .remove(name)
                .map_or_else(|| self.definitions(entry.definitions.as_ref()), |tools| Ok(Some(tools)))?;
            Ok(ServerTools { name: name.clone(), tools })
        });
        servers.collect()
    }

    /// A catalog for judging calls with no server. Tools that no file defines take any arguments.
    pub fn offline_catalog(&self, adjust: impl Fn(&mut Definition)) -> Result<Arc<Catalog>> {
        let mut servers = self.recorded_tools()?;
        servers.iter_mut().flat_map(|server| server.tools.iter_mut().flatten()).for_each(adjust);
        if servers.is_empty() || servers.iter().any(|server| server.tools.is_none()) {
            tracing::warn!(
                "arguments are not checked against schemas, since there are no `definitions` and no lock; `stipule lock` writes one"
            );
        }
        let (catalog, mistakes) = Catalog::assuming(Arc::clone(&self.contract), servers);
        mistakes?;
        Ok(catalog.into())
    }
}

/// Fails if a later release wrote the state. Any other fault may pass, and refuses only the calls that need the state.
pub async fn check_format(store: &Store) -> Result<(), StoreError> {
    match store.check().await {
        Err(newer @ StoreError::NewerFormat(_)) => Err(newer),
        _ => Ok(()),
    }
}
