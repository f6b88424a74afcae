//! Plays one test against a gate of its own.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;
use serde_json::Value;
use stipule::{
    Answer, Catalog, Clock, Decided, Gate, Outcome, Receipt, Request, Routing, Status, Store, Task, TaskId,
    ToolResult,
};
use stipule_core::RuleId;
use stipule_core::dispatch::REPEAT_OF;
use stipule_gateway::Gateway;
use stipule_json::Raw;

use super::expect::{compare, same_set};
use super::file::{Case, Resolution, Step, Supply, Unbound};
use stipule_project::Project;

pub struct Scene<'a> {
    case: &'a Case,
    gate: Gate,
    clock: Clock,
    /// The real servers, under `--live`.
    gateway: Option<Arc<Gateway>>,
    exercised: &'a mut IndexSet<RuleId>,
    proposal: Option<String>,
    unknown: Option<Receipt>,
    /// What `repeat: true` repeats.
    repeated: Option<Receipt>,
}

impl<'a> Scene<'a> {
    /// Gives the position of the step that failed, and how, if one did.
    pub async fn play(
        project: &Project,
        catalog: &Arc<Catalog>,
        case: &'a Case,
        live: bool,
        exercised: &'a mut IndexSet<RuleId>,
    ) -> Result<Option<(usize, String)>> {
        catalog.contract().check_outcomes(&case.outcomes).with_context(|| format!("test `{}`", case.name))?;
        let clock = Clock::stopped_at(
            case.now.as_ref().and_then(|now| now.parse().ok()).unwrap_or_else(|| Clock::default().now()),
        );
        let gate = Gate::builder(Arc::clone(catalog.contract()), Store::memory())
            .clock(clock.clone())
            .outcomes(case.outcomes.clone())
            .build();
        gate.install(Arc::clone(catalog));
        let gateway = if live { Some(project.start_alone(gate.clone()).await?) } else { None };
        let mut scene =
            Self { case, gate, clock, gateway, exercised, proposal: None, unknown: None, repeated: None };
        let mut failure = None;
        for (index, step) in case.steps.iter().enumerate() {
            if let Err(message) = scene.step(step).await {
                failure = Some((index, message.to_string()));
                break;
            }
        }
        // Rules that only journal, such as aliases, act too.
        scene.exercised.extend(
            scene.gate.store().journal(0, usize::MAX).await?.into_iter().flat_map(|(_, entry)| entry.rules),
        );
        if let Some(gateway) = scene.gateway {
            gateway.stop().await;
        }
        Ok(failure)
    }

    async fn step(&mut self, step: &Step) -> Result<()> {
        let caller = step.caller.as_ref().or(self.case.caller.as_ref()).cloned().unwrap_or_default();
        let task =
            self.gate.task(caller, TaskId::Named(step.task.clone().unwrap_or_else(|| "test".to_owned())));
        if let Some(tool) = &step.call {
            self.check_call(&task, tool, self.arguments(step), step).await?;
        } else if let Some(sentence) = &step.route {
            self.route(&task, sentence, step).await?;
        } else if let Some(Supply { fact, key, value }) = &step.supply {
            task.assert(fact, key, value).await?;
        } else if let Some(message) = &step.say {
            task.hear(message).await?;
        } else if let Some(wait) = &step.wait {
            self.clock.set(self.clock.now() + humantime::parse_duration(wait)?);
        } else if let Some(approves) = step.approve {
            let Some(proposal) = &self.proposal else { bail!("no call has asked for approval") };
            self.gate
                .decide(proposal, if approves { Decided::Approved } else { Decided::Denied }, "the test")
                .await??;
        } else if let Some(resolution) = step.resolve {
            let Some(receipt) = &self.unknown else { bail!("no write's outcome is unknown") };
            self.gate.resolve(receipt, resolution == Resolution::Done, "the test").await??;
        } else if let Some(expected) = &step.offer {
            let offered: Vec<String> =
                task.offer().await?.iter().map(|plan| plan.name().to_owned()).collect();
            if !same_set(expected, &offered) {
                bail!("expected the offer {}, got {}", Raw::of(expected), Raw::of(&offered));
            }
        }
        Ok(())
    }

    async fn route(&mut self, task: &Task, sentence: &str, step: &Step) -> Result<()> {
        task.hear(sentence).await?;
        match (task.route(sentence), step.unbound) {
            (Routing::Bound { name, tool, args }, None) => {
                self.exercised.extend(self.gate.catalog().route_rule(&name).cloned());
                self.check_call(task, &tool, args.to_string(), step).await
            }
            (Routing::Unresolved { .. }, Some(Unbound::Unresolved))
            | (Routing::None, Some(Unbound::None)) => Ok(()),
            (routing, _) => bail!("the sentence came to {}", Raw::of(&routing)),
        }
    }

    async fn check_call(&mut self, task: &Task, tool: &str, arguments: String, step: &Step) -> Result<()> {
        let (answer, sent) = self.call(task, tool, arguments, step).await;
        self.remember(&answer);
        compare(step.expect.as_ref(), &answer, sent.as_ref()).map_err(anyhow::Error::msg)
    }

    fn arguments(&self, step: &Step) -> String {
        let mut arguments = step.args.clone().unwrap_or_else(|| Value::Object(Default::default()));
        if let (true, Value::Object(members)) = (step.repeat, &mut arguments) {
            members.insert(
                REPEAT_OF.to_owned(),
                self.repeated.as_ref().map_or("none", |receipt| &receipt.0).into(),
            );
        }
        arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned)
    }

    /// The answer, and the arguments that the server was sent, if it was.
    async fn call(&self, task: &Task, tool: &str, arguments: String, step: &Step) -> (Answer, Option<Raw>) {
        let mut next =
            match task.begin(&Request { key: step.key.as_deref(), ..Request::new(tool, arguments) }).await {
                Ok(next) => next,
                Err(unknown) => return (Answer::saying(tool, unknown.verdict()), None),
            };
        let mut sent = None;
        loop {
            let permit = match next {
                stipule::Step::Answer(answer) => return (answer, sent),
                stipule::Step::Run(permit) => permit,
            };
            if !permit.is_inquiry() {
                sent = Some(permit.arguments().clone());
            }
            let outcome = canned(step, permit.is_inquiry());
            next = match &self.gateway {
                Some(gateway) => gateway.run_permit(permit).await,
                None => permit.finish(outcome).await,
            };
        }
    }

    fn remember(&mut self, answer: &Answer) {
        let Some(verdict) = &answer.verdict else { return };
        self.exercised.extend(verdict.rules.iter().cloned());
        match verdict.status {
            Status::ApprovalRequired => self.proposal.clone_from(&verdict.proposal),
            Status::OutcomeUnknown => {
                self.unknown.clone_from(&verdict.receipt);
                self.repeated.clone_from(&verdict.receipt);
            }
            Status::AlreadyDone => self.repeated.clone_from(&verdict.receipt),
            _ => {}
        }
    }
}

fn canned(step: &Step, is_inquiry: bool) -> Outcome {
    let value = |value: &Value| ToolResult::from_value(Raw::of(value));
    let lost = || Outcome::Lost("no answer came".to_owned());
    Outcome::Answered(match (&step.result, &step.text, &step.error) {
        _ if is_inquiry => return step.reconcile.as_ref().map(value).map_or_else(lost, Outcome::Answered),
        _ if step.lost => return lost(),
        (.., Some(message)) => ToolResult::from_error(message),
        (Some(result), Some(text), _) => {
            ToolResult(ToolResult::from_text(text).0.with("structuredContent", Raw::of(result)))
        }
        (Some(result), None, _) => value(result),
        (None, text, _) => ToolResult::from_text(text.as_deref().unwrap_or_default()),
    })
}
