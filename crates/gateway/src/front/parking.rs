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
pub(crate) struct ResumeKey {
    caller: Arc<Caller>,
    method: Text,
    subject: Option<Raw>,
    arguments: Option<Raw>,
}

impl ResumeKey {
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
    resume_key: ResumeKey,
    flight: Flight,
    question: Question,
}

/// What comes of a request that continues a parked call.
pub(super) enum Resumed {
    /// The call has its answer, and goes on.
    Flying(Flight),
    /// It does not, and this says why.
    Held(Reply),
}

/// Parked calls, by their `requestState`.
#[derive(Clone, Default)]
pub(crate) struct Parking(Waiting<Parked>);

impl Parking {
    pub(super) fn park(&self, resume_key: &ResumeKey, flight: Flight, question: Question) -> Reply {
        let (result, parked) =
            (input_required(&question), Parked { resume_key: resume_key.clone(), flight, question });
        let state = resume_key.subject.as_ref().and_then(|_| self.0.put(STATE_PREFIX, parked).ok());
        state.map(|state| result.with("requestState", &*state)).ok_or_else(|| {
            RpcError::internal("the server asked the client something that cannot be passed on")
        })
    }
    /// Gives a parked call its answer, if the request continues one.
    pub(super) fn resume(&self, resume_key: &ResumeKey, request: &Request) -> Option<Resumed> {
        let state = request.params.str("requestState").filter(|state| state.starts_with(STATE_PREFIX))?;
        let again =
            |parked: &Parked| parked.resume_key.matches(resume_key).then(|| input_required(&parked.question));
        let Some(again) = self.0.look(&state, again) else {
            return Some(Resumed::Held(Err(RpcError::invalid_params(
                "`requestState` has expired, has been used, or belongs to another call",
            ))));
        };
        let answer =
            request.params.object("inputResponses").and_then(|responses| responses.object(QUESTION_KEY));
        let Some((answer, Parked { flight, question, .. })) =
            answer.and_then(|answer| Some((answer, self.0.take(&state)?)))
        else {
            return Some(Resumed::Held(Ok(again.with("requestState", &*state))));
        };
        let _ = question.answer.send(Ok(answer));
        Some(Resumed::Flying(flight))
    }
}

fn input_required(question: &Question) -> Object {
    let mut params = question.params.clone();
    params.remove("elicitationId");
    let request = Object::new().with("method", &*question.method).with("params", params);
    stipule_mcp::input_required(Object::new().with(QUESTION_KEY, request).into())
}
