//! Whether anyone is still waiting for a write's answer.
//!
//! The time of day cannot tell. It jumps when a machine wakes, and differs between machines. So each
//! machine measures a write's silence on its own steady clock. Silence may also mean that the store was
//! down, so a silent write is first challenged: that commit shows that its process could have renewed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{OpenWrite, StartAgain, Txn};
use crate::{Receipt, Time};

/// How long a write counts as running without word from the process that runs it.
pub const LEASE: Duration = Duration::from_secs(10);

/// How much of that is left to answer a challenge. An overdue renewal is tried every second.
const GRACE: Duration = Duration::from_secs(3);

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
    /// When each machine challenged it. A renewal starts a new lease, and so answers them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub challenged: Vec<Uptime>,
    /// Its process has said that it no longer waits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_given_up: bool,
}

impl Lease {
    pub fn new(txn: &Txn<'_>) -> Self {
        Self {
            until: txn.now + LEASE,
            heard: vec![txn.host.uptime()],
            challenged: Vec::new(),
            is_given_up: false,
        }
    }

    pub fn given_up(txn: &Txn<'_>) -> Self {
        Self { until: txn.now, is_given_up: true, ..Self::new(txn) }
    }

    /// For how long this machine knows it to have been silent, if it has been timing it.
    pub fn silence(&self, txn: &Txn<'_>) -> Option<Duration> {
        time_since(txn, &self.heard)
    }
}

/// The time since the one among `readings` that is of this machine's clock.
fn time_since(txn: &Txn<'_>, readings: &[Uptime]) -> Option<Duration> {
    let now = txn.host.uptime();
    readings.iter().find_map(|reading| now.since(*reading))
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
        silence >= LEASE.saturating_add(duration)
            && time_since(txn, &self.lease.challenged) >= Some(GRACE)
            && !txn.host.is_running(&self.receipt)
    }

    pub(crate) fn has_lapsed(&self, txn: &Txn<'_>) -> bool {
        self.has_lapsed_for(txn, Duration::ZERO)
    }

    /// Starts timing another machine's write once it looks silent, and challenges a write that has been.
    pub(crate) fn watch(&self, txn: &mut Txn<'_>) -> Result<(), StartAgain> {
        let lease = &self.lease;
        let silence = lease.silence(txn);
        let is_due = match silence {
            None => self.is_unknown(txn.now) || lease.until > txn.now + LEASE,
            Some(silence) if lease.is_given_up || silence < LEASE - GRACE => false,
            Some(_) => time_since(txn, &lease.challenged).is_none() && !txn.host.is_running(&self.receipt),
        };
        if !is_due || txn.is_rehearsal() {
            return Ok(());
        }
        let mut write = self.clone();
        let readings = if silence.is_none() { &mut write.lease.heard } else { &mut write.lease.challenged };
        readings.drain(..readings.len().saturating_sub(MAX_OBSERVERS));
        readings.push(txn.host.uptime());
        // Whoever asks may be told that it is unknown, and then retry from anywhere.
        write.spans_tasks |= silence.is_some();
        write.store(txn);
        Err(txn.start_again())
    }
}
