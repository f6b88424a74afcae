//! Opens the database for writing. If its files were deleted or replaced while it was open, the old
//! connection can still read them, and what they held is put back.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior::Immediate};

use super::files::{self, FileIds, INDEX, LOG, failed_at};
use super::{Shared, merge, schema};
use crate::store::StoreError;

/// How long the writer waits for another process's transaction.
pub(super) const WRITE_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Opened {
    pub connection: Connection,
    pub ids: FileIds,
    /// Kept open so that no new file can be given its id.
    _marker: File,
}

/// Opens the database at the state's path, in the place of `earlier`.
pub(super) fn open(shared: &Shared, earlier: Option<&Opened>) -> Result<Opened, StoreError> {
    let path = &*shared.path;
    let marker = shared.marker.lock()?;
    let found = FileIds::at(path)?;
    let lost = earlier.filter(|earlier| !earlier.ids.is_same_database(&found));
    // Another process that has yet to notice the loss must not commit to the files while they are copied.
    let _frozen = lost.map(|lost| Transaction::new_unchecked(&lost.connection, Immediate)).transpose()?;
    if let Some(lost) = lost {
        clear_the_way(path, lost, &found)?;
    }
    let connection = connect(path)?;
    if let Some(lost) = lost {
        merge::merge(&lost.connection, &connection)?;
        // Another process may have read something that was in neither file.
        shared.marker.advance()?;
    }
    let ids = FileIds::at(path)?;
    if !ids.are_all_there() {
        return Err(files::moved(path));
    }
    if let Some(name) = &shared.name {
        // Only listings need the name, so a full disk does not stop reads here.
        let _ = schema::set_name(&connection, name);
    }
    // The lock cannot fail to be released unless it was never taken.
    let _ = marker.unlock();
    Ok(Opened { connection, ids, _marker: marker })
}

/// Removes what is left of the lost files. SQLite would take the old log for that of the new database.
fn clear_the_way(path: &Path, lost: &Opened, found: &FileIds) -> Result<(), StoreError> {
    if found.database == lost.ids.database {
        return rebuild(path, lost);
    }
    if found.log == lost.ids.log {
        files::remove(&files::sibling(path, LOG))?;
    }
    if found.index == lost.ids.index {
        files::remove(&files::sibling(path, INDEX))?;
    }
    Ok(())
}

/// Replaces a database that has lost its log or its index, once a whole copy has been made.
fn rebuild(path: &Path, lost: &Opened) -> Result<(), StoreError> {
    let copy = files::sibling(path, "-copy");
    files::remove(&copy)?;
    let connection = connect(&copy)?;
    merge::merge(&lost.connection, &connection)?;
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    drop(connection);
    files::remove_logs(path)?;
    std::fs::rename(&copy, path).map_err(failed_at(path))
}

fn connect(path: &Path) -> Result<Connection, StoreError> {
    if !path.try_exists().map_err(failed_at(path))? {
        files::remove_logs(path)?;
        files::create(path)?;
    }
    let connection = files::connect(path, WRITE_TIMEOUT)?;
    schema::prepare(&connection)?;
    Ok(connection)
}
