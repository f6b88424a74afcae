//! A schema reduced to what every dialect has: types, properties, items and unions.
//!
//! `$ref` and `allOf` are merged away, and what stands beside a union is carried into its branches.

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use stipule_json::Json;

use crate::graph::{Applied, Graph, NodeId, OtherNames};
use crate::nearest_branch::literals;
use crate::{Schema, Strictness};

/// Unions beside unions multiply. Past this many shapes, the rest take any value.
const MAX_SHAPES: usize = 10_000;

const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];

/// The keywords that are carried along, by the type of value that they are about.
const KEYWORDS: [(&[&str], &[&str]); 5] = [
    (&TYPES, &["enum", "not", "if", "then", "else", "examples"]),
    (&["string"], &["format", "pattern", "minLength", "maxLength"]),
    (&["number", "integer"], &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
    (&["array"], &["minItems", "maxItems", "uniqueItems", "contains", "minContains", "maxContains"]),
    (
        &["object"],
        &[
            "minProperties",
            "maxProperties",
            "propertyNames",
            "patternProperties",
            "dependencies",
            "dependentRequired",
            "dependentSchemas",
        ],
    ),
];

pub(super) type ShapeId = usize;

pub(super) struct Shapes {
    all: Vec<Shape>,
    pub root: ShapeId,
    /// The sets of arguments that a union at the root chooses between, in words.
    pub choices: Vec<String>,
}

pub(super) struct Shape {
    /// Where it was first met.
    pub path: String,
    pub body: Body,
}

#[expect(clippy::large_enum_variant, reason = "nearly every shape is plain")]
pub(super) enum Body {
    Plain(Plain),
    Union(Vec<Slot>),
}

#[derive(Clone, Default)]
pub(super) struct Plain {
    /// Empty if it takes any.
    pub types: Vec<&'static str>,
    pub keywords: Vec<(&'static str, Value)>,
    pub properties: Vec<Property>,
    pub others: Others,
    pub prefix_items: Vec<Slot>,
    pub items: Option<Slot>,
}

/// What an object takes besides its properties.
#[derive(Clone, Default)]
pub(super) enum Others {
    None,
    #[default]
    Any,
    Like(Slot),
}

/// One use of a shape, with the words that go with it there.
#[derive(Clone)]
pub(super) struct Slot {
    pub shape: ShapeId,
    pub description: Option<String>,
    pub default: Option<Value>,
}

#[derive(Clone)]
pub(super) struct Property {
    pub name: String,
    pub slot: Slot,
    pub is_required: bool,
    pub takes_null: bool,
}

impl Shapes {
    pub fn of(schema: &Schema) -> Self {
        let mut builder = Builder { graph: &schema.graph, recipes: IndexMap::new() };
        let root = builder.slot(Recipe::default(), &[NodeId::ROOT], "");
        let mut all = Vec::new();
        while let Some((recipe, path)) =
            builder.recipes.get_index(all.len()).map(|(recipe, path)| (recipe.clone(), path.clone()))
        {
            let body = if all.len() < MAX_SHAPES {
                builder.body(&recipe, &path)
            } else {
                Body::Plain(Plain::default())
            };
            all.push(Shape { path, body });
        }
        let mut shapes = Self { all, root: 0, choices: Vec::new() };
        let is_open = schema.strictness != Strictness::ClosedRoot && schema.takes_any_name();
        shapes.merge_root(root.map(|slot| slot.shape), is_open);
        shapes
    }

    pub fn get(&self, id: ShapeId) -> Option<&Shape> {
        self.all.get(id)
    }

    pub fn children(&self, id: ShapeId) -> Vec<ShapeId> {
        match self.get(id).map(|shape| &shape.body) {
            Some(Body::Plain(plain)) => plain.slots().map(|slot| slot.shape).collect(),
            Some(Body::Union(branches)) => branches.iter().map(|slot| slot.shape).collect(),
            None => Vec::new(),
        }
    }

    /// `start`, and every shape below it.
    pub fn reachable(&self, start: ShapeId) -> IndexSet<ShapeId> {
        let (mut found, mut next) = (IndexSet::from([start]), 0);
        while let Some(&id) = found.get_index(next) {
            found.extend(self.children(id));
            next += 1;
        }
        found
    }

    /// Whether some shape is below itself.
    pub fn is_recursive(&self) -> bool {
        let mut uses = self.uses();
        let mut free = vec![self.root];
        while let Some(id) = free.pop() {
            for child in self.children(id) {
                let count = uses.entry(child).and_modify(|count| *count -= 1).or_default();
                free.extend((*count == 0).then_some(child));
            }
        }
        uses.values().any(|count| *count > 0)
    }

    /// How many slots lead to each shape.
    pub fn uses(&self) -> HashMap<ShapeId, usize> {
        let mut uses = HashMap::default();
        for child in self.reachable(self.root).into_iter().flat_map(|id| self.children(id)) {
            *uses.entry(child).or_default() += 1;
        }
        uses
    }

    /// The shapes that a value under one of `ids` may have, with unions opened.
    pub fn alternatives(&self, ids: Vec<ShapeId>) -> Vec<&Plain> {
        let (mut ids, mut plains, mut next) = (IndexSet::<_>::from_iter(ids), Vec::new(), 0);
        while let Some(shape) = ids.get_index(next).and_then(|&id| self.get(id)) {
            match &shape.body {
                Body::Plain(plain) => plains.push(plain),
                Body::Union(branches) => ids.extend(branches.iter().map(|slot| slot.shape)),
            }
            next += 1;
        }
        plains
    }

    /// No provider takes a union at the root, so its branches become one object.
    fn merge_root(&mut self, root: Option<ShapeId>, is_open: bool) {
        let branches: Vec<Plain> = self.alternatives(Vec::from_iter(root)).into_iter().cloned().collect();
        let mut by_name: IndexMap<&str, Vec<&Property>> = IndexMap::new();
        for property in branches.iter().flat_map(|branch| &branch.properties) {
            by_name.entry(&property.name).or_default().push(property);
        }
        let properties = by_name.into_iter().filter_map(|(name, declared)| {
            let distinct: IndexMap<_, _> =
                declared.iter().map(|one| (one.slot.shape, one.slot.clone())).collect();
            let mut slots: Vec<Slot> = distinct.into_values().collect();
            let mut slot = if slots.len() > 1 {
                self.all.push(Shape { path: name.to_owned(), body: Body::Union(slots) });
                Slot { shape: self.all.len() - 1, description: None, default: None }
            } else {
                slots.pop()?
            };
            let is_required = declared.iter().filter(|one| one.is_required).count() == branches.len();
            // Where a branch requires it, leaving it out is not the same as its default.
            slot.default.take_if(|_| !is_required && declared.iter().any(|one| one.is_required));
            let takes_null = declared.iter().any(|one| one.takes_null);
            Some(Property { name: name.to_owned(), slot, is_required, takes_null })
        });
        let properties = properties.collect();
        let mut keywords = branches.first().map(|first| first.keywords.clone()).unwrap_or_default();
        keywords.retain(|keyword| branches.iter().all(|branch| branch.keywords.contains(keyword)));
        let others = match &*branches {
            _ if !is_open && keywords.iter().all(|(name, _)| *name != "patternProperties") => Others::None,
            [Plain { others: Others::Like(slot), .. }] => Others::Like(slot.clone()),
            _ => Others::Any,
        };
        if branches.len() > 1 {
            self.choices = branches.iter().map(|branch| self.describe(branch)).collect();
        }
        let merged = Plain { types: vec!["object"], keywords, properties, others, ..Plain::default() };
        self.root = self.all.len();
        self.all.push(Shape { path: String::new(), body: Body::Plain(merged) });
    }

    /// `kind = "card", number, name?`
    fn describe(&self, branch: &Plain) -> String {
        let one = |property: &Property| {
            let tag = match &*self.alternatives(vec![property.slot.shape]) {
                [only] => only.only_value().map(|value| format!(" = {value}")),
                _ => None,
            };
            format!(
                "{}{}{}",
                property.name,
                if property.is_required { "" } else { "?" },
                tag.unwrap_or_default()
            )
        };
        branch.properties.iter().map(one).collect::<Vec<_>>().join(", ")
    }
}

impl Plain {
    pub fn is(&self, kind: &str) -> bool {
        self.types.is_empty() || self.types.contains(&kind)
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        let others = if let Others::Like(slot) = &self.others { Some(slot) } else { None };
        self.properties
            .iter()
            .map(|property| &property.slot)
            .chain(others)
            .chain(&self.prefix_items)
            .chain(&self.items)
    }

    fn only_value(&self) -> Option<&Value> {
        let (_, listed) = self.keywords.iter().find(|(name, _)| *name == "enum")?;
        if let [only] = listed.as_array()?.as_slice() { Some(only) } else { None }
    }
}

/// The subschemas that one value must pass, and the unions among them that are still to be opened.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Recipe {
    parts: Vec<NodeId>,
    unions: Vec<Vec<NodeId>>,
}

struct Builder<'g> {
    graph: &'g Graph,
    /// Each with its path. A recipe's position is its shape's id.
    recipes: IndexMap<Recipe, String>,
}

impl<'g> Builder<'g> {
    /// The slot for values that follow `recipe` and pass `heads` too, unless there can be none.
    fn slot(&mut self, mut recipe: Recipe, heads: &[NodeId], path: &str) -> Option<Slot> {
        let graph = self.graph;
        let (mut nodes, mut next) = (IndexSet::<_>::from_iter(heads.iter().copied()), 0);
        while let Some(&id) = nodes.get_index(next) {
            for applied in &graph[id].applied {
                match applied {
                    Applied::Always(target) => _ = nodes.insert(*target),
                    Applied::Union { branches, .. } if !recipe.unions.contains(branches) => {
                        recipe.unions.push(branches.clone());
                    }
                    _ => {}
                }
            }
            if self.constrains(id) && !recipe.parts.contains(&id) {
                recipe.parts.push(id);
            }
            next += 1;
        }
        self.types(&recipe.parts)?;
        let words = |keyword| nodes.iter().find_map(|&id| graph.source(id).get(keyword)?.as_str());
        let entry = self.recipes.entry(recipe);
        let shape = entry.index();
        entry.or_insert_with(|| path.to_owned());
        Some(Slot {
            shape,
            description: words("description").map(str::to_owned),
            default: nodes.iter().find_map(|&id| graph.default_of(id)).map(Json::to_value),
        })
    }

    fn keywords(&self, id: NodeId) -> impl Iterator<Item = (&'g String, &'g Value)> + use<'g> {
        let keywords = self.graph.source(id).as_object();
        let ignores_siblings = self.graph.dialect.ignores_ref_siblings();
        keywords.filter(|keywords| !(ignores_siblings && keywords.contains_key("$ref"))).into_iter().flatten()
    }

    fn constrains(&self, id: NodeId) -> bool {
        let node = &self.graph[id];
        let is_carried = |keyword: &str| {
            matches!(keyword, "type" | "const") || KEYWORDS.iter().any(|(_, names)| names.contains(&keyword))
        };
        *self.graph.source(id) == false
            || node.declares_names()
            || node.other_names != OtherNames::Unsaid
            || node.item(0).is_some()
            || self.keywords(id).any(|(keyword, _)| is_carried(keyword))
    }

    /// The types that all of `parts` take: empty for any, and `None` for none.
    fn types(&self, parts: &[NodeId]) -> Option<Vec<&'static str>> {
        let mut types = TYPES.to_vec();
        for (keyword, value) in parts.iter().flat_map(|&id| self.keywords(id)) {
            let values = value
                .as_array()
                .filter(|_| keyword != "const")
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            let named: Vec<&str> = match keyword.as_str() {
                "type" => values.iter().filter_map(Value::as_str).collect(),
                "enum" | "const" => values.iter().map(type_name).collect(),
                _ => continue,
            };
            types.retain(|kind| named.contains(kind) || (*kind == "integer" && named.contains(&"number")));
        }
        if types.len() == TYPES.len() {
            types.clear();
        } else if types.is_empty() {
            return None;
        } else if types.contains(&"number") {
            types.retain(|kind| *kind != "integer");
        }
        parts.iter().all(|&id| *self.graph.source(id) != false).then_some(types)
    }

    fn body(&mut self, recipe: &Recipe, path: &str) -> Body {
        let Some((branches, rest)) = recipe.unions.split_first() else {
            return Body::Plain(self.plain(&recipe.parts, path));
        };
        let rest = Recipe { parts: recipe.parts.clone(), unions: rest.to_vec() };
        let slots: Vec<Slot> =
            branches.iter().filter_map(|&branch| self.slot(rest.clone(), &[branch], path)).collect();
        if slots.is_empty() { Body::Plain(self.plain(&recipe.parts, path)) } else { Body::Union(slots) }
    }

    fn plain(&mut self, parts: &[NodeId], path: &str) -> Plain {
        let mut plain = Plain { types: self.types(parts).unwrap_or_default(), ..Plain::default() };
        for (keyword, value) in parts.iter().flat_map(|&id| self.keywords(id)) {
            let (keyword, value) =
                if keyword == "const" { ("enum", json!([value])) } else { (&**keyword, value.clone()) };
            let relevant = KEYWORDS.iter().filter(|(kinds, _)| kinds.iter().any(|kind| plain.is(kind)));
            let carried = relevant.flat_map(|(_, names)| *names).find(|name| **name == keyword);
            let carried =
                carried.map(|name| (*name, value)).filter(|carried| !plain.keywords.contains(carried));
            // Every name is a string, so this says nothing, and generators write it for every map.
            plain
                .keywords
                .extend(carried.filter(|carried| *carried != ("propertyNames", json!({"type": "string"}))));
        }
        if plain.is("object") {
            self.members(&mut plain, parts, path);
        }
        if plain.is("array") {
            let graph = self.graph;
            let length = parts.iter().map(|&id| graph[id].prefix_items.len()).max().unwrap_or(0);
            let mut item = |index| {
                let heads: Vec<NodeId> = parts.iter().filter_map(|&id| graph[id].item(index)).collect();
                let slot = self.slot(Recipe::default(), &heads, &format!("{path}[]"));
                slot.filter(|_| index < length || !heads.is_empty())
            };
            plain.prefix_items = (0..length).map_while(&mut item).collect();
            plain.items = item(length);
        }
        plain
    }

    fn members(&mut self, plain: &mut Plain, parts: &[NodeId], path: &str) {
        let graph = self.graph;
        let nodes = || parts.iter().map(|&id| &graph[id]);
        let conditional = nodes()
            .flat_map(|node| &node.applied)
            .filter(|applied| matches!(applied, Applied::Conditional { .. } | Applied::Dependent { .. }))
            .flat_map(Applied::targets)
            .flat_map(|id| graph.in_place(id));
        let lenders: Vec<_> = nodes().chain(conditional.map(|id| &graph[id])).collect();
        let names: IndexSet<&str> = lenders.iter().flat_map(|node| node.names()).collect();
        let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        let required: IndexSet<&str> = nodes().flat_map(|node| &node.required).map(String::as_str).collect();
        for &name in &names {
            let mut heads = Vec::new();
            nodes().for_each(|node| node.member(name, |id| heads.push(id)));
            let is_defaulted_tag = heads.iter().any(|&id| {
                graph.default_of(id).is_some() && literals(graph, id).is_some_and(|values| values.len() == 1)
            });
            plain.properties.extend(self.slot(Recipe::default(), &heads, &below(name)).map(|slot| {
                Property {
                    name: name.to_owned(),
                    slot,
                    // A tag that has its one value as its default is always right to send, and servers choose a branch by it.
                    is_required: required.contains(name) || is_defaulted_tag,
                    takes_null: heads.iter().all(|&id| graph.accepts(id, &Json::Null)),
                }
            }));
        }
        let schemas: Vec<NodeId> = nodes()
            .filter_map(|node| if let OtherNames::Allowed(schema) = node.other_names { schema } else { None })
            .collect();
        let invites = lenders.iter().any(|node| matches!(node.other_names, OtherNames::Allowed(_)));
        plain.others = if lenders.iter().any(|node| !node.patterns.is_empty()) {
            Others::Any
        } else if nodes().any(|node| node.other_names == OtherNames::Forbidden)
            || !(invites || names.is_empty())
        {
            Others::None
        } else if schemas.iter().all(|&id| *graph.source(id) == true) {
            Others::Any
        } else {
            self.slot(Recipe::default(), &schemas, &below("*")).map_or(Others::None, Others::Like)
        };
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
