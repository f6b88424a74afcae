//! Plays a gateway's recordings on one state. Calls overlap as they did, and people decide as they did.

use anyhow::Result;
use foldhash::HashMap;
use stipule::{
    Caller, Clock, Decided, Entry, Event, Gate, Object, Outcome, Permit, Receipt, Request, Status, Step,
    Task, TaskId, Time, ToolResult, Verdict,
};
use stipule_core::Recording;
use stipule_core::dispatch::REPEAT_OF;
use stipule_core::recording::{RecordedCall, RecordedDecision, RecordedTask};
use stipule_core::state::LEASE;

use super::call::{begin, judge, settle, verdict_of};
use super::order::Order;
use super::summary::{Judged, Summary};

const NO_ANSWER: &str = "no answer was recorded";

pub struct Journal {
    gate: Gate,
    clock: Clock,
    /// `--now`, and `--outcome` if it was given. They stand in for what was recorded.
    now: Option<Time>,
    outcomes: Option<Vec<String>>,
    order: Order,
    /// The calls that the gateway sent and that have not ended, oldest first.
    running: Vec<Running>,
    /// Calls that the gateway sent, and that this contract has wait for another. Each has its outcome once that is known.
    waiting: Vec<(Entry, Option<Outcome>)>,
    /// What the gateway's receipts and proposals are called here.
    receipts: HashMap<Receipt, Receipt>,
    proposals: HashMap<String, String>,
}

struct Running {
    entry: Entry,
    /// The gateway's.
    receipt: Receipt,
    permit: Permit,
    /// This contract's answer, if it would not have sent the call.
    refusal: Option<Verdict>,
    /// Whether its caller has had an answer, so that its own would be a late one.
    is_given_up: bool,
}

impl Journal {
    /// `gate` reads `clock`, and is built for replaying.
    pub fn new(gate: Gate, clock: Clock, now: Option<Time>, outcomes: Option<Vec<String>>) -> Self {
        Self {
            gate,
            clock,
            now,
            outcomes,
            order: Order::default(),
            running: Vec::new(),
            waiting: Vec::new(),
            receipts: HashMap::default(),
            proposals: HashMap::default(),
        }
    }

    pub async fn take(&mut self, entry: Entry, summary: &mut Summary) -> Result<()> {
        self.order.push(entry);
        while let Some(entry) = self.order.pop_settled() {
            self.play(entry, summary).await?;
        }
        Ok(())
    }

    /// Plays what is left. The calls that never ended are lost.
    pub async fn finish(mut self, summary: &mut Summary) -> Result<()> {
        while let Some(entry) = self.order.pop() {
            self.play(entry, summary).await?;
        }
        while self.give_up(|_| true, NO_ANSWER, summary).await? {
            self.resume_waiting(summary).await?;
        }
        Ok(())
    }

    async fn play(&mut self, entry: Entry, summary: &mut Summary) -> Result<()> {
        self.clock.set(self.now.unwrap_or(entry.at));
        match &entry.recording {
            Some(Recording::Decided(_)) => self.decide(entry, None, summary).await?,
            Some(Recording::Left { receipt }) => {
                self.running
                    .iter_mut()
                    .filter(|run| run.receipt == *receipt)
                    .for_each(|run| run.permit.leave());
            }
            Some(Recording::Ended { receipt, outcome, is_retried: true }) => {
                self.retry(receipt, outcome.clone().into(), summary).await?;
                self.resume_waiting(summary).await?;
            }
            Some(Recording::Ended { receipt, outcome, .. }) => {
                self.end(receipt, outcome.clone().into(), summary).await?;
                self.resume_waiting(summary).await?;
            }
            Some(Recording::GaveUp { receipt, reason }) => {
                self.give_up(|run| run.receipt == *receipt, reason, summary).await?;
                self.resume_waiting(summary).await?;
            }
            Some(Recording::Call { arguments, result }) => {
                let result = result.as_ref().and_then(|result| result.as_object()).map(ToolResult);
                let request = Request::new(&entry.tool, arguments.clone());
                let (verdict, tool_failed) = judge(&self.task(&entry, None), &request, result).await;
                report(summary, &entry, &verdict, tool_failed)?;
            }
            Some(Recording::Said(message)) => self.task(&entry, None).hear(message).await?,
            Some(Recording::Confirmed(values)) => {
                self.task(&entry, None).confirm(&Vec::from_iter(values.iter().map(String::as_str))).await?;
            }
            Some(Recording::Outcomes(outcomes)) if self.outcomes.is_none() => {
                warn_of(self.task(&entry, None).set_outcomes(outcomes).await);
            }
            Some(Recording::Outcomes(_)) => {}
            Some(Recording::Supplied { name, key, value, task }) => {
                warn_of(self.task(&entry, Some(task)).assert(name, key, value).await);
            }
            None => self.operate(&entry, summary).await?,
        }
        Ok(())
    }

    fn task(&self, entry: &Entry, recorded: Option<&RecordedTask>) -> Task {
        let id = TaskId::from_label(&entry.task);
        let Some(recorded) = recorded else { return self.gate.task(Caller::new(&entry.caller), id) };
        let task = self.gate.task(recorded.caller.clone(), id);
        let task = task.with_default_outcomes(self.outcomes.as_ref().unwrap_or(&recorded.outcomes));
        if recorded.is_steered { task.steered() } else { task }
    }

    /// Does what a person or `reconcile` did. Where this contract has left nothing to decide, that changes nothing.
    async fn operate(&mut self, entry: &Entry, summary: &mut Summary) -> Result<()> {
        if let Some((receipt, done)) = entry.receipt.as_ref().zip(entry.resolution()) {
            self.give_up(|run| run.receipt == *receipt, NO_ANSWER, summary).await?;
            if let Some(own) = self.receipts.get(receipt) {
                let _ = self.gate.resolve(own, done, "the recording").await?;
            }
            return self.resume_waiting(summary).await;
        }
        if let Some(own) = entry.proposal.as_ref().and_then(|proposal| self.proposals.get(proposal)) {
            let decision = if entry.event == Event::Approved { Decided::Approved } else { Decided::Denied };
            let _ = self.gate.decide(own, decision, "the recording").await?;
        }
        Ok(())
    }

    /// `outcome` is given if the call has had to wait until after its recorded end.
    async fn decide(&mut self, entry: Entry, outcome: Option<Outcome>, summary: &mut Summary) -> Result<()> {
        let Some(Recording::Decided(call)) = entry.recording.clone() else { return Ok(()) };
        let task = self.task(&entry, Some(&call.task));
        let request = Request {
            tool: &entry.tool,
            arguments: self.arguments_of(&call).into(),
            key: call.key.as_deref(),
        };
        let receipt = match &call.decision {
            RecordedDecision::Prevented(verdict) => return report(summary, &entry, verdict, false),
            RecordedDecision::Answered { proposal, .. } => {
                let step = self.begin(&task, &request, &entry, summary).await?;
                // The gateway did not send it, so nothing is known to have happened.
                let verdict = settle(step, &Outcome::Suspended).await;
                self.proposals.extend(proposal.clone().zip(verdict.proposal.clone()));
                return report(summary, &entry, &verdict, false);
            }
            RecordedDecision::Sent(receipt) => receipt.clone(),
        };
        let step = match call.is_assumed {
            true => None,
            false => Some(self.begin(&task, &request, &entry, summary).await?),
        };
        let (permit, refusal) = match step {
            Some(step) if self.must_wait(&step) => {
                self.waiting.push((entry, outcome));
                return Ok(());
            }
            Some(Step::Run(permit)) => (Some(permit), None),
            // Its result counts even so, since it did happen.
            Some(Step::Answer(answer)) => (assume(&task, &request).await, Some(verdict_of(answer))),
            None => (assume(&task, &request).await, None),
        };
        let Some(permit) = permit else {
            return refusal.iter().try_for_each(|refusal| report(summary, &entry, refusal, true));
        };
        self.receipts.extend(permit.receipt().map(|own| (receipt.clone(), own)));
        self.running.push(Running { entry, receipt: receipt.clone(), permit, refusal, is_given_up: false });
        match outcome {
            Some(outcome) => self.end(&receipt, outcome, summary).await,
            None => Ok(()),
        }
    }

    /// The call's arguments, with `repeat_of` naming the receipt that the earlier call has here.
    fn arguments_of(&self, call: &RecordedCall) -> String {
        let translated = || {
            let mut arguments = Object::parse(&call.arguments.clone().into()).ok()?;
            let own = self.receipts.get(&Receipt(arguments.str(REPEAT_OF)?.into_owned()))?;
            arguments.set(REPEAT_OF, &*own.0);
            Some(stipule::Raw::from(arguments).to_string())
        };
        translated().unwrap_or_else(|| call.arguments.clone())
    }

    /// Decides a call. The gateway did not make it wait, so a write that has blocked it for a whole lease had lost its gateway.
    async fn begin(
        &mut self,
        task: &Task,
        request: &Request<'_>,
        entry: &Entry,
        summary: &mut Summary,
    ) -> Result<Step> {
        let step = begin(task, request).await;
        let has_lapsed = |run: &Running| run.entry.at + LEASE <= entry.at;
        if self.must_wait(&step) && self.give_up(has_lapsed, NO_ANSWER, summary).await? {
            return Ok(begin(task, request).await);
        }
        Ok(step)
    }

    /// With its state in memory, the gate is unavailable to a call only while another is in its way.
    fn must_wait(&self, step: &Step) -> bool {
        let Step::Answer(answer) = step else { return false };
        let is_held_up = answer.status() == Status::Unavailable && answer.stage() == stipule::Stage::Dispatch;
        is_held_up && self.running.iter().any(|run| !run.is_given_up)
    }

    async fn resume_waiting(&mut self, summary: &mut Summary) -> Result<()> {
        for (entry, outcome) in std::mem::take(&mut self.waiting) {
            self.decide(entry, outcome, summary).await?;
        }
        Ok(())
    }

    async fn end(&mut self, receipt: &Receipt, outcome: Outcome, summary: &mut Summary) -> Result<()> {
        let Some(index) = self.running.iter().position(|run| run.receipt == *receipt) else {
            let waiting = self.waiting.iter_mut().find(|(entry, _)| is_sent_as(entry, receipt));
            if let Some((_, ending)) = waiting {
                *ending = Some(outcome);
            }
            return Ok(());
        };
        let run = self.running.remove(index);
        let verdict = settle(Step::Run(run.permit), &outcome).await;
        if run.is_given_up {
            return Ok(());
        }
        report(summary, &run.entry, run.refusal.as_ref().unwrap_or(&verdict), verdict.status.is_error())
    }

    /// Ends an attempt that the gateway followed with another, as this contract may not.
    async fn retry(&mut self, receipt: &Receipt, outcome: Outcome, summary: &mut Summary) -> Result<()> {
        let Some(index) = self.running.iter().position(|run| run.receipt == *receipt) else { return Ok(()) };
        let run = self.running.remove(index);
        match run.permit.finish(outcome).await {
            Step::Run(permit) => self.running.insert(index, Running { permit, ..run }),
            Step::Answer(answer) => {
                report(summary, &run.entry, &run.refusal.unwrap_or(verdict_of(answer)), true)?
            }
        }
        Ok(())
    }

    /// Stops waiting for the runs that `is_lost` picks, and says whether there were any.
    async fn give_up(
        &mut self,
        is_lost: impl Fn(&Running) -> bool,
        reason: &str,
        summary: &mut Summary,
    ) -> Result<bool> {
        let mut any = false;
        for run in self.running.iter_mut().filter(|run| !run.is_given_up && is_lost(run)) {
            any = true;
            run.is_given_up = true;
            let verdict = run.permit.give_up(reason.to_owned()).await.map(verdict_of);
            if let Some(verdict) = run.refusal.as_ref().or(verdict.as_ref()) {
                report(summary, &run.entry, verdict, false)?;
            }
        }
        Ok(any)
    }
}

async fn assume(task: &Task, request: &Request<'_>) -> Option<Permit> {
    match task.assume(request).await {
        Ok(Step::Run(permit)) => Some(permit),
        _ => None,
    }
}

fn is_sent_as(entry: &Entry, receipt: &Receipt) -> bool {
    let Some(Recording::Decided(call)) = &entry.recording else { return false };
    matches!(&call.decision, RecordedDecision::Sent(sent) if sent == receipt)
}

fn report(summary: &mut Summary, entry: &Entry, verdict: &Verdict, tool_failed: bool) -> Result<()> {
    let call_id = &entry.at.to_string();
    Ok(summary.add(&Judged { run: &entry.task, call_id, tool: &entry.tool, verdict, tool_failed })?)
}

/// The recordings may come from a contract that had other outcomes or facts.
fn warn_of(steered: Result<(), stipule::SteerError>) {
    if let Err(error) = steered {
        tracing::warn!("a recording is left out: {error}");
    }
}
