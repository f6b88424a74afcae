//! What a project's files say about its tools, with no server started.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use anyhow::{Context, Result, bail};
use stipule::{Catalog, Definition, Functions, Lock, ServerTools};
use stipule_core::contract::Address;
use stipule_json::Raw;

use crate::secrets::{is_secret_name, looks_secret};
use crate::{Project, read};

impl Project {
    /// Where the contract's lock is, or would be.
    pub fn lock_path(&self) -> Option<PathBuf> {
        self.path.as_ref().map(|path| path.with_extension("lock"))
    }

    /// Its lock, if it has one.
    pub fn lock(&self) -> Result<Option<Lock>> {
        let Some(path) = self.lock_path().filter(|path| path.exists()) else { return Ok(None) };
        Ok(Some(Lock::parse(&read(&path)?).with_context(|| path.display().to_string())?))
    }

    /// Functions that the contract has no server for are the program's own code, which `stipule lock` never sees.
    pub(crate) fn lock_in_force(&self) -> Result<Option<Lock>> {
        let Some(mut lock) = self.lock()? else { return Ok(None) };
        if !self.functions.is_empty() && !self.contract.file.servers.contains_key(Functions::SERVER) {
            let own = self.servers()?.into_iter().filter(|server| server.name == Functions::SERVER);
            lock.servers.extend(own.filter_map(|server| Some((server.name, server.definitions?))));
        }
        Ok(Some(lock))
    }

    /// The lock for these tools and instructions. Instructions that show a secret are left out, and a definition that does is an error.
    pub fn lock_of(
        &self,
        servers: &[ServerTools],
        mut instructions: BTreeMap<String, String>,
    ) -> Result<Lock> {
        let secrets = self.secrets();
        instructions.retain(|server, text| {
            let shown = secrets.iter().find(|(_, value)| text.contains(value));
            if let Some((name, _)) = shown {
                tracing::warn!(
                    "server `{server}` shows the value of `{name}` in its instructions, which are therefore left out of the lock and withheld from the model"
                );
            }
            shown.is_none()
        });
        let lock = Lock::of(servers, instructions);
        let text = lock.render();
        let is_shown = |value: &str| text.contains(Raw::of(value).json().trim_matches('"'));
        match secrets.iter().find(|(_, value)| is_shown(value)) {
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

    pub(crate) fn definitions(&self, file: Option<&String>) -> Result<Option<Vec<Definition>>> {
        let Some(path) = file.map(|file| self.folder().map(|folder| folder.join(file))).transpose()? else {
            return Ok(None);
        };
        Ok(Some(Definition::parse_list(&read(&path)?).with_context(|| path.display().to_string())?))
    }

    /// Each server's tools as the lock has them, or else its `definitions`.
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

    /// Fills in the tools that no file records by asking the servers. One from the command line is always asked.
    pub async fn ask_servers(&self, servers: &mut Vec<ServerTools>) -> Result<()> {
        let is_unknown = |server: &ServerTools| server.tools.is_none();
        if self.given.is_some() {
            *servers = self.live_tools().await?;
        } else if servers.iter().any(is_unknown) {
            for (server, live) in servers.iter_mut().zip(self.live_tools().await?) {
                server.tools = server.tools.take().or(live.tools);
            }
        }
        match servers.iter().find(|server| is_unknown(server)) {
            Some(server) => bail!("server `{}` did not list its tools", server.name),
            None => Ok(()),
        }
    }

    /// A catalog for judging calls with no server. Tools that no file defines take any arguments.
    pub fn offline_catalog(&self, adjust: impl Fn(&mut Definition)) -> Result<Arc<Catalog>> {
        let mut servers = self.recorded_tools()?;
        servers.iter_mut().flat_map(|server| server.tools.iter_mut().flatten()).for_each(adjust);
        if servers.is_empty() || servers.iter().any(|server| server.tools.is_none()) {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                tracing::warn!(
                    "arguments are not checked against schemas, since there are no `definitions` and no lock; `stipule lock` writes one"
                );
            });
        }
        let (catalog, mistakes) = Catalog::assuming(Arc::clone(&self.contract), servers);
        mistakes?;
        Ok(catalog.into())
    }
}
