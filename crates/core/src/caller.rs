use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Who is calling, as established by whoever runs the gate. Expressions see it as `caller`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Caller {
    /// Facts, results and approvals belong to this id.
    pub id: String,
    /// What its credential allows.
    pub scopes: Vec<String>,
    /// Anything else that its credential says.
    pub claims: Map<String, Value>,
}

impl Caller {
    /// A caller with no scopes or claims.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), scopes: Vec::new(), claims: Map::new() }
    }
}

/// The caller when nobody is authenticated.
impl Default for Caller {
    fn default() -> Self {
        Self::new("local")
    }
}

/// Names a task among its caller's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskId {
    /// One conversation, which the client or the controller has named.
    Named(String),
    /// Whatever comes over one process or endpoint with no name.
    Shared(String),
}

/// What the name of a task starts with if Stipule chose it.
const FRESH: &str = "task_";

impl TaskId {
    /// A name that cannot be guessed.
    pub fn fresh(randomness: u128) -> Self {
        Self::Named(format!("{FRESH}{randomness:032x}"))
    }

    /// Whether it has the form of a [`fresh`](Self::fresh) one.
    pub fn is_fresh(&self) -> bool {
        self.name().and_then(|name| name.strip_prefix(FRESH)).is_some_and(|digits| digits.len() == 32)
    }
    /// The name of a named task.
    pub fn name(&self) -> Option<&str> {
        if let Self::Named(name) = self { Some(name) } else { None }
    }

    /// The task with this [`label`](Self::label).
    pub fn from_label(label: &str) -> Self {
        match label.strip_prefix("~shared:") {
            Some(origin) => Self::Shared(origin.to_owned()),
            None => Self::Named(label.strip_prefix('~').unwrap_or(label).to_owned()),
        }
    }

    /// Text that differs for any two tasks of one caller.
    pub fn label(&self) -> String {
        match self {
            Self::Named(name) if name.starts_with('~') => format!("~{name}"),
            Self::Named(name) => name.clone(),
            Self::Shared(origin) => format!("~shared:{origin}"),
        }
    }
}
