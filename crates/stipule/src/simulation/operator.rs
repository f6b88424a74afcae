//! A person who approves at random, and who looks at the server before resolving a write.

use serde_json::Value;
use stipule_core::state::Txn;

use super::world::World;
use crate::view::Item;
use crate::{Decided, Gate, OpenWrite, Raw, Receipt};

impl World {
    pub(super) async fn operate(&self, gate: &Gate) {
        let Ok(pending) = gate.pending().await else { return };
        for proposal in &pending.proposals {
            self.decide(gate, proposal).await;
        }
        for write in &pending.unknown {
            self.resolve(gate, write.id()).await;
        }
    }

    async fn decide(&self, gate: &Gate, proposal: &Item) {
        let decision = if fastrand::u8(..8) == 0 { Decided::Denied } else { Decided::Approved };
        if decision == Decided::Approved && self.state().approved.insert(proposal.id().to_owned()) {
            // It is entered first, since the call may run before this hears that it was stored.
            let decode = |raw: Option<&Raw>| raw.and_then(Raw::decode::<Value>).unwrap_or_default();
            let evidence = decode(proposal.evidence.first().and_then(|fact| fact.value.as_ref()));
            let order = decode(proposal.arguments.as_ref())["order"].as_u64().unwrap();
            let key = (proposal.task.clone().unwrap(), order as usize);
            self.state().servers.approvals.entry(key).or_default().push(evidence);
        }
        let _ = gate.decide(proposal.id(), decision, "").await;
    }

    /// Tells the truth about a write that the server has finished with.
    pub(super) async fn resolve(&self, gate: &Gate, receipt: &str) {
        let look = || {
            let state = self.state();
            let is_over = state.in_flight.iter().all(|flight| *flight.receipt != *receipt);
            is_over.then(|| state.servers.receipts.contains(receipt))
        };
        let Some(happened) = look() else { return };
        // What the person saw must still hold when it is stored. A resend may start meanwhile.
        let resolve = |txn: &mut Txn<'_>| {
            look() == Some(happened)
                && OpenWrite::resolve(txn, &Receipt(receipt.to_owned()), happened, "").is_ok()
        };
        if let Ok(true) = gate.transact(resolve).await {
            self.trace(|| format!("resolved {receipt}: {happened}"));
            self.note("resolved");
        }
    }
}
