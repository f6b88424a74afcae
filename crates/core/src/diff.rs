//! What changed between two lists of tools, and whom it can hurt.

mod annotations;
mod change;
mod fields;
mod inputs;
mod interface;
mod outputs;
mod renames;
mod words;

use foldhash::{HashMap, HashSet};

pub use self::change::{Change, Kind, Severity};
pub(crate) use self::fields::lapsed_defaults;
pub use self::interface::interfaces;
pub use self::words::Words;
use crate::Definition;

/// Every change from `old` to `new`: those to the old tools in their order, then the added tools.
pub fn changes(old: &[Definition], new: &[Definition]) -> Vec<Change> {
    let old_names: HashSet<&str> = old.iter().map(Definition::name).collect();
    let by_name: HashMap<&str, &Definition> = new.iter().rev().map(|tool| (tool.name(), tool)).collect();
    let removed: Vec<_> = old.iter().filter(|tool| !by_name.contains_key(tool.name())).collect();
    let added: Vec<_> = new.iter().filter(|tool| !old_names.contains(tool.name())).collect();
    let successors = renames::of_tools(&removed, &added);

    let mut changes = Vec::new();
    for tool in old {
        match (by_name.get(tool.name()), successors.get(tool.name())) {
            (Some(kept), _) => changes.extend(of_tool(tool, kept)),
            (None, Some(successor)) => {
                let message = format!("the tool is gone, and seems to be `{}` now", successor.name());
                let renamed = Change::new(tool, Kind::ToolRenamed, Severity::Breaking, message);
                changes.push(Change { renamed_to: Some(successor.name().to_owned()), ..renamed });
                changes.extend(of_tool(tool, successor));
            }
            (None, None) => {
                changes.push(Change::new(tool, Kind::ToolRemoved, Severity::Breaking, "the tool is gone"))
            }
        }
    }
    let renamed: HashSet<&str> = successors.values().map(|tool| tool.name()).collect();
    let fresh = added.into_iter().filter(|tool| !renamed.contains(tool.name()));
    changes.extend(fresh.map(|tool| Change::new(tool, Kind::ToolAdded, Severity::Compatible, "a new tool")));
    changes
}

/// The change to a server's `instructions`, if there is one. It belongs to no tool.
pub fn of_instructions(old: &str, new: &str) -> Option<Change> {
    words::change(
        &Definition::unspecified(""),
        Kind::InstructionsChanged,
        "the server's instructions",
        old,
        new,
    )
}

/// The ways in which a gate with `new` is shown to refuse arguments that `old` takes.
pub fn input_breaks(old: &Definition, new: &Definition) -> Vec<Change> {
    let mut changes = inputs::changes(old, new);
    changes.retain(|change| {
        change.severity == Severity::Breaking
            && !matches!(change.kind, Kind::NullDropped | Kind::DefaultChanged)
    });
    changes
}

/// The changes to one tool, the gravest first.
fn of_tool(old: &Definition, new: &Definition) -> Vec<Change> {
    if old == new {
        return Vec::new();
    }
    let mut changes = inputs::changes(old, new);
    changes.extend(outputs::changes(old, new));
    changes.extend(annotations::changes(old, new));
    for (key, kind) in [("description", Kind::DescriptionChanged), ("title", Kind::TitleChanged)] {
        let [before, after] =
            [old, new].map(|tool| tool.0.get(key).and_then(|text| text.as_str()).unwrap_or_default());
        changes.extend(words::change(old, kind, &format!("the {key}"), before, after));
    }
    let compared = ["name", "title", "description", "inputSchema", "outputSchema", "annotations"];
    let keys = old.0.keys().chain(new.0.keys().filter(|key| !old.0.contains_key(*key)));
    for key in keys.filter(|key| !compared.contains(&key.as_str()) && old.0.get(*key) != new.0.get(*key)) {
        changes.push(if key == "execution" && new.runs_only_as_task() && !old.runs_only_as_task() {
            let message = "it runs only as an MCP task now, and cannot be served";
            Change::new(old, Kind::ToolUnusable, Severity::Breaking, message)
        } else if key == "_meta" && old.is_for_model() && !new.is_for_model() {
            Change::new(old, Kind::ToolUnusable, Severity::Breaking, "it is only for an app's interface now")
        } else {
            Change::new(old, Kind::MetadataChanged, Severity::Compatible, format!("`{key}` changed"))
        });
    }
    changes.sort_by_key(|change| change.severity);
    changes
}
