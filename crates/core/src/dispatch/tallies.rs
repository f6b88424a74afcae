//! `facts`: all of a task's facts of a kind at once, as a budget reads them.
//!
//! Some may be in doubt: a write failed and may have acted, or a read could not be repeated. Leaving
//! such a fact out could lift a block, and putting it in could unlock a call. So a rule must hold both ways.

use stipule_json::{Object, Raw};
use stipule_schema::clipped;

use super::{Dispatch, Flow, Relation};
use crate::catalog::Level;
use crate::expr::Scope;
use crate::state::Fact;
use crate::state::facts::{self, Standing};
use crate::{Status, Verdict};

/// The facts in doubt that one level's rules read.
#[derive(Default)]
pub(super) struct Doubts {
    /// The other values that `facts` may truly have.
    alternatives: Vec<Raw>,
    /// Each with why, in words for a model.
    facts: Vec<(&'static str, Fact)>,
}

impl Doubts {
    /// `scope`, as it is under each of the alternatives.
    pub fn scopes<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = Scope> + 'a {
        self.alternatives.iter().map(|facts| {
            let mut scope = scope.clone();
            scope.set_json("facts", facts.clone());
            scope
        })
    }

    /// Tells the model that a check which failed went by facts in doubt, and what would clear them.
    pub fn explain(&self, mut verdict: Verdict) -> Verdict {
        let valueless = self.facts.iter().find(|(_, fact)| fact.is_supposed && fact.value.is_none());
        if let (Status::Internal, Some((_, fact))) = (verdict.status, valueless) {
            let reason = format!(
                "It depends on the result of a call of {} that may or may not have happened.",
                fact.tool
            );
            return Verdict { rules: verdict.rules, ..Verdict::refusal(Status::OutcomeUnknown, reason) }
                .awaiting_resolution(fact.receipt.clone());
        }
        if let (Some(advice), Some((why, fact))) = (&mut verdict.advice, self.facts.first()) {
            let note = format!("(The {} `{}` is in doubt: {why}.)", fact.name, clipped(&fact.key, 80));
            *advice = format!("{advice} {note}").trim_start().to_owned();
        }
        verdict
    }
}

impl Dispatch<'_, '_> {
    /// Puts `facts` in scope. A write's facts are there even in doubt, since what is bound from a budget must count them.
    pub(super) fn tallies(&mut self, level: &Level, scope: &mut Scope) -> Flow<Doubts> {
        let mut doubts = Doubts::default();
        let mut live = Vec::new();
        for name in &level.rules.reads.facts {
            for standing in self.facts().of_kind(self.txn, name)? {
                match standing {
                    Standing::Held(write, _) => self.yield_to(write, Relation::Prerequisite)?,
                    Standing::Live(fact) => live.push(fact),
                    Standing::Doubtful(why, fact) => doubts.facts.push((why, fact)),
                    Standing::Stale(..) | Standing::Missing => {}
                }
            }
        }
        if !level.rules.reads.variable("facts") {
            return Ok(doubts);
        }
        let view = |includes: fn(&Fact) -> bool| -> Raw {
            let all =
                live.iter().chain(doubts.facts.iter().map(|(_, fact)| fact).filter(|fact| includes(fact)));
            let of_kind = |name: &String| facts::by_key(all.clone().filter(|fact| fact.name == *name));
            Object::from_distinct(
                level.rules.reads.facts.iter().map(|name| (name.as_str().into(), of_kind(name))),
            )
            .into()
        };
        let usual = view(|fact| fact.is_event);
        if !doubts.facts.is_empty() {
            let alternatives = [view(|_| false), view(|_| true)];
            doubts.alternatives = alternatives.into_iter().filter(|facts| *facts != usual).collect();
        }
        scope.set_json("facts", usual);
        Ok(doubts)
    }
}
