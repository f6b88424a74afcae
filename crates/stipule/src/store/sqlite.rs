//! SQLite in WAL mode. One thread writes. Reads never wait for it, so they run on the caller's own.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};
use stipule_core::state::{Batch, Query, Row, Snapshot, Version};
use stipule_json::Raw;
use tokio::sync::mpsc;

use super::queue::{self, Committed, Health, Job, MAX_GROUP, Queue};
use super::{FORMAT, JOURNAL_ENTRIES, StoreError, Stub, after_prefix, is_owner, journal_horizon};
use crate::Time;

const SCHEMA: &str = "
    CREATE TABLE rows (key BLOB PRIMARY KEY, version INTEGER NOT NULL, expires INTEGER, value TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE journal (number INTEGER PRIMARY KEY, at INTEGER NOT NULL, entry TEXT NOT NULL);
    CREATE TABLE clock (version INTEGER NOT NULL);
    INSERT INTO clock VALUES (0);";

/// How long the writer waits for another process's transaction.
const WRITE_PATIENCE: Duration = Duration::from_secs(3);
/// A reader is held up only while the log is recovered after a crash.
const READ_PATIENCE: Duration = Duration::from_millis(250);
/// Entries between two trims of the journal.
const TRIM_EVERY: usize = 1000;

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub(super) struct Sqlite {
    path: PathBuf,
    queue: OnceLock<Queue>,
    has_opened: AtomicBool,
    readers: Mutex<Vec<Connection>>,
}

impl Sqlite {
    pub fn new(folder: &Path, name: &str) -> Self {
        let readable: String =
            name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' }).collect();
        let readable =
            readable.get(readable.len().saturating_sub(40)..).unwrap_or_default().trim_matches('-');
        let path = folder.join(format!("{readable}-{:.16}.sqlite", blake3::hash(name.as_bytes()).to_hex()));
        Self { path, queue: OnceLock::new(), has_opened: AtomicBool::new(false), readers: Mutex::default() }
    }

    pub fn is_in_use(&self) -> bool {
        self.queue.get().is_some()
    }

    pub fn queue(&self) -> &Queue {
        self.queue.get_or_init(|| {
            let ((queue, jobs), path) = (Queue::new(), self.path.clone());
            // If the thread cannot start, `jobs` is dropped, and every commit says so.
            let _ = std::thread::Builder::new()
                .name("stipule-sqlite".to_owned())
                .spawn(move || write(&path, jobs));
            queue
        })
    }

    async fn reading<T>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if !self.has_opened.load(Relaxed) {
            // The writer makes the file, or finds that it must not be touched.
            Box::pin(self.queue().commit(Batch::default())).await?;
            self.has_opened.store(true, Relaxed);
        }
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| connect(&self.path, READ_PATIENCE), Ok)?;
        reader.prepare_cached("BEGIN")?.execute([])?;
        let result = read(&reader)?;
        reader.prepare_cached("COMMIT")?.execute([])?;
        self.readers.lock().push(reader);
        Ok(result)
    }

    pub async fn read(&self, query: Query) -> Result<Snapshot, StoreError> {
        self.reading(|reader| {
            let mut snapshot = Snapshot { clock: Some(clock(reader)?), ..Snapshot::default() };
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
        self.reading(|reader| {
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
        self.reading(|reader| {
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
    connection.prepare_cached("SELECT version FROM clock")?.query_row([], |found| number(found, 0))
}

fn connect(path: &Path, patience: Duration) -> Result<Connection, StoreError> {
    let connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(patience)?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

/// Makes the folder and the file, for their owner's eyes only. SQLite gives its log the file's mode.
fn create(path: &Path) -> std::io::Result<()> {
    let (mut folder, mut file) = (std::fs::DirBuilder::new(), std::fs::OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    path.parent().map_or(Ok(()), |parent| folder.recursive(true).create(parent))?;
    // Never opens a file that is there: closing it would drop this process's SQLite locks on it.
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn write(path: &Path, mut jobs: mpsc::Receiver<Job>) {
    let (mut writer, mut health, mut group) = (None, Health::default(), Vec::new());
    while jobs.blocking_recv_many(&mut group, MAX_GROUP) > 0 {
        // A failure drops the connection, which rolls back. The next group starts afresh.
        let opened = writer.take().map_or_else(|| Writer::open(path), Ok);
        let outcome = opened.and_then(|mut opened| Ok((opened.commit(&group)?, writer.replace(opened)).0));
        health.observe(&outcome);
        queue::reply(&mut group, outcome);
    }
}

struct Writer {
    connection: Connection,
    syncs: bool,
    until_trim: usize,
}

impl Writer {
    fn open(path: &Path) -> Result<Self, StoreError> {
        create(path).map_err(|error| StoreError::Unavailable(format!("{}: {error}", path.display())))?;
        let connection = connect(path, WRITE_PATIENCE)?;
        let format = || connection.pragma_query_value(None, "user_version", |found| found.get::<_, i32>(0));
        if format()? == 0 {
            // Changing the mode does not wait for other processes that are doing the same.
            let use_wal = || connection.pragma_update(None, "journal_mode", "WAL");
            (0..100)
                .find(|_| use_wal().inspect_err(|_| std::thread::sleep(Duration::from_millis(20))).is_ok());
            use_wal()?;
            connection.execute_batch("BEGIN IMMEDIATE")?;
            if format()? == 0 {
                connection.execute_batch(SCHEMA)?;
                connection.pragma_update(None, "user_version", FORMAT)?;
            }
            connection.execute_batch("COMMIT")?;
        }
        match format()? {
            FORMAT => connection.execute_batch(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864; PRAGMA wal_autocheckpoint = 8000; PRAGMA cache_size = -16000",
            )?,
            newer => return Err(StoreError::NewerFormat(newer)),
        }
        Ok(Self { connection, syncs: true, until_trim: 0 })
    }

    fn commit(&mut self, group: &[Job]) -> Result<Vec<Committed>, StoreError> {
        if group.iter().all(|job| !job.batch.changes_rows() && job.batch.journal.is_empty()) {
            return Ok(vec![Some(0); group.len()]);
        }
        let durable = group.iter().any(|job| job.batch.durable);
        if std::mem::replace(&mut self.syncs, durable) != durable {
            self.connection.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
        }
        self.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let first = clock(&self.connection)? + 1;
        let committed = (first..)
            .zip(group)
            .map(|(version, job)| {
                self.apply(&job.batch, version.cast_signed()).map(|applied| applied.then_some(version))
            })
            .collect::<Result<_, _>>()?;
        self.connection
            .prepare_cached("UPDATE clock SET version = version + ?")?
            .execute([group.len() as i64])?;
        self.connection.prepare_cached("COMMIT")?.execute([])?;
        Ok(committed)
    }

    fn apply(&mut self, batch: &Batch, version: i64) -> rusqlite::Result<bool> {
        let statement = |sql| self.connection.prepare_cached(sql);
        let mut current = statement("SELECT version FROM rows WHERE key = ?")?;
        for (key, expected) in &batch.expect {
            if current.query_row([key.as_bytes()], |found| number(found, 0)).optional()?.unwrap_or(0)
                != *expected
            {
                return Ok(false);
            }
        }
        for key in &batch.delete {
            if is_owner(key) {
                statement("DELETE FROM rows WHERE key >= ? AND key < ?")?
                    .execute(params![key.as_bytes(), after_prefix(key)])?;
            } else {
                statement("DELETE FROM rows WHERE key = ?")?.execute([key.as_bytes()])?;
            }
        }
        let mut replace = statement("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?)")?;
        for put in &batch.put {
            replace.execute(params![
                put.key.as_bytes(),
                version,
                put.expires.map(|time| time.0),
                put.value.json()
            ])?;
        }
        for entry in &batch.journal {
            statement("INSERT INTO journal (at, entry) VALUES (?, ?)")?
                .execute(params![entry.at.0, Raw::of(entry).json()])?;
            if self.until_trim == 0 {
                // Entries are in order of age, so only the oldest few need looking at.
                let trim = "DELETE FROM journal WHERE number < (SELECT min(number) FROM journal) + ?1 AND (number <= ?2 OR at < ?3)";
                let surplus = self.connection.last_insert_rowid() - JOURNAL_ENTRIES.cast_signed();
                statement(trim)?.execute(params![
                    4 * TRIM_EVERY as i64,
                    surplus,
                    journal_horizon(entry.at).0
                ])?;
                self.until_trim = TRIM_EVERY;
            }
            self.until_trim -= 1;
        }
        Ok(true)
    }
}
