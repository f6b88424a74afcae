//! What to do about an unknown write that is in a call's way: ask a read, send it again, or refuse.

use stipule_json::{Object, Raw};

use super::{Call, Decision, Dispatch, Flow, Force, Ticket, unevaluable};
use crate::contract::rules::{Probe, Reconcile};
use crate::expr::Scope;
use crate::state::locks::{self, Access};
use crate::state::writes::PreparedProbe;
use crate::state::{LEASE, OpenWrite, Txn, keys};
use crate::{Answer, Status, Time, Verdict};

/// A read that can tell whether an unknown write happened.
pub struct Inquiry {
    /// The tool to call.
    pub tool: String,
    /// Its arguments.
    pub arguments: Raw,
    write: OpenWrite,
    probe: Probe,
    scope: Scope,
    asked_at: Time,
}

impl Inquiry {
    /// Settles the write if the read's answer tells, and says whether it did.
    pub fn conclude(&self, txn: &mut Txn<'_>, answer: &Answer) -> bool {
        let mut scope = self.scope.clone();
        scope.set_time("now", txn.now);
        crate::settle::set_result(&mut scope, &answer.result, |_| true);
        let (shows_done, shows_absent) = match answer.status() {
            Status::Ok | Status::Empty | Status::NotFound => (true, true),
            Status::Partial => (true, false),
            // A failed read shows nothing, unless the contract is looking for just that.
            Status::ToolError => (self.probe.done.reads("is_error"), self.probe.done.reads("is_error")),
            _ => (false, false),
        };
        // Until then the write may still be on its way.
        let has_settled = self.write.lease_until + self.probe.settle_after <= self.asked_at;
        let done = match self.probe.done.holds(&scope) {
            Ok(true) if shows_done => true,
            Ok(false) if shows_absent && has_settled => false,
            _ => return false,
        };
        // Its gateway may have been heard from since the read was sent.
        let current = txn.value::<OpenWrite>(&keys::open_write(&self.write.receipt));
        current.is_none_or(|current| current.lease_until != self.write.lease_until)
            || OpenWrite::resolve(txn, &self.write.receipt, done, &self.tool).is_ok()
    }
}

impl Call {
    pub(super) fn blocked_by(
        &self,
        txn: &mut Txn<'_>,
        write: OpenWrite,
        own: bool,
        secret: bool,
    ) -> Decision {
        let resends = self.plan.rules().any(|rules| matches!(rules.reconcile, Some(Reconcile::Resend)));
        if let (true, Some(arguments)) =
            (own && resends && write.tool == self.plan.name(), write.arguments.clone())
        {
            return self.resend(txn, write, arguments);
        }
        let reason = if secret {
            "Another call with the same key may or may not have happened.".to_owned()
        } else {
            let which = if own {
                "This same call".to_owned()
            } else {
                format!("A call of {} that it depends on", write.tool)
            };
            format!(
                "{which} was sent {} and may or may not have happened (receipt {}).",
                write.began.ago(txn.now),
                write.receipt
            )
        };
        let verdict = Verdict::refusal(Status::OutcomeUnknown, reason)
            .advising("Do not assume either way. Tell the user that it must be resolved first.");
        let (answer, entry) =
            self.refuse(Verdict { receipt: (!secret).then(|| write.receipt.clone()), ..verdict });
        txn.journal(|| entry);
        match self.inquiry(write, txn.now) {
            Some(inquiry) => Decision::Inquire(Box::new(inquiry), answer),
            None => Decision::Answer(answer),
        }
    }

    fn inquiry(&self, write: OpenWrite, asked_at: Time) -> Option<Inquiry> {
        let prepared = write.probe.as_ref()?;
        let Reconcile::Probe(probe) =
            self.catalog.plan(&prepared.level)?.rules().next()?.reconcile.as_ref()?
        else {
            return None;
        };
        // What it binds may come from the caller or the task, and another's read would find nothing.
        let binds = self.catalog.plan(&probe.tool)?.rules().any(|rules| !rules.binds.is_empty());
        if binds && (&write.caller, &write.task) != (&self.session.caller.id, &self.session.task) {
            return None;
        }
        let mut scope = Scope::default();
        scope.set_json("args", prepared.write_arguments.clone());
        scope.set_json("call", prepared.call.clone());
        Some(Inquiry {
            tool: probe.tool.clone(),
            arguments: prepared.arguments.clone(),
            probe: probe.clone(),
            scope,
            asked_at,
            write,
        })
    }

    /// Takes the write over, to send exactly what was sent before. The server knows it by its key.
    fn resend(&self, txn: &mut Txn<'_>, write: OpenWrite, arguments: Raw) -> Decision {
        let (dispatch, outcome) = Dispatch::run(self, txn, Force::Regardless);
        let ticket = dispatch.finish();
        if outcome.is_err() {
            return Decision::Wait;
        }
        let mut write = OpenWrite { fence: write.fence + 1, lease_until: txn.now + LEASE, ..write };
        // This attempt may bring a program's key that the first did not have.
        let claims = ticket.write.iter().flat_map(|attempt| &attempt.claims);
        let fresh: Vec<_> =
            claims.filter(|(claim, _)| write.claims.iter().all(|(known, _)| known != claim)).collect();
        let needed: Vec<_> = fresh.iter().map(|(claim, _)| keys::lock(claim)).collect();
        // All or none: a lock that is not in the write's row would never be released.
        if !needed.iter().all(|lock| matches!(locks::blocker(txn, lock, Access::Exclusive), Ok(None))) {
            return Decision::Wait;
        }
        for lock in needed {
            locks::take(txn, lock.clone(), Access::Exclusive, &write.receipt);
            write.locks.push((lock, Access::Exclusive));
        }
        write.claims.extend(fresh.into_iter().cloned());
        txn.put(keys::open_write(&write.receipt), &write, None);
        txn.make_durable();
        Decision::Run(Ticket { arguments, write: Some(Box::new(write)), is_open: true, ..ticket })
    }
}

impl Dispatch<'_, '_> {
    pub(super) fn prepare_probe(&self) -> Flow<Option<PreparedProbe>> {
        for (level, scope) in self.call.plan.levels.iter().zip(&self.ticket.scopes) {
            let Some(Reconcile::Probe(probe)) =
                level.rules.reconcile.as_ref().filter(|_| self.force == Force::Contract)
            else {
                continue;
            };
            let arguments =
                probe.args.iter().map(|(name, expr)| Ok((name.as_str().into(), expr.json(scope)?)));
            let arguments = arguments.collect::<Result<Vec<_>, _>>();
            let arguments = arguments
                .map_err(|error| unevaluable(&format!("{}.reconcile", level.name).into(), &error))?;
            return Ok(Some(PreparedProbe {
                level: level.name.clone(),
                write_arguments: scope.json("args").unwrap_or(Raw::EMPTY_OBJECT),
                call: self.call.variable(),
                arguments: Object::from_distinct(arguments).into(),
            }));
        }
        Ok(None)
    }
}
