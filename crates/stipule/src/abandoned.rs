use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use indexmap::IndexSet;
use parking_lot::Mutex;

const MAX_ABANDONED: usize = 10_000;

/// Calls that may run twice, and whose callers left unanswered.
#[derive(Default)]
pub(crate) struct Abandoned {
    any: AtomicBool,
    calls: Mutex<IndexSet<String>>,
}

impl Abandoned {
    pub fn remember(&self, fingerprint: String) {
        let mut calls = self.calls.lock();
        if calls.len() == MAX_ABANDONED {
            calls.drain(..MAX_ABANDONED / 10);
        }
        calls.insert(fingerprint);
        self.any.store(true, Relaxed);
    }

    /// Whether the call was among them. It no longer is.
    pub fn forget(&self, fingerprint: impl FnOnce() -> String) -> bool {
        self.any.load(Relaxed) && {
            let fingerprint = fingerprint();
            let mut calls = self.calls.lock();
            let was_there = calls.shift_remove(&fingerprint);
            self.any.store(!calls.is_empty(), Relaxed);
            was_there
        }
    }
}
