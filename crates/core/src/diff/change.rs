//! One difference between two versions of a tool.

use serde::Serialize;
use serde_json::{Value, json};
use stipule_json::pointer;
use stipule_schema::Narrowing;

use super::Words;
use crate::time::DAY;
use crate::{Definition, Time};

/// How long a suggested alias lasts.
const ALIAS_DAYS: u32 = 90;

/// How much a change matters, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Something that worked is shown not to.
    Breaking,
    /// There is neither a proof nor a witness.
    Undecided,
    /// The same calls pass, but a model, a client or the server may act differently.
    Wording,
    /// Everything that worked is proved to work still.
    Compatible,
}

impl Severity {
    /// Every severity, the gravest first.
    pub const ALL: [Self; 4] = [Self::Breaking, Self::Undecided, Self::Wording, Self::Compatible];

    /// Whether it should stop a release.
    pub fn fails(self) -> bool {
        self <= Self::Undecided
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Breaking => "breaking",
            Self::Undecided => "undecided",
            Self::Wording => "wording",
            Self::Compatible => "compatible",
        }
    }
}

/// What changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A tool is gone.
    ToolRemoved,
    /// A tool is gone, and a new one is much like it.
    ToolRenamed,
    /// There is a new tool.
    ToolAdded,
    /// The gate cannot serve the new definition.
    ToolUnusable,
    /// An argument, or a name inside one, is refused now.
    ArgumentRemoved,
    /// The same, and a new one beside it is much like it.
    ArgumentRenamed,
    /// There is a new argument, or a new name inside one.
    ArgumentAdded,
    /// A name that could be left out must be given.
    ArgumentRequired,
    /// Fewer values are taken somewhere.
    InputNarrowed,
    /// The input schema differs, and takes all that it did.
    InputChanged,
    /// Leaving an argument out means something else.
    DefaultChanged,
    /// A null that was valid is not, and passes only because the gate drops it.
    NullDropped,
    /// Results may be what the old output schema ruled out.
    OutputWidened,
    /// The output schema differs, and promises all that it did.
    OutputChanged,
    /// Results have a schema now.
    OutputSchemaAdded,
    /// Results have no schema any more.
    OutputSchemaRemoved,
    /// A hint admits to more risk than it did.
    AnnotationLessSafe,
    /// Any other change to the annotations.
    AnnotationChanged,
    /// A description was reworded.
    DescriptionChanged,
    /// The tool's title was reworded.
    TitleChanged,
    /// A server's instructions were reworded, added or removed.
    InstructionsChanged,
    /// Another field of the definition differs, such as `icons`.
    MetadataChanged,
}

/// One difference between two versions of a tool.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The tool, by its old name if it has one. Empty for a change to a server's instructions.
    pub tool: String,
    /// What changed.
    pub kind: Kind,
    /// How much it matters.
    pub severity: Severity,
    /// A JSON Pointer into the arguments or the result, with `*` for any item or undeclared name.
    pub path: Option<String>,
    /// Arguments that passed and now fail, or a result that was ruled out and now is not.
    pub witness: Option<Value>,
    /// The change in words.
    pub message: String,
    /// The new name of a renamed tool or argument.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<String>,
    /// Reworded text, as a word diff.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<Words>,
}

impl Change {
    pub(super) fn new(tool: &Definition, kind: Kind, severity: Severity, message: impl Into<String>) -> Self {
        let (tool, message) = (tool.name().to_owned(), message.into());
        Self { tool, kind, severity, path: None, witness: None, message, renamed_to: None, words: Vec::new() }
    }

    /// What the change is to, as a heading.
    pub fn subject(&self) -> &str {
        if self.kind == Kind::InstructionsChanged { "instructions" } else { &self.tool }
    }

    pub(super) fn at(self, path: &str) -> Self {
        Self { path: Some(path.to_owned()), ..self }
    }

    /// `refuser` is the schema that may refuse what the other takes.
    pub(super) fn narrowed(tool: &Definition, kind: Kind, refuser: &str, narrowing: Narrowing) -> Self {
        let Narrowing { path, cause, witness } = narrowing;
        let (severity, doubt) = match witness {
            Some(_) => (Severity::Breaking, ""),
            None => (Severity::Undecided, "; no value was found that shows it, and no proof that none does"),
        };
        Self { witness, ..Self::new(tool, kind, severity, format!("{refuser} {cause}{doubt}")).at(&path) }
    }

    /// The contract entry that keeps a renamed tool or top-level argument working for a while.
    /// `tool` is the tool's new name in the contract, and `prefix` that of its server.
    pub fn alias_entry(&self, tool: &str, prefix: &str, now: Time) -> Option<String> {
        let until = (now + DAY * ALIAS_DAYS).utc().date_naive();
        let was = |old: &str| format!("was: {{name: {}, until: {until}}}", yaml_text(old));
        let body =
            match (self.kind, &*pointer::steps(self.path.as_deref().unwrap_or_default()).collect::<Vec<_>>())
            {
                (Kind::ToolRenamed, _) => was(&format!("{prefix}{}", self.tool)),
                (Kind::ArgumentRenamed, [old]) => {
                    format!("args:\n      {}:\n        {}", yaml_text(self.renamed_to.as_ref()?), was(old))
                }
                _ => return None,
            };
        Some(format!("tools:\n  {}:\n    {body}", yaml_text(&format!("{prefix}{tool}"))))
    }

    /// For a break that no alias mends, the name to publish the new definition under.
    pub fn next_version(&self) -> Option<String> {
        let is_gone = matches!(self.kind, Kind::ToolRemoved | Kind::ToolRenamed);
        let versioned =
            self.tool.rsplit_once("_v").and_then(|(stem, number)| Some((stem, number.parse::<u32>().ok()?)));
        let (stem, version) = versioned.unwrap_or((&self.tool, 1));
        (self.severity == Severity::Breaking && !is_gone)
            .then(|| format!("{stem}_v{}", u64::from(version) + 1))
    }
}

/// A name as YAML reads it back: quoted unless it is plainly a word.
fn yaml_text(name: &str) -> String {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
        && !["true", "false", "null"].contains(&name.to_ascii_lowercase().as_str());
    if is_word { name.to_owned() } else { json!(name).to_string() }
}
