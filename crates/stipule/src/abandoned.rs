use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use indexmap::IndexMap;
use parking_lot::Mutex;
use stipule_core::dispatch::Call;

use crate::Time;

const MAX_ABANDONED: usize = 10_000;

/// Calls that may run twice, and whose callers left unanswered.
#[derive(Default)]
pub(crate) struct Abandoned {
    any: AtomicBool,
    /// Each call's fingerprint, with the end of its tool's window.
    calls: Mutex<IndexMap<String, Time>>,
}

impl Abandoned {
    pub fn remember(&self, call: &Call, now: Time) {
        let fingerprint = call.fingerprint();
        let mut calls = self.calls.lock();
        if calls.len() == MAX_ABANDONED {
            calls.drain(..MAX_ABANDONED / 10);
        }
        calls.insert(fingerprint, now + call.plan.window());
        self.any.store(true, Relaxed);
    }

    /// Whether the call was among them, within its window. It no longer is.
    pub fn forget(&self, call: &Call, now: impl FnOnce() -> Time) -> bool {
        if !self.any.load(Relaxed) {
            return false;
        }
        let (fingerprint, now) = (call.fingerprint(), now());
        let mut calls = self.calls.lock();
        let was_there = calls.shift_remove(&fingerprint).is_some_and(|until| now < until);
        let expired = calls.values().take_while(|until| **until <= now).count();
        calls.drain(..expired);
        self.any.store(!calls.is_empty(), Relaxed);
        was_there
    }
}
