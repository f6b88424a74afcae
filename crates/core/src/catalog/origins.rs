//! What stored state rests on: which server, and which rules. State outlives both, so it records digests of them.

use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use stipule_json::Raw;

use super::{Catalog, Plan};
use crate::RuleId;
use crate::contract::file::Effect;
use crate::contract::rules::{Establish, Rules};
use crate::digest::digest;
use crate::expr::Expr;

/// One of the servers that a catalog was built from.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    /// Its name in the contract.
    pub name: String,
    /// A digest of where it is and how it is started. Tools that the program runs itself have an empty one.
    pub entry: String,
}

/// What a fact rests on. It counts only while a rule in force has the same basis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Basis {
    /// The [entry](Origin::entry) of the server that gave it.
    pub entry: String,
    /// A digest of the rules that decide what it says, and what makes it stale.
    pub rules: String,
}

/// One way for a kind of fact to be established.
pub(crate) struct FactSource {
    /// The tool, or nothing for those that a server does not list.
    pub tool: String,
    pub rule: RuleId,
    pub server: usize,
    pub basis: Basis,
    pub ttl: Option<Duration>,
    pub is_read: bool,
}

impl Catalog {
    /// Says where each server is, by its name. Facts count only for the entry that gave them, and a
    /// finished write is done only there.
    #[must_use]
    pub fn with_entries<'a>(mut self, entry_of: impl Fn(&str) -> Option<&'a str>) -> Self {
        for origin in &mut self.origins {
            origin.entry = entry_of(&origin.name).map(|entry| digest(&[entry])).unwrap_or_default();
        }
        self
    }

    pub(crate) fn origin(&self, plan: &Plan) -> &Origin {
        static NOWHERE: Origin = Origin { name: String::new(), entry: String::new() };
        self.origins.get(plan.server()).unwrap_or(&NOWHERE)
    }

    pub(crate) fn has_entry(&self, entry: &str) -> bool {
        self.origins.iter().any(|origin| origin.entry == entry)
    }

    /// Changes with anything that bears on which calls are the same: names, schemas and rules.
    pub(crate) fn signature(&self) -> &str {
        self.signature.get_or_init(|| {
            let plans =
                self.plans().map(|plan| (plan.name(), &plan.fingerprint, plan.definition().input_schema()));
            let mut plans: Vec<_> = plans.collect();
            plans.sort_unstable_by_key(|(name, ..)| *name);
            digest(&[Raw::of(&plans).json()])
        })
    }

    /// A digest of what these expressions mean, which takes in the names under `define` that they use.
    pub(crate) fn digest_of<'a>(&self, exprs: impl IntoIterator<Item = Option<&'a Expr>>) -> String {
        let mut text =
            exprs.into_iter().map(|expr| expr.map_or("", Expr::source)).collect::<Vec<_>>().join("\0");
        // A definition may use earlier ones.
        for (name, definition) in self.contract.file.define.iter().rev() {
            if text.contains(name) {
                text.extend(["\0", &definition.text()]);
            }
        }
        digest(&[&text])
    }

    pub(crate) fn fact_sources(&self, fact: &str) -> &[FactSource] {
        self.fact_sources.get_or_init(|| self.find_fact_sources()).get(fact).map_or(&[], Vec::as_slice)
    }

    /// What a fact rests on, if `rule` establishes it for a call of `plan`.
    pub(crate) fn basis(&self, plan: &Plan, rule: &Establish) -> Option<&Basis> {
        let is_own = |source: &&FactSource| {
            source.rule == rule.id
                && source.server == plan.server()
                && (source.tool == plan.name() || source.tool.is_empty())
        };
        self.fact_sources(&rule.fact).iter().find(is_own).map(|source| &source.basis)
    }

    fn find_fact_sources(&self) -> HashMap<String, Vec<FactSource>> {
        let listed = self
            .plans()
            .map(|plan| (plan.name(), plan.server(), plan.effect(), Vec::from_iter(plan.rules())));
        let unlisted = self.unlisted.iter().filter_map(|unlisted| {
            let rules = unlisted.defaults.as_ref()?;
            Some(("", unlisted.server, rules.effect.unwrap_or(Effect::Write), vec![rules]))
        });
        let mut changes = HashMap::default();
        let mut sources: HashMap<String, Vec<FactSource>> = HashMap::default();
        for (tool, server, effect, levels) in listed.chain(unlisted) {
            for rule in levels.iter().flat_map(|rules| &rules.establishes) {
                let is_read = effect == Effect::Read;
                let mut parts = vec![
                    Raw::of(&rule.statuses).to_string(),
                    self.digest_of(deciding(rule, &levels, is_read)),
                ];
                if is_read {
                    parts.push(
                        changes
                            .entry(&rule.fact)
                            .or_insert_with(|| self.digest_of_changes(&rule.fact))
                            .clone(),
                    );
                }
                let entry = self.origins.get(server).map(|origin| origin.entry.clone()).unwrap_or_default();
                sources.entry(rule.fact.clone()).or_default().push(FactSource {
                    tool: tool.to_owned(),
                    rule: rule.id.clone(),
                    server,
                    basis: Basis { entry, rules: digest(&[&parts.concat()]) },
                    ttl: rule.ttl,
                    is_read,
                });
            }
        }
        sources
    }

    /// A new `changes` rule may concern a write that has already run, and that left this kind of fact live.
    /// It is read from the file, so that it does not depend on which servers have answered.
    fn digest_of_changes(&self, fact: &str) -> String {
        let file = &self.contract.file;
        let defaults = file.servers.values().filter_map(|server| server.defaults.as_ref());
        let rules = file.tools.values().chain(defaults).filter_map(|tool| tool.changes.get(fact));
        let mut rules: Vec<String> = rules.map(|keys| Raw::of(keys).to_string()).collect();
        rules.sort_unstable();
        digest(&[&rules.concat()])
    }
}

/// The expressions that decide whether `rule` establishes a fact, and with what value. A write cannot be run
/// again to refresh its facts, so only the rules that bear on them directly count there.
fn deciding<'a>(rule: &'a Establish, levels: &[&'a Rules], is_read: bool) -> Vec<Option<&'a Expr>> {
    let mut exprs = Vec::from([&rule.each, &rule.value, &rule.when].map(Option::as_ref));
    for rules in levels {
        exprs.extend(rules.ensures.iter().map(|(rule, _)| Some(&rule.expr)));
        if is_read {
            exprs.push(rule.key.as_ref());
            exprs.extend([&rules.empty, &rules.partial].map(|rule| rule.as_ref().map(|rule| &rule.expr)));
            exprs.extend(rules.errors.iter().map(|error| Some(&error.rule.expr)));
            exprs.extend(rules.binds.iter().map(|bind| Some(&bind.rule.expr)));
        }
    }
    exprs
}
