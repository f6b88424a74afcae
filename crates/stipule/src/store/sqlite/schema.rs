//! Makes or upgrades the tables.

use std::time::Duration;

use rusqlite::Connection;

use crate::store::{FORMAT, StoreError};

const FORMAT_1: &str = "
    CREATE TABLE rows (key BLOB PRIMARY KEY, version INTEGER NOT NULL, expires INTEGER, value TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE journal (number INTEGER PRIMARY KEY, at INTEGER NOT NULL, entry TEXT NOT NULL);
    CREATE TABLE clock (version INTEGER NOT NULL);
    INSERT INTO clock VALUES (0);";

/// A gateway of format 1 would not see newer claims. Without `clock` it can neither read nor commit.
/// `merged` lists the lost databases whose rows have been put into this one.
const FORMAT_2: &str = "
    ALTER TABLE clock RENAME TO head;
    CREATE TABLE about (id INTEGER NOT NULL, name TEXT);
    INSERT INTO about VALUES (random(), NULL);
    CREATE TABLE merged (id INTEGER, version INTEGER, PRIMARY KEY (id, version)) WITHOUT ROWID;";

const SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA wal_autocheckpoint = 8000;
    PRAGMA cache_size = -16000;";

/// Readies a connection for writing. After a failure it must be dropped, which rolls back.
pub(super) fn prepare(connection: &Connection) -> Result<(), StoreError> {
    // A newer format is refused before anything is changed.
    format(connection)?;
    connection.execute_batch(SETTINGS)?;
    use_wal(connection)?;
    if format(connection)? < FORMAT {
        connection.execute_batch("BEGIN IMMEDIATE")?;
        // Another process may have got here first.
        for step in [FORMAT_1, FORMAT_2].into_iter().skip(format(connection)? as usize) {
            connection.execute_batch(step)?;
        }
        connection.pragma_update(None, "user_version", FORMAT)?;
        connection.execute_batch("COMMIT")?;
    }
    Ok(())
}

/// Lets this connection alone read an earlier format as if it were the current one.
pub(super) fn present_as_current(connection: &Connection) -> Result<(), StoreError> {
    let found = format(connection)?;
    if found == 0 {
        connection.execute_batch(&FORMAT_1.replace("CREATE TABLE", "CREATE TEMP TABLE"))?;
    }
    if found < FORMAT {
        connection.execute_batch("CREATE TEMP VIEW head AS SELECT * FROM clock")?;
    }
    Ok(())
}

/// The state's name. Format 1 does not record it.
pub(super) fn name(connection: &Connection) -> Option<String> {
    connection.query_row("SELECT name FROM about", [], |found| found.get(0)).ok()
}

pub(super) fn set_name(connection: &Connection, wanted: &str) -> rusqlite::Result<()> {
    if name(connection).as_deref() != Some(wanted) {
        connection.execute("UPDATE about SET name = ?", [wanted])?;
    }
    Ok(())
}

fn format(connection: &Connection) -> Result<i32, StoreError> {
    match connection.pragma_query_value(None, "user_version", |found| found.get(0))? {
        known @ 0..=FORMAT => Ok(known),
        newer => Err(StoreError::NewerFormat(newer)),
    }
}

/// Changing the mode does not wait for other processes that are doing the same, so it is retried.
fn use_wal(connection: &Connection) -> rusqlite::Result<()> {
    let attempt = || connection.pragma_update(None, "journal_mode", "WAL");
    for _ in 0..100 {
        match attempt() {
            Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) => {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
    attempt()
}
