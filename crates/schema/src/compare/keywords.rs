//! The keywords of one subschema, as its validator reads them.

use jsonschema::Draft;
use jsonschema::types::JsonType;
use serde_json::{Value, json};
use stipule_json::{Json, pointer};

use crate::graph::{Applied, Graph, NodeId, OtherNames};

/// JSON's types, with numbers split as `integer` splits them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    String,
    Integer,
    Boolean,
    Object,
    Array,
    Fraction,
    Null,
}

impl Kind {
    /// In the order that makes the plainest examples.
    pub const ALL: [Self; 7] =
        [Self::String, Self::Integer, Self::Boolean, Self::Object, Self::Array, Self::Fraction, Self::Null];

    pub fn of(value: &Value) -> Self {
        match value {
            Value::String(_) => Self::String,
            Value::Number(number) if number.as_f64().is_some_and(|n| n.fract() != 0.0) => Self::Fraction,
            Value::Number(_) => Self::Integer,
            Value::Bool(_) => Self::Boolean,
            Value::Object(_) => Self::Object,
            Value::Array(_) => Self::Array,
            Value::Null => Self::Null,
        }
    }

    pub fn json_type(self) -> JsonType {
        match self {
            Self::String => JsonType::String,
            Self::Integer | Self::Fraction => JsonType::Number,
            Self::Boolean => JsonType::Boolean,
            Self::Object => JsonType::Object,
            Self::Array => JsonType::Array,
            Self::Null => JsonType::Null,
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::String => "strings",
            Self::Integer => "integers",
            Self::Boolean => "booleans",
            Self::Object => "objects",
            Self::Array => "arrays",
            Self::Fraction => "fractions",
            Self::Null => "nulls",
        }
    }

    pub fn has_parts(self) -> bool {
        matches!(self, Self::Object | Self::Array)
    }

    fn is_limited_by(self, keyword: &str) -> bool {
        match ASSERTIONS.iter().find(|(_, keywords)| keywords.contains(&keyword)) {
            Some((subject, _)) => subject.is_none_or(|subject| subject == self.json_type()),
            None => false,
        }
    }
}

/// Every keyword that can refuse a value, by the type that it speaks of.
const ASSERTIONS: [(Option<JsonType>, &[&str]); 6] = [
    (None, &["type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf", "not", "if"]),
    (
        Some(JsonType::String),
        &["minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"],
    ),
    (Some(JsonType::Number), &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
    (
        Some(JsonType::Array),
        &[
            "items",
            "prefixItems",
            "additionalItems",
            "unevaluatedItems",
            "minItems",
            "maxItems",
            "uniqueItems",
            "contains",
            "minContains",
            "maxContains",
        ],
    ),
    (
        Some(JsonType::Object),
        &[
            "properties",
            "patternProperties",
            "additionalProperties",
            "unevaluatedProperties",
            "propertyNames",
            "required",
            "minProperties",
            "maxProperties",
        ],
    ),
    (Some(JsonType::Object), &["dependencies", "dependentRequired", "dependentSchemas"]),
];

/// No format that is checked at all takes this.
const MALFORMED: &str = "\u{0} ([%{~";

impl Graph {
    fn is_bare_reference(&self, source: &Value) -> bool {
        self.dialect.ignores_ref_siblings() && source.get("$ref").is_some()
    }

    /// The keywords that may refuse a value.
    pub(super) fn assertions(&self, id: NodeId) -> impl Iterator<Item = (&str, &Value)> {
        let source = self.source(id);
        let only_ref = self.is_bare_reference(source);
        let keywords = source.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
        keywords.filter(move |(name, _)| {
            (!only_ref || *name == "$ref") && ASSERTIONS.iter().any(|(_, keywords)| keywords.contains(name))
        })
    }

    /// The keywords that may refuse a value of this kind.
    pub(super) fn assertions_on(&self, id: NodeId, kind: Kind) -> impl Iterator<Item = (&str, &Value)> {
        self.assertions(id).filter(move |(name, _)| kind.is_limited_by(name))
    }

    /// A keyword that is certainly in force.
    pub(super) fn keyword(&self, id: NodeId, name: &str) -> Option<&Value> {
        let source = self.source(id);
        source
            .get(name)
            .filter(|_| !self.is_bare_reference(source) && self.dialect.draft.is_known_keyword(name))
    }

    /// The values that `const` or `enum` lists.
    pub(super) fn listed(&self, id: NodeId) -> Option<&[Value]> {
        let only = self.keyword(id, "const").map(std::slice::from_ref);
        only.or_else(|| Some(self.keyword(id, "enum")?.as_array()?))
    }

    /// False only if the subschema takes nothing of this kind.
    pub(super) fn leaves_room(&self, id: NodeId, kind: Kind) -> bool {
        let lacks_number = |types: &Value| {
            *types != "number" && !types.as_array().is_some_and(|types| types.contains(&"number".into()))
        };
        self.admits(id, kind.json_type())
            && !(kind == Kind::Fraction && self.keyword(id, "type").is_some_and(lacks_number))
            && self.listed(id).is_none_or(|values| values.iter().any(|value| Kind::of(value) == kind))
    }

    pub(super) fn all_accept(&self, ids: &[NodeId], value: &Value) -> bool {
        let value = Json::from(value);
        ids.iter().all(|&id| self.accepts(id, &value))
    }

    pub(super) fn checks_format(&self, format: &Value) -> bool {
        let refuses = |format: crate::validator::Validator| !format.is_valid(&Json::String(MALFORMED.into()));
        self.dialect.checks_formats
            && self.dialect.compile(&json!({ "format": format })).map_or(true, refuses)
    }

    /// Whether the graph may not show all that the validator does with this subschema.
    pub(super) fn is_opaque(&self, id: NodeId) -> bool {
        let has = |keyword| self.source(id).get(keyword).is_some();
        let is_target = |applied: &Applied| matches!(applied, Applied::Always(_));
        let members = self.keyword(id, "allOf").and_then(Value::as_array).map_or(0, Vec::len);
        let is_unresolved =
            has("$ref") && self[id].applied.iter().filter(|one| is_target(one)).count() == members;
        is_unresolved
            || has("$dynamicRef")
            || has("$recursiveRef")
            || (has("prefixItems") && self.dialect.draft != Draft::Draft202012)
    }

    /// The keyword, name or pattern that a subschema stands under.
    pub(super) fn label(&self, id: NodeId) -> String {
        pointer::steps(&self[id].pointer).last().unwrap_or_default()
    }

    /// The subschemas for members and items.
    pub(super) fn parts(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let node = &self[id];
        let others = if let OtherNames::Allowed(others) = node.other_names { others } else { None };
        let declared = node.properties.values().chain(node.patterns.iter().map(|(_, id)| id));
        declared.chain(&node.prefix_items).copied().chain(others).chain(node.items)
    }

    /// Whether `default` is null, which lets the gate drop a null that is forbidden.
    pub(super) fn defaults_to_null(&self, id: NodeId) -> bool {
        self[id].has_default && self.source(id).get("default").is_some_and(Value::is_null)
    }
}

/// `starts` and everything that `next` leads to from them.
pub(super) fn reach<I: IntoIterator<Item = NodeId>>(
    starts: impl IntoIterator<Item = NodeId>,
    next: impl Fn(NodeId) -> I,
) -> Vec<NodeId> {
    let mut found = indexmap::IndexSet::<_, foldhash::fast::RandomState>::from_iter(starts);
    let mut visited = 0;
    while let Some(&id) = found.get_index(visited) {
        found.extend(next(id));
        visited += 1;
    }
    found.into_iter().collect()
}
