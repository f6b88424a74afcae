//! Mends arguments from clients that cannot send them right.

use stipule_json::Json;

use crate::graph::Graph;
use crate::position::{self, Heads, Position, satisfied};
use crate::suggest::words;
use crate::unknown::Path;

/// A way to mend arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    /// Drop a null where the schema both advertises it as the default and forbids it. Always on.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    NullDefault,
    /// Drop a null that the schema forbids on an optional argument.
    NullOptional,
    /// Decode a string that holds JSON, where the schema forbids strings.
    JsonStrings,
    /// Drop a placeholder sent to a tool that takes no arguments.
    DummyArgument,
}

impl Repair {
    /// The repairs that are off unless asked for.
    pub const OPTIONAL: [Self; 3] = [Self::NullOptional, Self::JsonStrings, Self::DummyArgument];

    /// Its name in contract files, flags and the journal.
    pub fn name(self) -> &'static str {
        match self {
            Self::NullDefault => "null_default",
            Self::NullOptional => "null_optional",
            Self::JsonStrings => "json_strings",
            Self::DummyArgument => "dummy_argument",
        }
    }
}

/// One use of a repair.
#[derive(Clone, Debug, PartialEq)]
pub struct Repaired {
    /// Which repair.
    pub repair: Repair,
    /// A JSON Pointer to what it changed.
    pub field: String,
}

pub(crate) fn repair(graph: &Graph, enabled: &[Repair], arguments: &mut Json<'_>) -> Vec<Repaired> {
    let mut mender = Mender { graph, enabled, done: Vec::new() };
    mender.drop_placeholder(arguments);
    mender.visit(&position::root(), arguments, Path::Root);
    mender.done
}

struct Mender<'a> {
    graph: &'a Graph,
    enabled: &'a [Repair],
    done: Vec<Repaired>,
}

impl Mender<'_> {
    fn note(&mut self, repair: Repair, path: Path<'_>) {
        self.done.push(Repaired { repair, field: path.pointer() });
    }

    fn drop_placeholder(&mut self, arguments: &mut Json<'_>) {
        let position = Position::new(self.graph, &position::root(), arguments);
        if let [(name, value)] = arguments.members()
            && self.enabled.contains(&Repair::DummyArgument)
            && position.names().is_empty()
            && !position.invites_other_names()
            && is_placeholder(name, value)
        {
            self.note(Repair::DummyArgument, Path::Member(&Path::Root, name));
            *arguments = Json::Object(Vec::new());
        }
    }

    fn visit(&mut self, heads: &Heads, value: &mut Json<'_>, path: Path<'_>) {
        let graph = self.graph;
        if satisfied(heads, |id| graph.accepts(id, value)) {
            return;
        }
        if self.enabled.contains(&Repair::JsonStrings)
            && !satisfied(heads, |id| graph.admits(id, jsonschema::JsonType::String))
            && let Some(Ok(decoded)) = value.as_str().map(Json::parse)
            && satisfied(heads, |id| graph.admits(id, crate::instance::type_of(&decoded)))
        {
            *value = decoded.into_owned();
            self.note(Repair::JsonStrings, path);
        }
        let position = Position::new(graph, heads, value);
        match value {
            Json::Object(members) => members.retain_mut(|(name, member)| {
                let (heads, path) = (position.member(name), Path::Member(&path, name));
                let droppable = matches!(member, Json::Null) && !position.requires(name);
                let repair = droppable.then(|| self.repair_for_null(&heads)).flatten();
                match repair {
                    Some(repair) => self.note(repair, path),
                    None => self.visit(&heads, member, path),
                }
                repair.is_none()
            }),
            Json::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.visit(&position.item(index), item, Path::Item(&path, index));
                }
            }
            _ => {}
        }
    }

    fn repair_for_null(&self, heads: &Heads) -> Option<Repair> {
        let graph = self.graph;
        if satisfied(heads, |id| graph.accepts(id, &Json::Null)) {
            None
        } else if heads
            .iter()
            .any(|&(id, _)| graph.source(id).get("default").is_some_and(|value| value.is_null()))
        {
            Some(Repair::NullDefault)
        } else {
            self.enabled.contains(&Repair::NullOptional).then_some(Repair::NullOptional)
        }
    }
}

/// Whether a lone argument carries no intent. `dry_run: true` does, and must still be refused.
fn is_placeholder(name: &str, value: &Json<'_>) -> bool {
    let is_filler = |text: &str| {
        let words = words(text);
        words.is_empty()
            || words
                .iter()
                .any(|word| ["dummy", "placeholder", "random", "unused", "noop"].contains(&&**word))
    };
    is_filler(name)
        || name.starts_with('_')
        || matches!(value, Json::Null)
        || value.as_str().is_some_and(is_filler)
}
