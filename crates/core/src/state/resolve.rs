//! Settling a write on someone's word, when its own answer did not.

use std::time::Duration;

use super::writes::Fate;
use super::{LEASE, OpenWrite, Scan, Txn, keys, readings};
use crate::{Entry, Event, Receipt};

/// Why a write cannot be resolved.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ResolveError {
    /// It is settled already, or there never was one.
    #[error("no write with that receipt is waiting to be resolved")]
    NotOpen,
    /// Its gateway is alive, and its caller is waiting for the answer.
    #[error("that write is still running, and its caller is waiting; if it hangs, cancel the call first")]
    StillRunning,
}

impl OpenWrite {
    /// Whether someone must say what became of it, should its outcome be unknown. One that may be
    /// repeated clears by itself, unless it hangs.
    pub fn needs_resolving(&self) -> bool {
        self.once || self.is_abandoned
    }

    /// Whether it is time for a person to look: nobody waits for its answer, or its caller left and it hangs.
    pub fn is_overdue(&self, txn: &Txn<'_>) -> bool {
        self.seems_unknown(txn) || (self.is_abandoned && txn.now - self.began >= LEASE)
    }

    /// A person looks at the server first, and so need not wait while the write is challenged.
    fn seems_unknown(&self, txn: &Txn<'_>) -> bool {
        match self.lease.silence(txn) {
            Some(silence) => {
                self.lease.is_given_up || (silence >= LEASE && !txn.host.is_running(&self.receipt))
            }
            None => self.is_unknown(txn.now),
        }
    }

    /// How long to wait before this machine can resolve the write as not done. If only the time of day
    /// says that it is unknown, this starts to time its silence.
    pub fn wait_before_resolving(txn: &mut Txn<'_>, receipt: &Receipt) -> Option<Duration> {
        let write = Self::find(txn, receipt)?;
        if write.lease.is_given_up || write.is_abandoned || !write.is_unknown(txn.now) {
            return None;
        }
        match write.lease.silence(txn) {
            Some(silence) => LEASE.checked_sub(silence),
            None => write.watch(txn).err().map(|_| LEASE),
        }
    }

    /// Settles a write that is unknown, abandoned or failed, on the word of `by`.
    pub fn resolve(txn: &mut Txn<'_>, receipt: &Receipt, done: bool, by: &str) -> Result<Self, ResolveError> {
        if let Some(failed) = Self::load(txn, &keys::failed_write(receipt)) {
            failed.settle_failure(txn, done);
            failed.note_resolution(txn, done, by);
            return Ok(failed);
        }
        let write = Self::find(txn, receipt).ok_or(ResolveError::NotOpen)?;
        // A clock that runs ahead makes another machine's write look unknown before it has even been sent.
        let is_timed = write.lease.is_given_up || write.lease.silence(txn).is_some();
        let is_unknown = write.seems_unknown(txn) && (done || is_timed);
        if !is_unknown && !write.is_abandoned {
            return Err(ResolveError::StillRunning);
        }
        write.settle(txn, done, by);
        Ok(write)
    }

    fn find(txn: &mut Txn<'_>, receipt: &Receipt) -> Option<Self> {
        let open = txn.rows(Scan::under(keys::OPEN_WRITES, usize::MAX));
        let (row, _) = open.iter().find(|(row, _)| row.rsplit('/').next() == Some(&receipt.0))?;
        // Loaded again by its key, so that the commit fails if it has ended meanwhile.
        Self::load(txn, row)
    }

    pub(crate) fn settle(&self, txn: &mut Txn<'_>, done: bool, by: &str) {
        if done {
            Self { spans_tasks: true, ..self.clone() }.close(txn, Fate::Done(None));
            self.presume(txn, |fact| fact);
        } else {
            self.close(txn, Fate::NotDone);
        }
        self.note_resolution(txn, done, by);
    }

    /// A failed write has already let go of its resources, and made their facts stale.
    fn settle_failure(&self, txn: &mut Txn<'_>, done: bool) {
        if let Some(claim) = &self.claim {
            if done { claim.record_done(txn, self, None) } else { claim.retract(txn, self) }
        }
        for fact in &self.presumed {
            readings::settle_supposition(txn, &self.task_key(), fact, done);
        }
        txn.delete(self.row.clone());
        txn.make_durable();
    }

    fn note_resolution(&self, txn: &mut Txn<'_>, done: bool, by: &str) {
        let detail = Some(format!("{}, according to {by}", if done { "done" } else { "not done" }));
        txn.journal(|| Entry { detail, ..self.entry(Event::Resolved) });
    }
}
