//! Checks JSON text and cuts it into members, without decoding what they hold.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use crate::parse::repeated;
use crate::strings::end_of_string;
use crate::{Object, Raw, Text};

/// How many items or members are taken from one array or object. Those that are only skipped do not count.
const MAX_PARTS: usize = 1_000_000;

/// Why text could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It ends in the middle of a value.
    #[error("it is truncated: it ends in the middle of its JSON")]
    Truncated,
    /// It is not JSON.
    #[error("it is not valid JSON: {0}")]
    Syntax(String),
    /// It is JSON of another kind than was wanted.
    #[error("expected {0}")]
    Expected(&'static str),
    /// An object names a member twice.
    #[error("duplicate key {:?}", format!("{:.100}", .0))]
    Duplicate(String),
    /// An array or object is too long to take apart.
    #[error("it has more than {MAX_PARTS} items or members")]
    TooLong,
}

/// A position in JSON text. Objects can be read at any depth on the way, so the text is scanned once.
pub struct Reader<'a> {
    text: &'a Text,
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    /// Reads the one value in `text` with `read`.
    pub fn whole<T>(
        text: &'a Text,
        read: impl FnOnce(&mut Self) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        let mut reader = Self { text, bytes: text.as_bytes(), at: 0 };
        let value = read(&mut reader)?;
        if reader.peek().is_none() { Ok(value) } else { Err(reader.fault("one value")) }
    }

    /// The next value, as it is.
    pub fn raw(&mut self) -> Result<Raw, ReadError> {
        self.peek();
        let start = self.at;
        self.skip_value().ok_or_else(|| self.fault("a value"))?;
        Ok(Raw(self.since(start)))
    }

    /// Takes the next value if it is null.
    pub fn null(&mut self) -> bool {
        self.peek().is_some() && self.word("null").is_some()
    }

    /// The next value, which must be an object with no duplicate keys.
    pub fn object(&mut self) -> Result<Object, ReadError> {
        self.peek();
        let (start, mut members) = (self.at, Vec::new());
        self.each_member(|reader, name| {
            let name = if let Cow::Borrowed(plain) = name {
                reader.text.slice_ref(plain)
            } else {
                name.into_owned().into()
            };
            members.reserve(if members.is_empty() { 6 } else { 0 });
            reader.raw().map(|value| members.push((name, value)))
        })?;
        match repeated(&members) {
            Some(name) => Err(ReadError::Duplicate(name.to_owned())),
            None => Ok(Object::unedited(members, self.since(start))),
        }
    }

    /// Calls `read` with each name in the next object. It must read that member's value.
    pub fn each_member(
        &mut self,
        mut read: impl FnMut(&mut Self, Cow<'a, str>) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        self.each(b'{', b'}', "an object", |reader| {
            let name = reader
                .name()
                .and_then(crate::raw::unquote)
                .ok_or_else(|| reader.fault("a name in Unicode"))?;
            read(reader, name)
        })
    }

    /// The items of the next value, which must be an array.
    pub fn items(&mut self) -> Result<Vec<Raw>, ReadError> {
        let mut items = Vec::new();
        self.each(b'[', b']', "an array", |reader| reader.raw().map(|item| items.push(item)))?;
        Ok(items)
    }

    fn each(
        &mut self,
        open: u8,
        close: u8,
        kind: &'static str,
        mut read: impl FnMut(&mut Self) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        if !self.take(open) {
            return Err(self.fault(kind));
        }
        for taken in 0..=MAX_PARTS {
            if self.take(close) {
                return Ok(());
            }
            if taken > 0 && !self.take(b',') {
                return Err(self.fault(kind));
            }
            read(self)?;
        }
        Err(ReadError::TooLong)
    }

    /// It loops instead of recursing, so no nesting is too deep for it.
    fn skip_value(&mut self) -> Option<()> {
        let mut closers = smallvec::SmallVec::<[u8; 32]>::new();
        loop {
            match self.peek()? {
                open @ (b'{' | b'[') => {
                    self.at += 1;
                    let close = if open == b'{' { b'}' } else { b']' };
                    if !self.take(close) {
                        closers.push(close);
                        self.skip_name_in(close)?;
                        continue;
                    }
                }
                b'"' => self.at = end_of_string(self.bytes, self.at + 1)? + 1,
                b't' => self.word("true")?,
                b'f' => self.word("false")?,
                b'n' => self.word("null")?,
                _ => self.number()?,
            }
            loop {
                let Some(&close) = closers.last() else { return Some(()) };
                if self.take(b',') {
                    break self.skip_name_in(close)?;
                }
                closers.pop().filter(|_| self.take(close))?;
            }
        }
    }

    fn skip_name_in(&mut self, close: u8) -> Option<()> {
        if close == b'}' { self.name().map(drop) } else { Some(()) }
    }

    /// A name with its quotes, and past its colon.
    fn name(&mut self) -> Option<&'a str> {
        let start = self.take(b'"').then(|| self.at - 1)?;
        self.at = end_of_string(self.bytes, self.at)? + 1;
        self.text.get(start..self.at).filter(|_| self.take(b':'))
    }

    fn number(&mut self) -> Option<()> {
        self.one_of(b"-");
        if !self.one_of(b"0") {
            self.digits()?;
        }
        if self.one_of(b".") {
            self.digits()?;
        }
        if self.one_of(b"eE") {
            self.one_of(b"+-");
            self.digits()?;
        }
        Some(())
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.bytes.get(self.at..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(())
    }

    fn word(&mut self, word: &str) -> Option<()> {
        self.bytes.get(self.at..)?.starts_with(word.as_bytes()).then(|| self.at += word.len())
    }

    fn one_of(&mut self, bytes: &[u8]) -> bool {
        let is_next = self.bytes.get(self.at).is_some_and(|next| bytes.contains(next));
        self.at += usize::from(is_next);
        is_next
    }

    /// Takes `byte` if it is next after any padding.
    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                next => return Some(next),
            }
        }
    }

    fn since(&self, start: usize) -> Text {
        self.text.slice_ref(self.text.get(start..self.at).unwrap_or_default())
    }

    /// serde_json has the words for what is wrong. If it finds nothing, the value is of another kind than `wanted`.
    #[cold]
    fn fault(&self, wanted: &'static str) -> ReadError {
        match serde_json::from_str::<IgnoredAny>(self.text) {
            Err(error) if error.is_eof() => ReadError::Truncated,
            Err(error) => ReadError::Syntax(error.to_string()),
            Ok(_) => ReadError::Expected(wanted),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agrees_with_serde_json(text: &str) -> bool {
        let is_valid = serde_json::from_str::<IgnoredAny>(text).is_ok();
        assert_eq!(Raw::parse(text.into()).is_ok(), is_valid, "{text:?}");
        is_valid
    }

    #[test]
    fn strings_are_judged_as_serde_json_judges_them_across_blocks() {
        let mut rng = fastrand::Rng::with_seed(3);
        let sound = [
            "a",
            "é",
            "0123456789abcdef",
            r"\\",
            r"\\\\\\",
            r#"\""#,
            r"\n",
            r"\/",
            r"\u00e9",
            r"\ud800",
            "n",
            "u",
        ];
        let unsound = ["\\", "\"", "\n", "\u{1f}", r"\x", r"\u12", r"\u12g4"];
        let valid = (0..20_000).filter(|_| {
            let pieces = (0..rng.usize(..60))
                .map(|_| if rng.u8(..60) == 0 { rng.choice(unsound) } else { rng.choice(sound) });
            agrees_with_serde_json(&format!("[\"{}\", \"\\\\\"]", pieces.flatten().collect::<String>()))
        });
        assert!((5000..18_000).contains(&valid.count()));
    }

    #[test]
    fn damaged_documents_are_judged_as_serde_json_judges_them() {
        let mut rng = fastrand::Rng::with_seed(4);
        let document = r#" {"a": [1, -0.5e+3, true, false, null, {}, [ ]], "b": {"c": "d", "e": [[0]]}} "#;
        let valid = (0..20_000).filter(|_| {
            let mut text = document.to_owned();
            for _ in 0..rng.usize(1..3) {
                let at = rng.usize(..text.len());
                text.replace_range(
                    at..at + rng.usize(..2),
                    rng.choice(["", ",", ":", "[", "]", "{", "}", "\"", "0", "-", ".", "e", " "]).unwrap(),
                );
            }
            let is_valid = agrees_with_serde_json(&text);
            assert!(is_valid || Object::parse(&text.into()).is_err());
            is_valid
        });
        assert!(valid.count() > 1000);
    }
}
