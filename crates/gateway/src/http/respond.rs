//! Responses: JSON if the answer is all there is to say, and an event stream otherwise.

use std::convert::Infallible;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::Frame;
use stipule_mcp::{Era, Message, code};
use tokio::time::timeout;

use crate::front::{Exchange, Outgoing};

/// Clients and proxies give up on a response that stays silent, however long its call should take.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

type Events = Pin<Box<dyn Stream<Item = Result<Frame<Bytes>, Infallible>> + Send>>;
pub(super) type Response = http::Response<Either<Full<Bytes>, StreamBody<Events>>>;

pub(super) fn whole(status: StatusCode, kind: &'static str, body: Bytes) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body)));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

pub(super) fn json(status: StatusCode, body: Bytes) -> Response {
    whole(status, "application/json", body)
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub(super) async fn exchange(mut exchange: Exchange, era: Era, may_stream: bool) -> Response {
    loop {
        match timeout(KEEP_ALIVE, exchange.next()).await {
            Ok(Outgoing::Last(Some(response))) => {
                let response = json(status_of(&response, era), response.encode());
                stipule_mcp::let_others_run().await;
                return response;
            }
            Ok(Outgoing::Last(None)) => {
                return if may_stream { events(stream::empty()) } else { empty(StatusCode::ACCEPTED) };
            }
            Ok(Outgoing::Interim(first)) if may_stream => {
                return events(stream::iter([first.encode()]).chain(exchange.into_stream()));
            }
            Err(_) if may_stream => return events(exchange.into_stream()),
            Ok(Outgoing::Interim(Message::Request { id, .. })) => exchange.decline(&id),
            _ => {}
        }
    }
}

fn status_of(response: &Message, era: Era) -> StatusCode {
    match response {
        Message::Response { reply: Err(error), .. } if era == Era::Modern => match error.code() {
            code::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        },
        _ => StatusCode::OK,
    }
}

pub(super) fn events(messages: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let frames = stream::unfold(Box::pin(messages), |mut messages| async move {
        let frame = match timeout(KEEP_ALIVE, messages.next()).await {
            Ok(message) => [b"event: message\ndata: ", &*message?, b"\n\n"].concat().into(),
            Err(_) => Bytes::from_static(b": keep-alive\n\n"),
        };
        Some((Ok(Frame::data(frame)), messages))
    });
    let mut response = Response::new(Either::Right(StreamBody::new(Box::pin(frames))));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
