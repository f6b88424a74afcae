//! The words of a problem. Each says what to send, and none repeats a value that was sent.

use std::borrow::Cow;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::types::JsonType;
use serde_json::Value;
use stipule_json::Json;

use crate::graph::{Graph, NodeId};
use crate::instance::type_of;
use crate::nearest_branch::literals;
use crate::{Problem, did_you_mean};

/// How many names or values a problem lists before it says how many more there are.
const MAX_LISTED: usize = 12;

/// `text`, cut to `limit` characters with an ellipsis if it is longer.
pub fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start}…").into(),
        None => text.into(),
    }
}

fn listing(items: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = items.iter().take(MAX_LISTED).map(|item| clipped(item.as_ref(), 60)).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub(crate) fn unknown_name(field: String, name: &str, known: &[&str], object: &Json<'_>) -> Problem {
    let unused: Vec<&str> = known.iter().copied().filter(|known| object.get(known).is_none()).collect();
    let meant = did_you_mean(name, unused.iter().copied());
    let hint = match (meant, known) {
        (Some(_), _) => None,
        (None, []) => Some("none are taken here".to_owned()),
        (None, known) => Some(format!("the known names are {}", listing(known))),
    };
    Problem { did_you_mean: meant.map(str::to_owned), hint, ..Problem::at(field, Problem::UNKNOWN) }
}

pub(crate) fn not_listed(field: String, allowed: &[&Value], sent: &Json<'_>) -> Problem {
    let meant =
        sent.as_str().and_then(|sent| did_you_mean(sent, allowed.iter().filter_map(|value| value.as_str())));
    Problem {
        did_you_mean: meant.map(str::to_owned),
        ..Problem::at(field, format!("must be {}", one_of(allowed)))
    }
}

fn one_of(allowed: &[&Value]) -> String {
    let allowed: indexmap::IndexSet<String> = allowed.iter().map(ToString::to_string).collect();
    let listed = listing(&allowed.iter().collect::<Vec<_>>());
    if allowed.len() == 1 { listed } else { format!("one of {listed}") }
}

fn a(kind: JsonType) -> &'static str {
    match kind {
        JsonType::Array => "an array",
        JsonType::Boolean => "a boolean",
        JsonType::Integer => "an integer",
        JsonType::Null => "null",
        JsonType::Number => "a number",
        JsonType::Object => "an object",
        JsonType::String => "a string",
    }
}

/// What a subschema takes, such as "a string or null", unless it takes anything.
pub(crate) fn expectation(graph: &Graph, id: NodeId) -> Option<String> {
    if let Some(allowed) = literals(graph, id) {
        return Some(one_of(&allowed));
    }
    let says = |name: &str| {
        let mut written = graph.in_place(id).into_iter().filter_map(|id| graph.source(id).get("type"));
        written.any(|kind| {
            kind == name || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == name))
        })
    };
    let number = if says("integer") && !says("number") { JsonType::Integer } else { JsonType::Number };
    let kinds = [
        JsonType::String,
        JsonType::Number,
        JsonType::Boolean,
        JsonType::Array,
        JsonType::Object,
        JsonType::Null,
    ];
    let taken: Vec<_> = kinds
        .into_iter()
        .filter(|&kind| graph.admits(id, kind))
        .map(|kind| a(if kind == JsonType::Number { number } else { kind }))
        .collect();
    (1..kinds.len()).contains(&taken.len()).then(|| taken.join(" or "))
}

pub(crate) fn wrong_type(graph: &Graph, id: NodeId, value: &Json<'_>) -> String {
    let Some(expected) = expectation(graph, id) else { return "is not allowed; leave it out".to_owned() };
    let holds_one = |text| Json::parse(text).is_ok_and(|inner| graph.admits(id, type_of(&inner)));
    match value {
        Json::String(text) if holds_one(text) => {
            format!("must be {expected}, not a string that holds one; drop the quotes")
        }
        Json::Null => format!("must be {expected}, not null; if it is optional, leave it out"),
        Json::Number(_) if graph.admits(id, JsonType::Number) => {
            format!("must be {expected}, with no fraction")
        }
        _ => format!("must be {expected}, not {}", a(type_of(value))),
    }
}

pub(crate) fn broken_keyword(kind: &Kind, value: &Json<'_>) -> String {
    let length = || value.as_str().map_or(0, |text| text.chars().count());
    match kind {
        Kind::Minimum { limit } => format!("must be at least {limit}"),
        Kind::Maximum { limit } => format!("must be at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("must be more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("must be less than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("must be a multiple of {multiple_of}"),
        Kind::MinLength { limit: 1 } | Kind::MinItems { limit: 1 } | Kind::MinProperties { limit: 1 } => {
            "must not be empty".to_owned()
        }
        Kind::MinLength { limit } => format!("must have at least {limit} characters, not {}", length()),
        Kind::MaxLength { limit } => format!("must have at most {limit} characters, not {}", length()),
        Kind::MinItems { limit } => format!("must have at least {limit} items, not {}", value.items().len()),
        Kind::MaxItems { limit } => format!("must have at most {limit} items, not {}", value.items().len()),
        Kind::MinProperties { limit } => format!("must have at least {limit} members"),
        Kind::MaxProperties { limit } => format!("must have at most {limit} members"),
        Kind::UniqueItems => "must not repeat an item".to_owned(),
        Kind::Pattern { pattern } => unmatched_pattern(pattern),
        Kind::Custom { message, .. } => message.clone(),
        Kind::Format { format } => format!("must be {}", format_in_words(format)),
        Kind::ContentEncoding { content_encoding } => format!("must be encoded as {content_encoding}"),
        Kind::ContentMediaType { content_media_type } => format!("must hold {content_media_type}"),
        Kind::Enum { options } => {
            format!("must be {}", one_of(&options.as_array().into_iter().flatten().collect::<Vec<_>>()))
        }
        other => format!("breaks the schema's `{}` rule", other.keyword()),
    }
}

fn format_in_words(format: &str) -> Cow<'_, str> {
    Cow::Borrowed(match format {
        "date" => "a real date, as YYYY-MM-DD",
        "date-time" => "a real date and time with its zone, as YYYY-MM-DDThh:mm:ssZ",
        "time" => "a time with its zone, as hh:mm:ssZ",
        "duration" => "an ISO 8601 duration, such as PT90M",
        "email" => "an email address",
        "uri" => "an absolute URL, with its scheme",
        "uuid" => "a UUID: 32 hex digits, with or without dashes",
        other => return format!("a valid {other}").into(),
    })
}

/// For the rare keywords whose failure no single field explains: quote the rule.
pub(crate) fn broken_rule(schema: &Value) -> String {
    let rules = [
        "not",
        "contains",
        "minContains",
        "maxContains",
        "propertyNames",
        "unevaluatedProperties",
        "unevaluatedItems",
    ];
    let quoted: Value =
        rules.into_iter().filter_map(|rule| Some((rule, schema.get(rule)?.clone()))).collect();
    format!("must satisfy the schema's rule {}", clipped(&quoted.to_string(), 200))
}

pub(crate) fn several_forms(graph: &Graph, matched: &[NodeId]) -> String {
    let required = |&id: &NodeId| {
        let names: Vec<&str> =
            graph.in_place(id).into_iter().flat_map(|id| &graph[id].required).map(String::as_str).collect();
        (!names.is_empty()).then(|| names.join("+"))
    };
    match matched.iter().map(required).collect::<Option<Vec<_>>>() {
        Some(forms) => format!("must have only one of {}", listing(&forms)),
        None => format!("fits {} of the schema's forms, and must fit exactly one", matched.len()),
    }
}

pub(crate) fn unmatched_pattern(pattern: &str) -> String {
    format!("must match the pattern {}", clipped(pattern, 120))
}
