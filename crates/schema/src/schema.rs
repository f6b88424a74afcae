use serde_json::Value;
use stipule_json::{Json, pointer};

use crate::backtracking::{self, TOO_SLOW};
use crate::graph::{Graph, NodeId, Pattern};
use crate::position::{self, Position};
use crate::problem::Problems;
use crate::validator::Dialect;
use crate::{MAX_PROBLEMS, Problem, Repair, Repaired, closing, explain, repair, unknown};

/// How many subschemas one schema may use.
pub const MAX_SUBSCHEMAS: usize = 20_000;

/// Why a schema cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SchemaError {
    /// It breaks the rules of JSON Schema, or refers to something outside itself.
    #[error("{reason}{}", if at.is_empty() { String::new() } else { format!(" (at {at})") })]
    Invalid {
        /// A JSON Pointer into the schema.
        at: String,
        /// What is wrong there.
        reason: String,
    },
    /// Its `$schema` names no known draft.
    #[error("the dialect {0} is not supported")]
    Dialect(String),
    /// It has more than [`MAX_SUBSCHEMAS`] subschemas.
    #[error("it has more than {MAX_SUBSCHEMAS} subschemas")]
    TooLarge,
    /// References lead to references without ever reaching into the value.
    #[error("its references loop, or chain more than {} deep", crate::graph::MAX_CHAIN)]
    EndlessReferences,
}

/// What is refused beyond what the schema itself refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// Nothing, and `format` only annotates. For results.
    AsWritten,
    /// Unknown names at any depth, and ill-formed formats. For arguments.
    Closed,
    /// As `Closed`, and unknown top-level names even if the schema says that it takes any.
    ClosedRoot,
}

/// A compiled JSON Schema.
pub struct Schema {
    pub(crate) graph: Graph,
    pub(crate) strictness: Strictness,
}

impl Schema {
    /// Compiles `document`. Nothing is ever fetched.
    pub fn compile(document: Value, strictness: Strictness) -> Result<Self, SchemaError> {
        let dialect = Dialect::of(&document, strictness != Strictness::AsWritten)?;
        let graph = Graph::new(document, dialect)?;
        let validator = dialect.compile(&graph.document)?;
        graph[NodeId::ROOT].validator.get_or_init(|| Some(validator));
        Ok(Self { graph, strictness })
    }

    /// The schema as it was given.
    pub fn document(&self) -> &Value {
        &self.graph.document
    }

    /// The schema to show a model: closed, and without defaults that it forbids itself.
    pub fn closed(&self) -> Value {
        closing::closed(&self.graph, self.strictness)
    }

    /// Whether `value` passes.
    pub fn accepts(&self, value: &Json<'_>) -> bool {
        let passes =
            || self.graph.accepts(NodeId::ROOT, value) && self.unknown_names(value, 1).found.is_empty();
        self.bounded(value, passes).unwrap_or(false)
    }

    /// What is wrong with `value`, up to [`MAX_PROBLEMS`] things. Empty exactly when it passes.
    pub fn problems(&self, value: &Json<'_>) -> Vec<Problem> {
        self.problems_up_to(value, MAX_PROBLEMS)
    }

    /// [`problems`](Self::problems), with another limit.
    pub fn problems_up_to(&self, value: &Json<'_>, limit: usize) -> Vec<Problem> {
        let found = self.bounded(value, || {
            let mut problems = self.unknown_names(value, limit);
            explain::explain(&self.graph, value, &mut problems);
            problems.found
        });
        let found = found.unwrap_or_else(|undecided| {
            vec![Problem::at(backtracking::place_of(&undecided, value).unwrap_or_default(), TOO_SLOW)]
        });
        found.into_iter().map(|problem| self.mask(problem)).collect()
    }

    /// Runs a check of `value` under one budget of backtracking, or gives the string that it could not decide.
    fn bounded<T>(&self, value: &Json<'_>, check: impl FnOnce() -> T) -> Result<T, String> {
        if !self.graph.dialect.backtracks {
            return Ok(check());
        }
        let (outcome, undecided) = backtracking::within_budget(|| {
            // The validator matches `patternProperties` by itself, so what that will cost is found out first.
            let patterns: Vec<&Pattern> = self
                .graph
                .ids()
                .flat_map(|id| &self.graph[id].patterns)
                .map(|(pattern, _)| pattern)
                .collect();
            if !patterns.is_empty() {
                match_names(&patterns, value);
            }
            (!backtracking::has_given_up()).then(check)
        });
        outcome.filter(|_| undecided.is_none()).ok_or_else(|| undecided.unwrap_or_default())
    }

    /// Fills in [`Problem::masked_field`]. A name that is refused as unknown is kept, since it is what the owner must learn.
    pub fn mask(&self, problem: Problem) -> Problem {
        let field = problem.field.as_deref().unwrap_or_default();
        let (path, kept) = field
            .rfind('/')
            .filter(|_| problem.reason == Problem::UNKNOWN)
            .map_or((field, ""), |last| field.split_at(last));
        Problem { masked_field: Some(self.masked(path) + kept).filter(|masked| masked != field), ..problem }
    }

    /// A JSON Pointer, with `*` for each step that is neither a name in the schema nor a small index.
    pub fn masked(&self, path: &str) -> String {
        let is_plain = |step: &str| {
            step.parse::<u8>().is_ok()
                || self.graph.ids().any(|id| self.graph[id].names().any(|name| name == step))
        };
        pointer::steps(path).fold(String::new(), |masked, step| {
            pointer::child(&masked, if is_plain(&step) { &step } else { "*" })
        })
    }

    fn unknown_names(&self, value: &Json<'_>, limit: usize) -> Problems {
        let mut problems = Problems::up_to(limit);
        if self.strictness != Strictness::AsWritten {
            unknown::find(&self.graph, self.strictness, value, &mut problems);
        }
        problems
    }

    /// Applies [`Repair::NullDefault`] and the `enabled` repairs, and says where.
    pub fn repair(&self, arguments: &mut Json<'_>, enabled: &[Repair]) -> Vec<Repaired> {
        if !self.is_decidable(arguments) {
            return Vec::new();
        }
        backtracking::within_budget(|| repair::repair(&self.graph, enabled, arguments)).0
    }

    /// Whether `value` can be judged within the budget of backtracking.
    fn is_decidable(&self, value: &Json<'_>) -> bool {
        !self.graph.dialect.backtracks
            || self.bounded(value, || self.graph.accepts(NodeId::ROOT, value)).is_ok()
    }

    /// The top-level names that the schema declares.
    pub fn names(&self) -> Vec<&str> {
        self.root().names()
    }

    /// The subschema of a top-level name, where it is first declared.
    pub fn argument(&self, name: &str) -> Option<&Value> {
        let graph = &self.graph;
        graph
            .in_place(NodeId::ROOT)
            .into_iter()
            .find_map(|id| graph[id].properties.get(name))
            .map(|&id| graph.source(id))
    }

    /// Whether the schema takes top-level names that it does not declare.
    pub fn takes_any_name(&self) -> bool {
        let invites = |id: NodeId| matches!(self.graph[id].other_names, crate::graph::OtherNames::Allowed(_));
        self.strictness != Strictness::ClosedRoot
            && self.graph.in_place(NodeId::ROOT).into_iter().any(invites)
    }

    fn root(&self) -> Position<'_> {
        Position::new(&self.graph, &position::root(), &Json::Object(Vec::new()))
    }

    /// Adds the default of each absent member, at any depth, where the schema allows that default.
    pub fn fill_defaults(&self, value: &mut Json<'_>) {
        backtracking::within_budget(|| crate::defaults::fill(&self.graph, &position::root(), value));
    }

    /// Whether any member, at any depth, has a default.
    pub fn has_defaults(&self) -> bool {
        self.graph.has_defaults
    }

    /// Removes each member that has a default, at any depth, unless `keep` holds for its path, its
    /// value and that default. The path is a JSON Pointer, with `*` for any item.
    pub fn retain_defaulted(
        &self,
        value: &mut Json<'_>,
        mut keep: impl FnMut(&str, &Json<'_>, &Json<'_>) -> bool,
    ) {
        crate::defaults::retain(&self.graph, &position::root(), value, "", &mut keep);
    }
}

fn match_names(patterns: &[&Pattern], value: &Json<'_>) {
    for (name, member) in value.members() {
        for pattern in patterns {
            pattern.matches(name);
        }
        match_names(patterns, member);
    }
    value.items().iter().for_each(|item| match_names(patterns, item));
}
