//! Compiles a catalog, and finds the mistakes that lie between entries.

mod feedback;
mod mistakes;
mod routes;

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use stipule_json::{Raw, pointer::child};
use stipule_schema::Schema;

use super::plan::input_schema;
use super::{Catalog, Fault, Origin, Outcome, Plan, READ_ONLY, ServerTools, Unlisted};
use crate::contract::file::{self, Effect, Repeat};
use crate::contract::rules::Rules;
use crate::contract::{Compiler, Diagnostics, Mistake, Surroundings, bad_name};
use crate::digest::digest;
use crate::expr::Macros;
use crate::time::HOUR;
use crate::{Contract, Definition, Stage, Status, Verdict};

impl Catalog {
    /// Compiles `contract` for these servers. The catalog is usable even if there are mistakes: the
    /// tools that they touch refuse every call.
    pub fn compile(contract: Arc<Contract>, servers: &[ServerTools]) -> (Self, Result<(), Diagnostics>) {
        Self::build(contract, servers, &[])
    }

    /// The servers at the positions in `open` pass calls to tools that they do not list, whatever their entries say.
    fn build(
        contract: Arc<Contract>,
        servers: &[ServerTools],
        open: &[usize],
    ) -> (Self, Result<(), Diagnostics>) {
        let file = &contract.file;
        let facts = contract.facts().cloned().collect();
        let misnamed =
            |(index, fact): (usize, &String)| bad_name(Mistake::new(child("/supplied", index), ""), fact);
        let mut mistakes = file.supplied.iter().enumerate().filter_map(misnamed).collect();
        let macros = &crate::contract::macros(&file.define, &facts, &mut mistakes);
        let mut builder =
            Builder { file, facts: &facts, macros, mistakes, catalog: Self::empty(Arc::clone(&contract)) };

        for (name, server) in &file.servers {
            builder.mistakes.extend(server.mistakes(&child("/servers", name)));
        }
        // A server that lists a tool has it before one that merely takes any name.
        let takes_any = |index: &usize, server: &ServerTools| {
            open.contains(index)
                || (server.tools.is_some()
                    && file.servers.get(&server.name).is_some_and(|entry| entry.pass_unlisted))
        };
        for (index, server) in servers.iter().enumerate() {
            builder.server(index, server, takes_any(&index, server), servers);
        }
        if file.feedback {
            builder.feedback();
        }
        builder.derived_tools();
        let all_answered = servers.iter().all(|server| server.tools.is_some());
        builder.missing_tools(all_answered);
        builder.routes(all_answered);
        builder.outcomes();
        builder.survey();
        builder.mistakes.extend(crate::lint::Ignore::mistakes(&file.ignore));
        let approves_in_client = file.approve_in_client == Some(true);
        builder.mistakes.extend(file.access.iter().flat_map(|access| access.mistakes(approves_in_client)));
        (builder.catalog, contract.document.report(builder.mistakes))
    }

    /// [`compile`](Self::compile), for judging calls with no server. The first server whose tools are
    /// not known is taken to have every tool that no other has, each taking any arguments.
    pub fn assuming(
        contract: Arc<Contract>,
        mut servers: Vec<ServerTools>,
    ) -> (Self, Result<(), Diagnostics>) {
        if servers.is_empty() {
            servers.push(ServerTools { name: String::new(), tools: None });
        }
        let unknown: Vec<usize> = servers
            .iter()
            .enumerate()
            .filter(|(_, server)| server.tools.is_none())
            .map(|(index, _)| index)
            .collect();
        servers.iter_mut().for_each(|server| _ = server.tools.get_or_insert_default());
        Self::build(contract, &servers, &unknown)
    }

    /// A catalog with no tools.
    pub fn empty(contract: Arc<Contract>) -> Self {
        Self {
            contract,
            plans: IndexMap::default(),
            awaited: Vec::new(),
            old_names: HashMap::default(),
            unlisted: Vec::new(),
            faults: Vec::new(),
            drift: Vec::new(),
            rules: Vec::new(),
            outcomes: IndexMap::new(),
            routes: Vec::new(),
            facts: HashMap::default(),
            origins: Vec::new(),
            signature: OnceLock::new(),
            fact_sources: OnceLock::new(),
            longest_window: None,
            reads_results: false,
            reads_user: false,
        }
    }
}

struct Builder<'a> {
    file: &'a file::File,
    facts: &'a IndexSet<String>,
    macros: &'a Macros,
    mistakes: Vec<Mistake>,
    catalog: Catalog,
}

impl Builder<'_> {
    fn compiler<'s>(
        &'s mut self,
        at: String,
        label: &str,
        schemas: Vec<&'s Schema>,
        inherited: Vec<String>,
    ) -> Compiler<'s> {
        Compiler::new(
            Surroundings {
                at,
                label: label.to_owned(),
                facts: self.facts,
                macros: self.macros,
                schemas,
                inherited,
            },
            &mut self.mistakes,
        )
    }

    fn server(&mut self, index: usize, server: &ServerTools, passes_unlisted: bool, all: &[ServerTools]) {
        let file = self.file;
        self.catalog.origins.push(Origin { name: server.name.clone(), entry: String::new() });
        let entry = file.servers.get(&server.name);
        let (at, prefix) = (child("/servers", &server.name), entry.map_or("", |entry| &entry.prefix));

        let definitions = server.tools.as_deref().unwrap_or_default();
        let schemas: Vec<_> = definitions.iter().map(input_schema).collect();

        let before = self.mistakes.len();
        let default_entry = entry.and_then(|entry| entry.defaults.as_ref());
        let defaults = default_entry.map(|defaults| {
            for (key, _) in [("calls", defaults.calls.is_some()), ("was", defaults.was.is_some())]
                .into_iter()
                .filter(|(_, set)| *set)
            {
                self.mistakes.push(
                    Mistake::new(format!("{at}/defaults/{key}"), format!("`{key}` belongs to one tool"))
                        .in_key(),
                );
            }
            let schemas = schemas.iter().flatten().map(|schema| &**schema).collect();
            self.compiler(format!("{at}/defaults"), &format!("{}.defaults", server.name), schemas, Vec::new())
                .tool(defaults)
        });
        let defaults_are_sound = self.mistakes.len() == before;
        self.catalog.rules.extend(defaults.iter().flat_map(|defaults| defaults.listed.iter().cloned()));

        let is_taken = |name: &str| self.catalog.plans.contains_key(name) || is_listed(file, all, name);
        let unlisted = named_tools(file).into_iter().filter(|name| passes_unlisted && !is_taken(name));
        let unlisted: Vec<Definition> =
            unlisted.filter_map(|name| name.strip_prefix(prefix)).map(Definition::unspecified).collect();
        let schemas = schemas.into_iter().chain(unlisted.iter().map(input_schema));
        for (definition, schema) in definitions.iter().chain(&unlisted).zip(schemas) {
            let name = format!("{prefix}{}", definition.name());
            let before = self.mistakes.len();
            let plan = schema.and_then(|schema| {
                let rules = self.rules(&name, &schema, defaults.as_ref());
                Plan::on_schema(&name, index, definition, &schema, rules)
            });
            let mut plan = plan.unwrap_or_else(|reason| self.unusable(&name, index, definition, reason));
            plan.fingerprint = digest(&[&server.name, Raw::of(&(default_entry, &file.define)).json()]);
            if let Some(first) = self.catalog.plans.get(&name) {
                if first.server() == index {
                    continue;
                }
                let mistake = Mistake::new(&at, format!("two servers have a tool named `{name}`")).in_key();
                self.mistakes.push(
                    mistake.help(format!("give one of them a prefix, such as `prefix: {}_`", server.name)),
                );
            }
            self.add(plan, before, defaults_are_sound);
        }
        if passes_unlisted && defaults_are_sound {
            self.catalog.unlisted.push(Unlisted { server: index, prefix: prefix.to_owned(), defaults });
        }
    }

    /// A server's tool's own rules over its defaults, if it has either.
    fn rules(&mut self, name: &str, schema: &Schema, defaults: Option<&Rules>) -> Option<Rules> {
        let entry = self.file.tools.get(name).filter(|entry| entry.calls.is_none());
        let inherited =
            defaults.iter().flat_map(|defaults| &defaults.requires).map(|rule| rule.fact.clone()).collect();
        let own = entry.map(|entry| self.entry(name, entry, vec![schema], inherited));
        let names = schema.names();
        let rules = match defaults {
            Some(defaults) => own.unwrap_or_default().over(defaults, |argument| names.contains(&argument)),
            None => own?,
        };
        if entry.is_some_and(|entry| rules.effect.is_none() && needs_effect(entry)) {
            self.mistakes.push(missing_effect(name));
        }
        Some(rules)
    }

    fn entry(
        &mut self,
        name: &str,
        entry: &file::Tool,
        schemas: Vec<&Schema>,
        inherited: Vec<String>,
    ) -> Rules {
        let rules = self.compiler(child("/tools", name), name, schemas, inherited).tool(entry);
        self.catalog.rules.extend(rules.listed.iter().cloned());
        rules
    }

    fn unusable(&mut self, name: &str, server: usize, definition: &Definition, reason: String) -> Plan {
        if reason.starts_with("its patched") {
            self.mistakes
                .push(Mistake::new(child("/tools", name) + "/args", format!("`{name}`: {reason}")).in_key());
        } else {
            self.catalog.faults.push(Fault { tool: name.to_owned(), reason: reason.clone() });
        }
        Plan::refusing(name, server, definition, Verdict::internal(Stage::Selection, reason))
    }

    /// Adds a plan, made unusable if there has been any mistake since there were `before`.
    fn add(&mut self, mut plan: Plan, before: usize, is_sound: bool) {
        let entry = self.file.tools.get(plan.name());
        if let Some(entry) = entry {
            self.check_settings(&plan, entry);
            plan.fingerprint = digest(&[&plan.fingerprint, Raw::of(entry).json()]);
        }
        if !is_sound || self.mistakes.len() > before {
            let verdict = Verdict::refusal(
                Status::Unavailable,
                "Its contract no longer fits its server. Its owner has been told.",
            );
            plan.unusable = Some(verdict.at(Stage::Selection).advising("Do not retry; tell the user."));
        }
        self.catalog.plans.insert(plan.name.clone(), Arc::new(plan));
    }

    fn derived_tools(&mut self) {
        let mut waiting: Vec<_> = self
            .file
            .tools
            .iter()
            .filter_map(|(name, entry)| Some((name, entry, entry.calls.as_ref()?)))
            .collect();
        let derived: Vec<&String> = waiting.iter().map(|(name, ..)| *name).collect();
        for name in derived.into_iter().filter(|name| self.catalog.plans.contains_key(*name)) {
            let mistake =
                Mistake::new(child("/tools", name), format!("a server already has a tool named `{name}`"));
            self.mistakes.push(mistake.in_key().help("a derived tool needs a name of its own"));
        }
        while let Some(next) = waiting.iter().position(|(.., wide)| self.catalog.plans.contains_key(*wide)) {
            let (name, entry, wide) = waiting.remove(next);
            let Some(wide) = self.catalog.plans.get(wide).cloned() else { continue };
            let before = self.mistakes.len();
            let rules = self.entry(
                name,
                entry,
                wide.schema().map(|schema| &**schema).into_iter().collect(),
                Vec::new(),
            );
            let plan = wide
                .derive(name, rules)
                .unwrap_or_else(|reason| self.unusable(name, wide.server(), wide.definition(), reason));
            self.add(plan, before, true);
        }
    }

    fn unknown_tool(&mut self, mistake: Mistake, name: &str) {
        self.mistakes.push(mistake.suggest(name, self.catalog.plans.keys().map(String::as_str)));
    }

    fn outcomes(&mut self) {
        for (name, outcome) in &self.file.outcomes {
            let at = child("/outcomes", name);
            if name == READ_ONLY {
                self.mistakes.push(Mistake::new(&at, format!("`{READ_ONLY}` is built in")).in_key());
            }
            let done = outcome
                .done
                .as_ref()
                .and_then(|done| self.compiler(at, name, Vec::new(), Vec::new()).outcome(done));
            self.catalog.outcomes.insert(name.clone(), Outcome { tools: outcome.tools.clone(), done });
        }
    }

    /// Notes what each plan needs the others to keep.
    fn survey(&mut self) {
        let once = self.catalog.plans().filter(|plan| plan.repeat() == Repeat::Once);
        self.catalog.longest_window =
            once.flat_map(|plan| plan.rules()).map(|rules| rules.window.unwrap_or(HOUR)).max();
        let Catalog { plans, outcomes, facts, old_names, reads_results, reads_user, .. } = &mut self.catalog;
        for plan in plans.values() {
            for rules in plan.rules() {
                for fact in rules
                    .reads
                    .facts
                    .iter()
                    .chain(&rules.reads.variables)
                    .filter(|name| self.facts.contains(*name))
                {
                    let usage = facts.entry(fact.clone()).or_default();
                    usage.is_read = true;
                    usage.is_tallied |= plan.effect() != Effect::Read && rules.reads.facts.contains(fact);
                }
                for change in rules.changes.iter().filter(|change| change.keys.is_none()) {
                    facts.entry(change.fact.clone()).or_default().changes_wholesale = true;
                }
                *reads_results |= rules.provenance.iter().any(|rule| rule.results);
                *reads_user |= rules.provenance.iter().any(|rule| rule.user)
                    || rules.reads.variable("said")
                    || rules.attempts.is_some();
            }
            for alias in plan.rules().take(1).flat_map(|rules| &rules.old_names) {
                if plans.contains_key(&alias.old)
                    || old_names.insert(alias.old.clone(), alias.clone()).is_some()
                {
                    let mistake = Mistake::new(
                        child("/tools", plan.name()) + "/was",
                        format!("`{}` is still in use", alias.old),
                    );
                    self.mistakes.push(mistake.in_key());
                }
            }
        }
        for (_, reads) in outcomes.values().filter_map(|outcome| outcome.done.as_ref()) {
            *reads_user |= reads.variable("said");
            reads.facts.iter().for_each(|fact| facts.entry(fact.clone()).or_default().is_read = true);
        }
    }
}

/// The servers' tools that the contract mentions.
fn named_tools(file: &file::File) -> IndexSet<&str> {
    let called = file.tools.values().flat_map(|entry| {
        let probe =
            if let Some(file::Reconcile::Probe(probe)) = &entry.reconcile { Some(&probe.call) } else { None };
        entry.calls.iter().chain(probe)
    });
    let routed = file.routes.values().map(|route| &route.call);
    let named = file
        .tools
        .keys()
        .chain(called)
        .chain(routed)
        .chain(file.outcomes.values().flat_map(|outcome| &outcome.tools));
    named
        .filter(|name| file.tools.get(*name).is_none_or(|entry| entry.calls.is_none()))
        .filter(|name| !file.feedback || *name != super::FEEDBACK_TOOL)
        .map(String::as_str)
        .collect()
}

fn is_listed(file: &file::File, servers: &[ServerTools], name: &str) -> bool {
    servers.iter().any(|server| {
        let own_name = name.strip_prefix(file.servers.get(&server.name).map_or("", |entry| &entry.prefix));
        server.tools.iter().flatten().any(|definition| own_name == Some(definition.name()))
    })
}

fn needs_effect(entry: &file::Tool) -> bool {
    entry.calls.is_none()
        && (entry.expose.is_none()
            || *entry
                != file::Tool { expose: entry.expose, optional: entry.optional, ..file::Tool::default() })
}

fn missing_effect(name: &str) -> Mistake {
    Mistake::new(child("/tools", name) + "/effect", format!("`{name}` has no `effect`"))
        .help("add `effect: read`, `write` or `irreversible`")
}
