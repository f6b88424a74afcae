//! Who has used a legacy server, whose logs and questions may come long after the call that they are about.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Peer;

/// How long a server that ignores a cancellation is taken to go on.
const MAY_GO_ON: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Callers {
    first: OnceLock<Arc<str>>,
    are_several: AtomicBool,
    /// When each last abandoned a call that may ask.
    abandoned: Mutex<HashMap<Arc<str>, Instant>>,
}

impl Callers {
    pub fn note_call(&self, peer: &Peer) {
        if *self.first.get_or_init(|| Arc::clone(&peer.caller)) != peer.caller {
            self.are_several.store(true, Relaxed);
        }
    }

    pub fn are_several(&self) -> bool {
        self.are_several.load(Relaxed)
    }

    pub fn note_abandoned(&self, peer: &Peer) {
        let mut abandoned = self.abandoned.lock();
        abandoned.retain(|_, at| at.elapsed() < MAY_GO_ON);
        abandoned.insert(Arc::clone(&peer.caller), Instant::now());
    }

    pub fn another_has_abandoned(&self, peer: &Peer) -> bool {
        self.abandoned.lock().iter().any(|(caller, at)| *caller != peer.caller && at.elapsed() < MAY_GO_ON)
    }
}
