mod agent;

use std::sync::Arc;

use stipule_core::Occasion;
use stipule_core::Recording;
use stipule_core::dispatch::{Admission, Call, Force};
use stipule_core::state::{Session, Txn};
use stipule_json::Raw;

use crate::recorder::Recorder;
use crate::run::Run;
use crate::{
    Answer, Entry, Event, Fact, Gate, Plan, Receipt, Request, Step, StoreError, TaskId, UnknownName,
    UnknownTool,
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

    /// The same task, with these outcomes in place of its gate's, unless it has been given its own.
    #[must_use]
    pub fn with_default_outcomes(&self, outcomes: &[String]) -> Self {
        let Session { caller, task, steered, .. } = &*self.session;
        Self::new(
            self.gate.clone(),
            Session::new(Arc::clone(caller), task.clone(), outcomes.into(), *steered),
        )
    }

    /// Starts it, so that it [`is_open`](Self::is_open) until it has been idle for a day.
    pub async fn open(&self) -> Result<(), StoreError> {
        self.gate.transact(|txn| self.session.confirm(txn, [])).await
    }

    /// Whether it has anything stored. Asking keeps it alive.
    pub async fn is_open(&self) -> Result<bool, StoreError> {
        self.gate.transact(|txn| self.session.keep_alive(txn).unwrap_or(false)).await
    }

    /// Decides a call.
    pub async fn begin(&self, request: &Request<'_>) -> Result<Step, UnknownTool> {
        self.start(request, Force::Contract, None).await
    }

    /// Takes in a call that happens, or has happened, whatever the rules say, so that its result
    /// counts. Only arguments that are not JSON get an answer instead of a permit.
    pub async fn assume(&self, request: &Request<'_>) -> Result<Step, UnknownTool> {
        self.start(request, Force::Regardless, None).await
    }

    async fn start(
        &self,
        request: &Request<'_>,
        force: Force,
        occasion: Option<Occasion>,
    ) -> Result<Step, UnknownTool> {
        let (gate, catalog) = (&self.gate, self.gate.catalog());
        gate.start_upkeep();
        let recorder = catalog.contract().file.record.then(|| Recorder::new(&self.session, request, force));
        let admission =
            Call::admit(catalog, Arc::clone(&self.session), request, force, gate.now(), rand::random());
        let mut call =
            match admission.inspect_err(|unknown| self.note_unknown(unknown, recorder.as_deref()))? {
                Admission::Admitted(call) => call,
                Admission::Refused(answer, notes) => {
                    gate.note(notes);
                    gate.note(recorder.iter().map(|recorder| recorder.answered(&answer)).collect());
                    return Ok(Step::Answer(answer));
                }
            };
        gate.note(std::mem::take(&mut call.notes));
        call.occasion = occasion;
        gate.heed_inherited_writes(&mut call).await;
        let run = Run::new(gate.clone(), call, recorder);
        Ok(match run.warning_of_abandoned_twin().filter(|_| force == Force::Contract) {
            Some(verdict) => run.refuse(verdict),
            None => run.dispatch(force).await,
        })
    }

    fn note_unknown(&self, unknown: &UnknownTool, recorder: Option<&Recorder>) {
        let entry = self.session.entry(Event::Refused, &format!("{:.128}", unknown.name));
        let recorded =
            recorder.map(|recorder| recorder.answered(&Answer::saying(&entry.tool, unknown.verdict())));
        self.gate.note([entry.with_verdict(&unknown.verdict())].into_iter().chain(recorded).collect());
    }

    /// Makes a change to the task, and records it for `replay` under `record: true`.
    async fn steer(
        &self,
        change: impl Fn(&mut Txn<'_>),
        recording: impl Fn() -> Recording,
    ) -> Result<(), StoreError> {
        let is_recorded = self.gate.catalog().contract().file.record;
        let steer = |txn: &mut Txn<'_>| {
            change(txn);
            if is_recorded {
                txn.journal(|| Entry {
                    recording: Some(recording()),
                    ..self.session.entry(Event::Recorded, "")
                });
            }
        };
        self.gate.transact(steer).await
    }

    /// Gives the task its outcomes, in order. Any handle heeds them for a write that has a contract, and a
    /// [`steered`](Self::steered) one for every call.
    pub async fn set_outcomes(&mut self, outcomes: &[String]) -> Result<(), SteerError> {
        self.gate.catalog().contract().check_outcomes(outcomes)?;
        *self = self.steered();
        let recording = || Recording::Outcomes(outcomes.to_vec());
        Ok(self.steer(|txn| self.session.set_outcomes(txn, outcomes), recording).await?)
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
        let recording = || Recording::Confirmed(values.iter().map(|value| (*value).to_owned()).collect());
        self.steer(|txn| self.session.confirm(txn, values.iter().copied()), recording).await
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
        let recording = || Recording::Supplied {
            name: name.to_owned(),
            key: key.to_owned(),
            value: value.clone(),
            task: Box::new((&*self.session).into()),
        };
        self.steer(|txn| self.session.assert(txn, name, key, &value, &receipt), recording).await?;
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
