//! One call of one feature, at a usual size and at ten times that or more. Every interface is given the same ones.

use serde::Serialize;
use serde_json::{Value, json};

use crate::backend::{END, four_arguments, source_text};

/// The tool that is timed, and the one that is called once beforehand.
pub const TOOL: &str = "work";
pub const PRIMER: &str = "primer";

#[derive(Clone, Serialize)]
pub struct Workload {
    pub name: String,
    pub definitions: Vec<Value>,
    /// The contract's `tools`.
    pub contract: Value,
    pub arguments: Value,
    /// What both tools return.
    pub value: Value,
    pub is_refused: bool,
    /// How many rows a call leaves in the store.
    pub rows_stored: usize,
}

impl Workload {
    fn new(name: impl Into<String>) -> Self {
        let definitions =
            [TOOL, PRIMER].map(|name| json!({"name": name, "inputSchema": four_arguments()})).into();
        let arguments = json!({"id": 7, "query": "late deliveries", "limit": 25, "order": "newest"});
        Self {
            name: name.into(),
            definitions,
            contract: json!({}),
            arguments,
            value: source_text(230).into(),
            is_refused: false,
            rows_stored: 0,
        }
    }

    fn with(mut self, key: &str, schema: Value) -> Self {
        self.definitions
            .first_mut()
            .and_then(Value::as_object_mut)
            .map(|tool| tool.insert(key.to_owned(), schema));
        self
    }

    /// The result as MCP carries it.
    pub fn result(&self) -> Value {
        match &self.value {
            Value::String(text) => json!({"content": [{"type": "text", "text": text}]}),
            value => {
                json!({"content": [{"type": "text", "text": value.to_string()}], "structuredContent": value})
            }
        }
    }
}

/// From a name and a size.
type Maker = fn(String, usize) -> Workload;

/// Their names, and how to make each, since some are large.
pub fn all() -> Vec<(String, impl Fn() -> Workload)> {
    let makers: [(&str, &[usize], Maker); 8] = [
        ("small call, # tools", &[10, 1_000], tools),
        ("refusal, # tools", &[10, 1_000], refusal),
        ("arguments of # KB", &[500, 5_000], arguments),
        ("result of # KB", &[500, 5_000], result),
        ("unions # deep", &[3, 30], unions),
        ("output schema, # rows", &[100, 1_000], output_schema),
        ("establishes # facts", &[100, 1_000], facts),
        ("from: results, # rows seen", &[100, 1_000], provenance),
    ];
    let sized = makers.into_iter().flat_map(|(name, sizes, make)| {
        sizes.iter().map(move |&size| (name.replace('#', &size.to_string()), size, make))
    });
    sized.map(|(name, size, make)| (name.clone(), move || make(name.clone(), size))).collect()
}

fn tools(name: String, count: usize) -> Workload {
    let mut workload = Workload::new(name);
    let others = (2..count).map(|n| json!({"name": format!("tool_{n}"), "inputSchema": four_arguments()}));
    workload.definitions.extend(others);
    workload
}

fn refusal(name: String, count: usize) -> Workload {
    Workload {
        arguments: json!({"id": 7, "query": "late", "limt": 25}),
        is_refused: true,
        ..tools(name, count)
    }
}

/// Half in one string, and half in many small objects.
fn arguments(name: String, kilobytes: usize) -> Workload {
    let edit = json!({"type": "object", "required": ["line", "text"], "properties": {"line": {"type": "integer"}, "text": {"type": "string"}}});
    let schema = json!({"type": "object", "properties": {"file": {"type": "string"}, "edits": {"type": "array", "items": edit}}});
    let edits: Value =
        (0..kilobytes * 5).map(|line| json!({"line": line, "text": source_text(60)})).collect();
    let arguments = json!({"file": source_text(kilobytes * 480), "edits": edits});
    Workload { arguments, ..Workload::new(name).with("inputSchema", schema) }
}

fn result(name: String, kilobytes: usize) -> Workload {
    Workload { value: source_text(kilobytes * 1_000).into(), ..Workload::new(name) }
}

/// A filter in which each node is one of eight kinds, and the last of them holds another.
fn unions(name: String, depth: usize) -> Workload {
    let kind = |op: &str, operand: Value| json!({"type": "object", "required": ["op", "of"], "properties": {"op": {"const": op}, "of": operand}});
    let leaves = ["eq", "ne", "lt", "gt", "in", "like"].map(|op| kind(op, json!({"type": "string"})));
    let nodes =
        ["any", "all"].map(|op| kind(op, json!({"type": "array", "items": {"$ref": "#/$defs/filter"}})));
    let filter = json!({"anyOf": leaves.into_iter().chain(nodes).collect::<Value>()});
    let schema = json!({"type": "object", "properties": {"where": {"$ref": "#/$defs/filter"}}, "$defs": {"filter": filter}});
    let leaf = || json!({"op": "like", "of": "late%"});
    let nested = (0..depth).fold(leaf(), |inner, _| json!({"op": "all", "of": [leaf(), inner]}));
    Workload { arguments: json!({"where": nested}), ..Workload::new(name).with("inputSchema", schema) }
}

fn rows(name: String, count: usize) -> Workload {
    let rows: Value =
        (0..count).map(|n| json!({"id": format!("ord-{n}"), "total": 99.5, "status": "paid"})).collect();
    Workload { value: json!({"rows": rows, "note": END}), ..Workload::new(name) }
}

fn output_schema(name: String, count: usize) -> Workload {
    let row = json!({"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}, "total": {"type": "number"}, "status": {"enum": ["paid", "open"]}}});
    rows(name, count).with(
        "outputSchema",
        json!({"type": "object", "properties": {"rows": {"type": "array", "items": row}}}),
    )
}

fn facts(name: String, count: usize) -> Workload {
    let contract = json!({TOOL: {"effect": "read", "establishes": {"order": {"each": "result.rows", "key": "item.id"}}}});
    Workload { contract, rows_stored: count, ..rows(name, count) }
}

fn provenance(name: String, count: usize) -> Workload {
    let contract = json!({TOOL: {"effect": "read", "args": {"query": {"from": "results"}}}});
    Workload { contract, arguments: json!({"id": 7, "query": "ord-42"}), rows_stored: 1, ..rows(name, count) }
}
