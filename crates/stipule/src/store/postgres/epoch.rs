//! Ends an epoch in the database, which may be down at the time.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio_postgres::types::Type;

use super::space::Space;
use crate::store::StoreError;

/// A space with no row here gets a new epoch when it is next read.
const REPLACE: &str =
    "UPDATE stipule_epochs SET epoch = $2 WHERE space = (SELECT id FROM stipule_spaces WHERE name = $1)";

#[derive(Default)]
pub(super) struct Epoch {
    has_ended: AtomicBool,
}

impl Epoch {
    pub fn end(&self) {
        self.has_ended.store(true, SeqCst);
    }

    /// Stores a new epoch, if the last one has ended. Only the reader's loop calls this.
    pub async fn catch_up(&self, space: &Space) -> Result<(), StoreError> {
        if self.has_ended.swap(false, SeqCst) {
            let epoch: i64 = rand::random();
            space.query(REPLACE, &[(&epoch, Type::INT8)]).await.inspect_err(|_| self.end())?;
        }
        Ok(())
    }
}
