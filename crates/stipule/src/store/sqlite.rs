//! SQLite in WAL mode. One thread writes. Reads never wait for it, so they run on the caller's own.

mod epoch;
mod files;
mod head;
mod merge;
mod nameless;
mod open;
mod readers;
mod schema;
mod supervisor;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};
use stipule_core::state::{Batch, Query, Row, Snapshot, Version};
use stipule_json::Raw;

use self::epoch::Marker;
use self::nameless::ContractFile;
use self::readers::Readers;
use super::queue::{Committed, Queue};
use super::thread::{Lazy, Thread, panicked};
use super::{StoreError, Stub};
use crate::{Entry, Time};

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub(super) struct Sqlite {
    name: String,
    shared: Arc<Shared>,
    queue: Lazy<Queue>,
}

/// What the readers and the writer both use.
struct Shared {
    path: PathBuf,
    /// None if the state was found by listing its folder.
    name: Option<String>,
    /// The contract, if it has no name.
    contract: Option<ContractFile>,
    marker: Marker,
    readers: Readers,
}

impl Shared {
    fn at(path: PathBuf) -> Self {
        Self { marker: Marker::beside(&path), path, name: None, contract: None, readers: Readers::default() }
    }

    fn record_contract(&self) {
        if let Some(contract) = &self.contract {
            contract.record(&self.path, || self.marker.lock());
        }
    }
}

impl Sqlite {
    pub fn new(folder: &Path, name: &str) -> Self {
        let shared = Shared { name: Some(name.to_owned()), ..Shared::at(files::path_of(folder, name)) };
        Self::with(name.to_owned(), shared)
    }

    pub fn of_file(folder: &Path, contract: &Path) -> Result<Self, StoreError> {
        let contract = ContractFile::new(contract)?;
        let name = contract.name();
        let shared = Shared::at(contract.database(folder)?);
        Ok(Self::with(name.clone(), Shared { name: Some(name), contract: Some(contract), ..shared }))
    }

    /// A state whose name cannot be read goes by that of its file.
    pub fn all_in(folder: &Path) -> Result<Vec<Self>, StoreError> {
        let listed = |path| {
            let shared = Shared::at(path);
            let name = readers::visit(&shared).ok().as_ref().and_then(schema::name);
            let file = shared.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Self::with(name.unwrap_or(file), shared)
        };
        Ok(files::databases_in(folder)?.into_iter().map(listed).collect())
    }

    fn with(name: String, shared: Shared) -> Self {
        Self { name, shared: Arc::new(shared), queue: Lazy::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> &Path {
        &self.shared.path
    }

    pub fn check_room(&self) -> Result<(), StoreError> {
        files::check_room(&self.shared.path)
    }

    pub fn is_in_use(&self) -> bool {
        self.queue.is_started()
    }

    fn queue(&self) -> Result<&Queue, StoreError> {
        self.queue.get_or_start(|| {
            let thread = Thread::without_sockets("stipule-sqlite")?;
            let (queue, mut jobs) = Queue::new(thread.handle());
            let shared = Arc::clone(&self.shared);
            thread.run(async move { while panicked(supervisor::serve(&shared, &mut jobs)).await {} })?;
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
        if shared.name.is_none() && !self.is_in_use() {
            let epoch = shared.marker.read()?.map_or(0, |(_, epoch)| epoch);
            return read(&readers::visit(shared)?, epoch);
        }
        let mut reader = shared.readers.take(shared)?;
        if reader.is_none() {
            // The writer makes the files, puts them back, or finds that they must not be touched.
            Box::pin(self.commit(Batch::default())).await?;
            reader = shared.readers.take(shared)?;
        }
        let reader = reader.ok_or_else(|| files::moved(&shared.path))?;
        // A failure drops the connection, so none is kept inside a transaction.
        reader.connection.prepare_cached("BEGIN")?.execute([])?;
        let result = read(&reader.connection, reader.epoch)?;
        reader.connection.prepare_cached("COMMIT")?.execute([])?;
        shared.readers.give_back(reader);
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
