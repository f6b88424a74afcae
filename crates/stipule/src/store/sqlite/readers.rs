//! Idle connections for reading, all to the files that the writer has open.

use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;

use super::files::{self, FileIds};
use super::{Shared, schema};
use crate::store::StoreError;

/// A reader is held up only while the log is recovered after a crash.
const READ_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Readers(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    /// None until the writer has opened the files, and while they are lost.
    ids: Option<FileIds>,
    idle: Vec<Connection>,
}

pub(super) struct Reader {
    pub connection: Connection,
    pub epoch: u64,
    ids: FileIds,
}

impl Readers {
    /// Has reads go to these files from now on, or to none.
    pub fn follow(&self, ids: Option<FileIds>) {
        let stale = std::mem::replace(&mut *self.0.lock(), Pool { ids, idle: Vec::new() });
        // Closes them outside the lock.
        drop(stale);
    }

    /// Gives none if the writer must first open the files. The one look at the marker both gives the
    /// epoch and shows that the folder is still there.
    pub fn take(&self, shared: &Shared) -> Result<Option<Reader>, StoreError> {
        let Some((marker, epoch)) = shared.marker.read()? else { return Ok(None) };
        let mut pool = self.0.lock();
        let Some(ids) = pool.ids.filter(|ids| ids.marker == Some(marker)) else { return Ok(None) };
        let idle = pool.idle.pop();
        drop(pool);
        let connection = match idle {
            Some(connection) => connection,
            None if FileIds::at(&shared.path)? == ids => files::connect(&shared.path, READ_TIMEOUT)?,
            None => return Ok(None),
        };
        Ok(Some(Reader { connection, epoch, ids }))
    }

    pub fn give_back(&self, reader: Reader) {
        let mut pool = self.0.lock();
        if pool.ids == Some(reader.ids) {
            pool.idle.push(reader.connection);
        }
    }
}

/// A connection inside a transaction, for reading a state without making or upgrading it. A gateway of
/// an earlier release may be using it.
pub(super) fn visit(shared: &Shared) -> Result<Connection, StoreError> {
    let connection = files::connect(&shared.path, READ_TIMEOUT)?;
    connection.execute_batch("PRAGMA temp_store = MEMORY; BEGIN")?;
    schema::present_as_current(&connection)?;
    Ok(connection)
}
