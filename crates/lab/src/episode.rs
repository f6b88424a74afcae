//! One run: a fresh gate and fresh servers, and the loop between them and a model.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;
use stipule::{Format, Gate, Narrowing, Object, Outcome, Permit, Raw, Store, Task, Turn, TurnCall, view};

use crate::endpoint::Endpoint;
use crate::experiment::Job;
use crate::runner::{Session, Stop};
use crate::trace::{Call, Ending, Trace};
use crate::wire::user_message;

impl Session<'_> {
    /// Takes `trace` to its ending. Turns that it already has are played again, at no cost, to rebuild the state.
    pub async fn play(&self, endpoint: &Endpoint<'_>, job: &Job<'_>, trace: &mut Trace) -> Result<(), Stop> {
        let folder = tempfile::tempdir().context("cannot make a folder for the run")?;
        let project = self.experiment.project(job.condition.has_contract, folder.path());
        let words =
            self.experiment.words.get(&job.condition.variant).and_then(|words| words.definitions.as_ref());
        let gate = Gate::builder(Arc::clone(&project.contract), Store::memory())
            .lock(words.map(|words| self.checked.lock(words)))
            .build();
        let gateway = project.start_alone(gate.clone()).await?;
        let lost_a_server = AtomicBool::new(false);
        let run = |permit: Permit| async {
            let is_write = self.checked.writes.contains(&(permit.plan().server(), permit.tool().to_owned()));
            if is_write && !self.experiment.file.allow_writes {
                return permit.finish(Outcome::impossible("writing is not allowed here")).await;
            }
            let step = gateway.run_permit(permit).await;
            lost_a_server.fetch_or(!gateway.has_every_server(), Relaxed);
            step
        };
        let task = gate.new_task();
        let dispatch = async |response: Raw| {
            let turn = task.dispatch(response.into_text(), run).await;
            (!lost_a_server.load(Relaxed)).then_some(turn)
        };
        let ended = self.converse(endpoint, &task, trace, dispatch).await;
        gateway.stop().await;
        ended
    }

    /// `dispatch` gives nothing if a server went down, which is no failure of the model's.
    async fn converse(
        &self,
        endpoint: &Endpoint<'_>,
        task: &Task,
        trace: &mut Trace,
        dispatch: impl AsyncFn(Raw) -> Option<Result<Turn, stipule::ResponseError>>,
    ) -> Result<(), Stop> {
        let (file, arm, mut messages) = (&self.experiment.file, endpoint.arm, vec![user_message(&trace.ask)]);
        task.hear(&trace.ask).await.map_err(anyhow::Error::from)?;
        for index in 0..file.turns as usize {
            if index == trace.turns.len() {
                // Anthropic rejects a conversation whose list of tools has changed.
                let format = arm.api.format();
                let narrowing = if format == Format::Anthropic { Narrowing::Choice } else { Narrowing::List };
                let offer = task.offer_as(format, narrowing).await.map_err(anyhow::Error::from)?;
                let turn =
                    endpoint.ask(self, trace, arm.request(file.system.as_deref(), &messages, offer)).await?;
                trace.turns.push(turn);
                self.archive.save(trace)?;
            }
            let Some(stored) = trace.turns.get_mut(index) else { break };
            let turn = match dispatch(stored.response.clone()).await {
                None => return Err(Stop::Run("a server went down during a call".to_owned())),
                Some(Ok(turn)) => turn,
                Some(Err(error)) => {
                    trace.turns.truncate(index);
                    return Err(Stop::Run(error.to_string()));
                }
            };
            (stored.text, stored.calls) = (turn.text, turn.calls.iter().map(record).collect());
            if turn.done {
                trace.ending = Some(Ending::Answered);
                return Ok(());
            }
            messages.extend(turn.messages);
        }
        trace.ending = Some(Ending::OutOfTurns);
        Ok(())
    }

    /// Asks the judge what the graders need to know about a finished run, and has not been asked yet.
    pub async fn label(&self, judge: &Endpoint<'_>, job: &Job<'_>, trace: &mut Trace) -> Result<(), Stop> {
        for (key, prompt) in self.experiment.unlabelled(job.condition, trace) {
            let turn = judge
                .ask(self, trace, judge.arm.request(None, &[user_message(&prompt)], Object::new()))
                .await?;
            let reader = Gate::builder(stipule::Contract::default(), Store::memory()).build().new_task();
            let said = reader
                .dispatch(turn.response.into_text(), |permit| permit.finish(Outcome::no_implementation()))
                .await;
            let said = said.map_err(|error| Stop::Run(format!("the judge: {error}")))?.text;
            let label = match stipule_schema::words(&said).first().map(String::as_str) {
                Some("yes") => true,
                Some("no") => false,
                _ => return Err(Stop::Run(format!("the judge said neither yes nor no: {said:.200}"))),
            };
            trace.labels.insert(key, label);
        }
        Ok(())
    }
}

fn record(call: &TurnCall) -> Call {
    let args = Raw::with_tree(&call.arguments).map_or_else(|_| Raw::of(&*call.arguments), |(args, _)| args);
    Call {
        tool: call.tool.clone(),
        args,
        status: call.answer.status(),
        text: view::text_of(&call.answer),
        result: call.answer.value(),
    }
}
