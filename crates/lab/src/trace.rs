//! One run, as it is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stipule::{Raw, Status};

use crate::Cost;

/// The version of the stored form.
pub const FORMAT: u32 = 1;

/// Which run it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slot {
    pub arm: String,
    pub condition: String,
    pub question: String,
    /// From one.
    pub number: u32,
    /// A digest of all that the model is given.
    pub setting: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Trace {
    pub version: u32,
    pub slot: Slot,
    pub ask: String,
    pub turns: Vec<Turn>,
    /// None until the model has had its chance.
    pub ending: Option<Ending>,
    /// What kept it from ending, which was not the model's doing.
    pub failure: Option<String>,
    /// What counts against the budget. A request that was never answered counts at the most that it could have cost.
    pub spent: Cost,
    /// The judge's answers, by a digest of what it was asked.
    pub labels: BTreeMap<String, bool>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Answered,
    OutOfTurns,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    /// The provider's whole response, from which an interrupted run is taken up again.
    pub response: Raw,
    pub thinking: String,
    pub text: String,
    pub calls: Vec<Call>,
    /// None if the provider did not say.
    pub usage: Option<Usage>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub tool: String,
    /// A string, if the model did not write JSON.
    pub args: Raw,
    pub status: Status,
    /// What the model read.
    pub text: String,
    pub result: Raw,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    /// All of it, whether or not it was cached.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// All of it, thinking included.
    pub output: u64,
    pub thinking: Option<u64>,
}

impl Trace {
    pub fn new(slot: Slot, ask: &str) -> Self {
        let (ask, turns, labels) = (ask.to_owned(), Vec::new(), BTreeMap::new());
        Self {
            version: FORMAT,
            slot,
            ask,
            turns,
            ending: None,
            failure: None,
            spent: Cost::default(),
            labels,
        }
    }

    /// What the user was told in the end.
    pub fn answer(&self) -> &str {
        self.turns.last().filter(|_| self.ending == Some(Ending::Answered)).map_or("", |last| &last.text)
    }

    /// All that the model thought or said on the way.
    pub fn thinking(&self) -> String {
        let parts = self
            .turns
            .iter()
            .flat_map(|turn| [&*turn.thinking, if turn.calls.is_empty() { "" } else { &turn.text }]);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.turns.iter().flat_map(|turn| &turn.calls)
    }

    /// The same for two runs that made the same calls in the same order.
    pub fn sequence(&self) -> Vec<String> {
        self.calls()
            .map(|call| format!("{} {}", call.tool, call.args.tree().unwrap_or_default().canonical()))
            .collect()
    }
}
