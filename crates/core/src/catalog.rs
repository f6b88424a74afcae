//! A contract joined with its servers' definitions.

mod build;
mod drift;
mod listing;
mod origins;
mod plan;

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use indexmap::IndexMap;

pub(crate) use self::origins::{Basis, FactSource, Origin};
pub use self::plan::Plan;
pub(crate) use self::plan::{Level, input_schema};
use crate::contract::file::Effect;
use crate::contract::rules::{Alias, Reads, Rules};
use crate::expr::Expr;
use crate::route::Route;
use crate::{Caller, Contract, Definition, RuleId, Stage, Status, Time, Verdict};

/// The outcome that every contract has: nothing but reads, for ever.
pub const READ_ONLY: &str = "read_only";

/// The tool that `feedback: true` adds.
const FEEDBACK_TOOL: &str = "report_tool_problem";

/// What one server offers.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerTools {
    /// Its name in the contract, if it has an entry there.
    pub name: String,
    /// Its tools, or `None` while it has never answered.
    pub tools: Option<Vec<Definition>>,
}

impl ServerTools {
    /// A server that has answered.
    pub fn new(name: impl Into<String>, tools: Vec<Definition>) -> Self {
        Self { name: name.into(), tools: Some(tools) }
    }
}

/// Something amiss with a tool, through no mistake in the contract.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// The tool.
    pub tool: String,
    /// What is amiss.
    pub reason: String,
}

/// A name that no server or contract offers.
#[derive(Clone, Debug, thiserror::Error)]
pub struct UnknownTool {
    /// The name.
    pub name: String,
    /// The names most like it.
    pub nearest: Vec<String>,
}

impl UnknownTool {
    /// The same as a verdict, for where there is no protocol error to give.
    pub fn verdict(&self) -> Verdict {
        let verdict = Verdict::refusal(Status::NotFound, self.to_string()).at(Stage::Selection);
        verdict.by(&"unknown_tool".into()).advising("Use only the tools that you were given.")
    }
}

impl fmt::Display for UnknownTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Unknown tool: {:.128}.", self.name)?;
        if self.nearest.is_empty() {
            Ok(())
        } else {
            write!(f, " The nearest names are {}.", self.nearest.join(", "))
        }
    }
}

/// One [`Plan`] for each tool, and what the plans need to know of each other.
pub struct Catalog {
    contract: Arc<Contract>,
    plans: IndexMap<String, Arc<Plan>, foldhash::fast::RandomState>,
    /// Tools with a contract whose server has not answered yet.
    awaited: Vec<String>,
    old_names: HashMap<String, Alias>,
    unlisted: Vec<Unlisted>,
    faults: Vec<Fault>,
    drift: Vec<Fault>,
    rules: Vec<(RuleId, String)>,
    pub(crate) outcomes: IndexMap<String, Outcome>,
    pub(crate) routes: Vec<Route>,
    facts: HashMap<String, FactUse>,
    /// The servers, in the order that they were given.
    origins: Vec<Origin>,
    signature: OnceLock<String>,
    fact_sources: OnceLock<HashMap<String, Vec<FactSource>>>,
    /// The longest that a repeat is recognised by its arguments, if any tool runs only once.
    pub(crate) longest_window: Option<Duration>,
    /// Whether any rule asks what earlier results said.
    pub(crate) reads_results: bool,
    /// Whether any rule asks what the user said.
    pub(crate) reads_user: bool,
}

/// A server that takes calls to tools that it does not list.
struct Unlisted {
    server: usize,
    prefix: String,
    defaults: Option<Rules>,
}

pub(crate) struct Outcome {
    pub tools: Vec<String>,
    pub done: Option<(Expr, Reads)>,
}

/// How the contract as a whole uses one kind of fact.
#[derive(Clone, Copy, Default)]
pub(crate) struct FactUse {
    /// Some rule reads its value.
    pub is_read: bool,
    /// Some write is judged on all such facts at once, as a budget is.
    pub is_tallied: bool,
    /// Some write changes `all` of them.
    pub changes_wholesale: bool,
}

impl Catalog {
    /// The contract.
    pub fn contract(&self) -> &Arc<Contract> {
        &self.contract
    }

    /// Whether the contract only journals what its schemas, evidence and checks would refuse.
    pub(crate) fn only_observes(&self) -> bool {
        self.contract.file.mode == crate::contract::file::Mode::Observe
    }

    /// Every plan, hidden and unusable ones too, in the servers' order.
    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.plans.values()
    }

    /// Whether no call at all could be made.
    pub(crate) fn is_empty(&self) -> bool {
        self.plans.is_empty() && self.unlisted.is_empty()
    }

    /// The plan with exactly this name.
    pub fn plan(&self, name: &str) -> Option<&Arc<Plan>> {
        self.plans.get(name)
    }

    /// The plan that a call by this name would follow, be it the tool's name or an old one.
    pub fn resolve(&self, name: &str) -> Option<&Arc<Plan>> {
        self.plan(name).or_else(|| self.plan(&self.old_name(name)?.new))
    }

    /// The position of the server that a call by this name would go to.
    pub fn server_of(&self, name: &str) -> Option<usize> {
        self.resolve(name).map(|plan| plan.server())
    }

    /// The tools that cannot be served.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    /// Every rule that a test could exercise, with the JSON Pointer to it in the contract.
    pub fn rules(&self) -> &[(RuleId, String)] {
        &self.rules
    }

    /// The plans that `caller` is shown.
    pub fn visible<'a>(&'a self, caller: &'a Caller, now: Time) -> impl Iterator<Item = &'a Arc<Plan>> {
        self.plans().filter(move |plan| plan.is_listed() && plan.denial(caller, now).is_none())
    }

    pub(crate) fn old_name(&self, name: &str) -> Option<&Alias> {
        self.old_names.get(name)
    }

    pub(crate) fn awaits(&self, name: &str) -> bool {
        self.awaited.iter().any(|awaited| awaited == name)
    }

    pub(crate) fn unlisted_plan(&self, name: &str) -> Option<Arc<Plan>> {
        let takers = self.unlisted.iter().rev().filter(|server| name.starts_with(&server.prefix));
        let server = takers.max_by_key(|server| server.prefix.len())?;
        let definition = Definition::unspecified(name.strip_prefix(&server.prefix)?);
        let plan = Plan::base(name, server.server, &definition, server.defaults.clone()).ok()?;
        Some(Arc::new(plan))
    }

    /// The error for a name that `caller` has no tool by.
    pub fn unknown(&self, name: &str, caller: &Caller, now: Time) -> UnknownTool {
        let nearest = stipule_schema::nearest(name, self.visible(caller, now).map(|plan| plan.name()), 3);
        UnknownTool { name: name.to_owned(), nearest: nearest.into_iter().map(str::to_owned).collect() }
    }

    pub(crate) fn fact_use(&self, fact: &str) -> FactUse {
        self.facts.get(fact).copied().unwrap_or_default()
    }

    /// The listed tools that establish `fact`: the reads, or if there are none and `or_writes`, the writes.
    pub(crate) fn sources(&self, fact: &str, or_writes: bool) -> Vec<&Plan> {
        let establishes = |plan: &&Plan| {
            plan.is_listed()
                && plan.rules().any(|rules| rules.establishes.iter().any(|rule| rule.fact == fact))
        };
        let (reads, writes): (Vec<_>, _) = self
            .plans()
            .map(|plan| &**plan)
            .filter(establishes)
            .partition(|plan| plan.effect() == Effect::Read);
        if reads.is_empty() && or_writes { writes } else { reads }
    }
}
