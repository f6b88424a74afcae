//! A legacy server's call stays open while a modern client fetches the answer to its question.

use std::sync::Arc;

use stipule::Caller;
use stipule_json::{Object, Raw, Text};
use stipule_mcp::{Question, Reply, Request, RpcError};

use super::exchange::Flight;
use crate::waiting::Waiting;

const STATE_PREFIX: &str = "stipule:parked:";
const QUESTION_KEY: &str = "question";

/// What a request must repeat to pick up a parked call.
#[derive(Clone)]
pub(crate) struct Ticket {
    caller: Arc<Caller>,
    method: Text,
    subject: Option<Raw>,
    arguments: Option<Raw>,
}

impl Ticket {
    pub fn of(request: &Request, caller: &Arc<Caller>) -> Self {
        let member = |name| request.params.get(name).cloned();
        Self {
            caller: Arc::clone(caller),
            method: request.method.clone(),
            subject: member("name").or_else(|| member("uri")),
            arguments: member("arguments"),
        }
    }

    fn matches(&self, other: &Self) -> bool {
        let value = |raw: &Option<Raw>| {
            raw.as_ref().unwrap_or(&Raw::EMPTY_OBJECT).tree().ok().map(|tree| tree.canonical())
        };
        self.caller.id == other.caller.id
            && self.method == other.method
            && value(&self.subject) == value(&other.subject)
            && value(&self.arguments) == value(&other.arguments)
    }
}

struct Parked {
    ticket: Ticket,
    flight: Flight,
    question: Question,
}

/// Parked calls, by their `requestState`.
#[derive(Clone, Default)]
pub(crate) struct Parking(Waiting<Parked>);

impl Parking {
    pub(super) fn park(&self, ticket: &Ticket, flight: Flight, question: Question) -> Reply {
        let (result, parked) =
            (input_required(&question), Parked { ticket: ticket.clone(), flight, question });
        let state = ticket.subject.as_ref().and_then(|_| self.0.put(STATE_PREFIX, parked).ok());
        state.map(|state| result.with("requestState", &*state)).ok_or_else(|| {
            RpcError::internal("the server asked the client something that cannot be passed on")
        })
    }
    /// If the request continues a parked call, gives that call its answer, or else gives the reply that says why not.
    pub(super) fn resume(&self, ticket: &Ticket, request: &Request) -> Option<Result<Flight, Reply>> {
        let state = request.params.str("requestState").filter(|state| state.starts_with(STATE_PREFIX))?;
        let again = |parked: &Parked| parked.ticket.matches(ticket).then(|| input_required(&parked.question));
        let Some(again) = self.0.look(&state, again) else {
            return Some(Err(Err(RpcError::invalid_params(
                "`requestState` has expired, has been used, or belongs to another call",
            ))));
        };
        let answer =
            request.params.object("inputResponses").and_then(|responses| responses.object(QUESTION_KEY));
        let Some((answer, Parked { flight, question, .. })) =
            answer.and_then(|answer| Some((answer, self.0.take(&state)?)))
        else {
            return Some(Err(Ok(again.with("requestState", &*state))));
        };
        let _ = question.answer.send(Ok(answer));
        Some(Ok(flight))
    }
}

fn input_required(question: &Question) -> Object {
    let mut params = question.params.clone();
    params.remove("elicitationId");
    let request = Object::new().with("method", &*question.method).with("params", params);
    Object::new()
        .with("resultType", "input_required")
        .with("inputRequests", Object::new().with(QUESTION_KEY, request))
}
