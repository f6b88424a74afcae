//! Ends an epoch in the database, which may be down at the time. A marker on the local disk hands the
//! debt to the next process, should this one end first.

use std::path::PathBuf;
use std::sync::Once;

use parking_lot::Mutex;
use tokio_postgres::types::Type;

use super::markers::{self, Markers};
use super::space::Space;
use crate::store::StoreError;

/// A space with no row here gets a new epoch when it is next read.
const REPLACE: &str =
    "UPDATE stipule_epochs SET epoch = $2 WHERE space = (SELECT id FROM stipule_spaces WHERE name = $1)";

pub(super) struct Epoch {
    markers: Markers,
    /// `Some` while a new epoch is owed, with the markers that storing it will settle.
    owed: Mutex<Option<Vec<PathBuf>>>,
    inherited: Once,
}

impl Epoch {
    pub fn new(space: &Space) -> Self {
        let markers = Markers::new(&space.cluster.address, &space.name);
        Self { markers, owed: Mutex::new(None), inherited: Once::new() }
    }

    pub fn end(&self) {
        let mut owed = self.owed.lock();
        let is_new_debt = owed.is_none();
        let held = owed.get_or_insert_default();
        match self.markers.leave() {
            // The new marker stands for the older ones, so a long outage does not fill the folder.
            Ok(marker) => markers::remove(std::mem::replace(held, vec![marker])),
            Err(error) if is_new_debt => {
                tracing::warn!(
                    "older facts may count again if this process ends before PostgreSQL is back: {error}"
                );
            }
            Err(_) => {}
        }
    }

    /// Stores a new epoch, if the last one has ended. Only the reader's loop calls this.
    pub async fn catch_up(&self, space: &Space) -> Result<(), StoreError> {
        self.inherited.call_once(|| self.inherit());
        let Some(held) = self.owed.lock().take() else { return Ok(()) };
        let epoch: i64 = rand::random();
        let stored = space.query(REPLACE, &[(&epoch, Type::INT8)]).await;
        match stored {
            Ok(_) => markers::remove(held),
            Err(_) => self.owe(held),
        }
        stored.map(drop)
    }

    /// Takes on what other processes on this machine have left unpaid.
    fn inherit(&self) {
        let found = self.markers.find();
        if !found.is_empty() {
            self.owe(found);
        }
    }

    fn owe(&self, markers: Vec<PathBuf>) {
        self.owed.lock().get_or_insert_default().extend(markers);
    }
}
