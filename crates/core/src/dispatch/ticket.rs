//! Leave to run a call, and what its holder can say about the write before it has an answer.

use stipule_json::Raw;

use crate::expr::Scope;
use crate::state::lease::Lease;
use crate::state::{Key, OpenWrite, Txn, Uptime, Version};
use crate::{Binding, Receipt, RuleId};

/// Leave to run a call, with what judging its result will need.
#[derive(Default)]
pub struct Ticket {
    /// What to send.
    pub arguments: Raw,
    /// Whether an earlier attempt under this ticket got no answer, and so may yet act.
    pub has_lost_attempt: bool,
    pub(crate) scopes: Vec<Scope>,
    /// The store's clock and epoch before the call began.
    pub(crate) seen: Option<Version>,
    pub(crate) epoch: Option<u64>,
    pub(crate) write: Option<Box<OpenWrite>>,
    /// Whether `write` is in the store and holds its locks.
    pub(crate) is_open: bool,
    pub(crate) attempts: Vec<Key>,
    pub(crate) bound: Vec<Binding>,
    /// The rules that have acted on it so far.
    pub(crate) applied: Vec<RuleId>,
}

/// One attempt's hold on an open write. Its lease must be renewed while the call runs.
#[derive(Clone, Debug)]
pub struct Hold {
    /// The write.
    pub receipt: Receipt,
    /// When its lease began.
    pub since: Option<Uptime>,
    /// Whether its caller has left, so that an operator may resolve it should it hang.
    pub is_abandoned: bool,
    row: Key,
    fence: u32,
}

impl Ticket {
    /// Its hold on a write, if it has opened one.
    pub fn hold(&self) -> Option<Hold> {
        self.open_write().map(|write| Hold {
            receipt: write.receipt.clone(),
            since: write.lease.heard.first().copied(),
            is_abandoned: false,
            row: write.row.clone(),
            fence: write.fence,
        })
    }

    /// Whether it has opened a write that others must not overtake: one that runs once, or that changes facts.
    pub fn must_finish(&self) -> bool {
        self.open_write().is_some_and(|write| write.once || !write.resources.is_empty())
    }

    /// Notes that its caller will not hear the answer, so that a retry from any task is recognised.
    pub fn abandon(&mut self) {
        self.write.iter_mut().for_each(|write| write.spans_tasks = true);
    }

    pub(crate) fn open_write(&self) -> Option<&OpenWrite> {
        self.write.as_deref().filter(|_| self.is_open)
    }
}

impl Hold {
    /// Extends the lease, and passes on whether the caller has left.
    pub fn renew(&self, txn: &mut Txn<'_>) {
        if let Some(mut write) = self.write(txn).filter(|write| !write.lease.is_given_up) {
            write.lease = Lease::new(txn);
            write.is_abandoned = self.is_abandoned;
            write.spans_tasks |= self.is_abandoned;
            write.store(txn);
        }
    }

    /// Frees the resources of an unknown write that may be repeated, once it has had time to land.
    pub fn let_go(&self, txn: &mut Txn<'_>) {
        if let Some(write) = self.write(txn).filter(|write| !write.once) {
            write.let_go(txn);
        }
    }

    fn write(&self, txn: &mut Txn<'_>) -> Option<OpenWrite> {
        OpenWrite::load(txn, &self.row).filter(|write| write.fence == self.fence)
    }
}
