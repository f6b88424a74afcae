//! What to do about an unknown write that is in a call's way: ask a read, [send it again](super::resend), or refuse.

use stipule_json::{Object, Raw};

use super::{Call, Decision, Dispatch, Flow, Force, Relation, unevaluable};
use crate::contract::rules::{Probe, Reconcile};
use crate::digest::digest;
use crate::expr::Scope;
use crate::state::writes::PreparedProbe;
use crate::state::{OpenWrite, Txn};
use crate::{Answer, Status, Verdict};

/// A read that can tell whether an unknown write happened.
pub struct Inquiry {
    /// The tool to call.
    pub tool: String,
    /// Its arguments.
    pub arguments: Raw,
    write: OpenWrite,
    probe: Probe,
    scope: Scope,
    /// Whether, when the read was asked for, the write could no longer be on its way.
    has_settled: bool,
}

impl Inquiry {
    /// Settles the write if the read's answer tells, and says whether it did.
    pub fn conclude(&self, txn: &mut Txn<'_>, answer: &Answer) -> bool {
        let mut scope = self.scope.clone();
        scope.set_time("now", txn.now);
        crate::settle::set_result(&mut scope, &answer.result_as_given(), |_| true);
        let (shows_done, shows_absent) = match answer.status() {
            Status::Ok | Status::Empty | Status::NotFound => (true, true),
            Status::Partial => (true, false),
            // A failed read shows nothing, unless the contract is looking for just that.
            Status::ToolError => (self.probe.done.reads("is_error"), self.probe.done.reads("is_error")),
            _ => (false, false),
        };
        let done = match self.probe.done.holds(&scope) {
            Ok(true) if shows_done => true,
            Ok(false) if shows_absent && self.has_settled => false,
            _ => return false,
        };
        // Its gateway may have been heard from since the read was sent.
        let is_as_it_was = |current: &OpenWrite| {
            current.fence == self.write.fence && current.lease.heard.first() == self.write.lease.heard.first()
        };
        if let Some(write) = OpenWrite::load(txn, &self.write.row).filter(is_as_it_was) {
            write.settle(txn, done, &self.tool);
        }
        true
    }
}

impl Call {
    pub(super) fn blocked_by(&self, txn: &mut Txn<'_>, write: OpenWrite, relation: Relation) -> Decision {
        // Another server would neither know the write's key, nor be able to say whether it happened.
        let is_reachable = |server| write.claim.as_ref().is_none_or(|claim| claim.identity.went_to(server));
        let can_resend =
            relation == Relation::Same && write.can_resend && self.plan.resends() && self.is_once();
        if can_resend
            && is_reachable(self.origin())
            && let Some(decision) = self.resend(txn, &write)
        {
            return decision;
        }
        let (answer, entry) = self.refuse(self.unknown_outcome(txn, &write, relation));
        txn.journal(|| entry);
        let server = self.catalog.resolve(&write.tool).map(|plan| self.catalog.origin(plan));
        match server.is_some_and(is_reachable).then(|| self.inquiry(txn, write)).flatten() {
            Some(inquiry) => Decision::Inquire(Box::new(inquiry), answer),
            None => Decision::Answer(answer),
        }
    }

    fn unknown_outcome(&self, txn: &Txn<'_>, write: &OpenWrite, relation: Relation) -> Verdict {
        if write.caller != self.session.caller.id {
            return Verdict::another_caller_may_have_done_it();
        }
        let which = match relation {
            Relation::Same => "This same call".to_owned(),
            Relation::Alike => format!("A call of {} that counts as the same", write.tool),
            Relation::Prerequisite => format!("A call of {} that it depends on", write.tool),
        };
        let when = write.began.ago(txn.now);
        let reason =
            format!("{which} was sent {when} and may or may not have happened (receipt {}).", write.receipt);
        Verdict::refusal(Status::OutcomeUnknown, reason).awaiting_resolution(write.receipt.clone())
    }

    fn inquiry(&self, txn: &Txn<'_>, write: OpenWrite) -> Option<Inquiry> {
        // A read would find the run that a deliberate repeat repeats, and take it for the repeat.
        let is_repeat = write.claim.as_ref().is_some_and(|claim| claim.repeat_of.is_some());
        let prepared = write.probe.as_ref().filter(|_| !is_repeat)?;
        let Reconcile::Probe(probe) =
            self.catalog.resolve(&prepared.level)?.rules().next()?.reconcile.as_ref()?
        else {
            return None;
        };
        if prepared.basis.as_ref().is_some_and(|basis| *basis != self.basis_of(probe)) {
            return None;
        }
        // What it binds may come from the caller or the task, and another's read would find nothing.
        let binds = self.catalog.plan(&probe.tool)?.rules().any(|rules| !rules.binds.is_empty());
        if binds && (&write.caller, &write.task) != (&self.session.caller.id, &self.session.task) {
            return None;
        }
        // Under `access` each caller may have a process of its own, which knows nothing of another's write.
        let file = &self.catalog.contract().file;
        let server = file.servers.get(&self.catalog.origin(self.catalog.plan(&probe.tool)?).name);
        let is_private =
            file.access.is_some() && server.is_some_and(|server| server.command.is_some() && !server.shared);
        if is_private && write.caller != self.session.caller.id {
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
            has_settled: write.has_lapsed_for(txn, probe.settle_after),
            write,
        })
    }

    /// Arguments that were prepared for one read, on one server, say nothing when given to another.
    fn basis_of(&self, probe: &Probe) -> String {
        let entry = self.catalog.plan(&probe.tool).map_or("", |plan| &self.catalog.origin(plan).entry);
        let names: Vec<&str> = probe.args.iter().map(|(name, _)| name.as_str()).collect();
        digest(&[entry, &probe.tool, &digest(&names)])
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
                basis: Some(self.call.basis_of(probe)),
            }));
        }
        Ok(None)
    }
}
