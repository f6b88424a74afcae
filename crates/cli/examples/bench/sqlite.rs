//! The floor for a call that leaves rows in the store.

use std::time::Duration;

use anyhow::Result;
use rusqlite::Connection;

use crate::library::time;
use crate::rig::scratch_folder;

/// Microseconds to put `rows` rows of a fact's size in one transaction, with no fsync.
pub async fn store(rows: usize, duration: Duration) -> Result<f64> {
    let (folder, value) = (scratch_folder()?, "x".repeat(180));
    let mut connection = Connection::open(folder.path().join("floor.sqlite"))?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE rows (key PRIMARY KEY, version, value) WITHOUT ROWID")?;
    let mut version = 0;
    time(duration, async || {
        version += 1;
        let transaction = connection.transaction()?;
        for row in 0..rows {
            transaction.prepare_cached("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)")?.execute((
                format!("order/{row}"),
                version,
                &value,
            ))?;
        }
        Ok(transaction.commit()?)
    })
    .await
}
