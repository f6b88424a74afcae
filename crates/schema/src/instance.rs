//! Lets `jsonschema` read [`Json`] in place.

use std::borrow::Cow;

use jsonschema::json::{self, JsonNumber, NodeIdentity};
use jsonschema::types::JsonType;
use serde_json::Value;
use stipule_json::{Json, Number};

/// Names the representation to `jsonschema`.
pub(crate) struct Exact;

impl json::Json for Exact {
    type Node<'a> = &'a Json<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    // A lookup walks the members, so one pass over them beats any number of lookups.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, f: impl FnOnce(Self::Node<'_>) -> T) -> T {
        f(&Json::String(string.into()))
    }
}

pub(crate) fn type_of(value: &Json<'_>) -> JsonType {
    match value {
        Json::Null => JsonType::Null,
        Json::Bool(_) => JsonType::Boolean,
        Json::Number(_) => JsonType::Number,
        Json::String(_) => JsonType::String,
        Json::Array(_) => JsonType::Array,
        Json::Object(_) => JsonType::Object,
    }
}

impl<'a> json::Node<'a, Exact> for &'a Json<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Digits<'a>;

    fn as_object(&self) -> Option<Self> {
        matches!(self, Json::Object(_)).then_some(self)
    }

    fn as_array(&self) -> Option<Self> {
        matches!(self, Json::Array(_)).then_some(self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        Json::as_str(self).map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<Digits<'a>> {
        if let Json::Number(number) = self { Some(Digits(number)) } else { None }
    }

    fn as_boolean(&self) -> Option<bool> {
        if let Json::Bool(value) = self { Some(*value) } else { None }
    }

    fn is_null(&self) -> bool {
        matches!(self, Json::Null)
    }

    fn json_type(&self) -> JsonType {
        type_of(self)
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match (self, expected) {
            (Json::String(ours), Value::String(theirs)) => ours == theirs,
            _ => json::cmp::equal(&Json::to_value(self), expected),
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(Json::to_value(self))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(std::ptr::from_ref(*self).addr()))
    }
}

type Member<'a> = (Cow<'a, str>, Json<'a>);

impl<'a> json::Object<'a, Exact> for &'a Json<'a> {
    type Node = Self;
    type MemberName = &'a str;
    type MembersIter =
        std::iter::Map<std::slice::Iter<'a, Member<'a>>, fn(&'a Member<'a>) -> (&'a str, Self)>;

    fn len(&self) -> usize {
        Json::members(self).len()
    }

    fn get(&self, key: &String) -> Option<Self> {
        Json::get(self, key)
    }

    fn members(&self) -> Self::MembersIter {
        Json::members(self).iter().map(|(name, value)| (name, value))
    }
}

impl<'a> json::Array<'a, Exact> for &'a Json<'a> {
    type Node = Self;
    type ElementsIter = std::slice::Iter<'a, Json<'a>>;

    fn len(&self) -> usize {
        self.items().len()
    }

    fn elements(&self) -> Self::ElementsIter {
        Json::items(self).iter()
    }

    fn is_unique(&self) -> bool {
        let mut seen = std::collections::HashSet::new();
        self.items().iter().all(|item| seen.insert(item.canonical()))
    }
}

pub(crate) struct Digits<'a>(&'a Number<'a>);

impl JsonNumber for Digits<'_> {
    fn as_u64(&self) -> Option<u64> {
        self.0.nearest().as_u64()
    }

    fn as_i64(&self) -> Option<i64> {
        self.0.nearest().as_i64()
    }

    fn as_f64(&self) -> Option<f64> {
        self.0.nearest().as_f64()
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.0.to_string().into()
    }

    fn to_number(&self) -> Cow<'_, serde_json::Number> {
        Cow::Borrowed(self.0.nearest())
    }

    fn is_integer(&self) -> bool {
        self.0.is_integer()
    }
}
