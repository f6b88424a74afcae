//! A store's own thread and runtime. Its work goes on while a caller's runtime is stalled, or has ended.

use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::FutureExt;
use scopeguard::ScopeGuard;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::{Interval, MissedTickBehavior};

use super::StoreError;

/// How often a store's thread retries what it owes, and looks for faults that no call has met.
const TICK: Duration = Duration::from_millis(250);

/// A thread that has yet to start. The guard lets its runtime be dropped inside another.
pub(super) struct Thread {
    name: &'static str,
    runtime: ScopeGuard<Runtime, fn(Runtime)>,
}

impl Thread {
    pub fn without_sockets(name: &'static str) -> Result<Self, StoreError> {
        Self::new(name, Builder::new_current_thread().enable_time())
    }

    #[cfg(feature = "postgres")]
    pub fn with_sockets(name: &'static str) -> Result<Self, StoreError> {
        Self::new(name, Builder::new_current_thread().enable_all())
    }

    fn new(name: &'static str, builder: &mut Builder) -> Result<Self, StoreError> {
        let runtime = builder.build().map_err(cannot_start)?;
        Ok(Self { name, runtime: scopeguard::guard(runtime, Runtime::shutdown_background) })
    }

    pub fn handle(&self) -> Handle {
        self.runtime.handle().clone()
    }

    /// Starts the thread, which ends when `work` does.
    pub fn run(self, work: impl Future<Output = ()> + Send + 'static) -> Result<(), StoreError> {
        let Self { name, runtime } = self;
        let thread = std::thread::Builder::new().name(name.to_owned());
        thread.spawn(move || runtime.block_on(work)).map(drop).map_err(cannot_start)
    }
}

fn cannot_start(error: std::io::Error) -> StoreError {
    StoreError::unavailable(format_args!("its thread cannot start: {error}"))
}

/// The way to a thread that starts on first use. If it cannot start, the next use tries again.
pub(super) struct Lazy<T>(OnceLock<T>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Lazy<T> {
    pub fn is_started(&self) -> bool {
        self.0.get().is_some()
    }

    /// If two callers race, the loser's `T` is dropped, which ends its thread.
    pub fn get_or_start(&self, start: impl FnOnce() -> Result<T, StoreError>) -> Result<&T, StoreError> {
        if let Some(started) = self.0.get() {
            return Ok(started);
        }
        let started = start()?;
        Ok(self.0.get_or_init(|| started))
    }
}

pub(super) fn ticks() -> Interval {
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// Runs one of a store's loops, and says whether a panic ended it. It is then run again, so that the
/// panic fails only the calls that were in hand.
pub(super) async fn panicked(serve: impl Future<Output = ()>) -> bool {
    AssertUnwindSafe(serve).catch_unwind().await.is_err()
}
