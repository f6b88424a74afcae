//! Shapes as the JSON Schema of one dialect.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::restore::Rewrites;
use super::shape::{Body, Others, Plain, Property, Shape, ShapeId, Shapes, Slot};
use super::strict::Size;
use super::{Dialect, Loss, Translation};

/// A shape that lies deeper is printed under `$defs`, which bounds the recursion here.
const MAX_INLINE_DEPTH: usize = 24;
/// The most characters that one keyword adds to a description.
const MAX_NOTE: usize = 2_000;
/// Providers refuse these at the root, strict or not.
const NOT_AT_THE_ROOT: [&str; 5] = ["enum", "not", "if", "then", "else"];

type Keywords = Map<String, Value>;

struct Printer<'s> {
    shapes: &'s Shapes,
    dialect: Dialect,
    is_strict: bool,
    is_recursive: bool,
    uses: HashMap<ShapeId, usize>,
    /// The shapes under `$defs`, each named by its position.
    defined: IndexSet<ShapeId>,
    losses: IndexSet<Loss>,
    rewrites: Rewrites,
    size: Size,
    optional: usize,
    unions: usize,
}

pub(super) fn print(shapes: &Arc<Shapes>, dialect: Dialect, is_strict: bool) -> (Translation, Size) {
    let mut printer = Printer {
        shapes,
        dialect,
        is_strict,
        is_recursive: shapes.is_recursive(),
        uses: shapes.uses(),
        defined: IndexSet::new(),
        losses: IndexSet::new(),
        rewrites: Rewrites { dialect, nulls: false, names: false },
        size: Size::default(),
        optional: 0,
        unions: 0,
    };
    let mut schema = printer.shape(shapes.root, 0);
    if !shapes.choices.is_empty() {
        describe(
            &mut schema,
            &format!("Pass one of these sets of arguments: ({}).", shapes.choices.join("); (")),
        );
        printer.lose("", "its choice between sets of arguments is in the description");
    }
    let note = schema.shift_remove("description").and_then(|note| note.as_str().map(str::to_owned));
    let mut definitions = Map::new();
    while let Some(&id) = printer.defined.get_index(definitions.len()) {
        definitions.insert(definition_name(definitions.len()), printer.shape(id, 1).into());
    }
    schema.extend((!definitions.is_empty()).then(|| ("$defs".to_owned(), definitions.into())));
    let Printer { losses, rewrites, size, optional, unions, .. } = printer;
    let (losses, shapes) = (losses.into_iter().collect(), Arc::clone(shapes));
    let note = note.unwrap_or_default();
    (Translation { schema: schema.into(), note, losses, optional, unions, shapes, rewrites }, size)
}

impl Printer<'_> {
    fn lose(&mut self, path: &str, reason: &str) {
        self.losses.insert(Loss { path: path.to_owned(), reason: reason.to_owned() });
    }

    fn slot(&mut self, slot: &Slot, adds_null: bool, depth: usize) -> Value {
        let is_shared = self.uses.get(&slot.shape).is_some_and(|uses| *uses > 1) || depth > MAX_INLINE_DEPTH;
        let mut schema = if is_shared && !self.shapes.children(slot.shape).is_empty() {
            let name = definition_name(self.defined.insert_full(slot.shape).0);
            keywords([("$ref", format!("#/$defs/{name}").into())])
        } else {
            self.shape(slot.shape, depth + 1)
        };
        let notes = schema.shift_remove("description");
        if adds_null {
            schema = nullable(schema);
        }
        // Null is how a model leaves it out, so saying that it is the default adds nothing.
        let default = slot.default.as_ref().filter(|default| !default.is_null());
        if schema.contains_key("$ref") && (slot.description.is_some() || default.is_some()) {
            // No dialect takes a keyword beside a reference.
            schema = keywords([("anyOf", json!([schema]))]);
        }
        self.unions +=
            usize::from(schema.contains_key("anyOf") || schema.get("type").is_some_and(Value::is_array));
        for words in slot.description.as_deref().into_iter().chain(notes.as_ref().and_then(Value::as_str)) {
            describe(&mut schema, words);
        }
        match default {
            Some(default) if self.dialect.keeps(self.is_strict, "default", default) => {
                schema.insert("default".to_owned(), default.clone());
            }
            Some(default) => describe(&mut schema, &note("default", default)),
            None => {}
        }
        schema.into()
    }

    fn shape(&mut self, id: ShapeId, depth: usize) -> Keywords {
        let Some(Shape { path, body }) = self.shapes.get(id) else { return Keywords::new() };
        let plain = match body {
            Body::Plain(plain) => plain,
            Body::Union(branches) => {
                return keywords([(
                    "anyOf",
                    branches.iter().map(|slot| self.slot(slot, false, depth)).collect(),
                )]);
            }
        };
        let mut schema = match &*plain.types {
            [] => Keywords::new(),
            [only] => keywords([("type", json!(only))]),
            several => keywords([("type", json!(several))]),
        };
        for (keyword, value) in &plain.keywords {
            let is_repeated = plain.keywords.iter().filter(|(other, _)| other == keyword).count() > 1;
            // These mean nothing, or something else, beside another subschema's.
            let is_bound =
                matches!(*keyword, "if" | "then" | "else" | "minContains" | "maxContains" | "contains");
            let is_out_of_place =
                is_repeated || is_bound || (depth == 0 && NOT_AT_THE_ROOT.contains(keyword));
            if self.dialect.keeps(self.is_strict, keyword, value) && !is_out_of_place {
                self.count_values(keyword, value);
                schema.insert((*keyword).to_owned(), value.clone());
                continue;
            }
            describe(&mut schema, &note(keyword, value));
            if *keyword != "examples" {
                self.lose(path, &format!("`{keyword}` is in the description"));
            }
        }
        if plain.is("object") {
            self.members(&mut schema, id, plain, path, depth);
        }
        if plain.is("array") {
            self.items(&mut schema, plain, depth);
        }
        schema
    }

    fn members(&mut self, schema: &mut Keywords, id: ShapeId, plain: &Plain, path: &str, depth: usize) {
        let requires_all = self.is_strict && self.dialect == Dialect::OpenAi;
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for property @ Property { name, slot, is_required, takes_null } in &plain.properties {
            let shown = self.dialect.property_name(name);
            let mut printed = self.slot(slot, requires_all && !is_required && !takes_null, depth);
            let path = || [path, name].join(".").trim_start_matches('.').to_owned();
            if shown != **name {
                self.rewrites.names = true;
                self.lose(&path(), &format!("it is shown as `{shown}`"));
                printed
                    .as_object_mut()
                    .into_iter()
                    .for_each(|printed| describe(printed, &format!("Stands for `{name}`.")));
            }
            if self.is_required_cycle(id, property) {
                self.lose(&path(), "that it is required is in the description, since it is recursive");
                printed = json!({"anyOf": [printed], "description": "Required."});
            } else if *is_required || requires_all {
                required.push(shown.to_string());
            }
            self.rewrites.nulls |= requires_all && !is_required;
            self.optional += usize::from(!is_required);
            self.size.properties += 1;
            self.size.characters += shown.len();
            properties.insert(shown.into_owned(), printed);
        }
        let is_closed = matches!(plain.others, Others::None);
        if !properties.is_empty() || is_closed || depth == 0 {
            schema.insert("properties".to_owned(), properties.into());
        }
        if !required.is_empty() || requires_all {
            schema.insert("required".to_owned(), required.into());
        }
        let others = match &plain.others {
            Others::None => false.into(),
            Others::Like(slot) => self.slot(slot, false, depth),
            Others::Any if plain.types.is_empty() && plain.properties.is_empty() => return,
            Others::Any => true.into(),
        };
        schema.insert("additionalProperties".to_owned(), others);
    }

    /// Gemini takes a cycle only if it passes through an optional property.
    fn is_required_cycle(&self, owner: ShapeId, property: &Property) -> bool {
        self.dialect == Dialect::Gemini
            && self.is_recursive
            && property.is_required
            && self.shapes.reachable(property.slot.shape).contains(&owner)
    }

    fn items(&mut self, schema: &mut Keywords, plain: &Plain, depth: usize) {
        if !plain.prefix_items.is_empty() {
            let prefix = plain.prefix_items.iter().map(|slot| self.slot(slot, false, depth)).collect();
            schema.insert("prefixItems".to_owned(), prefix);
        }
        match &plain.items {
            Some(slot) => _ = schema.insert("items".to_owned(), self.slot(slot, false, depth)),
            // OpenAI refuses an array that has none.
            None if !plain.types.is_empty() => _ = schema.insert("items".to_owned(), json!({})),
            None => {}
        }
    }

    fn count_values(&mut self, keyword: &str, value: &Value) {
        let Some(values) = value.as_array().filter(|_| keyword == "enum") else { return };
        let characters = values.iter().filter_map(Value::as_str).map(str::len).sum();
        self.size.enum_values += values.len();
        self.size.characters += characters;
        if values.len() > 250 {
            self.size.longest_enum = self.size.longest_enum.max(characters);
        }
    }
}

fn keywords<const N: usize>(pairs: [(&str, Value); N]) -> Keywords {
    pairs.into_iter().map(|(keyword, value)| (keyword.to_owned(), value)).collect()
}

fn definition_name(position: usize) -> String {
    format!("shape{}", position + 1)
}

fn nullable(mut schema: Keywords) -> Keywords {
    let (nothing, is_listed) = (json!({"type": "null"}), schema.contains_key("enum"));
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.push(nothing);
        return schema;
    }
    match schema.get_mut("type").filter(|_| !is_listed) {
        Some(Value::Array(kinds)) if kinds.contains(&"null".into()) => {}
        Some(Value::Array(kinds)) => kinds.push("null".into()),
        Some(kind) if *kind != "null" => *kind = json!([kind, "null"]),
        _ => return keywords([("anyOf", json!([schema, nothing]))]),
    }
    schema
}

fn note(keyword: &str, value: &Value) -> String {
    format!("({keyword}: {})", crate::clipped(&value.to_string(), MAX_NOTE))
}

fn describe(schema: &mut Keywords, words: &str) {
    let before = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let text = [before.trim_end(), words].join(" ").trim_start().to_owned();
    schema.insert("description".to_owned(), text.into());
}
