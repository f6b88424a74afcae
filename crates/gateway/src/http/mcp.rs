//! `/mcp`: reads a request's headers and body, and finds its era.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, ALLOW};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use hyper::body::Incoming;
use stipule_json::Raw;
use stipule_mcp::{Era, Malformed, Message, Request, Revision, RpcError, code, headers, meta};

use super::respond::{self, Response};
use super::revocation::revoked;
use super::{Server, Visit};
use crate::front::{self, Exchange, Session};

/// A request that is turned away before it is routed.
struct Rejection(StatusCode, Raw, RpcError);

impl Rejection {
    fn bad(id: &Raw) -> impl Fn(RpcError) -> Self {
        |error| Self(StatusCode::BAD_REQUEST, id.clone(), error)
    }
}

impl From<Malformed> for Rejection {
    fn from(malformed: Malformed) -> Self {
        Self(StatusCode::BAD_REQUEST, malformed.id, malformed.error)
    }
}

/// What one message comes to.
enum Accepted {
    Exchange(Exchange, Era),
    NewSession(Exchange, String),
    NoAnswer,
}

impl Server {
    pub(super) async fn mcp(&self, visit: &Visit, request: http::Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let session = head.headers.get(headers::SESSION_ID).map(HeaderValue::as_bytes);
        let outcome = match (&head.method, session) {
            (&Method::POST, _) => self.post(visit, &head.headers, body).await,
            (&Method::GET, Some(_)) => self.session(visit, &head.headers, &Raw::NULL).map(|session| {
                let (standing, _) = session.standing(&visit.gateway, &visit.caller.id);
                respond::events(
                    standing.until(revoked(&self.listener, &head.headers, &visit.caller)).into_stream(),
                )
            }),
            (&Method::DELETE, Some(id)) => self
                .sessions
                .close(id, &visit.caller)
                .map(|()| respond::empty(StatusCode::OK))
                .ok_or_else(|| no_session(&Raw::NULL)),
            _ => {
                let mut response = respond::empty(StatusCode::METHOD_NOT_ALLOWED);
                response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
                Ok(response)
            }
        };
        outcome.unwrap_or_else(|Rejection(status, id, error)| {
            respond::json(status, Message::Response { id, reply: Err(error) }.encode())
        })
    }

    async fn post(&self, visit: &Visit, headers: &HeaderMap, body: Incoming) -> Result<Response, Rejection> {
        let bytes = read(body).await?;
        let may_stream = headers
            .get(ACCEPT)
            .and_then(|kinds| kinds.to_str().ok())
            .is_none_or(|kinds| kinds.contains("event-stream") || kinds.contains("*/*"));
        if let Some(members) = Message::split_batch(&bytes) {
            return Ok(Box::pin(self.batch(visit, headers, members?)).await);
        }
        Ok(match self.accept(visit, headers, bytes)? {
            Accepted::Exchange(exchange, era) => respond::exchange(exchange, era, may_stream).await,
            Accepted::NewSession(exchange, id) => {
                let mut response = Box::pin(respond::exchange(exchange, Era::Legacy, may_stream)).await;
                response.headers_mut().insert(headers::SESSION_ID, headers::encode(&id));
                response
            }
            Accepted::NoAnswer => respond::empty(StatusCode::ACCEPTED),
        })
    }

    /// Each member is taken as if it had come alone.
    async fn batch(&self, visit: &Visit, headers: &HeaderMap, members: Vec<Bytes>) -> Response {
        let exchanges = members.into_iter().filter_map(|member| match self.accept(visit, headers, member) {
            Ok(Accepted::Exchange(exchange, _) | Accepted::NewSession(exchange, _)) => Some(exchange),
            Ok(Accepted::NoAnswer) => None,
            Err(Rejection(_, id, error)) => Some(Exchange::answered(id, Err(error))),
        });
        let mut messages = Box::pin(Exchange::batch(exchanges.collect()));
        match messages.next().await {
            Some(responses) if responses.starts_with(b"[") => respond::json(StatusCode::OK, responses),
            Some(interim) => respond::events(stream::iter([interim]).chain(messages)),
            None => respond::empty(StatusCode::ACCEPTED),
        }
    }

    fn accept(&self, visit: &Visit, headers: &HeaderMap, message: Bytes) -> Result<Accepted, Rejection> {
        let message = Message::parse(message).inspect_err(|malformed| {
            // The question that it was meant to answer would otherwise wait for ever.
            if let (true, Ok(session)) = (malformed.is_response, self.session(visit, headers, &Raw::NULL)) {
                session.answered(&malformed.id, Err(malformed.error.clone()));
            }
        })?;
        let (id, mut request) = match message {
            Message::Request { id, method, params } => {
                let request = Request::from_wire(method, params).map_err(Rejection::bad(&id))?;
                (id, request)
            }
            Message::Notification(notification) => {
                self.session(visit, headers, &Raw::NULL)?.notified(&visit.gateway, notification, false);
                return Ok(Accepted::NoAnswer);
            }
            Message::Response { id, reply } => {
                self.session(visit, headers, &Raw::NULL)?.answered(&id, reply);
                return Ok(Accepted::NoAnswer);
            }
        };
        let mut origin = visit.origin(headers).map_err(Rejection::bad(&id))?;
        let is_legacy_header =
            |date: &HeaderValue| revision(date).is_some_and(|revision| revision.era() == Era::Legacy);
        let has_modern_header = !headers.get(headers::PROTOCOL_VERSION).is_none_or(is_legacy_header);
        let is_handshake = request.method == "initialize" && request.params.get("protocolVersion").is_some();

        if front::is_modern(&request) || (has_modern_header && !is_handshake) {
            let client = check_headers(headers, &request)
                .and_then(|()| front::describe_client(&request))
                .map_err(Rejection::bad(&id))?;
            let mirrored =
                headers.iter().filter(|(name, _)| name.as_str().starts_with(headers::PARAM_PREFIX));
            (request.mirrored, origin.mirrors_arguments) =
                (mirrored.map(|(name, value)| (name.clone(), value.clone())).collect(), true);
            let is_endless = request.method == "subscriptions/listen";
            let mut exchange = visit.gateway.modern_exchange(id, request, Arc::new(client), origin);
            if is_endless {
                exchange = exchange.until(revoked(&self.listener, headers, &visit.caller));
            }
            return Ok(Accepted::Exchange(exchange, Era::Modern));
        }
        if request.method == "initialize" {
            let session = Session::initialize(&request.params);
            return Ok(Accepted::NewSession(
                session.exchange(&visit.gateway, id, request, origin),
                self.sessions.open(session, &visit.caller),
            ));
        }
        let exchange = self.session(visit, headers, &id)?.exchange(&visit.gateway, id, request, origin);
        Ok(Accepted::Exchange(exchange.outliving_its_reader(), Era::Legacy))
    }

    fn session(&self, visit: &Visit, headers: &HeaderMap, id: &Raw) -> Result<Arc<Session>, Rejection> {
        match headers.get(headers::SESSION_ID) {
            Some(session) => {
                self.sessions.get(session.as_bytes(), &visit.caller).ok_or_else(|| no_session(id))
            }
            None => Ok(Session::anonymous(
                headers.get(headers::PROTOCOL_VERSION).and_then(revision).unwrap_or(Revision::V2025_03_26),
            )),
        }
    }
}

fn no_session(id: &Raw) -> Rejection {
    Rejection(
        StatusCode::NOT_FOUND,
        id.clone(),
        RpcError::new(code::INVALID_REQUEST, "the session has ended; initialize again"),
    )
}

fn revision(date: &HeaderValue) -> Option<Revision> {
    Revision::parse(date.to_str().ok()?)
}

async fn read(body: Incoming) -> Result<Bytes, Rejection> {
    super::rest::read(body).await.map_err(|fault| match fault.status {
        StatusCode::PAYLOAD_TOO_LARGE => Rejection(fault.status, Raw::NULL, Malformed::too_large().error),
        _ => Malformed::anonymous(code::PARSE_ERROR, fault.error).into(),
    })
}

/// Whatever routed the request by its headers must have routed it by what it says.
fn check_headers(headers: &HeaderMap, request: &Request) -> Result<(), RpcError> {
    let Some(date) = request.meta.str(meta::PROTOCOL_VERSION) else { return Ok(()) };
    let subject = request.subject();
    let expected = [
        (headers::PROTOCOL_VERSION, Some(&*date)),
        (headers::METHOD, Some(&*request.method)),
        (headers::NAME, subject.as_deref()),
    ];
    // A client of another revision is told which ones are supported, not which headers this one wants.
    let checked = if date == Revision::MODERN.date() { expected.len() } else { 1 };
    for (name, text) in expected.into_iter().take(checked).filter(|(_, text)| text.is_some()) {
        if headers.get(&name).and_then(headers::decode).as_deref() != text {
            return Err(RpcError::new(
                code::HEADER_MISMATCH,
                format_args!("the header {name} is missing or does not match the body"),
            ));
        }
    }
    Ok(())
}
