//! SQLite in WAL mode. One thread writes. Reads never wait for it, so they run on the caller's own.

mod epoch;
mod files;
mod schema;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};
use stipule_core::state::{Batch, Query, Row, Snapshot, Version};
use stipule_json::Raw;

use self::epoch::Marker;
use super::queue::{Committed, Queue};
use super::thread::{Lazy, Thread};
use super::{StoreError, Stub};
use crate::{Entry, Time};

/// A reader is held up only while the log is recovered after a crash.
const READ_TIMEOUT: Duration = Duration::from_millis(250);

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub(super) struct Sqlite {
    shared: Arc<Shared>,
    queue: Lazy<Queue>,
}

/// What the readers and the writer both use.
struct Shared {
    path: PathBuf,
    name: String,
    marker: Marker,
    has_opened: AtomicBool,
    readers: Mutex<Vec<Connection>>,
}

impl Sqlite {
    pub fn new(folder: &Path, name: &str) -> Self {
        let path = files::path_of(folder, name);
        let shared = Shared {
            marker: Marker::beside(&path),
            path,
            name: name.to_owned(),
            has_opened: AtomicBool::new(false),
            readers: Mutex::default(),
        };
        Self { shared: Arc::new(shared), queue: Lazy::default() }
    }

    pub fn is_in_use(&self) -> bool {
        self.queue.is_started()
    }

    fn queue(&self) -> Result<&Queue, StoreError> {
        self.queue.get_or_start(|| {
            let thread = Thread::without_sockets("stipule-sqlite")?;
            let (queue, jobs) = Queue::new(thread.handle());
            thread.run(writer::serve(Arc::clone(&self.shared), jobs))?;
            Ok(queue)
        })
    }

    pub async fn commit(&self, batch: Batch) -> Result<Committed, StoreError> {
        self.queue()?.commit(batch).await
    }

    pub fn append(&self, journal: Vec<Entry>) {
        if let Ok(queue) = self.queue() {
            queue.append(journal);
        }
    }

    pub fn new_epoch(&self) {
        if self.shared.marker.advance().is_err() {
            // The writer's thread keeps trying.
            let _ = self.queue();
        }
    }

    async fn reading<T>(
        &self,
        read: impl FnOnce(&Connection, u64) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let shared = &*self.shared;
        if !shared.has_opened.load(Relaxed) {
            // The writer makes the file, or finds that it must not be touched.
            Box::pin(self.commit(Batch::default())).await?;
            shared.has_opened.store(true, Relaxed);
        }
        let epoch = shared.marker.epoch()?;
        let idle = shared.readers.lock().pop();
        let reader = idle.map_or_else(|| files::connect(&shared.path, READ_TIMEOUT), Ok)?;
        // A failure drops the connection, so none is kept inside a transaction.
        reader.prepare_cached("BEGIN")?.execute([])?;
        let result = read(&reader, epoch)?;
        reader.prepare_cached("COMMIT")?.execute([])?;
        shared.readers.lock().push(reader);
        Ok(result)
    }

    pub async fn read(&self, query: Query) -> Result<Snapshot, StoreError> {
        self.reading(|reader, epoch| {
            let mut snapshot = Snapshot { clock: Some(clock(reader)?), epoch, ..Snapshot::default() };
            let mut by_key =
                reader.prepare_cached("SELECT version, expires, value FROM rows WHERE key = ?")?;
            for key in query.keys {
                let row = by_key.query_row([key.as_bytes()], row).optional()?;
                snapshot.rows.insert(key, row);
            }
            for scan in query.scans {
                let mut range = reader.prepare_cached(
                    "SELECT version, expires, value, key FROM rows WHERE key >= ? AND key < ? ORDER BY key",
                )?;
                let rows = range.query_map([scan.start.as_bytes(), scan.end.as_bytes()], |found| {
                    Ok((key(found, 3)?, row(found)?))
                })?;
                let rows = rows.take(scan.limit).collect::<Result<_, _>>()?;
                snapshot.scans.insert(scan, rows);
            }
            Ok(snapshot)
        })
        .await
    }

    pub async fn walk(&self, after: &str, limit: usize) -> Result<Vec<Stub>, StoreError> {
        self.reading(|reader, _| {
            let mut stubs =
                reader.prepare_cached("SELECT key, version, expires FROM rows WHERE key > ? ORDER BY key")?;
            let stubs = stubs.query_map([after.as_bytes()], |found| {
                Ok((key(found, 0)?, number(found, 1)?, found.get::<_, Option<i64>>(2)?.map(Time)))
            })?;
            Ok(stubs.take(limit).collect::<Result<_, _>>()?)
        })
        .await
    }

    pub async fn journal(&self, after: u64, limit: usize) -> Result<Vec<(u64, Raw)>, StoreError> {
        self.reading(|reader, _| {
            let mut entries = reader
                .prepare_cached("SELECT number, entry FROM journal WHERE number > ? ORDER BY number")?;
            let entries =
                entries.query_map([after.cast_signed()], |found| Ok((number(found, 0)?, json(found, 1)?)))?;
            Ok(entries.take(limit).collect::<Result<_, _>>()?)
        })
        .await
    }
}

fn number(found: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<u64> {
    found.get(column).map(i64::cast_unsigned)
}

fn key(found: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<String> {
    Ok(String::from_utf8_lossy(found.get_ref(column)?.as_bytes()?).into_owned())
}

fn json(found: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<Raw> {
    Ok(Raw::stored(found.get(column)?))
}

fn row(found: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    Ok(Row {
        version: number(found, 0)?,
        expires: found.get::<_, Option<i64>>(1)?.map(Time),
        value: json(found, 2)?,
    })
}

fn clock(connection: &Connection) -> rusqlite::Result<Version> {
    connection.prepare_cached("SELECT version FROM head")?.query_row([], |found| number(found, 0))
}
