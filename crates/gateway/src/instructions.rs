//! A server's `instructions` reach the model as its tools' descriptions do, so a lock holds them too.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use stipule::{Entry, Event};
use stipule_json::Object;
use stipule_mcp::ServerInfo;

use crate::gateway::Gateway;

const KEY: &str = "instructions";

/// What each server that has answered gave last, by its name.
#[derive(Default)]
pub(crate) struct LiveInstructions(Mutex<BTreeMap<String, Option<String>>>);

impl Gateway {
    /// The rest of a server's greeting, with the instructions that a model may be shown.
    pub(crate) fn shown_greeting(&self, server: &str, info: &ServerInfo) -> Object {
        let mut rest = info.rest.clone();
        match self.gate.lock().map(|lock| lock.instructions.get(server)) {
            Some(Some(locked)) => rest.set(KEY, locked.as_str()),
            Some(None) => _ = rest.remove(KEY),
            None => {}
        }
        rest
    }

    /// Keeps a server's instructions, and journals each new way in which they differ from the lock.
    pub(crate) fn note_instructions(&self, server: &str, info: &ServerInfo) {
        let live = info.rest.str(KEY).filter(|text| !text.is_empty()).map(String::from);
        let before = self.tools.instructions.0.lock().insert(server.to_owned(), live.clone());
        let drift = self.gate.lock().and_then(|lock| lock.instructions_drift(server, live.as_deref()));
        if drift.is_some() && before != Some(live) {
            self.gate.note(vec![Entry { event: Event::Drift, detail: drift, ..Entry::default() }]);
        }
    }

    /// The instructions that each server gives now.
    pub fn server_instructions(&self) -> BTreeMap<String, String> {
        let live = self.tools.instructions.0.lock();
        live.iter().filter_map(|(server, text)| Some((server.clone(), text.clone()?))).collect()
    }
}
