//! What a rule consists of.

use super::Severity;
use super::prompt::Prompt;
use super::subject::{Subject, Tool};

/// One kind of fault, with its page in the manual.
pub struct Rule {
    /// Its stable name.
    pub id: &'static str,
    /// How much its findings matter, at most.
    pub severity: Severity,
    /// What it finds, in one sentence.
    pub summary: &'static str,
    /// Why that matters.
    pub rationale: &'static str,
    /// How to mend it.
    pub remedy: &'static str,
    /// Something that it finds.
    pub example: Example,
    pub(super) check: Check,
}

/// A project with a fault. A part that is not needed is empty.
pub struct Example {
    /// The definitions of a server named `shop`, as JSON.
    pub tools: &'static str,
    /// The contract, less its `version` and `servers`.
    pub contract: &'static str,
    /// A prompt.
    pub prompt: &'static str,
}

impl Example {
    pub(super) const fn of(tools: &'static str) -> Self {
        Self { tools, contract: "", prompt: "" }
    }

    pub(super) const fn under(self, contract: &'static str) -> Self {
        Self { contract, ..self }
    }

    pub(super) const fn prompted(self, prompt: &'static str) -> Self {
        Self { prompt, ..self }
    }
}

pub(super) enum Check {
    Catalog(for<'a> fn(&Subject<'a>) -> Vec<Flaw<'a>>),
    /// Gives the messages for one tool that a model is shown.
    Tool(fn(&Tool<'_>, &Subject<'_>) -> Vec<String>),
    Prompt(fn(&Prompt<'_>, &Subject<'_>) -> Vec<PromptFlaw>),
}

pub(super) struct Flaw<'a> {
    pub tool: Option<&'a str>,
    /// A JSON Pointer into the contract.
    pub at: String,
    pub message: String,
}

pub(super) struct PromptFlaw {
    pub tool: String,
    pub line: usize,
    pub severity: Severity,
    pub message: String,
}
