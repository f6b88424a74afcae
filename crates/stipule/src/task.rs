mod agent;

use std::sync::Arc;

use stipule_core::Recording;
use stipule_core::dispatch::{Admission, Call, Force};
use stipule_core::state::Session;
use stipule_json::Raw;

use crate::run::Run;
use crate::{
    Entry, Event, Fact, Gate, Plan, Receipt, Request, Step, StoreError, TaskId, UnknownName, UnknownTool,
};

/// Why a task could not be given an outcome or a fact.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SteerError {
    /// The contract has none by that name.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    /// The store cannot be used.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// One caller's conversation or job: its facts, its outcomes and its calls.
#[derive(Clone)]
pub struct Task {
    gate: Gate,
    session: Arc<Session>,
}

impl Task {
    pub(crate) fn new(gate: Gate, session: Session) -> Self {
        Self { gate, session: Arc::new(session) }
    }

    /// Which of its caller's tasks it is.
    pub fn id(&self) -> &TaskId {
        &self.session.task
    }

    /// Whose it is.
    pub fn caller(&self) -> &Arc<crate::Caller> {
        &self.session.caller
    }

    /// The same task, heeding outcomes that any handle has [set](Self::set_outcomes), at the cost of a read for every call.
    #[must_use]
    pub fn steered(&self) -> Self {
        let Session { caller, task, outcomes, .. } = &*self.session;
        Self::new(
            self.gate.clone(),
            Session::new(Arc::clone(caller), task.clone(), Arc::clone(outcomes), true),
        )
    }

    /// Starts it, so that it [`is_open`](Self::is_open) until it has been idle for a day.
    pub async fn open(&self) -> Result<(), StoreError> {
        self.confirm(&[]).await
    }

    /// Whether it has anything stored. Asking keeps it alive.
    pub async fn is_open(&self) -> Result<bool, StoreError> {
        self.gate.transact(|txn| self.session.keep_alive(txn).unwrap_or(false)).await
    }

    /// Decides a call.
    pub async fn begin(&self, request: &Request<'_>) -> Result<Step, UnknownTool> {
        self.start(request, Force::Contract).await
    }

    /// Takes in a call that happens, or has happened, whatever the rules say, so that its result
    /// counts. Only arguments that are not JSON get an answer instead of a permit.
    pub async fn assume(&self, request: &Request<'_>) -> Result<Step, UnknownTool> {
        self.start(request, Force::Regardless).await
    }

    async fn start(&self, request: &Request<'_>, force: Force) -> Result<Step, UnknownTool> {
        let (gate, catalog) = (&self.gate, self.gate.catalog());
        gate.start_upkeep();
        let recording =
            catalog.contract().file.record.then(|| (request.tool.to_owned(), request.arguments.to_string()));
        let admission =
            Call::admit(catalog, Arc::clone(&self.session), request, force, gate.now(), rand::random());
        let mut call = match admission.inspect_err(|unknown| self.note_unknown(unknown))? {
            Admission::Admitted(call) => call,
            Admission::Refused(answer, notes) => {
                gate.note(notes);
                gate.record(&self.session, recording, None);
                return Ok(Step::Answer(answer));
            }
        };
        gate.note(std::mem::take(&mut call.notes));
        let mut run = Run::new(gate.clone(), call, recording);
        Ok(match run.warning_of_abandoned_twin().filter(|_| force == Force::Contract) {
            Some(verdict) => run.refuse(verdict),
            None => run.dispatch(force).await,
        })
    }

    fn note_unknown(&self, unknown: &UnknownTool) {
        let entry = self.session.entry(Event::Refused, &format!("{:.128}", unknown.name));
        self.gate.note(vec![entry.with_verdict(&unknown.verdict())]);
    }

    /// Gives the task its outcomes, in order. Any handle heeds them for a write that has a contract, and a
    /// [`steered`](Self::steered) one for every call.
    pub async fn set_outcomes(&mut self, outcomes: &[String]) -> Result<(), SteerError> {
        self.gate.catalog().contract().check_outcomes(outcomes)?;
        *self = self.steered();
        Ok(self.gate.transact(|txn| self.session.set_outcomes(txn, outcomes)).await?)
    }

    /// The outcome that it is working on, if any.
    pub async fn outcome(&self) -> Result<Option<String>, StoreError> {
        let catalog = self.gate.catalog();
        self.gate.transact(|txn| self.session.current_outcome(txn, &catalog)).await
    }

    /// Tells it what the user said, for `said` and `from: user`.
    pub async fn hear(&self, message: &str) -> Result<(), StoreError> {
        let catalog = self.gate.catalog();
        self.gate.transact(|txn| self.session.hear(txn, &catalog, message)).await
    }

    /// Tells it that the user has confirmed these values, which then pass `from: user`.
    pub async fn confirm(&self, values: &[&str]) -> Result<(), StoreError> {
        self.gate.transact(|txn| self.session.confirm(txn, values.iter().copied())).await
    }

    /// Establishes a fact on the application's own word. The contract lists such kinds under `supplied`.
    pub async fn assert(
        &self,
        name: &str,
        key: &str,
        value: &(impl serde::Serialize + ?Sized),
    ) -> Result<(), SteerError> {
        let catalog = self.gate.catalog();
        catalog.contract().check_fact(name)?;
        let (value, receipt) = (Raw::of(value), Receipt::new(self.gate.now(), rand::random()));
        self.gate.transact(|txn| self.session.assert(txn, name, key, &value, &receipt)).await?;
        // Noticed now, an outcome stays done when its facts go stale.
        Ok(self.gate.transact(|txn| _ = self.session.current_outcome(txn, &catalog)).await?)
    }

    /// The tools that a model may be shown now.
    pub async fn offer(&self) -> Result<Vec<Arc<Plan>>, StoreError> {
        let catalog = self.gate.catalog();
        self.gate.transact(|txn| self.session.offer(txn, &catalog)).await
    }

    /// What has been established and still holds, each with its receipt.
    pub async fn claims(&self) -> Result<Vec<Fact>, StoreError> {
        let catalog = self.gate.catalog();
        self.gate.transact(|txn| self.session.claims(txn, &catalog)).await
    }
}

impl Gate {
    /// Keeps a whole call for `replay`, if it was made under `record: true`.
    pub(crate) fn record(&self, session: &Session, call: Option<(String, String)>, result: Option<Raw>) {
        if let Some((tool, arguments)) = call {
            self.note(vec![Entry {
                recording: Some(Recording::Call { arguments, result }),
                ..session.entry(Event::Recorded, &tool)
            }]);
        }
    }
}
