//! The last step of dispatch: spends the approval, counts the call and opens the write.

use super::{Call, Dispatch, Flow, Force};
use crate::contract::file::Effect;
use crate::state::history::Claim;
use crate::state::lease::Lease;
use crate::state::writes::Fate;
use crate::state::{Fact, Key, OpenWrite, Proposal, Txn, keys};

/// The largest arguments that are kept for a person to see while a write is open.
const MAX_SHOWN_ARGUMENTS: usize = 64 << 10;
const MAX_SHOWN_FACTS: usize = 10;
const MAX_SHOWN_VALUE: usize = 2000;

impl Call {
    /// Closes the write that this call claimed, if it did, and never sent.
    pub fn withdraw(&self, txn: &mut Txn<'_>) {
        if let Some(write) = OpenWrite::load(txn, &self.row()).filter(|write| write.fence == 0) {
            write.close(txn, Fate::NotBegun);
        }
    }

    fn row(&self) -> Key {
        keys::of_catalog(keys::OPEN_WRITES, self.catalog.signature()) + &self.receipt().0
    }
}

impl Dispatch<'_, '_> {
    pub(super) fn claim(&mut self, approval: Option<Proposal>) -> Flow {
        self.count_towards_rates();
        if let Some(approval) = &approval {
            self.txn.delete(approval.key.clone());
            self.txn.make_durable();
        }
        if self.locks.is_empty() && !self.call.is_once() && approval.is_none() {
            return Ok(());
        }
        if self.txn.is_rehearsal() {
            return Ok(());
        }
        let write = self.open_write(approval)?;
        if self.force == Force::Contract {
            write.open(self.txn);
            self.ticket.is_open = true;
        }
        self.ticket.write = Some(Box::new(write));
        Ok(())
    }

    fn open_write(&mut self, approval: Option<Proposal>) -> Flow<OpenWrite> {
        let call = self.call;
        let (marks, undone_by) = self.markers();
        let search = std::mem::take(&mut self.search);
        let claim = call.is_once().then(|| Claim {
            identity: search.identity,
            indexes: search.indexes,
            repeat_of: call.repeat_of.clone(),
            undone_by: if call.effect() == Effect::Irreversible { Vec::new() } else { undone_by },
            format1: None,
        });
        let can_resend = call.plan.resends();
        Ok(OpenWrite {
            receipt: call.receipt(),
            tool: call.plan.name().to_owned(),
            caller: call.session.caller.id.clone(),
            task: call.session.task.clone(),
            arguments: Some(self.ticket.arguments.clone())
                .filter(|arguments| can_resend || arguments.json().len() <= MAX_SHOWN_ARGUMENTS),
            evidence: self.evidence.iter().take(MAX_SHOWN_FACTS).map(shown).collect(),
            began: self.txn.now,
            row: call.row(),
            lease: Lease::new(self.txn),
            fence: 0,
            once: call.is_once(),
            claim,
            is_abandoned: false,
            spans_tasks: false,
            can_resend,
            resources: self.resources(),
            locks: std::mem::take(&mut self.locks),
            marks,
            approval,
            presumed: crate::settle::presumed_facts(call, &self.ticket, self.txn.now),
            seen: self.ticket.seen,
            probe: self.prepare_probe()?,
        })
    }

    /// What it changes, and the tallies that it adds to.
    fn resources(&self) -> Vec<Key> {
        let established = self.call.plan.rules().flat_map(|rules| &rules.establishes);
        let tallies = established
            .map(|rule| keys::tally(self.call.session.key(), &rule.fact))
            .filter(|tally| self.locks.iter().any(|(lock, _)| *lock == keys::lock(tally)));
        self.changes.iter().map(|(fact, key)| keys::resource(fact, key.as_deref())).chain(tallies).collect()
    }

    /// The markers that it raises, and those by which a later write of its task may undo it.
    fn markers(&self) -> (Vec<Key>, Vec<Key>) {
        let session = &self.call.session;
        let marker = |resource: &str| keys::marker(&session.caller.id, session.task.name(), resource);
        let (mut marks, mut undone_by) = (Vec::new(), Vec::new());
        for (fact, key) in &self.changes {
            let own = marker(&keys::resource(fact, key.as_deref()));
            marks.push(own.clone());
            undone_by.push(own);
            if self.call.catalog.fact_use(fact).changes_wholesale {
                let (all, some) = (marker(&keys::resource(fact, None)), marker(fact));
                marks.push(some.clone());
                undone_by.push(if key.is_some() { all } else { some });
            }
        }
        (marks, undone_by)
    }
}

fn shown(fact: &Fact) -> Fact {
    Fact { value: fact.value.clone().filter(|value| value.json().len() <= MAX_SHOWN_VALUE), ..fact.clone() }
}
