use std::fmt;

use stipule_json::{Object, Raw};

/// JSON-RPC and MCP error codes.
#[expect(missing_docs, reason = "the names are the specifications' own")]
pub mod code {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    pub const LEGACY_RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    pub const LEGACY_URL_ELICITATION: i64 = -32042;
}

/// The `error` of a response, with any fields that a server added.
#[derive(Clone, Debug)]
pub struct RpcError(pub Object);

impl RpcError {
    /// An error of our own.
    pub fn new(code: i64, message: impl fmt::Display) -> Self {
        Self(Object::new().with("code", Raw::of(&code)).with("message", &*message.to_string()))
    }

    /// The request's parameters are wrong.
    pub fn invalid_params(message: impl fmt::Display) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    /// The request was fine and could not be served.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(code::INTERNAL_ERROR, message)
    }

    /// Nobody here serves `method`.
    pub fn no_such_method(method: &str) -> Self {
        Self::new(code::METHOD_NOT_FOUND, format_args!("Method not found: {method:.100}"))
    }

    /// Adds `data`.
    #[must_use]
    pub fn with_data(self, data: impl Into<Raw>) -> Self {
        Self(self.0.with("data", data))
    }

    /// The code. An error without one counts as internal.
    pub fn code(&self) -> i64 {
        self.0.get("code").and_then(Raw::decode).unwrap_or(code::INTERNAL_ERROR)
    }

    /// Whether the code says that the request was turned away before any work began.
    pub fn is_rejection(&self) -> bool {
        use code::*;
        [PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, LEGACY_URL_ELICITATION]
            .contains(&self.code())
            || (UNSUPPORTED_VERSION..=HEADER_MISMATCH).contains(&self.code())
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.str("message").as_deref().unwrap_or("an error with no message"))
    }
}

impl std::error::Error for RpcError {}
