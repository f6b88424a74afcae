use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

use stipule_core::state::Uptime;

use crate::Time;

/// Where a gate gets the time. The default is the system's clock.
#[derive(Clone, Debug, Default)]
pub struct Clock(Source);

#[derive(Clone, Debug, Default)]
enum Source {
    #[default]
    System,
    Stopped(Arc<AtomicI64>),
}

impl Clock {
    /// A clock that moves only when it is [`set`](Self::set).
    pub fn stopped_at(time: Time) -> Self {
        Self(Source::Stopped(Arc::new(AtomicI64::new(time.0))))
    }

    /// Moves a stopped clock, and all its clones.
    pub fn set(&self, time: Time) {
        if let Source::Stopped(stopped) = &self.0 {
            stopped.store(time.0, Relaxed);
        }
    }

    /// The time.
    pub fn now(&self) -> Time {
        match &self.0 {
            Source::System => Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Source::Stopped(stopped) => Time(stopped.load(Relaxed)),
        }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        matches!(self.0, Source::Stopped(_))
    }

    pub(crate) fn uptime(&self) -> Uptime {
        match &self.0 {
            Source::System => system_uptime(),
            Source::Stopped(_) => Uptime { clock: 0, millis: self.now().0.cast_unsigned() },
        }
    }
}

/// All processes since one boot share this clock, so even one that has just started can time a write.
#[cfg(target_os = "linux")]
fn system_uptime() -> Uptime {
    static CLOCK: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| {
        let Ok(boot) = std::fs::read("/proc/sys/kernel/random/boot_id") else { return rand::random() };
        // A container may have the clock at an offset of its own.
        let offsets = std::fs::read("/proc/self/timens_offsets").unwrap_or_default();
        let digest = blake3::hash(&[boot, offsets].concat());
        digest.as_bytes().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    });
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Uptime { clock: *CLOCK, millis: (now.tv_sec * 1000 + now.tv_nsec / 1_000_000).cast_unsigned() }
}

/// Each process has a clock of its own.
#[cfg(not(target_os = "linux"))]
fn system_uptime() -> Uptime {
    static START: std::sync::LazyLock<(u64, std::time::Instant)> =
        std::sync::LazyLock::new(|| (rand::random(), std::time::Instant::now()));
    Uptime { clock: START.0, millis: START.1.elapsed().as_millis().try_into().unwrap_or(u64::MAX) }
}
