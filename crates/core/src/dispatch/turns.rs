//! Writes that share a resource or a tally take turns, so that each is checked on what the others leave.

use super::evidence::lacks_evidence;
use super::{Call, Dispatch, Flow, Relation, unevaluable};
use crate::catalog::Level;
use crate::contract::file::Effect;
use crate::expr::Scope;
use crate::state::locks::{self, Access};
use crate::state::{Key, keys};

impl Call {
    /// Names what this write may have to wait for, as far as its arguments tell. Writes of one task
    /// that share a name should be dispatched in the order that they came.
    pub fn queues(&self) -> Vec<Key> {
        let task = self.session.key();
        let mut queues = Vec::new();
        for (depth, level) in self.plan.levels.iter().enumerate().filter(|_| self.effect() != Effect::Read) {
            for change in &level.rules.changes {
                let is_plain = depth == 0 && !self.catalog.fact_use(&change.fact).changes_wholesale;
                let resource = |key| [task, &keys::resource(&change.fact, key)].concat();
                match is_plain.then(|| change.evaluate(&self.top.scope)) {
                    Some(Ok(None)) => {}
                    Some(Ok(Some(Some(keys)))) => {
                        queues.extend(keys.as_slice().iter().map(|key| resource(Some(key))))
                    }
                    _ => queues.push(resource(None)),
                }
            }
            queues.extend(level.rules.reads.facts.iter().map(|fact| keys::tally(task, fact)));
        }
        queues.sort_unstable();
        queues.dedup();
        queues
    }
}

impl Dispatch<'_, '_> {
    pub(super) fn take_turn(&mut self, level: &Level, scope: &Scope) -> Flow {
        if self.call.effect() == Effect::Read {
            return Ok(());
        }
        self.lock_resources(level, scope)?;
        self.lock_tallies(level);

        // One entry for each lock, with the strongest access that any rule wants.
        self.locks.sort_unstable_by(|a, b| b.cmp(a));
        self.locks.dedup_by(|later, first| later.0 == first.0);
        for (lock, access) in &self.locks {
            if let Some(write) = locks::blocker(self.txn, lock, *access)? {
                self.yield_to(write, Relation::Prerequisite)?;
            }
        }
        Ok(())
    }

    fn lock_resources(&mut self, level: &Level, scope: &Scope) -> Flow {
        for change in &level.rules.changes {
            let mut exprs = change.keys.iter().chain(&change.when);
            let keys = match change.evaluate(scope) {
                Ok(None) => continue,
                Ok(Some(keys)) => keys,
                // What it changes cannot be told, so it may change any.
                Err(_) if exprs.any(|expr| lacks_evidence(level, expr, scope)) => None,
                Err(error) => self.stop(unevaluable(&change.id, &error).into()).map(|()| None)?,
            };
            let kind = keys::lock(&keys::resource(&change.fact, None));
            match &keys {
                None => self.locks.push((kind, Access::Exclusive)),
                Some(_) if self.call.catalog.fact_use(&change.fact).changes_wholesale => {
                    self.locks.push((kind, Access::Shared))
                }
                Some(_) => {}
            }
            for key in keys.map_or(vec![None], |keys| keys.as_slice().iter().cloned().map(Some).collect()) {
                self.locks
                    .push((keys::lock(&keys::resource(&change.fact, key.as_deref())), Access::Exclusive));
                self.changes.push((change.fact.clone(), key));
            }
            self.ticket.applied.push(change.id.clone());
        }
        Ok(())
    }

    fn lock_tallies(&mut self, level: &Level) {
        let call = self.call;
        let established = level.rules.establishes.iter().map(|rule| &rule.fact);
        let added_to = established.filter(|fact| call.catalog.fact_use(fact).is_tallied);
        let tallies = added_to
            .map(|fact| (fact, Access::Shared))
            .chain(level.rules.reads.facts.iter().map(|fact| (fact, Access::Exclusive)));
        self.locks.extend(
            tallies.map(|(fact, access)| (keys::lock(&keys::tally(call.session.key(), fact)), access)),
        );
    }
}
