use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable};
use parking_lot::Mutex;
use stipule_json::Raw;
use stipule_mcp::Notification;

/// The requests in flight on one connection or session, by the ids that their client gave them.
#[derive(Clone, Default)]
pub(crate) struct Cancellations(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    next: u64,
    by_id: HashMap<Raw, Vec<(u64, AbortHandle)>>,
}

impl Cancellations {
    /// Runs `work` until it ends or its id is cancelled.
    pub fn register<F: Future>(&self, id: &Raw, work: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        let (handle, registration) = AbortHandle::new_pair();
        let mut registry = self.0.lock();
        registry.next += 1;
        let registered = Registered { all: self.clone(), id: id.clone(), serial: registry.next };
        registry.by_id.entry(id.clone()).or_default().push((registered.serial, handle));
        Abortable::new(work, registration).map(move |outcome| (outcome.ok(), drop(registered)).0)
    }

    /// Chats that share a session may reuse an id. Then none is cancelled, rather than the wrong one.
    pub fn cancel(&self, notification: &Notification) {
        let registry = self.0.lock();
        if let Some([(_, only)]) =
            notification.params.get("requestId").and_then(|id| registry.by_id.get(id)).map(Vec::as_slice)
        {
            only.abort();
        }
    }

    pub fn cancel_all(&self) {
        self.0.lock().by_id.values().flatten().for_each(|(_, handle)| handle.abort());
    }
}

struct Registered {
    all: Cancellations,
    id: Raw,
    serial: u64,
}

impl Drop for Registered {
    fn drop(&mut self) {
        if let Entry::Occupied(mut same_id) = self.all.0.lock().by_id.entry(self.id.clone()) {
            same_id.get_mut().retain(|(serial, _)| *serial != self.serial);
            if same_id.get().is_empty() {
                same_id.remove();
            }
        }
    }
}
