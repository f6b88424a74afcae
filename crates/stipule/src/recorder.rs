//! Makes the journal's entries for one call, under `record: true`.

use std::sync::Arc;

use stipule_core::Recording;
use stipule_core::dispatch::{Call, Decision, Force};
use stipule_core::recording::{RecordedCall, RecordedDecision};
use stipule_core::state::Session;

use crate::{Answer, Entry, Event, Request};

pub(crate) struct Recorder {
    session: Arc<Session>,
    tool: String,
    arguments: String,
    key: Option<String>,
    is_assumed: bool,
}

impl Recorder {
    pub fn new(session: &Arc<Session>, request: &Request<'_>, force: Force) -> Box<Self> {
        Box::new(Self {
            session: Arc::clone(session),
            tool: format!("{:.512}", request.tool),
            arguments: request.arguments.to_string(),
            key: request.key.map(str::to_owned),
            is_assumed: force == Force::Regardless,
        })
    }

    pub fn entry(&self, recording: Recording) -> Entry {
        Entry { recording: Some(recording), ..self.session.entry(Event::Recorded, &self.tool) }
    }

    pub fn decided(&self, decision: RecordedDecision) -> Entry {
        self.entry(Recording::Decided(Box::new(RecordedCall {
            arguments: self.arguments.clone(),
            key: self.key.clone(),
            is_assumed: self.is_assumed,
            task: (&*self.session).into(),
            decision,
        })))
    }

    pub fn answered(&self, answer: &Answer) -> Entry {
        let proposal = answer.verdict.as_ref().and_then(|verdict| verdict.proposal.clone());
        self.decided(RecordedDecision::Answered { status: answer.status(), proposal })
    }

    /// The entry for what dispatch came to, unless the call is to be decided again.
    pub fn dispatched(&self, call: &Call, decision: &Decision) -> Option<Entry> {
        match decision {
            Decision::Run(_) => Some(self.decided(RecordedDecision::Sent(call.receipt()))),
            Decision::Answer(answer) => Some(self.answered(answer)),
            _ => None,
        }
    }
}
