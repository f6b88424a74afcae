use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

use crate::Time;

/// Where a gate gets the time. The default is the system's clock.
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<AtomicI64>>);

impl Clock {
    /// A clock that moves only when it is [`set`](Self::set).
    pub fn stopped_at(time: Time) -> Self {
        Self(Some(Arc::new(AtomicI64::new(time.0))))
    }

    /// Moves a stopped clock, and all its clones.
    pub fn set(&self, time: Time) {
        self.0.iter().for_each(|stopped| stopped.store(time.0, Relaxed));
    }

    /// The time.
    pub fn now(&self) -> Time {
        match &self.0 {
            Some(stopped) => Time(stopped.load(Relaxed)),
            None => Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }
}
