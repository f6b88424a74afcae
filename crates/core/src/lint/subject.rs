//! A catalog, indexed once for all the rules.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use stipule_json::pointer::child;
use stipule_schema::{Field, Schema};

use super::prose::unqualified;
use super::rule::Flaw;
use crate::contract::rules::Alias;
use crate::{Catalog, Definition, Plan, Time};

pub(super) struct Subject<'a> {
    pub catalog: &'a Catalog,
    pub now: Time,
    /// The tools that a model is shown, less those whose definition is only assumed.
    pub tools: Vec<Tool<'a>>,
    /// The tools that have left each argument name behind.
    pub old_arguments: HashMap<&'a str, Vec<(&'a Plan, &'a Alias)>>,
    servers: &'a [String],
}

/// A tool as a model sees it: with the contract's description, patches and bindings applied.
pub(super) struct Tool<'a> {
    pub plan: &'a Plan,
    pub description: &'a str,
    pub schema: &'a Schema,
    pub fields: Vec<Field<'a>>,
    line: OnceCell<Option<usize>>,
}

impl<'a> Subject<'a> {
    pub fn new(catalog: &'a Catalog, servers: &'a [String], now: Time) -> Self {
        let mut subject =
            Self { catalog, now, tools: Vec::new(), old_arguments: HashMap::default(), servers };
        for plan in subject.callable() {
            subject.tools.extend(Tool::new(plan));
            for alias in plan.rules().flat_map(|rules| &rules.old_arguments) {
                subject.old_arguments.entry(&alias.old).or_default().push((plan, alias));
            }
        }
        subject
    }

    pub fn callable(&self) -> impl Iterator<Item = &'a Plan> + use<'a> {
        self.catalog.plans().map(|plan| &**plan).filter(|plan| plan.is_listed() && !plan.is_feedback())
    }

    /// The tool that goes or went by `name`, hidden or not.
    pub fn plan(&self, name: &str) -> Option<&'a Plan> {
        let name = self.catalog.old_name(name).map_or(name, |alias| &alias.new);
        self.catalog.plan(name).map(|plan| &**plan)
    }

    /// [`plan`](Self::plan), for a name that a client may have prefixed.
    pub fn called(&self, name: &str) -> Option<&'a Plan> {
        self.plan(name).or_else(|| self.plan(unqualified(name)))
    }

    pub fn server_of(&self, plan: &Plan) -> &'a str {
        self.servers.get(plan.server()).map_or("", String::as_str)
    }

    /// The facts that the contract establishes anywhere. Any other is already a mistake.
    pub fn declared_facts(&self) -> HashSet<&'a str> {
        let contract = self.catalog.contract();
        contract.facts().filter(|fact| !contract.file.supplied.contains(fact)).map(String::as_str).collect()
    }

    /// A flaw at `key` in a tool's entry.
    pub fn flaw(&self, plan: &'a Plan, key: &str, message: String) -> Flaw<'a> {
        Flaw { tool: Some(plan.name()), at: self.entry_of(plan) + key, message }
    }

    /// The pointer to a tool's entry, or else to its server's.
    fn entry_of(&self, plan: &Plan) -> String {
        if self.catalog.contract().file.tools.contains_key(plan.name()) {
            child("/tools", plan.name())
        } else {
            child("/servers", self.server_of(plan))
        }
    }

    /// The contract file, if there is one.
    pub fn file(&self) -> Option<&'a str> {
        Some(self.catalog.contract().document.path()).filter(|path| !path.is_empty())
    }

    pub fn line_of(&self, at: &str) -> Option<usize> {
        self.file().map(|_| self.catalog.contract().document.line_of(at))
    }

    pub fn line_of_tool(&self, tool: &Tool<'_>) -> Option<usize> {
        *tool.line.get_or_init(|| self.line_of(&self.entry_of(tool.plan)))
    }
}

impl<'a> Tool<'a> {
    fn new(plan: &'a Plan) -> Option<Self> {
        let definition = plan.definition();
        let schema = plan.schema().filter(|_| *definition != Definition::unspecified(definition.name()))?;
        let own = plan.rules().find_map(|rules| rules.description.as_deref());
        let description = own.unwrap_or(definition.description()).trim();
        Some(Self { plan, description, schema, fields: schema.fields(), line: OnceCell::new() })
    }

    pub fn name(&self) -> &'a str {
        self.plan.name()
    }

    /// Its top-level fields.
    pub fn arguments(&self) -> impl Iterator<Item = &Field<'a>> {
        self.fields.iter().filter(|field| field.depth == 1 && field.path == field.name)
    }

    /// Its own description, then those of its fields.
    pub fn descriptions(&self) -> impl Iterator<Item = &'a str> {
        [self.description].into_iter().chain(self.fields.iter().map(Field::description))
    }
}
