//! Agents that retry, cancel, hedge and start new conversations, and the checks on what they are told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::deployment::Release;
use super::server::{Delivery, Effect};
use super::world::{Gateway, World};
use crate::{Answer, Caller, Permit, Receipt, Request, Stage, Status, TaskId};

/// Tools that can get in each other's way. A schedule keeps to one group, so that they often do.
#[derive(Clone, Copy)]
pub(super) enum Scenario {
    /// Each agent has one write to get done.
    Retries(&'static str),
    /// The agents call these at random, in two tasks.
    Mix(&'static [&'static str]),
}

impl Scenario {
    pub fn any() -> Self {
        match fastrand::u8(..20) {
            0..6 => Self::Retries("send"),
            6 | 7 => Self::Retries("pay"),
            8 | 9 => Self::Retries("book"),
            10..13 => Self::Mix(&["get", "get", "list", "refund", "refund_first"]),
            13..16 => Self::Mix(&["get", "get", "list", "refund", "refund", "set_total", "reset"]),
            16 | 17 => Self::Mix(&["get", "wire", "wire", "wire", "set_total"]),
            18 => Self::Mix(&["notify"]),
            _ => Self::Mix(&["spend", "spend_freely"]),
        }
    }
}

/// Something that an agent wants done, however many calls that takes.
#[derive(Clone)]
pub(super) struct Job {
    number: usize,
    tool: &'static str,
    caller: &'static str,
    task: String,
    order: usize,
    repeat_of: Option<Receipt>,
    repeats: usize,
}

/// How one call ended for its caller.
#[derive(Default)]
struct Attempt {
    answer: Option<Answer>,
    /// Whether its write is one that was unknown, failed or abandoned, which holds in any task.
    spans_tasks: bool,
}

impl Job {
    /// The tool and the arguments, as this release spells them.
    fn spelt_for(&self, release: Release) -> (&'static str, Value) {
        let (number, order) = (self.number, self.order);
        let (tool, mut arguments) = match self.tool {
            "send" => (release.send().0, json!({release.send().1: number})),
            "get" => ("get", json!({"id": order})),
            "list" | "reset" => (self.tool, json!({})),
            "set_total" | "wire" | "notify" => (self.tool, json!({"order": order})),
            "refund" => ("refund", json!({"id": number, "order": order})),
            _ => (self.tool, json!({"id": number})),
        };
        if self.tool == "send" && release.mode().is_some() && fastrand::bool() {
            arguments["mode"] = release.mode().into();
        }
        if let Some(receipt) = self.repeat_of.as_ref().filter(|_| !self.has_key(release)) {
            arguments["repeat_of"] = receipt.0.as_str().into();
        }
        (tool, arguments)
    }

    fn has_key(&self, release: Release) -> bool {
        self.tool == "book" || (self.tool == "send" && release == Release::Keyed)
    }
}

impl World {
    /// One agent's part in a schedule. Gives the job that must be done by the end, if it has one.
    pub(super) async fn work(self: Arc<Self>, scenario: Scenario, agent: usize) -> Option<Job> {
        let caller = if agent == 2 { "bob" } else { "alice" };
        let mut job = Job {
            number: agent,
            tool: "",
            caller,
            task: caller.to_owned(),
            order: 0,
            repeat_of: None,
            repeats: 0,
        };
        match scenario {
            Scenario::Retries(tool) => {
                // Under a contract's key, two callers can want the very same thing.
                let number = if tool == "book" { agent % 2 } else { agent };
                Some(self.retry(Job { tool, number, ..job }).await)
            }
            Scenario::Mix(tools) => {
                for step in 0..7 {
                    pause().await;
                    job.tool = fastrand::choice(tools).unwrap();
                    job.number = agent * 100 + step;
                    job.order = usize::from(fastrand::u8(..6) == 0);
                    self.attempt(&job).await;
                }
                None
            }
        }
    }

    async fn retry(self: &Arc<Self>, mut job: Job) -> Job {
        for round in 0..4 {
            pause().await;
            if fastrand::u8(..6) == 0 {
                tokio::join!(self.attempt(&job), self.attempt(&job));
                continue;
            }
            let attempt = self.attempt(&job).await;
            let text = attempt.answer.map(|answer| answer.result.text()).unwrap_or_default();
            let offered = text.split_once("repeat_of: \"").and_then(|(_, rest)| rest.split_once('"'));
            if let Some((receipt, _)) = offered.filter(|_| fastrand::u8(..4) == 0) {
                job.repeat_of = Some(Receipt(receipt.to_owned()));
                job.repeats += 1;
                self.note("repeated");
            } else if attempt.spans_tasks && round == 0 && fastrand::bool() {
                job.task = format!("{}-{}", job.task, job.number);
                self.note("new task");
            }
        }
        job
    }

    /// Once all is calm, a job gets done with no more than a person's help. Refusing good work is a fault too.
    pub(super) async fn finish(self: &Arc<Self>, mut job: Job) {
        job.repeat_of = None;
        // A machine that has yet to time a write refuses to resolve it, and this person does not wait there.
        for _ in 0..12 {
            let answer = self.attempt(&job).await.answer.unwrap();
            let gate = self.any_gateway().gate;
            match (answer.status(), answer.verdict.as_ref().and_then(|verdict| verdict.receipt.as_ref())) {
                (Status::Ok | Status::AlreadyDone, _) => return,
                // The server has it, and a changed entry or name keeps the gate from saying so.
                (Status::OutcomeUnknown, _)
                    if answer.result.text().contains("was done") && self.has_done(&job) =>
                {
                    return;
                }
                (Status::OutcomeUnknown, Some(receipt)) => self.resolve(&gate, &receipt.0).await,
                _ => self.operate(&gate).await,
            }
            sleep(Duration::from_secs(4)).await;
        }
        self.violate(format!("job {} could not be finished", job.number));
    }

    fn has_done(&self, job: &Job) -> bool {
        self.state().servers.ledger.iter().any(|effect| effect.job == job.number)
    }

    async fn attempt(self: &Arc<Self>, job: &Job) -> Attempt {
        let gateway = self.any_gateway();
        let (tool, arguments) = job.spelt_for(gateway.deployment.release);
        let key = format!("key-{}", job.number);
        let has_key =
            matches!(job.tool, "send" | "pay" | "book") && job.repeats == 0 && fastrand::u8(..4) == 0;
        let request = Request { key: has_key.then_some(&*key), ..Request::new(tool, arguments.to_string()) };
        self.trace(|| {
            format!(
                "{} calls {tool} {arguments} {:?} on {:?}",
                job.task, request.key, gateway.deployment.release
            )
        });

        let (began, is_at_server) = (Instant::now(), Arc::new(AtomicBool::new(false)));
        let knowledge = self.state().knowledge.get(&job.task).copied().unwrap_or_default();
        let send = |permit: &Permit| {
            let delivery = Delivery {
                tool: permit.tool().to_owned(),
                arguments: permit.arguments().decode().unwrap(),
                server: gateway.deployment.server,
                release: gateway.deployment.release,
                caller: job.caller,
                task: job.task.clone(),
                repeats: job.repeats,
                knowledge,
            };
            let (sending, is_at_server) =
                (Arc::clone(self).send(Arc::clone(&gateway.life), delivery), Arc::clone(&is_at_server));
            is_at_server.store(!permit.is_inquiry(), Relaxed);
            async move {
                let outcome = sending.await;
                is_at_server.store(false, Relaxed);
                outcome
            }
        };
        let task = gateway.gate.task(Caller::new(job.caller), TaskId::Named(job.task.clone()));
        let call = task.call(&request, |permit| permit.run(send));
        let cancels = !self.is_calm() && fastrand::u8(..8) == 0;
        let patience = Duration::from_millis(if cancels { fastrand::u64(..60) } else { 600_000 });
        let Some(Ok(answer)) = gateway.life.ended.run_until_cancelled(timeout(patience, call)).await else {
            self.trace(|| format!("{} hears nothing of {tool} {arguments}", job.task));
            return Attempt { answer: None, spans_tasks: is_at_server.load(Relaxed) };
        };
        self.trace(|| format!("{} hears of {tool} {arguments}: {}", job.task, answer.result.shown()));
        self.learn(job, &answer, began);
        self.check(job, &gateway, has_key, &answer);
        let spans_tasks = matches!(answer.status(), Status::OutcomeUnknown | Status::ToolError)
            && answer.stage() == Stage::Result;
        Attempt { answer: Some(answer), spans_tasks }
    }

    /// Notes what a read has shown the task.
    fn learn(&self, job: &Job, answer: &Answer, began: Instant) {
        let mut state = self.state();
        let known = state.knowledge.entry(job.task.clone()).or_default();
        let value: Value = answer.value().decode().unwrap_or_default();
        let orders = match job.tool {
            "get" if answer.status() == Status::Ok => std::slice::from_ref(&value),
            "get" if answer.stage() == Stage::Result => {
                known[job.order].failed_read = known[job.order].failed_read.max(Some(began));
                return;
            }
            _ => value["orders"].as_array().map_or(&[][..], Vec::as_slice),
        };
        for order in orders {
            let [id, server, version] = ["id", "server", "version"].map(|name| order[name].as_u64().unwrap());
            let latest = &mut known[id as usize].version[server as usize];
            *latest = version.max(*latest);
        }
    }

    /// Holds what a caller is told against the ledger.
    fn check(&self, job: &Job, gateway: &Gateway, has_program_key: bool, answer: &Answer) {
        let (verdict, text) = (answer.verdict.as_deref().unwrap(), answer.result.shown());
        self.note(if verdict.replayed { "replayed".to_owned() } else { verdict.status.to_string() });
        let release = gateway.deployment.release;
        let receipt = verdict.receipt.as_ref().map_or("", |receipt| &receipt.0);
        let is_about_job = matches!(job.tool, "send" | "pay" | "book" | "refund" | "refund_first");
        let is_done_there = |effect: &Effect| {
            // A key names the call, whatever its defaults were. A contract's holds on any server too.
            let is_alike = effect.is_in(release.mode()) || has_program_key;
            effect.job == job.number
                && (job.has_key(release) || (effect.server == gateway.deployment.server && is_alike))
        };
        let violation = match verdict.status {
            _ if text.contains("secret of") && !text.contains(&format!("secret of {}", job.caller)) => {
                "was shown another's result"
            }
            Status::Ok | Status::AlreadyDone
                if is_about_job && !self.state().servers.ledger.iter().any(is_done_there) =>
            {
                "was told of a write that never happened there"
            }
            Status::Unavailable | Status::FailedPrecondition
                if is_about_job && self.state().servers.receipts.contains(receipt) =>
            {
                "was told that a write had not happened, and it had"
            }
            Status::OutcomeUnknown
                if verdict.is_refusal() && !receipt.is_empty() && self.is_surely_running(receipt) =>
            {
                "was told that a write is unknown while it is still running"
            }
            _ => return,
        };
        self.violate(format!("job {} {violation}", job.number));
    }
}

async fn pause() {
    let longest = if fastrand::u8(..8) == 0 { 3000 } else { 60 };
    sleep(Duration::from_millis(fastrand::u64(..longest))).await;
}
