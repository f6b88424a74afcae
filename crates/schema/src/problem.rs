use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A verdict lists at most this many problems.
pub const MAX_PROBLEMS: usize = 10;

/// One thing wrong with a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Problem {
    /// A JSON Pointer into the arguments, if the problem lies in them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// What is wrong, in words for a model.
    pub reason: String,
    /// The name or value that was probably meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub did_you_mean: Option<String>,
    /// A valid value, taken from the schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<Value>,
    /// More help for the text of a refusal, such as the names to choose from.
    #[serde(skip)]
    pub hint: Option<String>,
    /// `field` for a journal, if it holds keys of a free-form map, which are values and not names.
    #[serde(skip)]
    pub masked_field: Option<String>,
}

impl Problem {
    /// The reason given for a name that the schema does not know.
    pub const UNKNOWN: &str = "unknown argument";
    /// The reason given for a required name that is absent.
    pub const MISSING: &str = "missing required argument";

    /// A problem with the call as a whole.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    /// Its field, with no value in it.
    pub fn field_to_log(&self) -> Option<&str> {
        self.masked_field.as_deref().or(self.field.as_deref())
    }

    /// A problem with one field.
    pub fn at(field: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..Self::new(reason) }
    }
}

/// The problems found so far. Once it is full, nothing more is even worded.
pub(crate) struct Problems {
    pub found: Vec<Problem>,
    limit: usize,
    /// Counts duplicates too, so that a caller can tell whether a subschema was explained.
    pub reported: usize,
}

impl Problems {
    pub fn up_to(limit: usize) -> Self {
        Self { found: Vec::new(), limit, reported: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.found.len() >= self.limit
    }

    pub fn add(&mut self, problem: impl FnOnce() -> Problem) {
        self.reported += 1;
        if self.is_full() {
            return;
        }
        let problem = problem();
        if !self.found.iter().any(|known| known.field == problem.field && known.reason == problem.reason) {
            self.found.push(problem);
        }
    }
}
