//! `requires` and `checks`: what must be known, and what must follow from it.

use indexmap::IndexSet;
use stipule_json::{Raw, pointer};
use stipule_schema::{Problem, clipped};

use super::{Dispatch, Flow, Force, Relation, unevaluable};
use crate::catalog::Level;
use crate::contract::rules::FactKeys;
use crate::expr::{EvalError, Expr, Keys, Scope};
use crate::state::Fact;
use crate::state::facts::{Facts, Standing};
use crate::{Question, RuleId, Stage, Status, Verdict};

/// Everything that a call lacks, so that the model hears of it all at once.
#[derive(Default)]
pub(super) struct Shortfall {
    problems: Vec<Problem>,
    rules: IndexSet<RuleId>,
    call_first: IndexSet<String>,
    /// The fields that the user could vouch for, with their values.
    pub unconfirmed: Vec<(String, String)>,
    would_not_be_offered: bool,
}

impl Shortfall {
    pub fn add(&mut self, rule: &RuleId, problem: Problem, call_first: Vec<String>) {
        self.problems.push(problem);
        self.rules.insert(rule.clone());
        self.call_first.extend(call_first);
    }

    fn into_verdict(self) -> Option<Verdict> {
        let stage = if self.would_not_be_offered { Stage::Selection } else { Stage::Dispatch };
        let confirmable = self.unconfirmed.len() == self.problems.len();
        (!self.problems.is_empty()).then(|| Verdict {
            advice: (!self.unconfirmed.is_empty() && self.call_first.is_empty())
                .then(|| "Ask the user for it.".to_owned()),
            rules: self.rules.into_iter().collect(),
            call_first: self.call_first.into_iter().collect(),
            question: confirmable.then_some(Question::Confirm(self.unconfirmed)),
            ..Verdict::new(Status::FailedPrecondition, stage).with_problems(self.problems)
        })
    }
}

impl FactKeys {
    /// The keys that are meant: `None` if the entry does not apply, `Some(None)` for `any` or `all`.
    pub(super) fn evaluate(&self, scope: &Scope) -> Result<Option<Option<Keys>>, EvalError> {
        if !self.when.as_ref().map_or(Ok(true), |when| when.holds(scope))? {
            return Ok(None);
        }
        self.keys.as_ref().map(|keys| keys.keys(scope)).transpose().map(Some)
    }

    /// The argument that gives the key, if it is plainly one.
    fn field(&self) -> Option<String> {
        let [reference] = self.keys.as_ref()?.references() else { return None };
        reference.path.first().filter(|_| reference.variable == "args").map(|name| pointer::child("", name))
    }
}

impl<'a> Dispatch<'a, '_> {
    pub(super) fn facts(&self) -> Facts<'a> {
        self.call.session.facts(&self.call.catalog)
    }

    /// Checks provenance, and puts each required fact and `facts` in scope.
    pub(super) fn evidence(&mut self, level: &Level, scope: &mut Scope) -> Flow {
        let mut shortfall = Shortfall::default();
        self.provenance(level, &mut shortfall);
        let doubts = self.tallies(level, scope)?;
        self.doubts.push(doubts);
        for requirement in &level.rules.requires {
            if requirement.keys.iter().chain(&requirement.when).any(|expr| lacks_evidence(level, expr, scope))
            {
                continue;
            }
            let value = match requirement.evaluate(scope) {
                Ok(None) => Some(Raw::NULL),
                Ok(Some(None)) => self.require_any(level, requirement, scope, &mut shortfall)?,
                Ok(Some(Some(keys))) => {
                    self.require_keys(level, requirement, &keys, scope, &mut shortfall)?
                }
                Err(error) => self.refuse_or_observe(unevaluable(&requirement.id, &error)).map(|()| None)?,
            };
            if let Some(value) = value {
                scope.set_json(requirement.fact.clone(), value);
            }
        }
        let is_missing = |requirement: &&FactKeys| {
            shortfall.rules.contains(&requirement.id) || !scope.has(&requirement.fact)
        };
        let missing: Vec<&str> = level
            .rules
            .requires
            .iter()
            .filter(is_missing)
            .map(|requirement| requirement.fact.as_str())
            .collect();
        let Some(lacking) = shortfall.into_verdict() else { return Ok(()) };
        // A model should not be sent to fetch evidence for a call that is ruled out whatever it finds.
        let is_judgeable = |expr: &Expr| !expr.reads("facts") && !missing.iter().any(|fact| expr.reads(fact));
        let forbidden =
            self.failed_checks(level, scope, is_judgeable).filter(|failed| failed.status == lacking.status);
        self.refuse_or_observe(match forbidden {
            Some(failed) => Verdict {
                rules: [failed.rules.clone(), lacking.rules].concat(),
                stage: lacking.stage,
                ..failed
            }
            .with_problems(lacking.problems),
            None => Verdict { lacks_evidence: true, ..lacking },
        })
    }

    fn require_keys(
        &mut self,
        level: &Level,
        requirement: &FactKeys,
        keys: &Keys,
        scope: &Scope,
        shortfall: &mut Shortfall,
    ) -> Flow<Option<Raw>> {
        let (name, is_read) = (&requirement.fact, level.rules.reads.variable(&requirement.fact));
        let mut values = Vec::new();
        for key in keys.as_slice() {
            let (why, fact) = match self.facts().look_up(self.txn, name, key)? {
                _ if self.txn.is_rehearsal() => continue,
                Standing::Live(fact) if fact.value.is_some() || !is_read => (None, Some(fact)),
                Standing::Held(write, fact) => {
                    self.yield_to(write, Relation::Prerequisite).map(|()| (None, fact))?
                }
                Standing::Stale(why, fact) | Standing::Doubtful(why, fact) => {
                    (Some(format!("is out of date: {why}")), Some(fact))
                }
                _ => (Some("has not been seen in this task".to_owned()), None),
            };
            if let Some(why) = why {
                let reason = format!("The {name} `{}` {why}", clipped(key, 80));
                self.lacks(
                    requirement,
                    Problem { field: requirement.field(), ..Problem::new(reason) },
                    scope,
                    shortfall,
                )?;
            }
            values.extend(fact.map(|fact| self.cite(fact)));
        }
        Ok((values.len() == keys.as_slice().len()).then(|| match keys {
            Keys::One(_) => values.pop().unwrap_or(Raw::NULL),
            Keys::Many(_) => Raw::array(&values),
        }))
    }

    /// Any live fact will do. Its value is that of the latest.
    fn require_any(
        &mut self,
        level: &Level,
        requirement: &FactKeys,
        scope: &Scope,
        shortfall: &mut Shortfall,
    ) -> Flow<Option<Raw>> {
        let name = &requirement.fact;
        let is_shown = level.rules.reads.variable(name) || self.call.plan.may_need_approval();
        if !is_shown && self.facts().any_live(self.txn, name)? || self.txn.is_rehearsal() {
            return Ok(Some(Raw::NULL).filter(|_| !is_shown));
        }
        // The store's clock orders runs by when they began. The time of day only breaks a tie.
        let rank = |standing: &Standing| match standing {
            Standing::Live(fact) => (3, fact.seen, fact.at),
            Standing::Held(..) => (2, None, crate::Time(0)),
            Standing::Missing => (0, None, crate::Time(0)),
            _ => (1, None, crate::Time(0)),
        };
        let (state, fact) = match self.facts().of_kind(self.txn, name)?.into_iter().max_by_key(rank) {
            Some(Standing::Live(fact)) => return Ok(Some(self.cite(fact))),
            Some(Standing::Held(write, fact)) => {
                return self
                    .yield_to(write, Relation::Prerequisite)
                    .map(|()| fact.map(|fact| self.cite(fact)));
            }
            Some(Standing::Stale(why, fact) | Standing::Doubtful(why, fact)) => {
                (format!("The {name} is out of date: {why}"), Some(fact))
            }
            _ => (format!("No {name} has been seen in this task"), None),
        };
        self.lacks(requirement, Problem::new(state), scope, shortfall)?;
        Ok(fact.map(|fact| self.cite(fact)))
    }

    fn lacks(
        &mut self,
        requirement: &FactKeys,
        mut problem: Problem,
        scope: &Scope,
        shortfall: &mut Shortfall,
    ) -> Flow {
        if let Some(message) = &requirement.message {
            problem.reason = format!("{}. {}", problem.reason, message.render(scope));
        }
        if requirement.when.is_none()
            && !shortfall.rules.contains(&requirement.id)
            && self.force == Force::Contract
        {
            shortfall.would_not_be_offered |= !self.facts().any_live(self.txn, &requirement.fact)?;
        }
        shortfall.add(&requirement.id, problem, self.sources(&requirement.fact, true));
        Ok(())
    }

    /// Keeps a fact as evidence for this call, and gives its value.
    fn cite(&mut self, fact: Fact) -> Raw {
        let value = fact.value.clone().unwrap_or(Raw::NULL);
        self.evidence.push(fact);
        value
    }

    /// The tools that this caller could establish `fact` with.
    pub(super) fn sources(&self, fact: &str, or_writes: bool) -> Vec<String> {
        let call = self.call;
        let sources = call.catalog.sources(fact, or_writes).into_iter();
        let usable = sources.filter(|plan| {
            plan.name() != call.plan.name() && plan.denial(&call.session.caller, self.txn.now).is_none()
        });
        usable.map(|plan| plan.name().to_owned()).collect()
    }

    pub(super) fn checks(&mut self, level: &Level, scope: &Scope) -> Flow {
        let judge =
            |scope: &Scope| self.failed_checks(level, scope, |expr| !lacks_evidence(level, expr, scope));
        let Some(doubts) = self.doubts.last() else { return Ok(()) };
        let failed = judge(scope).or_else(|| doubts.scopes(scope).find_map(|scope| judge(&scope)));
        failed
            .map(|verdict| doubts.explain(verdict))
            .map_or(Ok(()), |verdict| self.refuse_or_observe(verdict))
    }

    fn failed_checks(
        &self,
        level: &Level,
        scope: &Scope,
        can_judge: impl Fn(&Expr) -> bool,
    ) -> Option<Verdict> {
        if self.txn.is_rehearsal() || self.force == Force::Regardless {
            return None;
        }
        let (mut shortfall, mut broken) = (Shortfall::default(), None);
        for check in level.rules.checks.iter().filter(|check| can_judge(&check.rule.expr)) {
            match check.rule.expr.holds(scope) {
                Ok(true) => {}
                Ok(false) => {
                    let consulted =
                        check.rule.expr.references().iter().filter(|reference| reference.variable == "facts");
                    let readers = consulted
                        .filter_map(|reference| reference.path.first())
                        .flat_map(|fact| self.sources(fact, false));
                    let problem =
                        Problem { field: check.field.clone(), ..Problem::new(check.message.render(scope)) };
                    shortfall.add(&check.rule.id, problem, readers.collect());
                }
                Err(error) => _ = broken.get_or_insert_with(|| unevaluable(&check.rule.id, &error)),
            }
        }
        // A rule that fails often guards one that cannot be evaluated, and is the more useful to hear of.
        let failed = shortfall.into_verdict().map(|verdict| match verdict.call_first.join(" or ") {
            // The contract's own words say what to do.
            readers if readers.is_empty() => verdict.advising(""),
            readers => verdict.advising(format!("(This goes by what {readers} has shown so far.)")),
        });
        failed.or(broken)
    }
}

pub(super) fn needs_evidence(level: &Level, expr: &Expr) -> bool {
    expr.reads("facts") || level.rules.requires.iter().any(|requirement| expr.reads(&requirement.fact))
}

/// Whether `expr` reads a required fact that was not found. That has been reported already.
pub(super) fn lacks_evidence(level: &Level, expr: &Expr, scope: &Scope) -> bool {
    level
        .rules
        .requires
        .iter()
        .any(|requirement| !scope.has(&requirement.fact) && expr.reads(&requirement.fact))
}
