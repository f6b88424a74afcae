use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{Json, Object, ParseError, ReadError, Reader, Text};

/// The text of one JSON value, shared with the message that it came in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Raw(pub(crate) Text);

impl Raw {
    /// `null`.
    pub const NULL: Self = Self::literal("null");
    /// `true`.
    pub const TRUE: Self = Self::literal("true");
    /// `{}`.
    pub const EMPTY_OBJECT: Self = Self::literal("{}");

    /// JSON that is written out in the program.
    pub const fn literal(json: &'static str) -> Self {
        Self(Text::from_static(json))
    }

    /// Serializes `value`. A value with no JSON form, such as a map keyed by lists, gives `null`.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        serde_json::to_string(value).map_or(Self::NULL, |json| Self(json.into()))
    }

    /// JSON that this program wrote itself, as to its own store. It is not checked again.
    pub fn stored(json: String) -> Self {
        Self(json.into())
    }

    /// An array of `items`.
    pub fn array<'a>(items: impl IntoIterator<Item = &'a Self>) -> Self {
        let items: Vec<&str> = items.into_iter().map(Self::json).collect();
        Self(["[", &items.join(","), "]"].concat().into())
    }

    /// Checks that `text` is one JSON value.
    pub fn parse(text: Text) -> Result<Self, ReadError> {
        Reader::whole(&text, Reader::raw)
    }

    /// Reads `text` strictly, and gives it in both forms.
    pub fn with_tree(text: &Text) -> Result<(Self, Json<'_>), ParseError> {
        Json::parse(text).map(|tree| (Self(text.slice_ref(text.trim_ascii())), tree))
    }

    /// The JSON text.
    pub fn json(&self) -> &str {
        &self.0
    }

    /// The JSON text, without a copy.
    pub fn into_text(self) -> Text {
        self.0
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.json() == "null"
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    /// The contents, if this is a string.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        unquote(&self.0)
    }

    /// The contents, if this is a string, copied only if it has escapes.
    pub fn into_string(self) -> Option<Text> {
        Some(match self.as_str()? {
            Cow::Borrowed(contents) => self.0.slice_ref(contents),
            Cow::Owned(contents) => contents.into(),
        })
    }

    /// The members, if this is an object without duplicate keys.
    pub fn as_object(&self) -> Option<Object> {
        self.is_object().then(|| Object::parse(&self.0).ok()).flatten()
    }

    /// The items, if this is an array.
    pub fn as_array(&self) -> Option<Vec<Self>> {
        self.0.starts_with('[').then(|| Reader::whole(&self.0, Reader::items).ok()).flatten()
    }

    /// The value as a `T`, if it is one.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        serde_json::from_str(&self.0).ok()
    }

    /// The strict reading of the value.
    pub fn tree(&self) -> Result<Json<'_>, ParseError> {
        Json::parse(&self.0)
    }
}

impl Default for Raw {
    fn default() -> Self {
        Self::NULL
    }
}

impl fmt::Debug for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value: &RawValue = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        value.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Box::<str>::from(Box::<RawValue>::deserialize(deserializer)?).into()))
    }
}

/// The contents of a JSON string.
pub(crate) fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let contents = json.strip_prefix('"')?.strip_suffix('"')?;
    if contents.as_bytes().contains(&b'\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(contents))
    }
}

/// Takes bytes from the wire as text, or hands them back if they are not UTF-8.
pub fn text_from_bytes(bytes: Bytes) -> Result<Text, Bytes> {
    Text::try_from(bytes.clone()).map_err(|_| bytes)
}
