//! Whether another contract has left writes open. Most of the time none has, and a call that needs no state reads none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use stipule_core::dispatch::Call;
use tokio::time::timeout;

use crate::Gate;

/// How long a call that needs no state waits for the first look at a store that may be down.
const FIRST_LOOK_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Inherited {
    has_looked: AtomicBool,
    has_any: AtomicBool,
    /// Calls wait here for the first look, and so go on in the order that they came.
    looking: tokio::sync::Mutex<()>,
    waiting: AtomicUsize,
    /// Whether the first look is over, and no call is still in that line.
    is_settled: AtomicBool,
}

impl Inherited {
    /// For a new catalog, to which the last one's writes are now inherited.
    pub fn forget(&self) {
        self.has_looked.store(false, Relaxed);
        self.is_settled.store(false, Relaxed);
    }
}

impl Gate {
    /// Keeps `call` from overtaking a write that is its twin, even if its tool now has no rules or only reads.
    pub(crate) async fn heed_inherited_writes(&self, call: &mut Call) {
        let inherited = &self.0.inherited;
        if !inherited.is_settled.load(Relaxed) {
            Box::pin(self.await_first_look(call.can_run_without_state())).await;
        }
        if inherited.has_any.load(Relaxed) {
            call.look_for_open_twin();
        }
    }

    async fn await_first_look(&self, is_optional: bool) {
        let inherited = &self.0.inherited;
        inherited.waiting.fetch_add(1, Relaxed);
        let _leaves = scopeguard::guard((), |()| {
            if inherited.waiting.fetch_sub(1, Relaxed) == 1 {
                inherited.is_settled.store(inherited.has_looked.load(Relaxed), Relaxed);
            }
        });
        let _turn = inherited.looking.lock().await;
        let patience = if is_optional { FIRST_LOOK_TIMEOUT } else { Duration::MAX };
        if !inherited.has_looked.load(Relaxed)
            && timeout(patience, self.adopt_inherited_writes()).await.is_err()
        {
            inherited.has_looked.store(true, Relaxed);
        }
    }

    pub(crate) async fn adopt_inherited_writes(&self) {
        let catalog = self.catalog();
        // A gateway with no contract may never need its state, and shares it with unrelated servers.
        let has_any = catalog.contract().document.is_written()
            && self.transact(|txn| catalog.adopt_inherited_writes(txn)).await.unwrap_or(false);
        if Arc::ptr_eq(&catalog, &self.catalog()) {
            self.0.inherited.has_any.store(has_any, Relaxed);
            self.0.inherited.has_looked.store(true, Relaxed);
        }
    }
}
