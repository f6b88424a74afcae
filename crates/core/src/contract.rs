//! The contract file: its form, its mistakes, and its rules.

mod compile;
mod diagnostic;
mod document;
pub mod file;
pub(crate) mod rules;
mod server;

use indexmap::IndexSet;

pub(crate) use self::compile::{Compiler, Surroundings, bad_name, macros};
pub use self::diagnostic::{Diagnostic, Diagnostics, Mistake};
pub use self::document::Document;
use self::file::File;
pub use self::server::{Address, expand};

/// A contract as it was written. Its mistakes are reported when it is compiled, all together.
#[derive(Debug, Default)]
pub struct Contract {
    /// What the file says, less any part that could not be read.
    pub file: File,
    /// Where it says it.
    pub document: Document,
}

impl Contract {
    /// Reads a contract. `path` is only for messages.
    pub fn parse(path: &str, source: &str) -> Self {
        let (file, document) = Document::parse(path, source);
        Self { file: file.unwrap_or_default(), document }
    }

    /// Every kind of fact that a tool establishes or the application supplies.
    pub fn facts(&self) -> impl Iterator<Item = &String> {
        let defaults = self.file.servers.values().filter_map(|server| server.defaults.as_ref());
        let established = self.file.tools.values().chain(defaults).flat_map(|entry| entry.establishes.keys());
        established.chain(&self.file.supplied)
    }

    /// Fails unless there is such a kind of fact.
    pub fn check_fact(&self, name: &str) -> Result<(), UnknownName> {
        UnknownName::check("fact", name, self.facts().map(String::as_str).collect())
    }

    /// Fails unless a task can be given each of these outcomes.
    pub fn check_outcomes(&self, outcomes: &[String]) -> Result<(), UnknownName> {
        let known = || self.file.outcomes.keys().map(String::as_str).chain([crate::READ_ONLY]).collect();
        outcomes.iter().try_for_each(|outcome| UnknownName::check("outcome", outcome, known()))
    }
}

/// A fact or an outcome that the contract does not have.
#[derive(Clone, Debug, thiserror::Error)]
#[error("there is no {kind} `{name:.128}`; the {kind}s are {known}")]
pub struct UnknownName {
    kind: &'static str,
    name: String,
    known: String,
}

impl UnknownName {
    fn check(kind: &'static str, name: &str, known: IndexSet<&str>) -> Result<(), Self> {
        if known.contains(name) {
            return Ok(());
        }
        let known = if known.is_empty() { "none".to_owned() } else { Vec::from_iter(known).join(", ") };
        Err(Self { kind, name: name.to_owned(), known })
    }
}
