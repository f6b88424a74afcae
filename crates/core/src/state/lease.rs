//! Whether anyone is still waiting for a write's answer.
//!
//! The time of day cannot tell. It jumps when a machine wakes, and differs between machines. So each
//! machine measures a write's silence on its own steady clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{OpenWrite, StartAgain, Txn};
use crate::{Receipt, Time};

/// How long a write counts as running without word from the process that runs it.
pub const LEASE: Duration = Duration::from_secs(10);

/// How many machines can time one write at once.
const MAX_OBSERVERS: usize = 16;

/// A reading of a clock that never jumps, and stands still while its machine sleeps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uptime {
    /// Which clock. Readings of two clocks cannot be compared.
    pub clock: u64,
    /// Milliseconds on it.
    pub millis: u64,
}

impl Uptime {
    /// The time since an `earlier` reading, if that is of the same clock.
    pub fn since(self, earlier: Self) -> Option<Duration> {
        (self.clock == earlier.clock)
            .then(|| Duration::from_millis(self.millis.saturating_sub(earlier.millis)))
    }
}

/// What the process that makes a decision knows without the store.
pub trait Host: Sync {
    /// Its steady clock.
    fn uptime(&self) -> Uptime;

    /// Whether it is itself waiting for this write's answer.
    fn is_running(&self, receipt: &Receipt) -> bool;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lease {
    /// When it ends by the time of day, which only says when to start timing it.
    pub until: Time,
    /// When its process was last heard of, then when each other machine first found it silent.
    pub heard: Vec<Uptime>,
    /// Its process has said that it no longer waits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_given_up: bool,
}

impl Lease {
    pub fn new(txn: &Txn<'_>) -> Self {
        Self { until: txn.now + LEASE, heard: vec![txn.host.uptime()], is_given_up: false }
    }

    pub fn given_up(txn: &Txn<'_>) -> Self {
        Self { until: txn.now, is_given_up: true, ..Self::new(txn) }
    }

    /// For how long this machine knows it to have been silent, if it has been timing it.
    pub fn silence(&self, txn: &Txn<'_>) -> Option<Duration> {
        let now = txn.host.uptime();
        self.heard.iter().find_map(|heard| now.since(*heard))
    }
}

impl OpenWrite {
    /// Whether, going by the time of day alone, nobody is waiting for its answer any more.
    pub fn is_unknown(&self, now: Time) -> bool {
        self.lease.is_given_up || self.lease.until <= now
    }

    /// Whether nobody has been waiting for its answer for at least this long.
    pub(crate) fn has_lapsed_for(&self, txn: &Txn<'_>, duration: Duration) -> bool {
        let silence = self.lease.silence(txn).unwrap_or_default();
        if self.lease.is_given_up {
            return silence >= duration;
        }
        silence >= LEASE.saturating_add(duration) && !txn.host.is_running(&self.receipt)
    }

    pub(crate) fn has_lapsed(&self, txn: &Txn<'_>) -> bool {
        self.has_lapsed_for(txn, Duration::ZERO)
    }

    /// Starts timing another machine's write, if the time of day suggests that it has gone silent.
    pub(crate) fn watch(&self, txn: &mut Txn<'_>) -> Result<(), StartAgain> {
        let looks_silent = self.is_unknown(txn.now) || self.lease.until > txn.now + LEASE;
        if !looks_silent || self.lease.silence(txn).is_some() || txn.is_rehearsal() {
            return Ok(());
        }
        if let Some(mut write) = Self::load(txn, &self.row) {
            let heard = &mut write.lease.heard;
            heard.drain(..heard.len().saturating_sub(MAX_OBSERVERS));
            heard.push(txn.host.uptime());
            write.store(txn);
        }
        Err(txn.start_again())
    }
}
