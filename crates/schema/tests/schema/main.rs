//! Closing, explaining, comparing, repairing and translating, through the public interface.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test fails by panicking")]

mod closing;
mod comparing;
mod explaining;
mod generate;
mod repairing;
mod translating;

use serde_json::Value;
use stipule_json::Json;
use stipule_schema::{Schema, Strictness};

fn compile(document: Value) -> Schema {
    Schema::compile(document, Strictness::Closed).unwrap()
}

/// The pointers of the fields that are wrong.
fn wrong_fields(schema: &Schema, arguments: &Value) -> Vec<String> {
    let arguments = Json::from(arguments);
    let problems = schema.problems(&arguments);
    assert_eq!(problems.is_empty(), schema.accepts(&arguments));
    problems.into_iter().filter_map(|problem| problem.field).collect()
}
