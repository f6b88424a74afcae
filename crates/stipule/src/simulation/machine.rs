//! A machine's two clocks, and the processes that run on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use stipule_core::state::Uptime;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Time;

#[derive(Debug)]
pub(crate) struct Machine {
    id: u64,
    booted: Instant,
    /// The time of day at which it seems to have booted.
    boot_time: AtomicI64,
    trusts_time_of_day: bool,
}

impl Machine {
    pub(super) fn new(id: u64, trusts_time_of_day: bool) -> Arc<Self> {
        let boot_time = AtomicI64::new(1_800_000_000_000);
        Arc::new(Self { id, booted: Instant::now(), boot_time, trusts_time_of_day })
    }

    /// Moves the time of day, as waking or setting the clock does.
    pub(super) fn jump(&self, seconds: i64) {
        self.boot_time.fetch_add(seconds * 1000, Relaxed);
    }

    pub fn now(&self) -> Time {
        Time(self.boot_time.load(Relaxed)) + self.booted.elapsed()
    }

    pub fn uptime(&self) -> Uptime {
        if self.trusts_time_of_day {
            return Uptime { clock: 0, millis: self.now().0.cast_unsigned() };
        }
        Uptime { clock: self.id, millis: self.booted.elapsed().as_millis() as u64 }
    }
}

/// One process's life. Its tasks cannot be stopped, so once it is over they can reach nothing.
#[derive(Default)]
pub(super) struct Life {
    ended_at: Mutex<Option<Instant>>,
    pub ended: CancellationToken,
}

impl Life {
    pub fn end(&self) {
        self.ended_at.lock().get_or_insert_with(Instant::now);
        self.ended.cancel();
    }

    pub fn over_for(&self) -> Option<Duration> {
        self.ended_at.lock().map(|at| at.elapsed())
    }

    /// Never returns in a process that has ended.
    pub async fn go_on(&self) {
        if self.over_for().is_some() {
            std::future::pending().await
        }
    }
}
