//! What is kept of a write, so that a later call can be compared with it under that day's contract.
//!
//! A single digest would not do. It would change with every new default, key or name, and the retry
//! of an unknown write would then pass for a new call.

mod outline;

use serde::{Deserialize, Serialize};

pub(crate) use self::outline::{Outline, Parameters};
use crate::catalog::Origin;

/// Which write a call is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// The server's name in the contract.
    pub server: String,
    /// A digest of the server's entry. Format 1 did not keep it.
    pub entry: Option<String>,
    /// The server's own name for the tool.
    pub target: String,
    /// Digests of the idempotency keys that its attempts carried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub program_keys: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub occasion: Option<Occasion>,
    /// A digest of the arguments that were bound from whichever fact of a kind was the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound: Option<String>,
    /// The call as its own tool saw it, then as each tool that it `calls` did.
    pub forms: Vec<Form>,
}

impl Identity {
    /// Whether its server's entry is, as far as is known, this one.
    pub fn went_to(&self, server: &Origin) -> bool {
        self.entry.as_ref().is_none_or(|entry| *entry == server.entry)
    }
}

/// Where in a model's output a call stood.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Occasion {
    response: String,
    position: usize,
}

impl Occasion {
    /// The occasion of each call in a response, in order.
    pub fn all_in(response: &str) -> impl Iterator<Item = Self> + use<> {
        let response = crate::digest::digest(&[response]);
        (0..).map(move |position| Self { response: response.clone(), position })
    }

    /// Whether its response has been dispatched before, as far as the call on the `earlier` occasion.
    pub(crate) fn is_replay_of(&self, earlier: &Self) -> bool {
        self.response == earlier.response && self.position <= earlier.position
    }
}

/// A call as one tool saw it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Form {
    pub tool: String,
    pub arguments: Outline,
    /// A digest of the names of all the arguments that the tool took.
    pub parameters: String,
    /// A digest of the value of the tool's `key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// A digest of the `key` rules of this tool and those that it calls, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_rules: Option<String>,
}

/// How surely two things are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    Same,
    /// They differ only in what a change of the tool would explain.
    Unsure,
    /// They rely on a default whose value has changed.
    Redefaulted,
    Different,
}
