//! Requests and responses that are plain JSON, as those of the API are.

use std::fmt::Display;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use serde::Serialize;
use serde::de::DeserializeOwned;
use stipule_json::{Raw, Text};
use stipule_mcp::MAX_MESSAGE_BYTES;

use super::respond::{self, Response};

pub(super) type Reply = Result<Response, Fault>;

/// Why a request was not carried out. A call that the gate refuses is not one of these: it has an answer.
#[derive(Serialize, schemars::JsonSchema)]
pub(super) struct Fault {
    #[serde(skip)]
    pub status: StatusCode,
    /// The cause.
    pub error: String,
}

impl Fault {
    pub fn new(status: StatusCode, error: impl Display) -> Self {
        Self { status, error: error.to_string() }
    }

    pub fn bad(error: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }

    pub fn into_response(self) -> Response {
        json(self.status, &self)
    }
}

pub(super) async fn read(body: Incoming) -> Result<Bytes, Fault> {
    let too_large = || Fault::new(StatusCode::PAYLOAD_TOO_LARGE, stipule_mcp::Malformed::too_large().error);
    if body.size_hint().lower() > MAX_MESSAGE_BYTES as u64 {
        return Err(too_large());
    }
    match Limited::new(body, MAX_MESSAGE_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(Fault::bad(format_args!("the body could not be read: {error}"))),
    }
}

pub(super) async fn read_text(body: Incoming) -> Result<Text, Fault> {
    Text::try_from(read(body).await?).map_err(|_| Fault::bad("the body is not UTF-8"))
}

/// No body is the same as an empty object.
pub(super) fn decode<T: DeserializeOwned>(body: &str) -> Result<T, Fault> {
    let body = body.trim_start_matches('\u{feff}').trim();
    serde_json::from_str(if body.is_empty() { "{}" } else { body })
        .map_err(|error| Fault::bad(format_args!("the body: {error:.300}")))
}

pub(super) fn decode_query<T: DeserializeOwned>(query: Option<&str>) -> Result<T, Fault> {
    serde_urlencoded::from_str(query.unwrap_or_default())
        .map_err(|error| Fault::bad(format_args!("the query: {error}")))
}

pub(super) fn json(status: StatusCode, body: &impl Serialize) -> Response {
    respond::json(status, Raw::of(body).into_text().into_bytes())
}

pub(super) fn no_content(_: ()) -> Response {
    respond::empty(StatusCode::NO_CONTENT)
}
