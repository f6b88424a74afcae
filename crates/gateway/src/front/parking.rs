//! A legacy server's call stays open while a modern client fetches the answer to its question.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use stipule_json::{Object, Raw, Text};
use stipule_mcp::{Question, Reply, Request, RpcError};

use super::exchange::Flight;
use crate::gateway::Gateway;

const STATE_PREFIX: &str = "stipule:parked:";
const QUESTION_KEY: &str = "question";
/// A client may never come back.
const EXPIRY: Duration = Duration::from_secs(10 * 60);
const MAX_PARKED: usize = 10_000;

/// What a request must repeat to pick up a parked call.
#[derive(Clone)]
pub(crate) struct Ticket {
    method: Text,
    subject: Option<Raw>,
    arguments: Option<Raw>,
}

impl Ticket {
    pub fn of(request: &Request) -> Self {
        let member = |name| request.params.get(name).cloned();
        Self {
            method: request.method.clone(),
            subject: member("name").or_else(|| member("uri")),
            arguments: member("arguments"),
        }
    }

    fn matches(&self, other: &Self) -> bool {
        let value = |raw: &Option<Raw>| {
            raw.as_ref().unwrap_or(&Raw::EMPTY_OBJECT).tree().ok().map(|tree| tree.canonical())
        };
        self.method == other.method
            && value(&self.subject) == value(&other.subject)
            && value(&self.arguments) == value(&other.arguments)
    }
}

struct Parked {
    ticket: Ticket,
    flight: Flight,
    question: Question,
}

/// Parked calls, by a `requestState` of 128 random bits.
#[derive(Default)]
pub(crate) struct Parking(Mutex<HashMap<String, Parked>>);

impl Gateway {
    pub(super) fn park(self: &Arc<Self>, ticket: &Ticket, flight: Flight, question: Question) -> Reply {
        let mut parked = self.parking.0.lock();
        if ticket.subject.is_none() || parked.len() >= MAX_PARKED {
            return Err(RpcError::internal("the server asked the client something that cannot be passed on"));
        }
        let state = format!("{STATE_PREFIX}{:032x}", rand::random::<u128>());
        let result = input_required(&state, &question);
        parked.insert(state.clone(), Parked { ticket: ticket.clone(), flight, question });
        let gateway = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(EXPIRY).await;
            drop(gateway.upgrade().and_then(|gateway| gateway.parking.0.lock().remove(&state)));
        });
        Ok(result)
    }
}

impl Parking {
    /// If the request continues a parked call, gives that call its answer, or else gives the reply that says why not.
    pub(super) fn resume(&self, ticket: &Ticket, request: &Request) -> Option<Result<Flight, Reply>> {
        let state = request.params.str("requestState").filter(|state| state.starts_with(STATE_PREFIX))?;
        let mut all = self.0.lock();
        let Some(parked) = all.get(&*state).filter(|parked| parked.ticket.matches(ticket)) else {
            return Some(Err(Err(RpcError::invalid_params(
                "`requestState` has expired, has been used, or belongs to another call",
            ))));
        };
        let Some(answer) =
            request.params.object("inputResponses").and_then(|responses| responses.object(QUESTION_KEY))
        else {
            return Some(Err(Ok(input_required(&state, &parked.question))));
        };
        let Parked { flight, question, .. } = all.remove(&*state)?;
        let _ = question.answer.send(Ok(answer));
        Some(Ok(flight))
    }
}

fn input_required(state: &str, question: &Question) -> Object {
    let mut params = question.params.clone();
    params.remove("elicitationId");
    let request = Object::new().with("method", &*question.method).with("params", params);
    Object::new()
        .with("resultType", "input_required")
        .with("inputRequests", Object::new().with(QUESTION_KEY, request))
        .with("requestState", state)
}
