//! A tool's contract, compiled.

use std::time::Duration;

use indexmap::IndexSet;
use serde_json::Value;
use stipule_schema::Step;

use super::file::{Effect, Repeat};
use crate::expr::{Expr, Template};
use crate::{RuleId, Status, Time};

/// An expression that is a rule by itself.
#[derive(Clone, Debug)]
pub struct Rule {
    pub id: RuleId,
    pub expr: Expr,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub effect: Option<Effect>,
    pub read_when: Option<Rule>,
    pub description: Option<String>,
    pub expose: Option<bool>,
    pub closed: Option<bool>,
    pub old_names: Vec<Alias>,
    pub old_arguments: Vec<Alias>,
    pub patches: Vec<(String, Value)>,
    pub binds: Vec<Bind>,
    pub provenance: Vec<Provenance>,
    pub allow: Option<Rule>,
    pub requires: Vec<FactKeys>,
    pub checks: Vec<Check>,
    pub errors: Vec<ErrorRule>,
    pub ensures: Vec<(Rule, Option<String>)>,
    pub empty: Option<Rule>,
    pub partial: Option<Rule>,
    pub returns: Option<Returns>,
    pub establishes: Vec<Establish>,
    pub changes: Vec<FactKeys>,
    pub repeat: Option<Repeat>,
    pub key: Option<Rule>,
    pub window: Option<Duration>,
    pub reconcile: Option<Reconcile>,
    pub approve: Option<Rule>,
    pub timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub attempts: Option<(RuleId, u32)>,
    pub rate: Option<Rate>,
    pub reads: Reads,
    /// Every rule that a test could exercise, with its place in the file.
    pub listed: Vec<(RuleId, String)>,
}

/// What some expressions read, so that nothing else is fetched or converted for them.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub variables: IndexSet<String>,
    /// The kinds of fact read as `facts.NAME`.
    pub facts: IndexSet<String>,
}

impl Reads {
    pub fn variable(&self, name: &str) -> bool {
        self.variables.contains(name)
    }
}

#[derive(Clone, Debug)]
pub struct Alias {
    pub id: RuleId,
    pub old: String,
    pub new: String,
    /// The first moment of the last day.
    pub until: Option<Time>,
}

impl Alias {
    pub fn ends(&self) -> Option<Time> {
        self.until.map(|day| day + crate::time::DAY)
    }

    pub fn works_at(&self, now: Time) -> bool {
        self.ends().is_some_and(|end| now < end)
    }
}

#[derive(Clone, Debug)]
pub struct Bind {
    pub argument: String,
    pub rule: Rule,
}

impl Bind {
    /// Whether it differs from one attempt to the next, and so says nothing about which call this is.
    pub fn is_volatile(&self) -> bool {
        self.rule.expr.reads("now") || self.rule.expr.reads("call")
    }
}

#[derive(Clone, Debug)]
pub struct Provenance {
    pub id: RuleId,
    pub path: Vec<Step>,
    pub facts: Vec<String>,
    pub user: bool,
    pub results: bool,
}

/// An entry of `requires` or `changes`.
#[derive(Clone, Debug)]
pub struct FactKeys {
    pub id: RuleId,
    pub fact: String,
    /// None for `any` or `all`.
    pub keys: Option<Expr>,
    pub when: Option<Expr>,
    pub message: Option<Template>,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub rule: Rule,
    pub message: Template,
    pub field: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ErrorRule {
    pub rule: Rule,
    pub status: Status,
    pub field: Option<String>,
    pub retry_after: Option<Expr>,
    pub message: Option<Template>,
}

impl ErrorRule {
    /// Whether it goes by what the error says, rather than matching any.
    pub(crate) fn reads_the_error(&self) -> bool {
        self.rule.expr.reads("text") || self.rule.expr.reads("result")
    }
}

#[derive(Clone, Debug)]
pub enum Returns {
    Value(Rule),
    Members(RuleId, Vec<(String, Expr)>),
}

#[derive(Clone, Debug)]
pub struct Establish {
    pub id: RuleId,
    pub fact: String,
    pub key: Option<Expr>,
    pub each: Option<Expr>,
    pub value: Option<Expr>,
    pub when: Option<Expr>,
    pub ttl: Option<Duration>,
    pub statuses: Vec<Status>,
}

#[derive(Clone, Debug)]
pub enum Reconcile {
    Resend,
    Probe(Probe),
}

#[derive(Clone, Debug)]
pub struct Probe {
    pub tool: String,
    pub args: Vec<(String, Expr)>,
    pub done: Expr,
    pub settle_after: Duration,
}

#[derive(Clone, Debug)]
pub struct Rate {
    pub id: RuleId,
    pub calls: u64,
    pub period: Duration,
}

impl Rules {
    /// Lays a tool's own rules over its server's defaults. `has_argument` keeps the defaults for an
    /// argument away from tools that lack it.
    pub fn over(self, defaults: &Self, has_argument: impl Fn(&str) -> bool) -> Self {
        fn after<T: Clone>(defaults: &[T], own: Vec<T>, keep: impl Fn(&T) -> bool) -> Vec<T> {
            defaults.iter().filter(|rule| keep(rule)).cloned().chain(own).collect()
        }
        let rebound: Vec<String> = self.binds.iter().map(|bind| bind.argument.clone()).collect();
        let starts_in_argument =
            |rule: &Provenance| matches!(rule.path.first(), Some(Step::Member(name)) if has_argument(name));
        Self {
            effect: self.effect.or(defaults.effect),
            read_when: self.read_when.or_else(|| defaults.read_when.clone()),
            description: self.description.or_else(|| defaults.description.clone()),
            expose: self.expose.or(defaults.expose),
            closed: self.closed.or(defaults.closed),
            old_names: self.old_names,
            old_arguments: after(&defaults.old_arguments, self.old_arguments, |alias| {
                has_argument(&alias.new)
            }),
            patches: after(&defaults.patches, self.patches, |(name, _)| has_argument(name)),
            binds: after(&defaults.binds, self.binds, |bind| {
                has_argument(&bind.argument) && !rebound.contains(&bind.argument)
            }),
            provenance: after(&defaults.provenance, self.provenance, starts_in_argument),
            allow: self.allow.or_else(|| defaults.allow.clone()),
            requires: after(&defaults.requires, self.requires, |_| true),
            checks: after(&defaults.checks, self.checks, |_| true),
            // The first match wins, and a tool knows its own errors best.
            errors: after(&self.errors, defaults.errors.clone(), |_| true),
            ensures: after(&defaults.ensures, self.ensures, |_| true),
            empty: self.empty.or_else(|| defaults.empty.clone()),
            partial: self.partial.or_else(|| defaults.partial.clone()),
            returns: self.returns.or_else(|| defaults.returns.clone()),
            establishes: after(&defaults.establishes, self.establishes, |_| true),
            changes: after(&defaults.changes, self.changes, |_| true),
            repeat: self.repeat.or(defaults.repeat),
            key: self.key.or_else(|| defaults.key.clone()),
            window: self.window.or(defaults.window),
            reconcile: self.reconcile.or_else(|| defaults.reconcile.clone()),
            approve: self.approve.or_else(|| defaults.approve.clone()),
            timeout: self.timeout.or(defaults.timeout),
            retries: self.retries.or(defaults.retries),
            attempts: self.attempts.or_else(|| defaults.attempts.clone()),
            rate: self.rate.or_else(|| defaults.rate.clone()),
            reads: Reads {
                variables: &defaults.reads.variables | &self.reads.variables,
                facts: &defaults.reads.facts | &self.reads.facts,
            },
            listed: after(&defaults.listed, self.listed, |_| true),
        }
    }
}
