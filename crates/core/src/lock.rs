//! `stipule.lock`: the definitions that a contract was written against.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Definition, ServerTools};

/// Format 1 has no `instructions`, and so reads as a lock of servers that give none.
const VERSION: u64 = 2;

/// Text that is not a lock which this release can read.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// It is not a lock at all.
    #[error("not a lock: {0}")]
    Malformed(serde_json::Error),
    /// A later release wrote it.
    #[error("the lock is in format {0}, and this release reads formats up to {VERSION}; upgrade Stipule")]
    Newer(u64),
    /// One of this server's tools has no name.
    #[error("a tool of server `{0}` has no `name`")]
    Nameless(String),
}

/// Each server's full definitions, and its instructions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lock {
    /// The tools, by their server's name in the contract.
    pub servers: BTreeMap<String, Vec<Definition>>,
    /// The `instructions` of the servers that give any, by the same names.
    pub instructions: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct File<T> {
    version: u64,
    servers: T,
}

#[derive(Serialize, Deserialize)]
struct Server {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instructions: Option<String>,
    tools: Vec<Value>,
}

impl Lock {
    /// The lock of the servers that have answered.
    pub fn of(servers: &[ServerTools], instructions: BTreeMap<String, String>) -> Self {
        Self {
            servers: servers
                .iter()
                .filter_map(|server| Some((server.name.clone(), server.tools.clone()?)))
                .collect(),
            instructions,
        }
    }

    /// Reads a lock.
    pub fn parse(text: &str) -> Result<Self, LockError> {
        let file: File<Value> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(LockError::Malformed)?;
        if !(1..=VERSION).contains(&file.version) {
            return Err(LockError::Newer(file.version));
        }
        let mut lock = Self::default();
        for (name, server) in
            BTreeMap::<String, Server>::deserialize(file.servers).map_err(LockError::Malformed)?
        {
            let tools = server.tools.into_iter().map(Definition::new).collect::<Option<_>>();
            let tools = tools.ok_or_else(|| LockError::Nameless(name.clone()))?;
            lock.instructions.extend(server.instructions.map(|text| (name.clone(), text)));
            lock.servers.insert(name, tools);
        }
        Ok(lock)
    }

    /// How a server's `live` instructions differ from the locked ones, if they do.
    pub fn instructions_drift(&self, server: &str, live: Option<&str>) -> Option<String> {
        match self.instructions.get(server) {
            locked if locked.map(String::as_str) == live => None,
            Some(_) => Some(format!(
                "the instructions of server `{server}` have changed; the model still sees the locked ones"
            )),
            None => Some(format!(
                "the instructions of server `{server}` are not in the lock, and are withheld until the next `stipule lock`"
            )),
        }
    }

    /// The file's text. Tools and keys are sorted, so a server that only reorders them changes nothing.
    pub fn render(&self) -> String {
        let servers = self.servers.iter().map(|(name, definitions)| {
            let mut definitions: Vec<&Definition> = definitions.iter().collect();
            definitions.sort_by_key(|definition| definition.name());
            let mut tools: Vec<Value> =
                definitions.into_iter().map(|definition| definition.0.clone().into()).collect();
            tools.iter_mut().for_each(Value::sort_all_objects);
            (name, Server { instructions: self.instructions.get(name).cloned(), tools })
        });
        let file = File { version: VERSION, servers: servers.collect::<BTreeMap<_, _>>() };
        serde_json::to_string_pretty(&file).unwrap_or_default() + "\n"
    }
}
