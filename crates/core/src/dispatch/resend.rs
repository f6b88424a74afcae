//! `reconcile: resend`: an unknown write is sent again exactly as before, and its server knows it by its key.
//!
//! The first attempt may never have arrived. The second is then the real write, so it is made only
//! while nothing that has been learnt or changed since would forbid it.

use super::evidence::lacks_evidence;
use super::{Call, Decision, Dispatch, Force, Ticket};
use crate::state::lease::Lease;
use crate::state::{Fact, OpenWrite, Txn};
use crate::time::DAY;

impl Call {
    /// Takes the write over, unless it is now for a person to settle.
    pub(super) fn resend(&self, txn: &mut Txn<'_>, write: &OpenWrite) -> Option<Decision> {
        let arguments = write.arguments.clone()?;
        let (mut dispatch, outcome) = Dispatch::run(self, txn, Force::Regardless);
        if outcome.is_err() {
            return Some(Decision::Wait);
        }
        if !dispatch.still_allows(write) {
            return None;
        }
        let ticket = dispatch.finish();
        let mut write = OpenWrite {
            fence: write.fence + 1,
            lease: Lease::new(txn),
            is_abandoned: false,
            ..write.clone()
        };
        // This attempt may bring a program's key that the first did not have.
        let attempt = ticket.write.as_ref().and_then(|write| write.claim.as_ref());
        if let Some((claim, attempt)) = write.claim.as_mut().zip(attempt) {
            claim.absorb(attempt);
        }
        write.claim.iter().for_each(|claim| claim.link_open(txn, &write));
        write.store(txn);
        txn.make_durable();
        Some(Decision::Run(Ticket { arguments, write: Some(Box::new(write)), is_open: true, ..ticket }))
    }
}

impl Dispatch<'_, '_> {
    fn still_allows(&mut self, write: &OpenWrite) -> bool {
        // Servers commonly forget an idempotency key after a day.
        let is_recent = self.txn.now - write.began < DAY;
        let is_approved = write.approval.is_some() || matches!(self.approving_rule(), Ok(None));
        let is_admitted = self.phase().is_ok_and(|phase| phase.admits(&self.call.plan, self.call.effect()));
        is_recent
            && is_approved
            && is_admitted
            && self.server_takes(write)
            && self.has_current_evidence(write)
            && self.passes_checks()
    }

    /// If the argument that carries the key has been renamed, the server would not recognise the write.
    fn server_takes(&self, write: &OpenWrite) -> bool {
        let plan = &self.call.plan;
        let sent = write.arguments.as_ref().and_then(|sent| sent.tree().ok()).unwrap_or_default();
        let binds = plan.rules().flat_map(|rules| &rules.binds);
        let has_key =
            binds.filter(|bind| bind.rule.expr.reads("call")).any(|bind| sent.get(&bind.argument).is_some());
        has_key && plan.forwarded.iter().chain(&plan.live).all(|schema| schema.accepts(&sent))
    }

    /// A fact that the task has read since takes the place of the one that the write was admitted on.
    fn has_current_evidence(&self, write: &OpenWrite) -> bool {
        let is_current = |fact: &Fact| fact.live_until.is_none_or(|until| self.txn.now < until);
        write.evidence.iter().all(|old| {
            let since = self.evidence.iter().find(|fact| (&fact.name, &fact.key) == (&old.name, &old.key));
            is_current(since.unwrap_or(old))
        })
    }

    /// A check whose evidence this task lacks has passed already, on the write's own.
    fn passes_checks(&self) -> bool {
        self.call.plan.levels.iter().zip(&self.ticket.scopes).all(|(level, scope)| {
            let exprs = level.rules.checks.iter().map(|check| &check.rule.expr);
            exprs
                .filter(|expr| !lacks_evidence(level, expr, scope))
                .all(|expr| expr.holds(scope).unwrap_or(false))
        })
    }
}
