//! `/v1`: the library's operations on a task, for programs in any language.

mod bodies;
mod openapi;

use std::sync::Arc;

use http::{Method, StatusCode};
use hyper::body::Incoming;
use opentelemetry::context::FutureExt;
use stipule::view::{Call, Claim};
use stipule::{Caller, Right, SteerError, StoreError, Task, TaskId};
use stipule_json::Text;

use self::bodies::{
    Claims, NewCall, NewFact, NewTask, OfferQuery, Progress, Report, Run, Sentence, TaskState,
};
pub use self::openapi::openapi;
use super::rest::{Fault, Reply, decode, decode_query, json, no_content, read_text};
use super::{Server, Visit, not_found};
use crate::Gateway;
use crate::origin::identifier;
use crate::relay::{Errand, Next, Relay};
use crate::waiting::Waiting;

/// A relay that waits for the program to run one of its own tools.
pub(super) struct Suspended {
    owner: (String, TaskId),
    relay: Relay,
    /// The tool that was asked for, if the relay has only one call.
    called: String,
    errand: Errand,
}

pub(super) type Runs = Waiting<Suspended>;

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        tracing::warn!("{error}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the gate cannot use its stored state")
    }
}

impl From<SteerError> for Fault {
    fn from(error: SteerError) -> Self {
        match error {
            SteerError::Unknown(unknown) => Self::bad(unknown),
            SteerError::Store(error) => error.into(),
        }
    }
}

/// Any one of these lets a caller ask for `path`, which follows `/v1/tasks`.
pub(super) fn rights(path: &[&str]) -> &'static [Right] {
    match path {
        [_] | [_, "claims" | "route"] => &[Right::Call, Right::Steer],
        [_, "offer" | "dispatch" | "calls"] | [_, "runs", _] => &[Right::Call],
        _ => &[Right::Steer],
    }
}

impl Server {
    pub(super) async fn api(&self, visit: &Visit, path: &[&str], request: http::Request<Incoming>) -> Reply {
        let (Visit { gateway, caller }, (head, body)) = (visit, request.into_parts());
        let body = read_text(body).await?;
        gateway.await_tools().await.map_err(|error| Fault::new(StatusCode::SERVICE_UNAVAILABLE, error))?;
        let (name, operation) = match (&head.method, path) {
            (&Method::POST, []) => return open(gateway, caller, decode(&body)?).await,
            (_, [name, operation @ ..]) => (*name, operation),
            _ => return Err(not_found()),
        };
        let task = gateway.task_named(caller, name.to_owned());
        if !task.id().is_fresh() || !task.is_open().await? {
            return Err(Fault::new(
                StatusCode::NOT_FOUND,
                "there is no such task; one ends after 24 idle hours",
            ));
        }
        let origin = visit.origin(&head.headers).map_err(Fault::bad)?;
        let (relay, called) = match (&head.method, operation) {
            (&Method::POST, ["dispatch"]) => (gateway.relay_response(task.clone(), body), String::new()),
            (&Method::POST, ["calls"]) => {
                let NewCall { tool, arguments, key } = decode(&body)?;
                let key = key.map(|key| identifier(Some(key), "`key`")).transpose().map_err(Fault::bad)?;
                let arguments = arguments.clone().into_string().unwrap_or_else(|| arguments.into_text());
                (
                    gateway.relay_call(
                        task.clone(),
                        (tool.clone(), arguments),
                        key.or(origin.idempotency_key),
                        None,
                    ),
                    tool,
                )
            }
            (&Method::POST, ["runs", run]) => self.resume(&task, run, decode(&body)?)?,
            _ => return on_task(&task, (&head.method, operation), head.uri.query(), &body).await,
        };
        let span = gateway
            .lasting
            .telemetry
            .span(|| format!("POST /v1/tasks/{{task}}/{}", operation.first().unwrap_or(&"")), origin.trace);
        self.advance(gateway, &task, relay, called).with_context(span.unwrap_or_default()).await
    }

    fn resume(&self, task: &Task, run: &str, report: Report) -> Result<(Relay, String), Fault> {
        let is_owner = |Suspended { owner, .. }: &Suspended| {
            (owner.0 == task.caller().id && owner.1 == *task.id()).then_some(())
        };
        let suspended = self.runs.look(run, is_owner).and_then(|()| self.runs.take(run));
        let gone = || {
            Fault::new(
                StatusCode::NOT_FOUND,
                "there is no such run; one waits 10 minutes, in the process that began it",
            )
        };
        let Suspended { relay, called, errand, .. } = suspended.ok_or_else(gone)?;
        errand.report(report.into());
        Ok((relay, called))
    }

    async fn advance(&self, gateway: &Gateway, task: &Task, mut relay: Relay, called: String) -> Reply {
        let progress = loop {
            match relay.next().await {
                Next::Run(errand) => {
                    let (tool, arguments) =
                        (errand.plan.definition().name().to_owned(), errand.arguments.clone());
                    let owner = (task.caller().id.clone(), task.id().clone());
                    match self.runs.put("run_", Suspended { owner, relay, called: called.clone(), errand }) {
                        Ok(id) => break Progress::Run { run: Run { id, tool, arguments } },
                        Err(refused) => {
                            refused.errand.report(stipule::Outcome::unavailable("too many runs are waiting"));
                            relay = refused.relay;
                        }
                    }
                }
                Next::Answer(answer) => {
                    gateway.count(&called, &answer);
                    break Progress::Answer { answer: Box::new((&answer).into()) };
                }
                Next::Turn(turn) => {
                    let turn = turn.map_err(Fault::bad)?;
                    turn.calls.iter().for_each(|call| gateway.count(&call.tool, &call.answer));
                    let calls = turn.calls.iter().map(Call::from).collect();
                    break Progress::Turn {
                        messages: turn.messages,
                        calls,
                        done: turn.done,
                        text: turn.text,
                    };
                }
                Next::Ended => return Err(Fault::new(StatusCode::CONFLICT, "the call has already ended")),
            }
        };
        Ok(json(StatusCode::OK, &progress))
    }
}

async fn open(gateway: &Gateway, caller: &Arc<Caller>, NewTask { outcomes }: NewTask) -> Reply {
    let mut task = gateway.gate.task(Arc::clone(caller), TaskId::fresh(rand::random()));
    match outcomes {
        Some(outcomes) => task.set_outcomes(&outcomes).await?,
        None => task.open().await?,
    }
    Ok(json(StatusCode::CREATED, &state(&task).await?))
}

async fn state(task: &Task) -> Result<TaskState, StoreError> {
    let offer = task.offer().await?.iter().map(|plan| plan.name().to_owned()).collect();
    Ok(TaskState { task: task.id().label(), outcome: task.outcome().await?, offer })
}

/// The operations that run no tool.
async fn on_task(task: &Task, operation: (&Method, &[&str]), query: Option<&str>, body: &Text) -> Reply {
    Ok(match operation {
        (&Method::GET, []) => json(StatusCode::OK, &state(task).await?),
        (&Method::GET, ["offer"]) => {
            let OfferQuery { format, narrow } = decode_query(query)?;
            super::respond::json(
                StatusCode::OK,
                stipule_json::Raw::from(task.offer_as(format, narrow).await?).into_text().into_bytes(),
            )
        }
        (&Method::GET, ["claims"]) => json(
            StatusCode::OK,
            &Claims { claims: task.claims().await?.into_iter().map(Claim::from).collect() },
        ),
        (&Method::POST, ["route"]) => json(StatusCode::OK, &task.route(&decode::<Sentence>(body)?.text)),
        (&Method::POST, ["messages"]) => task.hear(&decode::<Sentence>(body)?.text).await.map(no_content)?,
        (&Method::POST, ["facts"]) => {
            let NewFact { fact, key, value } = decode(body)?;
            task.assert(&fact, &key, &value).await.map(no_content)?
        }
        _ => return Err(not_found()),
    })
}
