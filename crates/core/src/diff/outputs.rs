//! Results: the old schema must take all that the new one allows.

use stipule_schema::{Schema, Strictness};

use super::{Change, Kind, Severity, fields};
use crate::Definition;

pub(super) fn changes(old: &Definition, new: &Definition) -> Vec<Change> {
    if old.output_schema() == new.output_schema() {
        return Vec::new();
    }
    let compile =
        |tool: &Definition| Some(Schema::compile(tool.output_schema()?.clone(), Strictness::AsWritten));
    let only = |kind, severity, message: &str| vec![Change::new(old, kind, severity, message)];
    match (compile(old), compile(new)) {
        (Some(Ok(before)), Some(Ok(after))) => between(old, &before, &after),
        (Some(Err(_)), _) => {
            only(Kind::OutputChanged, Severity::Compatible, "the old output schema could not be used")
        }
        (_, Some(Err(error))) => only(
            Kind::ToolUnusable,
            Severity::Breaking,
            &format!("its `outputSchema` cannot be used: {error}"),
        ),
        (None, _) => only(Kind::OutputSchemaAdded, Severity::Compatible, "results have a schema now"),
        (_, None) => {
            only(Kind::OutputSchemaRemoved, Severity::Breaking, "structured results are no longer promised")
        }
    }
}

fn between(tool: &Definition, old: &Schema, new: &Schema) -> Vec<Change> {
    let widened =
        |narrowing| Change::narrowed(tool, Kind::OutputWidened, "in results, the old schema", narrowing);
    let mut changes: Vec<_> = new.narrowings(old).into_iter().map(widened).collect();
    if changes.is_empty() {
        let message = "the output schema promises all that it did";
        changes.push(Change::new(tool, Kind::OutputChanged, Severity::Compatible, message));
    }
    changes.extend(fields::descriptions(tool, "in results, its description", &old.outline(), &new.outline()));
    changes
}
