//! The contract file: its form, its mistakes, and its rules.

mod compile;
mod diagnostic;
mod document;
pub mod file;
pub(crate) mod rules;
mod server;

pub(crate) use self::compile::{Compiler, Surroundings, macros};
pub use self::diagnostic::{Diagnostic, Diagnostics, Mistake};
pub use self::document::Document;
use self::file::File;
pub use self::server::Address;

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
}
