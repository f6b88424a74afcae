//! The HTTP headers that repeat parts of a request's body.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use serde_json::Value;
use stipule_json::{Json, Raw};

/// The revision of a request.
pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// A legacy session.
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// A modern request's method.
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
/// A modern request's [subject](crate::Request::subject).
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// What the headers that mirror arguments start with.
pub const PARAM_PREFIX: &str = "mcp-param-";

fn unwrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// Any text as a header value, in Base64 unless it is plain ASCII.
pub fn encode(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && unwrapped(text).is_none();
    let value = if plain {
        text.try_into()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).try_into()
    };
    value.unwrap_or(HeaderValue::from_static(""))
}

/// The text that a header value stands for, unless it is ill-formed.
pub fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    match unwrapped(text) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}

/// The arguments that a tool's schema marks with `x-mcp-header`.
#[derive(Debug, Default)]
pub struct Mirrors(Vec<(HeaderName, Vec<String>)>);

impl Mirrors {
    /// Finds the marks in an input schema. If one breaks the protocol's rules, it says how.
    pub fn of(schema: &Value) -> Result<Self, &'static str> {
        let mut found = Self::default();
        found.search(schema, &mut Vec::new()).map(|()| found)
    }

    fn search(&mut self, schema: &Value, path: &mut Vec<String>) -> Result<(), &'static str> {
        if let Some(mark) = schema.get("x-mcp-header") {
            let header = mark
                .as_str()
                .filter(|name| !name.is_empty())
                .and_then(|name| format!("{PARAM_PREFIX}{name}").parse().ok());
            let header: HeaderName = header.ok_or("an `x-mcp-header` is not a header's name")?;
            if self.0.iter().any(|(known, _)| *known == header) {
                return Err("two arguments have the same `x-mcp-header`");
            }
            if matches!(
                schema.get("type").and_then(Value::as_str),
                Some("null" | "number" | "array" | "object")
            ) {
                return Err("an argument with `x-mcp-header` is not a string, an integer or a boolean");
            }
            self.0.push((header, path.clone()));
        }
        for (name, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            path.push(name.clone());
            self.search(property, path)?;
            path.pop();
        }
        Ok(())
    }

    /// Whether no argument is marked.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each header, with the text that it must carry for these arguments, or none if it must be absent.
    pub fn expected(&self, arguments: &Raw) -> Vec<(&HeaderName, Option<String>)> {
        let arguments = arguments.tree().unwrap_or_default();
        let text = |path: &[String]| match path.iter().try_fold(&arguments, |value, name| value.get(name))? {
            Json::String(text) => Some(text.to_string()),
            scalar @ (Json::Bool(_) | Json::Number(_)) => Some(scalar.canonical()),
            _ => None,
        };
        self.0.iter().map(|(header, path)| (header, text(path))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_stays_text_in_a_header() {
        assert_eq!(encode("us west"), "us west");
        for text in ["plain", "", " padded", "a\r\nInjected: 1", "héllo", "=?base64?QQ==?="] {
            assert_eq!(decode(&encode(text)).as_deref(), Some(text));
        }
    }
}
