use std::borrow::Cow;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::{Raw, ReadError, Reader, Text};

/// A JSON object, read one level deep. It is written back byte for byte until it is edited, and
/// after that each untouched member still is.
#[derive(Clone, Default)]
pub struct Object {
    members: Vec<(Text, Raw)>,
    unedited: Option<Text>,
}

impl Object {
    /// An object with no members.
    pub const fn new() -> Self {
        Self { members: Vec::new(), unedited: None }
    }

    /// An object from members whose names are known to differ.
    pub fn from_distinct(members: impl IntoIterator<Item = (Text, Raw)>) -> Self {
        Self { members: members.into_iter().collect(), unedited: None }
    }

    /// Reads the members of the object in `text`, refusing duplicate keys.
    pub fn parse(text: &Text) -> Result<Self, ReadError> {
        Reader::whole(text, Reader::object)
    }

    pub(crate) fn unedited(members: Vec<(Text, Raw)>, text: Text) -> Self {
        Self { members, unedited: Some(text) }
    }

    /// The value of a member.
    pub fn get(&self, name: &str) -> Option<&Raw> {
        self.iter().find_map(|(key, value)| (key == name).then_some(value))
    }

    /// The contents of a member that is a string.
    pub fn str(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.as_str()
    }

    /// The members of a member that is an object.
    pub fn object(&self, name: &str) -> Option<Self> {
        self.get(name)?.as_object()
    }

    /// Whether a member is `true`.
    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.json() == "true")
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The members, in their order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Raw)> {
        self.members.iter().map(|(key, value)| (&**key, value))
    }

    /// Replaces a member where it stands, or adds it at the end.
    pub fn set(&mut self, name: &'static str, value: impl Into<Raw>) {
        self.insert(Text::from_static(name), value.into());
    }

    /// [`set`](Self::set), for a name that is not known until run time.
    pub fn insert(&mut self, name: Text, value: Raw) {
        self.unedited = None;
        match self.members.iter_mut().find(|(key, _)| *key == name) {
            Some((_, slot)) => *slot = value,
            None => self.members.push((name, value)),
        }
    }

    /// Adds a member unless it is there.
    pub fn set_default(&mut self, name: &'static str, value: Raw) {
        if self.get(name).is_none() {
            self.set(name, value);
        }
    }

    /// [`set`](Self::set), for building an object in one expression.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl Into<Raw>) -> Self {
        self.set(name, value);
        self
    }

    /// Takes a member out.
    pub fn remove(&mut self, name: &str) -> Option<Raw> {
        let at = self.members.iter().position(|(key, _)| key == name)?;
        self.unedited = None;
        Some(self.members.remove(at).1)
    }

    /// Edits the object under `name`, which is created if absent and dropped if left empty.
    pub fn edit(&mut self, name: &'static str, edit: impl FnOnce(&mut Self)) {
        let mut inner = self.object(name).unwrap_or_default();
        edit(&mut inner);
        if inner.is_empty() {
            self.remove(name);
        } else {
            self.set(name, inner);
        }
    }

    /// The length of the JSON text, leaving out escapes in keys.
    pub fn size_hint(&self) -> usize {
        let edited = || self.iter().map(|(key, value)| key.len() + value.json().len() + 4).sum::<usize>() + 2;
        self.unedited.as_ref().map_or_else(edited, |text| text.len())
    }

    /// Appends the JSON text to `out`.
    pub fn write(&self, out: &mut String) {
        if let Some(text) = &self.unedited {
            return out.push_str(text);
        }
        out.push('{');
        for (at, (key, value)) in self.iter().enumerate() {
            out.push_str(if at == 0 { "" } else { "," });
            crate::tree::write_string(key, out);
            out.push(':');
            out.push_str(value.json());
        }
        out.push('}');
    }
}

impl From<&Object> for Raw {
    fn from(object: &Object) -> Self {
        Self(object.unedited.clone().unwrap_or_else(|| {
            let mut json = String::with_capacity(object.size_hint());
            object.write(&mut json);
            json.into()
        }))
    }
}

impl From<Object> for Raw {
    fn from(object: Object) -> Self {
        Self::from(&object)
    }
}

impl From<&str> for Raw {
    fn from(string: &str) -> Self {
        Self::of(string)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Raw::from(self).fmt(f)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unedited_text_is_kept_and_edits_touch_one_member() {
        let text = r#"{ "a" : 1.10, "b\u0041": {"x" : "}"} }"#;
        let mut object = Object::parse(&text.into()).unwrap();
        assert_eq!(Raw::from(&object).json(), text);
        object.set("c", "new");
        assert_eq!(Raw::from(&object).json(), r#"{"a":1.10,"bA":{"x" : "}"},"c":"new"}"#);
    }

    #[test]
    fn a_key_repeated_through_an_escape_is_refused() {
        let error = Object::parse(&r#"{"name":1,"n\u0061me":2}"#.into()).unwrap_err();
        assert!(error.to_string().contains("duplicate key \"name\""), "{error}");
    }
}
