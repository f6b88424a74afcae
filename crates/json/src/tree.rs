use std::borrow::Cow;
use std::fmt::{self, Write};

use serde_json::Value;

use crate::{Number, Raw};

/// An object's members, in their order. No two have the same name.
pub type Members<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

/// A JSON value that borrows from its text.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "the variants are JSON's own types")]
pub enum Json<'a> {
    #[default]
    Null,
    Bool(bool),
    Number(Number<'a>),
    String(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Members<'a>),
}

impl<'a> Json<'a> {
    /// The members of an object; none for anything else.
    pub fn members(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// The items of an array; none for anything else.
    pub fn items(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    /// A member of an object.
    pub fn get(&self, name: &str) -> Option<&Self> {
        self.members().iter().find_map(|(key, value)| (key == name).then_some(value))
    }

    /// The contents of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(string) = self { Some(string) } else { None }
    }

    /// Replaces or adds a member of an object.
    pub fn set(&mut self, name: impl Into<Cow<'a, str>>, value: Self) {
        let (Self::Object(members), name) = (self, name.into()) else { return };
        match members.iter_mut().find(|(key, _)| *key == name) {
            Some((_, slot)) => *slot = value,
            None => members.push((name, value)),
        }
    }

    /// Takes a member out of an object.
    pub fn remove(&mut self, name: &str) -> Option<Self> {
        let Self::Object(members) = self else { return None };
        let at = members.iter().position(|(key, _)| key == name)?;
        Some(members.remove(at).1)
    }

    /// The same value, no longer borrowing.
    pub fn into_owned(self) -> Json<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        match self {
            Self::Null => Json::Null,
            Self::Bool(value) => Json::Bool(value),
            Self::Number(number) => Json::Number(number.into_owned()),
            Self::String(string) => Json::String(own(string)),
            Self::Array(items) => Json::Array(items.into_iter().map(Self::into_owned).collect()),
            Self::Object(members) => {
                Json::Object(members.into_iter().map(|(key, value)| (own(key), value.into_owned())).collect())
            }
        }
    }

    /// The nearest `serde_json` value, which may round numbers.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(*value),
            Self::Number(number) => Value::Number(number.nearest().clone()),
            Self::String(string) => Value::String(string.to_string()),
            Self::Array(items) => items.iter().map(Self::to_value).collect(),
            Self::Object(members) => members.iter().map(|(key, value)| (&**key, value.to_value())).collect(),
        }
    }

    /// Text that is the same for equal values: keys are sorted and numbers have one spelling.
    pub fn canonical(&self) -> String {
        let mut out = String::with_capacity(128);
        self.write(Form::Canonical, &mut out);
        out
    }

    fn write(&self, form: Form, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Number(number) if form == Form::Canonical => out.push_str(&number.canonical()),
            Self::Number(number) => _ = write!(out, "{number}"),
            Self::String(string) => write_string(string, out),
            Self::Array(items) => {
                out.push('[');
                for (at, item) in items.iter().enumerate() {
                    out.push_str(if at == 0 { "" } else { "," });
                    item.write(form, out);
                }
                out.push(']');
            }
            Self::Object(members) => {
                let mut members: Vec<_> = members.iter().collect();
                if form == Form::Canonical {
                    members.sort_unstable_by_key(|(key, _)| key);
                }
                out.push('{');
                for (at, (key, value)) in members.into_iter().enumerate() {
                    out.push_str(if at == 0 { "" } else { "," });
                    write_string(key, out);
                    out.push(':');
                    value.write(form, out);
                }
                out.push('}');
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    AsWritten,
    Canonical,
}

/// Appends `string` as a JSON string.
pub fn write_string(string: &str, out: &mut String) {
    if string.bytes().fold(false, |escaped, byte| escaped | matches!(byte, b'"' | b'\\' | ..0x20)) {
        out.push_str(Raw::of(string).json());
    } else {
        out.extend(["\"", string, "\""]);
    }
}

impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.canonical() == other.canonical()
    }
}

impl<'a> From<&'a Value> for Json<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => Self::Number(number.clone().into()),
            Value::String(string) => Self::String(string.into()),
            Value::Array(items) => Self::Array(items.iter().map(Self::from).collect()),
            Value::Object(map) => {
                Self::Object(map.iter().map(|(key, value)| (key.into(), value.into())).collect())
            }
        }
    }
}

impl From<&Json<'_>> for Raw {
    fn from(value: &Json<'_>) -> Self {
        let mut out = String::with_capacity(128);
        value.write(Form::AsWritten, &mut out);
        Self(out.into())
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Raw::from(self).fmt(f)
    }
}
