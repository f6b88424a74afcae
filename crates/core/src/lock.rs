//! `stipule.lock`: the definitions that a contract was written against.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Definition, ServerTools};

const VERSION: u64 = 1;

/// Text that is not a lock which this release can read.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// It is not a lock at all.
    #[error("not a lock: {0}")]
    Malformed(serde_json::Error),
    /// A later release wrote it.
    #[error("the lock is in format {0}, and this release reads only format {VERSION}; upgrade Stipule")]
    Newer(u64),
    /// One of this server's tools has no name.
    #[error("a tool of server `{0}` has no `name`")]
    Nameless(String),
}

/// Each server's full definitions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lock {
    /// The tools, by their server's name in the contract.
    pub servers: BTreeMap<String, Vec<Definition>>,
}

#[derive(Serialize, Deserialize)]
struct File<T> {
    version: u64,
    servers: T,
}

#[derive(Serialize, Deserialize)]
struct Server {
    tools: Vec<Value>,
}

impl Lock {
    /// The lock of the servers that have answered.
    pub fn of(servers: &[ServerTools]) -> Self {
        Self {
            servers: servers
                .iter()
                .filter_map(|server| Some((server.name.clone(), server.tools.clone()?)))
                .collect(),
        }
    }

    /// Reads a lock.
    pub fn parse(text: &str) -> Result<Self, LockError> {
        let file: File<Value> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(LockError::Malformed)?;
        if file.version != VERSION {
            return Err(LockError::Newer(file.version));
        }
        let servers = BTreeMap::<String, Server>::deserialize(file.servers)
            .map_err(LockError::Malformed)?
            .into_iter()
            .map(|(name, server)| {
                let tools = server.tools.into_iter().map(Definition::new).collect::<Option<_>>();
                tools.map(|tools| (name.clone(), tools)).ok_or(LockError::Nameless(name))
            });
        Ok(Self { servers: servers.collect::<Result<_, _>>()? })
    }

    /// The file's text. Tools and keys are sorted, so a server that only reorders them changes nothing.
    pub fn render(&self) -> String {
        let servers = self.servers.iter().map(|(name, definitions)| {
            let mut definitions: Vec<&Definition> = definitions.iter().collect();
            definitions.sort_by_key(|definition| definition.name());
            let mut tools: Vec<Value> =
                definitions.into_iter().map(|definition| definition.0.clone().into()).collect();
            tools.iter_mut().for_each(Value::sort_all_objects);
            (name, Server { tools })
        });
        let file = File { version: VERSION, servers: servers.collect::<BTreeMap<_, _>>() };
        serde_json::to_string_pretty(&file).unwrap_or_default() + "\n"
    }
}
