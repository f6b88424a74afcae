//! A schema's subschemas and how they apply, with every reference resolved.

use std::sync::OnceLock;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashMapExt};
use indexmap::IndexMap;
use jsonschema::types::{JsonType, JsonTypeSet};
use serde_json::{Map, Value, json};
use stipule_json::{Json, pointer};

use crate::validator::{Dialect, Validator};
use crate::{MAX_SUBSCHEMAS, SchemaError};

/// How many references and combinators may lead from one subschema to another for the same value.
pub(crate) const MAX_CHAIN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeId(usize);

impl NodeId {
    pub const ROOT: Self = Self(0);
}

/// One subschema.
pub(crate) struct Node {
    pub pointer: String,
    /// The types that it and the subschemas it applies leave room for. `integer` counts as `number`.
    pub types: JsonTypeSet,
    pub properties: IndexMap<String, NodeId, RandomState>,
    /// Those of `properties` that list their values, and so can tell the branches of a union apart.
    pub tags: Vec<(String, NodeId)>,
    pub required: Vec<String>,
    /// Names that only `dependentRequired` and its kin mention.
    pub mentioned: Vec<String>,
    pub patterns: Vec<(Pattern, NodeId)>,
    pub other_names: OtherNames,
    pub prefix_items: Vec<NodeId>,
    pub items: Option<NodeId>,
    /// Subschemas for the same value, rather than for a part of it.
    pub applied: Vec<Applied>,
    /// `not`, `contains` and the like: schemas whose failure may be what makes a value valid.
    pub probes: Vec<NodeId>,
    pub has_default: bool,
    valid_default: OnceLock<Option<Json<'static>>>,
    pub validator: OnceLock<Option<Validator>>,
    pub own_keywords: OnceLock<Option<Validator>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OtherNames {
    Unsaid,
    Forbidden,
    Allowed(Option<NodeId>),
}

pub(crate) enum Applied {
    /// `$ref` or a member of `allOf`.
    Always(NodeId),
    Union {
        branches: Vec<NodeId>,
        exactly_one: bool,
    },
    Conditional {
        test: NodeId,
        then: Option<NodeId>,
        otherwise: Option<NodeId>,
    },
    Dependent {
        on: String,
        schema: NodeId,
    },
}

pub(crate) struct Pattern(Validator);

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_valid(&Json::String(name.into()))
    }
}

impl Node {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.properties.keys().chain(&self.required).chain(&self.mentioned).map(String::as_str)
    }

    pub fn declares_names(&self) -> bool {
        self.names().next().is_some()
    }

    pub fn knows(&self, name: &str) -> bool {
        self.properties.contains_key(name)
            || self.required.iter().chain(&self.mentioned).any(|known| known == name)
            || self.patterns.iter().any(|(pattern, _)| pattern.matches(name))
    }

    /// The subschemas for the member called `name`.
    pub fn member(&self, name: &str, mut found: impl FnMut(NodeId)) {
        let matched = self.patterns.iter().filter(|(pattern, _)| pattern.matches(name)).map(|(_, id)| *id);
        let declared = self.properties.get(name).copied().into_iter().chain(matched).map(&mut found).count();
        if let (0, OtherNames::Allowed(Some(id))) = (declared, self.other_names) {
            found(id);
        }
    }

    pub fn item(&self, index: usize) -> Option<NodeId> {
        self.prefix_items.get(index).copied().or(self.items)
    }
}

pub(crate) struct Graph {
    pub document: Value,
    pub dialect: Dialect,
    pub has_defaults: bool,
    nodes: Vec<Node>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    #[expect(clippy::indexing_slicing, reason = "ids are only made for nodes of this graph")]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Graph {
    pub fn new(document: Value, dialect: Dialect) -> Result<Self, SchemaError> {
        let mut builder = Builder { document: &document, dialect, ids: HashMap::new(), queue: Vec::new() };
        builder.id(String::new(), &document);
        let mut nodes = Vec::new();
        while let Some((pointer, schema)) =
            builder.queue.get_mut(nodes.len()).map(|(at, schema)| (std::mem::take(at), *schema))
        {
            if nodes.len() == MAX_SUBSCHEMAS {
                return Err(SchemaError::TooLarge);
            }
            nodes.push(builder.node(pointer, schema)?);
        }
        let has_defaults = nodes.iter().any(|node| node.has_default);
        let mut graph = Self { document, dialect, has_defaults, nodes };
        let mut chains = HashMap::new();
        for id in graph.ids() {
            graph.fold_types(id, 0, &mut chains)?;
        }
        Ok(graph)
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId)
    }

    /// The subschema as it was written.
    pub fn source(&self, id: NodeId) -> &Value {
        let at = &self[id].pointer;
        // `Value::pointer` allocates at each step, which only escapes call for.
        let found = if at.contains('~') {
            self.document.pointer(at)
        } else {
            at.split('/').skip(1).try_fold(&self.document, |parent, step| match parent {
                Value::Array(items) => items.get(step.parse::<usize>().ok()?),
                _ => parent.get(step),
            })
        };
        found.unwrap_or_default()
    }

    /// Whether the subschema, as the server wrote it, takes `value`.
    pub fn accepts(&self, id: NodeId, value: &Json<'_>) -> bool {
        self.admits(id, crate::instance::type_of(value))
            && self[id]
                .validator
                .get_or_init(|| self.compile(id))
                .as_ref()
                .is_some_and(|validator| validator.is_valid(value))
    }

    fn compile(&self, id: NodeId) -> Option<Validator> {
        // Standing alone is much cheaper, and fails only for a schema with references.
        let source = self.source(id);
        let alone = (id == NodeId::ROOT || !has_reference(source)).then(|| self.dialect.compile(source).ok());
        alone.flatten().or_else(|| self.dialect.compile_at(&self.document, &self[id].pointer))
    }

    /// Whether the subschema's tags leave room for `value`. Unlike [`accepts`](Self::accepts), this does not descend into it.
    pub fn fits_tags(&self, id: NodeId, value: &Json<'_>) -> bool {
        let fits =
            |(name, tag): &(String, NodeId)| value.get(name).is_none_or(|member| self.accepts(*tag, member));
        self[id].tags.iter().all(fits)
            && !matches!(*self[id].applied, [Applied::Always(target)] if !self.fits_tags(target, value))
    }

    /// Whether `type` keywords leave room for a value of this type.
    pub fn admits(&self, id: NodeId, kind: JsonType) -> bool {
        self[id].types.contains(kind)
    }

    /// Every subschema that may apply to the same value as `id`, itself first.
    pub fn in_place(&self, id: NodeId) -> Vec<NodeId> {
        let mut found = indexmap::IndexSet::<_, RandomState>::from_iter([id]);
        let mut next = 0;
        while let Some(&id) = found.get_index(next) {
            found.extend(self[id].applied.iter().flat_map(Applied::targets));
            next += 1;
        }
        found.into_iter().collect()
    }

    /// The subschema's `default`, unless the subschema forbids it.
    pub fn default_of(&self, id: NodeId) -> Option<&Json<'static>> {
        let find = || {
            let keywords = self.source(id).as_object()?;
            let default = Json::from(keywords.get("default")?);
            // Most defaults sit beside a bare `type`, and a validator for each would slow start-up.
            let bare = keywords
                .keys()
                .all(|keyword| ["type", "default", "description", "title"].contains(&keyword.as_str()))
                && !matches!(&default, Json::Number(number) if !number.is_integer());
            let valid = if bare {
                self.admits(id, crate::instance::type_of(&default))
            } else {
                self.accepts(id, &default)
            };
            valid.then(|| default.into_owned())
        };
        self[id].valid_default.get_or_init(find).as_ref()
    }

    /// Narrows a node's types by those of the subschemas that it applies, and gives the length of
    /// the longest chain of them. Bounding that here lets every other walk recurse freely.
    fn fold_types(
        &mut self,
        id: NodeId,
        depth: usize,
        chains: &mut HashMap<NodeId, usize>,
    ) -> Result<usize, SchemaError> {
        let known = if self[id].applied.is_empty() { Some(0) } else { chains.get(&id).copied() };
        if depth + known.unwrap_or(0) > MAX_CHAIN {
            return Err(SchemaError::EndlessReferences);
        }
        if let Some(length) = known {
            return Ok(length);
        }
        let mut length = 0;
        for target in self[id].applied.iter().flat_map(Applied::targets).collect::<Vec<_>>() {
            length = length.max(1 + self.fold_types(target, depth + 1, chains)?);
        }
        let room = |kind: &JsonType| {
            self[id].applied.iter().all(|applied| match applied {
                Applied::Always(target) => self.admits(*target, *kind),
                Applied::Union { branches, .. } => branches.iter().any(|branch| self.admits(*branch, *kind)),
                Applied::Conditional { .. } | Applied::Dependent { .. } => true,
            })
        };
        let types = self[id].types.iter().filter(room).fold(JsonTypeSet::empty(), JsonTypeSet::insert);
        if let Some(node) = self.nodes.get_mut(id.0) {
            node.types = types;
        }
        chains.insert(id, length);
        Ok(length)
    }
}

impl Applied {
    pub fn targets(&self) -> Vec<NodeId> {
        match self {
            Self::Always(id) | Self::Dependent { schema: id, .. } => vec![*id],
            Self::Union { branches, .. } => branches.clone(),
            Self::Conditional { test, then, otherwise } => {
                [Some(*test), *then, *otherwise].into_iter().flatten().collect()
            }
        }
    }
}

pub(crate) fn has_reference(schema: &Value) -> bool {
    match schema {
        Value::Object(map) => {
            map.iter().any(|(key, value)| key == "$ref" || key.ends_with("Ref") || has_reference(value))
        }
        Value::Array(items) => items.iter().any(has_reference),
        _ => false,
    }
}

struct Builder<'a> {
    document: &'a Value,
    dialect: Dialect,
    ids: HashMap<*const Value, NodeId>,
    queue: Vec<(String, &'a Value)>,
}

impl<'a> Builder<'a> {
    fn id(&mut self, pointer: String, schema: &'a Value) -> NodeId {
        *self.ids.entry(schema).or_insert_with(|| {
            self.queue.push((pointer, schema));
            NodeId(self.queue.len() - 1)
        })
    }

    fn node(&mut self, pointer: String, schema: &'a Value) -> Result<Node, SchemaError> {
        let mut node = Node {
            pointer,
            types: if *schema == false { JsonTypeSet::empty() } else { JsonTypeSet::all() },
            properties: IndexMap::default(),
            tags: Vec::new(),
            required: Vec::new(),
            mentioned: Vec::new(),
            patterns: Vec::new(),
            other_names: OtherNames::Unsaid,
            prefix_items: Vec::new(),
            items: None,
            applied: Vec::new(),
            probes: Vec::new(),
            has_default: schema.get("default").is_some(),
            valid_default: OnceLock::new(),
            validator: OnceLock::new(),
            own_keywords: OnceLock::new(),
        };
        let Some(keywords) = schema.as_object() else { return Ok(node) };
        let only_ref = self.dialect.ignores_ref_siblings() && keywords.contains_key("$ref");
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| !only_ref || *keyword == "$ref") {
            self.keyword(&mut node, keywords, keyword, value)?;
        }
        Ok(node)
    }

    fn keyword(
        &mut self,
        node: &mut Node,
        siblings: &'a Map<String, Value>,
        keyword: &str,
        value: &'a Value,
    ) -> Result<(), SchemaError> {
        let at = || [&node.pointer, "/", keyword].concat();
        match keyword {
            "type" => node.types = types(value),
            "required" => node.required = strings(value).collect(),
            "properties" => {
                let properties = self.by_name(&at(), value);
                let is_tag = |name: &String| {
                    value.get(name).is_some_and(|schema| schema.get("const").or(schema.get("enum")).is_some())
                };
                node.tags = properties.iter().filter(|(name, _)| is_tag(name)).cloned().collect();
                node.properties = properties.into_iter().collect();
            }
            "patternProperties" => {
                for (pattern, id) in self.by_name(&at(), value) {
                    node.patterns.push((Pattern(self.dialect.compile(&json!({ "pattern": pattern }))?), id));
                }
            }
            "additionalProperties" if *value == false => node.other_names = OtherNames::Forbidden,
            "additionalProperties" => node.other_names = OtherNames::Allowed(Some(self.id(at(), value))),
            "unevaluatedProperties" if *value != false && !siblings.contains_key("additionalProperties") => {
                node.other_names = OtherNames::Allowed(None);
            }
            "prefixItems" | "items" if value.is_array() => node.prefix_items = self.list(&at(), value),
            "items" => node.items = Some(self.id(at(), value)),
            "additionalItems" if siblings.get("items").is_some_and(Value::is_array) => {
                node.items = Some(self.id(at(), value));
            }
            "$ref" | "$dynamicRef" | "$recursiveRef" => match self.resolve(&node.pointer, value) {
                Some(target) => node.applied.push(Applied::Always(target)),
                // The validator found it elsewhere, such as in a meta-schema. Its names are not ours to judge.
                None => node.other_names = OtherNames::Allowed(None),
            },
            "allOf" => node.applied.extend(self.list(&at(), value).into_iter().map(Applied::Always)),
            "anyOf" | "oneOf" => {
                node.applied.push(Applied::Union {
                    branches: self.list(&at(), value),
                    exactly_one: keyword == "oneOf",
                });
            }
            "if" => {
                let test = self.id(at(), value);
                let [then, otherwise] = ["then", "else"].map(|arm| {
                    siblings.get(arm).map(|schema| self.id(pointer::child(&node.pointer, arm), schema))
                });
                node.probes.push(test);
                node.applied.push(Applied::Conditional { test, then, otherwise });
            }
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                for (on, needs) in value.as_object().into_iter().flatten() {
                    node.mentioned.extend(strings(needs).chain([on.clone()]));
                    if !needs.is_array() {
                        let schema = self.id(pointer::child(&at(), on), needs);
                        node.applied.push(Applied::Dependent { on: on.clone(), schema });
                    }
                }
            }
            "not" | "contains" => node.probes.push(self.id(at(), value)),
            _ => {}
        }
        Ok(())
    }

    fn list(&mut self, at: &str, schemas: &'a Value) -> Vec<NodeId> {
        let schemas = schemas.as_array().into_iter().flatten().enumerate();
        schemas.map(|(index, schema)| self.id(pointer::child(at, index), schema)).collect()
    }

    fn by_name(&mut self, at: &str, schemas: &'a Value) -> Vec<(String, NodeId)> {
        let schemas = schemas.as_object().into_iter().flatten();
        schemas.map(|(name, schema)| (name.clone(), self.id(pointer::child(at, name), schema))).collect()
    }

    fn resolve(&mut self, from: &str, reference: &Value) -> Option<NodeId> {
        let pointer =
            crate::reference::resolve(self.document, self.dialect.draft, from, reference.as_str()?)?;
        let schema = self.document.pointer(&pointer)?;
        Some(self.id(pointer, schema))
    }
}

fn strings(list: &Value) -> impl Iterator<Item = String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned)
}

fn types(keyword: &Value) -> JsonTypeSet {
    let names = keyword.as_array().map_or(std::slice::from_ref(keyword), Vec::as_slice);
    names.iter().filter_map(|name| name.as_str()?.parse().ok()).fold(JsonTypeSet::empty(), |set, kind| {
        set.insert(if kind == JsonType::Integer { JsonType::Number } else { kind })
    })
}
