//! Whether this call may run now. It trusts nothing that an offer did.
//!
//! [`Call::admit`] takes the steps that need no state: aliases, the caller and the schema.
//! [`Call::dispatch`] takes the rest, and reads the store only for the rules that need it.

mod admit;
mod approval;
mod bind;
mod call;
mod claim;
mod dry_run;
mod evidence;
mod feedback;
mod limits;
mod provenance;
mod reconcile;
mod repeats;
mod resend;
mod tallies;
mod ticket;
mod turns;

use std::sync::Arc;

use stipule_json::Raw;

pub use self::admit::{Admission, Request};
use self::bind::StandIn;
pub use self::reconcile::Inquiry;
use self::repeats::{Pass, Search};
use self::tallies::Doubts;
pub use self::ticket::{Hold, Ticket};
use crate::expr::{EvalError, Scope};
use crate::identity::Outline;
use crate::state::locks::Access;
use crate::state::{Fact, Key, OpenWrite, Session, StartAgain, Txn};
use crate::{Answer, Catalog, Entry, Event, Occasion, Plan, Receipt, RuleId, Stage, Time, Verdict};

/// The argument by which a model does a finished write again on purpose.
pub const REPEAT_OF: &str = "repeat_of";

/// A call whose tool is known and whose arguments pass its schema.
pub struct Call {
    /// The catalog that it began under, and settles under.
    pub catalog: Arc<Catalog>,
    /// Its tool.
    pub plan: Arc<Plan>,
    /// Its task.
    pub session: Arc<Session>,
    /// Its arguments, under their current names and with any repairs.
    pub(crate) arguments: Raw,
    /// The first level's view of them.
    top: Input,
    /// The `read_when` that makes a read of this call of a write.
    pub(crate) dry_run: Option<RuleId>,
    program_key: Option<String>,
    repeat_of: Option<Receipt>,
    pub(crate) began: Time,
    randomness: u128,
    /// Where in a model's response it stood, if it came from one.
    pub occasion: Option<Occasion>,
    /// What happened at admission that the journal should have.
    pub notes: Vec<Entry>,
}

/// The arguments as one level's rules see them, with defaults filled in.
#[derive(Clone, Default)]
pub(crate) struct Input {
    pub scope: Scope,
    /// A digest that approvals and `attempts` go by, for as long as the schema stands. Empty if neither will ask.
    pub digest: String,
    /// What is compared with earlier writes, if this may repeat one.
    pub outline: Option<Arc<Outline>>,
}

/// What [`Call::dispatch`] comes to.
pub enum Decision {
    /// Run it.
    Run(Ticket),
    /// Do not run it.
    Answer(Answer),
    /// Another write is in the way, and is still running. Ask again when it ends.
    Wait,
    /// An unknown write is in the way, and a read may settle it. Failing that, give the answer.
    Inquire(Box<Inquiry>, Answer),
}

/// How far the rules are followed.
#[derive(Clone, Copy, PartialEq)]
pub enum Force {
    /// As the contract says.
    Contract,
    /// The call happens, or has happened, whatever the rules say. Only gather what judging it needs.
    Regardless,
}

/// Why dispatch ended before the claim.
enum Stop {
    Refuse(Box<Verdict>),
    Answer(Answer),
    Wait,
    /// An unknown write is in the way.
    Unknown(Box<OpenWrite>, Relation),
    Again,
}

/// What an open write is to the call that it holds up.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    /// The very same call.
    Same,
    /// It has the same key, or is as like it as a changed tool lets one tell.
    Alike,
    /// It holds a resource or a tally that the call needs.
    Prerequisite,
}

type Flow<T = ()> = Result<T, Stop>;

impl From<Verdict> for Stop {
    fn from(verdict: Verdict) -> Self {
        Self::Refuse(Box::new(verdict))
    }
}

impl From<StartAgain> for Stop {
    fn from(_: StartAgain) -> Self {
        Self::Again
    }
}

fn unevaluable(rule: &RuleId, error: &EvalError) -> Verdict {
    Verdict::internal(Stage::Dispatch, error.to_string()).by(rule)
}

/// One run of dispatch, and what it has gathered.
struct Dispatch<'a, 's> {
    call: &'a Call,
    txn: &'a mut Txn<'s>,
    force: Force,
    ticket: Ticket,
    evidence: Vec<Fact>,
    /// One for each level so far.
    doubts: Vec<Doubts>,
    search: Search,
    locks: Vec<(Key, Access)>,
    /// Each kind of fact that it changes, with the key, or none for all.
    changes: Vec<(String, Option<String>)>,
    /// The digest of the arguments as they will be sent.
    digest: String,
    stand_ins: Vec<StandIn>,
    /// What `mode: observe` let through.
    observed: Vec<Verdict>,
}

impl Call {
    /// Ends the call with a verdict that was reached outside dispatch, such as that the store is down.
    pub fn refuse(&self, verdict: Verdict) -> (Answer, Entry) {
        let entry = self.entry(Event::Refused).with_verdict(&verdict);
        (Answer::saying(self.plan.name(), verdict), entry)
    }

    /// Decides the call, and if it is a write, claims it in the same transaction.
    pub fn dispatch(&self, txn: &mut Txn<'_>, force: Force) -> Decision {
        let (dispatch, outcome) = Dispatch::run(self, txn, force);
        let verdict = match outcome {
            Ok(()) if self.plan.is_feedback() && force == Force::Contract => {
                return Decision::Answer(self.take_report(txn));
            }
            Ok(()) => return Decision::Run(dispatch.finish()),
            Err(_) if txn.is_rehearsal() => return Decision::Wait,
            Err(Stop::Wait | Stop::Again) => return Decision::Wait,
            Err(Stop::Unknown(write, relation)) => return self.blocked_by(txn, *write, relation),
            Err(Stop::Answer(answer)) => {
                let verdict = answer.verdict.as_deref().filter(|verdict| !verdict.replayed);
                verdict.inspect(|verdict| txn.journal(|| self.entry(Event::Refused).with_verdict(verdict)));
                return Decision::Answer(answer);
            }
            Err(Stop::Refuse(verdict)) => *verdict,
        };
        let (answer, entry) = self.refuse(verdict);
        txn.journal(|| entry);
        Decision::Answer(answer)
    }

    pub(crate) fn entry(&self, event: Event) -> Entry {
        self.session.entry(event, self.plan.name())
    }
}

impl<'a, 's> Dispatch<'a, 's> {
    fn run(call: &'a Call, txn: &'a mut Txn<'s>, force: Force) -> (Self, Flow) {
        let mut dispatch = Self {
            call,
            txn,
            force,
            ticket: Ticket {
                arguments: call.arguments.clone(),
                applied: call.dry_run.iter().cloned().collect(),
                ..Ticket::default()
            },
            evidence: Vec::new(),
            doubts: Vec::new(),
            search: Search::default(),
            locks: Vec::new(),
            changes: Vec::new(),
            digest: String::new(),
            stand_ins: Vec::new(),
            observed: Vec::new(),
        };
        let outcome = match (dispatch.steps(), dispatch.search.deferred.take()) {
            (Err(Stop::Refuse(_)), Some(repeat)) => Err(repeat),
            (outcome, _) => outcome,
        };
        (dispatch, outcome)
    }

    fn steps(&mut self) -> Flow {
        let call = self.call;
        if call.plan.recalls() || call.plan.rules().any(|rules| !rules.establishes.is_empty()) {
            call.session.keep_alive(self.txn)?;
            self.ticket.seen = Some(self.txn.clock());
            self.ticket.epoch = Some(self.txn.epoch());
        }
        let mut input = call.top.clone();
        for (depth, level) in call.plan.levels.iter().enumerate() {
            let scope = &mut input.scope;
            call.session.set_context(self.txn, &level.rules.reads, scope);
            if level.rules.reads.variable("call") {
                scope.set_json("call", call.variable());
            }
            self.identify(level, &input)?;
            self.repeats(Pass::Own)?;
            if depth == 0 {
                self.current_outcome()?;
            }
            self.evidence(level, &mut input.scope)?;
            let next = self.bind(level, depth, &input)?;
            self.take_turn(level, &input.scope)?;
            self.checks(level, &input.scope)?;
            self.limits(level, &input)?;
            self.ticket.scopes.push(std::mem::replace(&mut input, next).scope);
        }
        self.digest = input.digest;
        self.identify_by_evidence()?;
        self.repeats(Pass::All)?;
        let approval = self.approval()?;
        self.claim(approval)
    }

    /// Stops, unless the call happens regardless.
    fn stop(&self, stop: Stop) -> Flow {
        if self.force == Force::Regardless { Ok(()) } else { Err(stop) }
    }

    /// Refuses, unless the contract only observes.
    fn refuse_or_observe(&mut self, verdict: Verdict) -> Flow {
        if self.call.catalog.only_observes() && self.force == Force::Contract {
            self.observed.push(verdict);
            return Ok(());
        }
        self.stop(verdict.into())
    }

    /// Waits for a write that is in the way, unless its outcome is unknown.
    fn yield_to(&self, write: Box<OpenWrite>, relation: Relation) -> Flow {
        self.stop(if write.has_lapsed(self.txn) { Stop::Unknown(write, relation) } else { Stop::Wait })
    }

    fn finish(mut self) -> Ticket {
        for verdict in &self.observed {
            self.txn.journal(|| self.call.entry(Event::Observed).with_verdict(verdict));
            self.ticket.applied.extend(verdict.rules.iter().cloned());
        }
        self.ticket
    }
}
