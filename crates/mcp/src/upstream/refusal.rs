//! An HTTP response that is not a success, and what it proves about its request.
//!
//! A status alone proves little. Frameworks turn an exception in a tool into a 400 or a 404, and by
//! then the tool may have acted.

use std::time::Duration;

use bytes::Bytes;
use http::header::{LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, Response, StatusCode, Uri};
use stipule_json::Raw;

use super::Failure;
use crate::{Message, Reply, code};

/// Statuses about a request's address, credentials, form or rate, which are judged before its body is acted on.
/// 302 and 303 are left out, since they also follow a POST that has been carried out.
const BEFORE_THE_TOOL: [u16; 16] =
    [301, 307, 308, 401, 402, 403, 405, 406, 407, 411, 413, 414, 415, 421, 429, 431];

/// Statuses with which a proxy gives up on a server that may still be working.
const GAVE_UP_WAITING: [u16; 2] = [408, 499];

pub(super) struct Refusal(pub Response<Bytes>);

impl Refusal {
    pub fn status(&self) -> StatusCode {
        self.0.status()
    }

    fn header(&self, name: HeaderName) -> Option<&str> {
        self.0.headers().get(name)?.to_str().ok()
    }

    pub fn challenge(&self) -> Option<String> {
        self.header(WWW_AUTHENTICATE).map(str::to_owned)
    }

    /// Where the same request is to be sent instead.
    pub fn redirect(&self) -> Option<Uri> {
        self.header(LOCATION).filter(|_| matches!(self.status().as_u16(), 307 | 308))?.parse().ok()
    }

    /// The specification says 404 for a forgotten session. Many servers say 400, and name it.
    pub fn suggests_lost_session(&self) -> bool {
        match self.status() {
            StatusCode::NOT_FOUND => true,
            StatusCode::BAD_REQUEST => {
                String::from_utf8_lossy(self.0.body()).to_lowercase().contains("session")
            }
            _ => false,
        }
    }

    /// Whether it says that the method is not known, for which some servers use 404 too.
    pub fn lacks_method(&self) -> bool {
        self.responses().any(|(_, reply)| reply.is_err_and(|error| error.code() == code::METHOD_NOT_FOUND))
    }

    /// Whether the body answers the request with this id. Whatever wrote it has read the request, and may have run it.
    pub fn answers(&self, id: u64) -> bool {
        self.responses().any(|(answered, _)| is_id(&answered, id))
    }

    /// The JSON-RPC responses in the body, which is JSON or an event stream.
    fn responses(&self) -> impl Iterator<Item = (Raw, Reply)> {
        let body = self.0.body();
        let events = body.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
        let messages = std::iter::once(body.clone()).chain(events.map(|data| body.slice_ref(data)));
        messages.filter_map(|message| match Message::parse(message) {
            Ok(Message::Response { id, reply }) => Some((id, reply)),
            _ => None,
        })
    }

    /// What the request with this id comes to, if it is not sent again.
    pub fn into_reply(self, id: u64) -> Result<Reply, Failure> {
        let status = self.status();
        let own = self.responses().find(|(answered, _)| is_id(answered, id)).map(|(_, reply)| reply);
        let error = self.responses().find_map(|(_, reply)| reply.err());
        if status.is_server_error() || GAVE_UP_WAITING.contains(&status.as_u16()) {
            return match error {
                Some(error) if status == StatusCode::INTERNAL_SERVER_ERROR && !error.is_rejection() => {
                    Ok(Err(error))
                }
                _ => Err(Failure::Lost(format!("the server answered HTTP {status}"))),
            };
        }
        // A challenge comes from what guards the server, even if that repeats the id.
        let is_challenge = matches!(status.as_u16(), 401 | 403) && self.challenge().is_some();
        if let Some(reply) = own.filter(|_| !is_challenge) {
            return Ok(reply);
        }
        if BEFORE_THE_TOOL.contains(&status.as_u16()) {
            let seconds = self.header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
            return Err(Failure::Rejected { status, retry_after: seconds.map(Duration::from_secs) });
        }
        error.map(Err).ok_or(Failure::Failed(status))
    }
}

/// Some servers echo a number as a string.
fn is_id(answered: &Raw, id: u64) -> bool {
    answered.decode().or_else(|| answered.as_str()?.parse().ok()) == Some(id)
}
