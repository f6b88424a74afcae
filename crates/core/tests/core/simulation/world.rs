//! The schedule: picks what happens next, and checks what each caller is told.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use stipule_core::dispatch::{Admission, Call, Decision, Force, Inquiry, Request, Ticket};
use stipule_core::settle::{Judgement, Outcome};
use stipule_core::state::{Batch, Decided, End, OpenWrite, Proposal, Session, Snapshot, Txn};
use stipule_core::{Answer, Caller, Catalog, Receipt, Status, TaskId, Time};

use super::server::{Intent, Sent, Server};
use super::store::{Sabotage, Store};

const STEPS: usize = 260;
const GATEWAYS: usize = 3;
const START: Time = Time(1_800_000_000_000);

/// Tools that can get in each other's way. A schedule keeps to one group, so that they often do.
const GROUPS: [&[&str]; 8] = [
    &["get", "get", "update", "update_first"],
    &["get", "get", "update", "update", "reset"],
    &["send"],
    &["refund"],
    &["wire"],
    &["spend"],
    &["pay"],
    &["book"],
];

type Checked<T = ()> = Result<T, String>;
pub type Seen = BTreeMap<String, u64>;

enum Phase {
    Dispatching,
    Claimed(Ticket),
    Sent(Ticket),
    Recording(Ticket, Judgement),
    Concluding(Box<Inquiry>, Answer),
}

/// What a decision comes to, if its batch commits.
#[expect(clippy::large_enum_variant, reason = "it is never stored")]
enum Next {
    Phase(Phase),
    Inquire(Box<Inquiry>),
    Tell(Answer),
}

/// A call inside one gateway.
struct Flight {
    gateway: usize,
    intent: Intent,
    call: Call,
    phase: Phase,
    snapshot: Snapshot,
    uncommitted: Option<(Batch, Option<Next>)>,
}

pub struct World<'a> {
    catalog: &'a Arc<Catalog>,
    rng: Rng,
    tools: &'static [&'static str],
    store: Store,
    server: Server,
    clocks: [Time; GATEWAYS],
    flights: Vec<Flight>,
    /// Each request with the call that waits for its answer, if it still does.
    network: Vec<(Sent, Receipt)>,
    answers: Vec<(Receipt, Outcome)>,
    history: Vec<Intent>,
    /// Receipts whose callers were told that nothing happened.
    denied: Vec<Receipt>,
    events: Vec<String>,
}

impl<'a> World<'a> {
    pub fn new(catalog: &'a Arc<Catalog>, seed: u64, sabotage: Option<Sabotage>) -> Self {
        let (mut rng, mut store) = (Rng::with_seed(seed), Store::default());
        store.sabotage = sabotage;
        let (tools, server, clocks) = (rng.choice(GROUPS).unwrap(), Server::default(), [START; GATEWAYS]);
        Self {
            catalog,
            rng,
            tools,
            store,
            server,
            clocks,
            flights: vec![],
            network: vec![],
            answers: vec![],
            history: vec![],
            denied: vec![],
            events: vec![],
        }
    }

    pub fn run(mut self, seen: &mut Seen) -> Checked {
        for _ in 0..STEPS {
            match self.rng.u8(..200) {
                0..24 if self.flights.len() < 4 => self.start_call(),
                0..150 => self.advance_call()?,
                150..176 => self.deliver()?,
                176..186 => self.operate(),
                186..189 => self.renew_leases(),
                189..196 => self.move_clocks(),
                196..199 => self.crash(false),
                _ => self.crash(true),
            }
        }
        while !self.network.is_empty() {
            self.deliver()?;
        }
        if let Some(receipt) = self.denied.iter().find(|receipt| self.server.effects.contains(&receipt.0)) {
            return Err(format!("{receipt} happened, and its caller was told that it had not"));
        }
        self.events.extend(self.server.effects.iter().map(|_| "effect".to_owned()));
        self.events.into_iter().for_each(|event| *seen.entry(event).or_default() += 1);
        Ok(())
    }

    fn start_call(&mut self) {
        let rng = &mut self.rng;
        let fresh = Intent {
            caller: rng.choice(["a", "a", "a", "b"]).unwrap(),
            task: rng.choice(["1", "1", "1", "2"]).unwrap(),
            tool: rng.choice(self.tools).unwrap(),
            id: u8::from(rng.u8(..4) == 0),
            key: rng.choice([None, None, None, None, Some("k1"), Some("k2")]).unwrap(),
            repeat_of: None,
        };
        let intent = rng.choice(&self.history).filter(|_| rng.bool()).cloned().unwrap_or(fresh);
        self.history.push(intent.clone());
        let mut arguments = if intent.tool == "update_first" { json!({}) } else { json!({"id": intent.id}) };
        if let Some(receipt) = &intent.repeat_of {
            arguments["repeat_of"] = receipt.0.as_str().into();
        }
        let gateway = self.rng.usize(..GATEWAYS);
        let call = self.admit(
            &intent,
            &Request { key: intent.key, ..Request::new(intent.tool, arguments.to_string()) },
            gateway,
        );
        self.flights.push(Flight {
            gateway,
            intent,
            call,
            phase: Phase::Dispatching,
            snapshot: Snapshot::default(),
            uncommitted: None,
        });
    }

    fn admit(&mut self, intent: &Intent, request: &Request<'_>, gateway: usize) -> Call {
        let session = Session::new(
            Caller::new(intent.caller).into(),
            TaskId::Named(intent.task.to_owned()),
            Arc::default(),
            false,
        );
        match Call::admit(
            Arc::clone(self.catalog),
            session.into(),
            request,
            Force::Contract,
            self.clocks[gateway],
            self.rng.u128(..),
        ) {
            Ok(Admission::Admitted(call)) => call,
            _ => unreachable!("every simulated call is well formed"),
        }
    }

    /// Takes one call one step: a load, a decision, a commit, a send or a receipt of its answer.
    fn advance_call(&mut self) -> Checked {
        if self.flights.is_empty() {
            return Ok(());
        }
        let mut flight = self.flights.swap_remove(self.rng.usize(..self.flights.len()));
        match flight.uncommitted.take() {
            None => self.decide(&mut flight),
            Some((batch, next)) => {
                flight.snapshot = Snapshot::default();
                let committed = self.commit(&batch);
                // The commit's own answer can be lost too, and the gateway must then try again.
                let is_unheard = matches!(flight.phase, Phase::Recording(..)) && self.rng.u8(..10) == 0;
                match next.filter(|_| committed && !is_unheard) {
                    Some(Next::Tell(answer)) => return self.tell(&flight, &answer),
                    Some(Next::Inquire(inquiry)) => flight.phase = self.inquire(&flight, inquiry)?,
                    Some(Next::Phase(phase)) => flight.phase = phase,
                    None => {}
                }
            }
        }
        self.flights.push(flight);
        Ok(())
    }

    fn decide(&mut self, flight: &mut Flight) {
        let (call, now) = (&flight.call, self.clocks[flight.gateway]);
        let mut txn = Txn::new(&flight.snapshot, now);
        let next = match &mut flight.phase {
            Phase::Dispatching => match call.dispatch(&mut txn, Force::Contract) {
                Decision::Run(ticket) => Some(Next::Phase(Phase::Claimed(ticket))),
                Decision::Answer(answer) => Some(Next::Tell(answer)),
                Decision::Inquire(inquiry, _) => Some(Next::Inquire(inquiry)),
                Decision::Wait => None,
            },
            Phase::Claimed(ticket) => {
                let receipt = ticket.lease().map_or_else(|| call.receipt(), |(receipt, ..)| receipt.clone());
                let (tool, arguments) =
                    (call.plan.definition().name().to_owned(), ticket.arguments.decode().unwrap());
                if self.rng.u8(..12) == 0 {
                    let outcome = Outcome::NotRun {
                        status: Status::Unavailable,
                        reason: "down".to_owned(),
                        retry_after: None,
                    };
                    self.answers.push((call.receipt(), outcome));
                } else {
                    self.network.push((
                        Sent { intent: flight.intent.clone(), tool, arguments, receipt },
                        call.receipt(),
                    ));
                }
                return flight.phase = Phase::Sent(std::mem::take(ticket));
            }
            Phase::Sent(ticket) => {
                let answer = self
                    .answers
                    .iter()
                    .position(|(to, _)| *to == call.receipt())
                    .map(|at| self.answers.swap_remove(at).1);
                let Some(outcome) = answer.or_else(|| {
                    (call.is_once() && self.rng.u8(..25) == 0).then(|| Outcome::Lost("timeout".to_owned()))
                }) else {
                    return;
                };
                let judgement = call.judge(ticket, outcome, now);
                return flight.phase = Phase::Recording(std::mem::take(ticket), judgement);
            }
            Phase::Recording(ticket, judgement) => {
                judgement.record(&mut txn, call, ticket);
                Some(Next::Tell(
                    judgement.correction(&mut txn, call, ticket).unwrap_or_else(|| judgement.answer.clone()),
                ))
            }
            Phase::Concluding(inquiry, finding) => {
                Some(Next::Phase(Phase::Dispatching)).inspect(|_| _ = inquiry.conclude(&mut txn, finding))
            }
        };
        match txn.end() {
            End::Load(query) => flight.snapshot.extend(self.store.read(query)),
            End::Again(batch) => flight.uncommitted = Some((batch, None)),
            End::Commit(batch) => {
                self.events.extend(next.is_none().then(|| "waited".to_owned()));
                flight.uncommitted = Some((batch, next));
            }
            End::Corrupt(key) => unreachable!("{key} cannot be read back"),
        }
    }

    fn commit(&mut self, batch: &Batch) -> bool {
        let committed = self.store.commit(batch);
        let journal = batch.journal.iter().filter(|_| committed).map(|entry| format!("{:?}", entry.event));
        self.events.extend(journal.chain((!committed).then(|| "conflict".to_owned())));
        committed
    }

    fn inquire(&mut self, flight: &Flight, inquiry: Box<Inquiry>) -> Checked<Phase> {
        self.events.push("inquiry".to_owned());
        let sent = Sent {
            intent: flight.intent.clone(),
            tool: inquiry.tool.clone(),
            arguments: inquiry.arguments.decode().unwrap(),
            receipt: Receipt(String::new()),
        };
        // `settle_after` is the contract's promise that a write is no longer on its way by then.
        let breaks_promise = self.may_still_land(|_| true);
        Ok(Phase::Concluding(inquiry, Answer::passing(self.server.run(&sent, breaks_promise)?)))
    }

    fn may_still_land(&self, is_it: impl Fn(&Receipt) -> bool) -> bool {
        let holds_unsent = |flight: &Flight| matches!(&flight.phase, Phase::Claimed(ticket) if ticket.lease().is_some_and(|(receipt, ..)| is_it(receipt)));
        self.network.iter().any(|(sent, _)| is_it(&sent.receipt)) || self.flights.iter().any(holds_unsent)
    }

    fn deliver(&mut self) -> Checked {
        if self.network.is_empty() {
            return Ok(());
        }
        let (sent, waiting) = self.network.swap_remove(self.rng.usize(..self.network.len()));
        let lost = || Outcome::Lost("the stream broke".to_owned());
        let outcome = match self.rng.u8(..12) {
            0 => lost(),
            1 => Outcome::Rejected("bad request".to_owned()),
            2 | 3 => self.server.run(&sent, false).map(|_| lost())?,
            4 => self.server.run(&sent, false).map(|_| Outcome::Faulted("a bug".to_owned()))?,
            luck => Outcome::Answered(self.server.run(&sent, luck == 5)?),
        };
        self.answers.push((waiting, outcome));
        Ok(())
    }

    fn tell(&mut self, flight: &Flight, answer: &Answer) -> Checked {
        let (intent, verdict) = (&flight.intent, answer.verdict.as_deref().unwrap());
        self.events.push(if verdict.replayed {
            "replayed".to_owned()
        } else {
            format!("{:?}", verdict.status)
        });
        let text = answer.result.shown();
        if text.contains("secret of") && !text.contains(&format!("secret of {}", intent.caller)) {
            return Err(format!("{intent:?} was shown another caller's result"));
        }
        let happened = verdict
            .receipt
            .as_ref()
            .map_or(!self.server.effects.is_empty(), |receipt| self.server.effects.contains(&receipt.0));
        match verdict.status {
            _ if intent.tool == "get" => {}
            Status::Ok | Status::AlreadyDone if !happened => {
                return Err(format!("{intent:?} was told of a write that never happened"));
            }
            Status::AlreadyDone if flight.call.plan.name() != "wire" && text.contains("repeat_of") => {
                self.history.push(Intent { repeat_of: verdict.receipt.clone(), ..intent.clone() });
            }
            Status::Ok | Status::AlreadyDone | Status::OutcomeUnknown => {}
            Status::ToolError if intent.tool == "wire" => {}
            _ => self.denied.push(verdict.receipt.clone().unwrap_or_else(|| flight.call.receipt())),
        }
        Ok(())
    }

    /// Runs a decision to its end, with nothing in between.
    fn at_once<T>(&mut self, gateway: usize, decide: impl Fn(&mut Txn<'_>) -> T) -> T {
        let mut snapshot = Snapshot::default();
        loop {
            let mut txn = Txn::new(&snapshot, self.clocks[gateway]);
            let decision = decide(&mut txn);
            match txn.end() {
                End::Load(query) => snapshot.extend(self.store.read(query)),
                End::Commit(batch) => return (self.commit(&batch), decision).1,
                other => unreachable!("{other:?}"),
            }
        }
    }

    /// A person who decides proposals at random, and who tells the truth about unknown writes.
    fn operate(&mut self) {
        let proposals = self.at_once(0, Proposal::waiting);
        if let Some(proposal) = self.rng.choice(proposals) {
            let decision = if self.rng.u8(..8) == 0 { Decided::Denied } else { Decided::Approved };
            let arguments: serde_json::Value = proposal.arguments.decode().unwrap();
            if self.at_once(0, |txn| Proposal::decide(txn, &proposal.id, decision, "")).is_ok()
                && decision == Decided::Approved
            {
                *self
                    .server
                    .approvals
                    .entry(Server::approval_key(
                        &proposal.caller,
                        proposal.task.name().unwrap(),
                        &arguments["id"],
                    ))
                    .or_default() += 1;
            }
        }
        let writes = self.at_once(0, OpenWrite::all);
        if let Some(OpenWrite { receipt, .. }) = self.rng.choice(writes) {
            let done = self.server.effects.contains(&receipt.0);
            if done || !self.may_still_land(|other| *other == receipt) {
                let _ = self.at_once(0, |txn| OpenWrite::resolve(txn, &receipt, done, ""));
            }
        }
    }

    fn renew_leases(&mut self) {
        let gateway = self.rng.usize(..GATEWAYS);
        let running =
            self.flights.iter().filter(|flight| flight.gateway == gateway).filter_map(|flight| match &flight
                .phase
            {
                Phase::Claimed(ticket) | Phase::Sent(ticket) => {
                    ticket.lease().map(|(receipt, fence, _)| (receipt.clone(), fence))
                }
                _ => None,
            });
        for (receipt, fence) in running.collect::<Vec<_>>() {
            self.at_once(gateway, |txn| OpenWrite::renew(txn, &receipt, fence));
        }
    }

    fn move_clocks(&mut self) {
        let step = Duration::from_secs(self.rng.choice([1, 6, 11, 30, 1000]).unwrap());
        match self.rng.usize(..3 * GATEWAYS) {
            ahead @ ..GATEWAYS => self.clocks[ahead] = self.clocks[ahead] + step,
            behind if behind < 2 * GATEWAYS => self.clocks[behind - GATEWAYS].0 -= step.as_millis() as i64,
            _ => self.clocks = self.clocks.map(|clock| clock + step),
        }
    }

    /// What a gateway has sent is still on its way.
    fn crash(&mut self, is_power_cut: bool) {
        let gateway = self.rng.usize(..GATEWAYS);
        self.flights.retain(|flight| flight.gateway != gateway && !is_power_cut);
        if is_power_cut {
            self.store.lose_power();
        }
    }
}
