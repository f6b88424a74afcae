//! The strict visitor.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};

use crate::{Json, Number, pointer};

/// How deep arrays and objects may nest in a value that is judged.
pub const MAX_DEPTH: usize = 100;
/// How many values one text may hold. Each takes twenty times the two bytes that can write it.
pub const MAX_VALUES: usize = 4_000_000;

/// Why text was refused, and where.
#[derive(Debug, thiserror::Error)]
#[error("{kind}")]
pub struct ParseError {
    /// A JSON Pointer to the value that was being read.
    pub at: String,
    /// What was wrong there.
    pub kind: ParseErrorKind,
}

/// What was wrong with the text.
#[derive(Debug, thiserror::Error)]
pub enum ParseErrorKind {
    /// An object names a member twice. Parsers disagree on which one counts.
    #[error("duplicate key; send it once")]
    DuplicateKey,
    /// Nesting goes past [`MAX_DEPTH`].
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// It has more than [`MAX_VALUES`].
    #[error("it has more than {MAX_VALUES} values")]
    TooLarge,
    /// The text ends in the middle of a value.
    #[error("the JSON is truncated: it ends in the middle of a value; send it again whole")]
    Truncated,
    /// Anything else.
    #[error("not valid JSON: {0}")]
    Syntax(serde_json::Error),
}

impl<'a> Json<'a> {
    /// Reads one value, refusing duplicate keys and nesting past [`MAX_DEPTH`].
    pub fn parse(text: &'a str) -> Result<Self, ParseError> {
        let mut reader = Reader {
            numerals: Numerals(text),
            unread_numerals: 0,
            depth: 0,
            values: 0,
            fault: None,
            path: vec![],
        };
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let read = (&mut reader).deserialize(&mut deserializer);
        read.and_then(|value| deserializer.end().map(|()| value)).map_err(|error| {
            let kind = match reader.fault {
                Some(fault) => fault,
                None if error.is_eof() => ParseErrorKind::Truncated,
                None => ParseErrorKind::Syntax(error),
            };
            let mut path = reader.path;
            if matches!(kind, ParseErrorKind::TooDeep | ParseErrorKind::TooLarge) {
                path.drain(..path.len().saturating_sub(1));
            }
            ParseError {
                at: path.iter().rev().fold(String::new(), |at, step| pointer::child(&at, step)),
                kind,
            }
        })
    }
}

struct Reader<'a> {
    numerals: Numerals<'a>,
    /// Integers read since `numerals` last moved. They need no text, so most documents are never rescanned.
    unread_numerals: usize,
    depth: usize,
    values: usize,
    fault: Option<ParseErrorKind>,
    /// The way to the fault, innermost step first, gathered as the error unwinds.
    path: Vec<String>,
}

impl<'a> Reader<'a> {
    fn fail<E: Error>(&mut self, fault: ParseErrorKind) -> E {
        self.fault = Some(fault);
        E::custom("refused")
    }

    fn descend<E: Error>(&mut self) -> Result<(), E> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(self.fail(ParseErrorKind::TooDeep)) } else { Ok(()) }
    }

    fn count<E: Error>(&mut self) -> Result<(), E> {
        self.values += 1;
        if self.values > MAX_VALUES { Err(self.fail(ParseErrorKind::TooLarge)) } else { Ok(()) }
    }

    fn integer(&mut self, value: impl Into<serde_json::Number>) -> Json<'a> {
        self.unread_numerals += 1;
        Json::Number(value.into().into())
    }
}

impl<'a> DeserializeSeed<'a> for &mut Reader<'a> {
    type Value = Json<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Json<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for &mut Reader<'a> {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'a>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'a>, E> {
        Ok(self.integer(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'a>, E> {
        Ok(self.integer(value))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Json<'a>, E> {
        let digits = self.numerals.nth(std::mem::take(&mut self.unread_numerals));
        let (nearest, digits) =
            serde_json::Number::from_f64(value).zip(digits).ok_or_else(|| E::custom("bad number"))?;
        Ok(Json::Number(Number::written(nearest, digits)))
    }

    fn visit_borrowed_str<E>(self, value: &'a str) -> Result<Json<'a>, E> {
        Ok(Json::String(Cow::Borrowed(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json<'a>, E> {
        Ok(Json::String(Cow::Owned(value.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Json<'a>, A::Error> {
        self.descend()?;
        let mut items = Vec::new();
        while let Some(item) =
            seq.next_element_seed(&mut *self).inspect_err(|_| self.path.push(items.len().to_string()))?
        {
            self.count()?;
            items.push(item);
        }
        self.depth -= 1;
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Json<'a>, A::Error> {
        self.descend()?;
        let mut members = Vec::new();
        while let Some(Json::String(key)) = map.next_key_seed(&mut *self)? {
            let value = map.next_value_seed(&mut *self).inspect_err(|_| self.path.push(key.to_string()))?;
            self.count()?;
            members.push((key, value));
        }
        if let Some(key) = repeated(&members) {
            self.path.push(key.to_owned());
            return Err(self.fail(ParseErrorKind::DuplicateKey));
        }
        self.depth -= 1;
        Ok(Json::Object(members))
    }
}

/// A name that two members share.
pub(crate) fn repeated<K: AsRef<str>, V>(members: &[(K, V)]) -> Option<&str> {
    let names = members.iter().map(|(name, _)| name.as_ref());
    if members.len() <= 16 {
        return names
            .clone()
            .enumerate()
            .find(|(at, name)| names.clone().take(*at).any(|seen| seen == *name))
            .map(|(_, name)| name);
    }
    let mut names: Vec<&str> = names.collect();
    names.sort_unstable();
    names.array_windows().find_map(|[a, b]| (a == b).then_some(*a))
}

/// The text of each number in a document, in order. serde hands a visitor only the rounded float.
struct Numerals<'a>(&'a str);

impl<'a> Iterator for Numerals<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let bytes = self.0.as_bytes();
        let mut at = 0;
        loop {
            match bytes.get(at)? {
                b'-' | b'0'..=b'9' => break,
                b'"' => loop {
                    at += 1 + memchr::memchr2(b'"', b'\\', bytes.get(at + 1..)?)?;
                    if *bytes.get(at)? == b'"' {
                        break;
                    }
                    at += 1;
                },
                _ => {}
            }
            at += 1;
        }
        let rest = self.0.get(at..)?;
        let length = rest
            .bytes()
            .take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))
            .count();
        let (numeral, rest) = rest.split_at_checked(length)?;
        self.0 = rest;
        Some(numeral)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duplicate_key_is_named_by_its_pointer() {
        let error = Json::parse(r#"{"a":[0,{"b":1,"\u0062":2}]}"#).unwrap_err();
        assert!(matches!(error.kind, ParseErrorKind::DuplicateKey));
        assert_eq!(error.at, "/a/1/b");

        let wide: Vec<String> = (0..40).map(|n| format!("\"k{}\":0", n % 39)).collect();
        assert_eq!(Json::parse(&format!("{{{}}}", wide.join(","))).unwrap_err().at, "/k0");
    }

    #[test]
    fn truncation_and_depth_are_told_apart_from_syntax() {
        assert!(matches!(Json::parse(r#"{"a":"b"#).unwrap_err().kind, ParseErrorKind::Truncated));
        assert!(matches!(Json::parse("{a}").unwrap_err().kind, ParseErrorKind::Syntax(_)));
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Json::parse(&nested(MAX_DEPTH)).is_ok());
        assert!(matches!(Json::parse(&nested(100_000)).unwrap_err().kind, ParseErrorKind::TooDeep));
    }

    #[test]
    fn serde_jsons_private_marker_is_an_ordinary_key() {
        let text = r#"{"$serde_json::private::RawValue":"{\"a\":1}"}"#;
        assert_eq!(Json::parse(text).unwrap().to_string(), text);
    }

    #[test]
    fn any_compact_document_is_written_back_digit_for_digit() {
        fn document(rng: &mut fastrand::Rng, depth: usize) -> String {
            const SCALARS: [&str; 12] = [
                "9007199254740993",
                "0.6",
                "-0",
                "1.10",
                "1E+2",
                "-7",
                "123456789012345678901234567890",
                "true",
                "null",
                r#""1.5""#,
                r#""\"2.5\\""#,
                r#""\\\"é3""#,
            ];
            let count = rng.usize(..4);
            match rng.usize(..if depth == 0 { 1 } else { 3 }) {
                0 => rng.choice(SCALARS).unwrap().to_owned(),
                1 => format!(
                    "[{}]",
                    (0..count).map(|_| document(rng, depth - 1)).collect::<Vec<_>>().join(",")
                ),
                _ => {
                    let members: Vec<_> =
                        (0..count).map(|n| format!("\"{n}.0\":{}", document(rng, depth - 1))).collect();
                    format!("{{{}}}", members.join(","))
                }
            }
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text = document(&mut rng, 4);
            assert_eq!(Json::parse(&text).unwrap().to_string(), text);
        }
    }
}
