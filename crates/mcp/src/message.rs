//! JSON-RPC messages, read in one pass.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use stipule_json::{Object, Raw, ReadError, Reader, Text, text_from_bytes};

use crate::{RpcError, code};

/// The largest message that is read, in either direction.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The most messages in one batch.
const MAX_BATCH: usize = 1000;

/// What a request comes to.
pub type Reply = Result<Object, RpcError>;

/// The result that asks the client these questions, and to send its request again with the answers.
pub fn input_required(questions: Raw) -> Object {
    Object::new().with("resultType", "input_required").with("inputRequests", questions)
}

/// Whether a result is an [`input_required`].
pub fn needs_input(result: &Object) -> bool {
    result.str("resultType").as_deref() == Some("input_required")
}

/// A request without its id, which each hop chooses for itself.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The method.
    pub method: Text,
    /// The parameters, apart from `_meta`.
    pub params: Object,
    /// `params._meta`.
    pub meta: Object,
    /// `Mcp-Param-*` headers.
    pub mirrored: Vec<(HeaderName, HeaderValue)>,
}

impl Request {
    /// A request with no `_meta`.
    pub fn new(method: &'static str, params: Object) -> Self {
        Self { method: Text::from_static(method), params, ..Self::default() }
    }

    /// Lifts `_meta` out of the parameters.
    pub fn from_wire(method: Text, mut params: Object) -> Result<Self, RpcError> {
        let meta = match params.remove("_meta").filter(|meta| !meta.is_null()) {
            Some(meta) => Object::parse(&meta.into_text())
                .map_err(|error| RpcError::invalid_params(format_args!("`_meta`: {error}")))?,
            None => Object::new(),
        };
        Ok(Self { method, params, meta, mirrored: Vec::new() })
    }

    /// The tool, prompt or resource that it is about, for the three methods that have one. These
    /// are also the methods during which a server may ask its client something.
    pub fn subject(&self) -> Option<Cow<'_, str>> {
        match &*self.method {
            "tools/call" | "prompts/get" => self.params.str("name"),
            "resources/read" => self.params.str("uri"),
            _ => None,
        }
    }
}

/// A message that expects no answer.
#[derive(Clone, Debug)]
pub struct Notification {
    /// The method.
    pub method: Text,
    /// The parameters.
    pub params: Object,
}

impl Notification {
    /// A notification of our own.
    pub fn new(method: &'static str, params: Object) -> Self {
        Self { method: Text::from_static(method), params }
    }
}

/// One JSON-RPC message.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names are JSON-RPC's own")]
pub enum Message {
    Request { id: Raw, method: Text, params: Object },
    Notification(Notification),
    Response { id: Raw, reply: Reply },
}

/// Text that is not a JSON-RPC message.
#[derive(Debug)]
pub struct Malformed {
    /// Its id, if one could be read, else null.
    pub id: Raw,
    /// Whether it began like a response, which must not itself be answered.
    pub is_response: bool,
    /// What is wrong.
    pub error: RpcError,
}

impl Malformed {
    /// A message whose id is not known.
    pub fn anonymous(code: i64, reason: impl fmt::Display) -> Self {
        Self { id: Raw::NULL, is_response: false, error: RpcError::new(code, reason) }
    }

    /// A message longer than [`MAX_MESSAGE_BYTES`].
    pub fn too_large() -> Self {
        Self::anonymous(
            code::INVALID_REQUEST,
            format_args!("the message is larger than {} MiB", MAX_MESSAGE_BYTES >> 20),
        )
    }
}

impl From<Malformed> for Message {
    fn from(malformed: Malformed) -> Self {
        Self::Response { id: malformed.id, reply: Err(malformed.error) }
    }
}

impl Message {
    /// Reads one message.
    pub fn parse(bytes: Bytes) -> Result<Self, Malformed> {
        match text_from_bytes(bytes) {
            Ok(text) => Self::parse_text(&text),
            Err(bytes) => {
                // Read on, only to learn whom to tell.
                let mut envelope = Envelope::default();
                let _ = envelope.read(&String::from_utf8_lossy(&bytes).into_owned().into());
                Err(envelope.malformed(code::PARSE_ERROR, "the message is not valid UTF-8"))
            }
        }
    }

    /// The members of a batch, each still to be read, or `None` if `bytes` is not a batch.
    pub fn split_batch(bytes: &Bytes) -> Option<Result<Vec<Bytes>, Malformed>> {
        if bytes.trim_ascii_start().first() != Some(&b'[') {
            return None;
        }
        match Reader::whole(&text_from_bytes(bytes.clone()).ok()?, Reader::items) {
            Ok(members) if members.len() <= MAX_BATCH => (!members.is_empty())
                .then(|| Ok(members.into_iter().map(|member| member.into_text().into_bytes()).collect())),
            Ok(_) | Err(ReadError::TooLong) => Some(Err(Malformed::anonymous(
                code::INVALID_REQUEST,
                format_args!("a batch holds at most {MAX_BATCH} messages"),
            ))),
            Err(_) => None,
        }
    }

    fn parse_text(text: &Text) -> Result<Self, Malformed> {
        let mut envelope = Envelope::default();
        match envelope.read(text) {
            Ok(()) => envelope.into_message(),
            Err(error @ (ReadError::Truncated | ReadError::Syntax(_))) => {
                Err(envelope
                    .malformed(code::PARSE_ERROR, format_args!("the message cannot be read: {error}")))
            }
            Err(error) => {
                envelope.id = envelope.id.or_else(|| Object::parse(text).ok()?.remove("id"));
                Err(envelope
                    .malformed(code::INVALID_REQUEST, format_args!("not a JSON-RPC message: {error}")))
            }
        }
    }

    /// The message as one line of JSON.
    pub fn encode(&self) -> Bytes {
        let (id, method, name, body) = match self {
            Self::Request { id, method, params } => (Some(id), Some(method), "params", params),
            Self::Notification(Notification { method, params }) => (None, Some(method), "params", params),
            Self::Response { id, reply: Ok(result) } => (Some(id), None, "result", result),
            Self::Response { id, reply: Err(error) } => (Some(id), None, "error", &error.0),
        };
        let mut out = String::with_capacity(body.size_hint() + 96);
        out.push_str(r#"{"jsonrpc":"2.0""#);
        if let Some(id) = id {
            out.extend([r#","id":"#, id.json()]);
        }
        if let Some(method) = method {
            out.push_str(r#","method":"#);
            stipule_json::write_string(method, &mut out);
        }
        if method.is_none() || !body.is_empty() {
            out.extend([",\"", name, "\":"]);
            body.write(&mut out);
        }
        out.push('}');

        let mut line = out.into_bytes();
        // In valid JSON a line break can only be padding.
        if memchr::memchr2(b'\n', b'\r', &line).is_some() {
            line.retain(|byte| !matches!(byte, b'\n' | b'\r'));
        }
        line.into()
    }
}

/// The fields read so far. They outlive a failed read, so that the error can carry the id.
#[derive(Default)]
struct Envelope {
    version: Option<Raw>,
    id: Option<Raw>,
    method: Option<Raw>,
    params: Option<Object>,
    reply: Option<Reply>,
    is_response: bool,
}

impl Envelope {
    fn read(&mut self, text: &Text) -> Result<(), ReadError> {
        let unmarked = text.strip_prefix('\u{feff}').map(|rest| text.slice_ref(rest));
        Reader::whole(unmarked.as_ref().unwrap_or(text), |reader| {
            reader.each_member(|reader, name| self.read_member(reader, &name))
        })
    }

    fn read_member(&mut self, reader: &mut Reader<'_>, name: &str) -> Result<(), ReadError> {
        self.is_response |= matches!(name, "result" | "error");
        let is_repeated = match name {
            "jsonrpc" => self.version.replace(reader.raw()?).is_some(),
            "id" => self.id.replace(reader.raw()?).is_some(),
            "method" => self.method.replace(reader.raw()?).is_some(),
            // Some libraries write an absent member as null.
            _ if reader.null() => false,
            "params" => self.params.replace(reader.object()?).is_some(),
            "result" => self.reply.replace(Ok(reader.object()?)).is_some(),
            "error" => self.reply.replace(Err(RpcError(reader.object()?))).is_some(),
            _ => reader.raw().map(|_| false)?,
        };
        if is_repeated { Err(ReadError::Duplicate(name.to_owned())) } else { Ok(()) }
    }

    fn malformed(self, code: i64, reason: impl fmt::Display) -> Malformed {
        let id = self.id.filter(is_valid_id).unwrap_or(Raw::NULL);
        Malformed { id, is_response: self.is_response, error: RpcError::new(code, reason) }
    }

    fn into_message(mut self) -> Result<Message, Malformed> {
        let method = self.method.take().map(|method| method.into_string());
        let params = self.params.take().unwrap_or_default();
        let fault = match (self.id.clone(), method, self.reply.take()) {
            _ if self.version.as_ref().is_none_or(|version| version.json() != r#""2.0""#) => {
                r#"`jsonrpc` must be "2.0""#
            }
            (id, None, Some(reply)) => return Ok(Message::Response { id: id.unwrap_or(Raw::NULL), reply }),
            (None, Some(Some(method)), None) => {
                return Ok(Message::Notification(Notification { method, params }));
            }
            (Some(id), Some(Some(method)), None) if is_valid_id(&id) => {
                return Ok(Message::Request { id, method, params });
            }
            (_, Some(Some(_)), None) => "`id` must be a string or a number",
            _ => "a message needs a `method` that is a string, or else a `result` or an `error`",
        };
        Err(self.malformed(code::INVALID_REQUEST, fault))
    }
}

fn is_valid_id(id: &Raw) -> bool {
    id.json().starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_written_back_as_it_came_on_one_line() {
        let text = "{\"result\": {\n \"a\": 1.10, \"b\": \"\\n\"\r\n}, \"error\": null, \"id\": \"x\", \"jsonrpc\": \"2.0\"}";
        let line = Message::parse(text.into()).unwrap().encode();
        assert_eq!(line, r#"{"jsonrpc":"2.0","id":"x","result":{ "a": 1.10, "b": "\n"}}"#);
    }

    #[test]
    fn a_malformed_message_keeps_its_id_where_one_can_be_read() {
        let cases: [(&[u8], _, _); 7] = [
            (br#"{"jsonrpc":"2.0","id":7,"method":"m","params":{"a":"#, "7", code::PARSE_ERROR),
            (b"{\"jsonrpc\":\"2.0\",\"method\":\"\xff\",\"id\":7}", "7", code::PARSE_ERROR),
            (br#"{"jsonrpc":"2.0","method":"m","params":[1],"id":7}"#, "7", code::INVALID_REQUEST),
            (br#"{"jsonrpc":"2.0","id":7,"method":"a","method":"b"}"#, "7", code::INVALID_REQUEST),
            (br#"{"id":7,"method":"m"}"#, "7", code::INVALID_REQUEST),
            (br#"{"jsonrpc":"2.0","id":{},"method":"m"}"#, "null", code::INVALID_REQUEST),
            (b"[]", "null", code::INVALID_REQUEST),
        ];
        for (text, id, code) in cases {
            let malformed = Message::parse(text.into()).unwrap_err();
            assert_eq!((malformed.id.json(), malformed.error.code()), (id, code), "{}", text.escape_ascii());
        }
    }
}
