//! Work that waits, under a name that cannot be guessed, for a client who may never come back.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

const EXPIRY: Duration = Duration::from_secs(10 * 60);
const MAX_WAITING: usize = 10_000;

pub(crate) struct Waiting<T>(Arc<Mutex<HashMap<String, (T, AbortHandle)>>>);

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Waiting<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Waiting<T> {
    /// Keeps `work` and gives its name, or gives it back if too much waits already.
    pub fn put(&self, prefix: &str, work: T) -> Result<String, T> {
        let mut all = self.0.lock();
        if all.len() >= MAX_WAITING {
            return Err(work);
        }
        let (name, table) = (format!("{prefix}{:032x}", rand::random::<u128>()), Arc::downgrade(&self.0));
        let expired = name.clone();
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(EXPIRY).await;
            drop(table.upgrade().and_then(|table| table.lock().remove(&expired)));
        });
        all.insert(name.clone(), (work, expiry.abort_handle()));
        Ok(name)
    }

    pub fn look<R>(&self, name: &str, look: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        look(&self.0.lock().get(name)?.0)
    }

    pub fn take(&self, name: &str) -> Option<T> {
        let (work, expiry) = self.0.lock().remove(name)?;
        expiry.abort();
        Some(work)
    }
}
