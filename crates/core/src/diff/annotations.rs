//! Hints, from which clients decide what to ask a person and the gate what may be repeated.

use super::{Change, Kind, Severity};
use crate::Definition;

/// Each hint, and the value of it that promises safety. MCP assumes the other one.
const HINTS: [(&str, bool); 4] =
    [("readOnlyHint", true), ("destructiveHint", false), ("idempotentHint", true), ("openWorldHint", false)];

pub(super) fn changes(old: &Definition, new: &Definition) -> Vec<Change> {
    let is_safe = |tool: &Definition, hint: &str, safe: bool| {
        // What only reads destroys nothing and can be repeated, whatever else it says.
        tool.hint(hint) == Some(safe) || (hint != "openWorldHint" && tool.hint("readOnlyHint") == Some(true))
    };
    let shown =
        |tool: &Definition, hint| tool.hint(hint).map_or("unset".to_owned(), |value| value.to_string());
    let change = |(hint, safe)| {
        let message = format!("`{hint}` was {} and is {} now", shown(old, hint), shown(new, hint));
        if is_safe(old, hint, safe) && !is_safe(new, hint, safe) {
            Change::new(old, Kind::AnnotationLessSafe, Severity::Wording, message + ", which is less safe")
        } else {
            Change::new(old, Kind::AnnotationChanged, Severity::Compatible, message)
        }
    };
    let mut changes: Vec<_> =
        HINTS.into_iter().filter(|(hint, _)| old.hint(hint) != new.hint(hint)).map(change).collect();
    if changes.is_empty() && old.0.get("annotations") != new.0.get("annotations") {
        changes.push(Change::new(
            old,
            Kind::AnnotationChanged,
            Severity::Compatible,
            "the annotations changed",
        ));
    }
    changes
}
