//! What kind of call it is, which says how much state it needs.

use std::sync::Arc;

use stipule_json::{Object, Raw};

use super::Call;
use crate::Receipt;
use crate::catalog::Origin;
use crate::contract::file::{Effect, Repeat};
use crate::contract::rules::Rules;
use crate::identity::Outline;

impl Call {
    /// Names this run.
    pub fn receipt(&self) -> Receipt {
        Receipt::new(self.began, self.randomness)
    }

    /// What this call does.
    pub fn effect(&self) -> Effect {
        if self.dry_run.is_some() { Effect::Read } else { self.plan.effect() }
    }

    /// What an identical call does. A program that gives a key asks for `once`, whatever the tool.
    pub fn repeat(&self) -> Repeat {
        match self.plan.repeat() {
            _ if self.dry_run.is_some() => Repeat::Safe,
            Repeat::Allow if self.program_key.is_some() => Repeat::Once,
            repeat => repeat,
        }
    }

    /// Whether it must not run twice.
    pub fn is_once(&self) -> bool {
        self.repeat() == Repeat::Once
    }

    /// Whether its answer carries a verdict and a receipt, rather than passing as it came.
    pub(crate) fn is_governed(&self) -> bool {
        self.plan.has_contract || self.is_once()
    }

    /// Whether dispatch may leave something in the store that has to be settled.
    pub fn may_open_write(&self) -> bool {
        let takes_locks = |rules: &Rules| {
            !(rules.changes.is_empty() && rules.establishes.is_empty() && rules.reads.facts.is_empty())
        };
        self.is_once()
            || (self.effect() != Effect::Read && self.plan.rules().any(takes_locks))
            || self.plan.may_need_approval()
    }

    /// Whether the rows that dispatch reads are most likely not there, since they would only show that it is a repeat.
    pub fn is_likely_new(&self) -> bool {
        let keeps_state = |rules: &Rules| rules.rate.is_some() || !rules.establishes.is_empty();
        self.is_once()
            && self.repeat_of.is_none()
            && !(self.plan.recalls()
                || self.plan.needs_digest()
                || self.has_outcomes()
                || self.plan.rules().any(keeps_state))
    }

    fn has_outcomes(&self) -> bool {
        self.session.steered || !self.session.outcomes.is_empty()
    }

    /// Whether nothing that decides it is in the store, so that it can run while that is down.
    pub fn can_run_without_state(&self) -> bool {
        let limited = self.plan.rules().any(|rules| rules.rate.is_some() || rules.attempts.is_some());
        !(self.may_open_write() || self.plan.recalls() || limited || self.has_outcomes())
    }

    /// Has it compared with the writes that are still open, since its tool may have run only once when they were sent.
    pub fn look_for_open_twin(&mut self) {
        if self.top.outline.is_none() {
            let tree = self.arguments.tree().unwrap_or_default();
            self.top.outline =
                Some(Arc::new(Outline::new(&tree, self.plan.schema().map(|schema| &**schema))));
        }
    }

    pub(crate) fn origin(&self) -> &Origin {
        self.catalog.origin(&self.plan)
    }

    /// Stands for this call among all of its caller's.
    pub fn fingerprint(&self) -> String {
        let arguments =
            self.arguments.tree().map_or_else(|_| self.arguments.to_string(), |tree| tree.canonical());
        crate::digest::digest(&[&self.session.caller.id, self.plan.name(), &arguments])
    }

    /// What expressions see as `call`. Its key is the same when a write is sent again.
    pub(super) fn variable(&self) -> Raw {
        let id = self.receipt().0;
        let key = self
            .program_key
            .as_ref()
            .map(|key| crate::digest::digest(&[&self.session.caller.id, self.plan.name(), key]));
        Object::new().with("id", &*id).with("key", key.as_deref().unwrap_or(&id)).into()
    }
}
