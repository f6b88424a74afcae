//! Two servers' ledgers and values. Effects are counted here, and here most guarantees are checked.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::deployment::Release;

pub(super) const ORDERS: usize = 2;

/// What a task had been shown of one order when it made a call.
#[derive(Clone, Copy, Default)]
pub(super) struct Knowledge {
    /// The latest version, on each server.
    pub version: [u64; 2],
    /// When the latest read began that it was told had failed.
    pub failed_read: Option<Instant>,
}

/// A request as it reaches a server, with what only the simulation knows about its sender.
#[derive(Clone)]
pub(super) struct Delivery {
    pub tool: String,
    pub arguments: Value,
    pub server: usize,
    pub release: Release,
    pub caller: &'static str,
    pub task: String,
    /// How many times its sender has asked on purpose for the write to be done again.
    pub repeats: usize,
    pub knowledge: [Knowledge; ORDERS],
}

impl Delivery {
    pub fn receipt(&self) -> &str {
        self.arguments["receipt"].as_str().unwrap_or_default()
    }

    fn number(&self, name: &str) -> usize {
        self.arguments[name].as_u64().unwrap() as usize
    }
}

#[derive(Clone, Copy, Default)]
struct Order {
    version: u64,
    /// The version that the latest write through a gate left.
    written: u64,
}

/// One thing that a server did.
pub(super) struct Effect {
    pub server: usize,
    /// The sender's own number for the job, the same in each of its retries.
    pub job: usize,
    /// How `send` did it, under a release that says.
    pub mode: Option<&'static str>,
}

impl Effect {
    pub fn is_in(&self, mode: Option<&str>) -> bool {
        self.mode.zip(mode).is_none_or(|(own, other)| own == other)
    }
}

#[derive(Default)]
pub(super) struct Servers {
    orders: [[Order; ORDERS]; 2],
    pub ledger: Vec<Effect>,
    pub receipts: BTreeSet<String>,
    tokens: BTreeSet<(usize, String)>,
    spenders: BTreeSet<String>,
    /// When each task last had each order read for it.
    reads: BTreeMap<(String, usize), Instant>,
    /// The evidence of each approval that a person has given, by task and order.
    pub approvals: BTreeMap<(String, usize), Vec<Value>>,
    pub events: BTreeSet<String>,
}

impl Servers {
    /// A change that passes through no gate.
    pub fn drift(&mut self) {
        self.orders[0][fastrand::usize(..ORDERS)].version += 1;
    }

    /// Whether the server has seen this request's key before, and so would only give the same answer.
    pub fn recognises(&self, call: &Delivery) -> bool {
        call.arguments["token"]
            .as_str()
            .is_some_and(|token| self.tokens.contains(&(call.server, token.to_owned())))
    }

    /// Does the work and gives its result, or says which guarantee doing so would break.
    pub fn run(&mut self, call: &Delivery) -> Result<Value, String> {
        let secret = json!({"secret": format!("secret of {}", call.caller)});
        if self.recognises(call) {
            self.events.insert("deduplicated".to_owned());
            self.receipts.insert(call.receipt().to_owned());
            return Ok(secret);
        }
        match call.tool.as_str() {
            "get" => return Ok(self.read(call, call.number("id"))),
            "list" => {
                return Ok(json!({"orders": Vec::from_iter((0..ORDERS).map(|id| self.read(call, id)))}));
            }
            "booked" => {
                self.events.insert("probed".to_owned());
                let is_booked =
                    |effect: &Effect| effect.server == call.server && effect.job == call.number("id");
                return Ok(json!({"booked": self.ledger.iter().any(is_booked)}));
            }
            "send" | "mail" => self.enter(call, call.release.send().1)?,
            "pay" | "book" => self.enter(call, "id")?,
            "set_total" => self.change(call.server, call.number("order")),
            "reset" => (0..ORDERS).for_each(|id| self.change(call.server, id)),
            "refund" => self.refund(call)?,
            "wire" => {
                self.spend_approval(call)?;
                self.change(call.server, call.number("order"));
            }
            "notify" => self.spend_approval(call)?,
            "spend" | "spend_freely" if !self.spenders.insert(call.task.clone()) => {
                return Err("a task went over budget".to_owned());
            }
            _ => {}
        }
        self.tokens.extend(call.arguments["token"].as_str().map(|token| (call.server, token.to_owned())));
        self.receipts.insert(call.receipt().to_owned());
        self.events.insert(call.tool.clone());
        Ok(secret)
    }

    fn read(&mut self, call: &Delivery, id: usize) -> Value {
        self.reads.insert((call.task.clone(), id), Instant::now());
        json!({"id": id, "server": call.server, "version": self.orders[call.server][id].version})
    }

    fn change(&mut self, server: usize, id: usize) {
        let order = &mut self.orders[server][id];
        order.version += 1;
        order.written = order.version;
    }

    /// The two servers may be one workspace, so a job's effects are counted over both.
    fn enter(&mut self, call: &Delivery, id: &str) -> Result<(), String> {
        let (job, mode) = (call.number(id), call.release.mode().filter(|_| call.tool == "send"));
        let runs_in =
            |mode| self.ledger.iter().filter(|effect| effect.job == job && effect.is_in(Some(mode))).count();
        let runs = mode.map_or_else(|| runs_in("normal").max(runs_in("express")), runs_in);
        if runs > call.repeats {
            return Err(format!("job {job} ran twice"));
        }
        self.ledger.push(Effect { server: call.server, job, mode });
        Ok(())
    }

    fn refund(&mut self, call: &Delivery) -> Result<(), String> {
        let (id, evidence) = (call.number("order"), &call.arguments["evidence"]);
        self.check_fresh(call, id, evidence)?;
        let known = call.knowledge[id];
        if evidence["version"].as_u64() < Some(known.version[call.server]) {
            return Err("a write ran on evidence older than what its task had been shown".to_owned());
        }
        if self.reads.get(&(call.task.clone(), id)).copied() < known.failed_read {
            return Err("a write ran on evidence older than a failed read".to_owned());
        }
        self.change(call.server, id);
        self.enter(call, "id")
    }

    fn spend_approval(&mut self, call: &Delivery) -> Result<(), String> {
        let id = call.number("order");
        let given = self.approvals.get(&(call.task.clone(), id)).filter(|given| !given.is_empty());
        let given = given.ok_or("a write ran without an approval of its own")?;
        let covering = given
            .iter()
            .position(|evidence| evidence.is_null() || self.check_fresh(call, id, evidence).is_ok());
        let covering = covering.ok_or("a write ran on an approval of stale evidence")?;
        self.approvals.get_mut(&(call.task.clone(), id)).unwrap().remove(covering);
        Ok(())
    }

    fn check_fresh(&self, call: &Delivery, id: usize, evidence: &Value) -> Result<(), String> {
        if evidence["server"] != call.server {
            Err("a write ran on another server's evidence".to_owned())
        } else if evidence["version"].as_u64() < Some(self.orders[call.server][id].written) {
            Err("a write ran on stale evidence".to_owned())
        } else {
            Ok(())
        }
    }
}
