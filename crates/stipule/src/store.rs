//! A versioned key-value table and a journal. It knows nothing of what they hold.

mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod probe;
mod queue;
mod sqlite;
mod states;
#[cfg(test)]
mod tests;
mod thread;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use stipule_core::state::{Batch, Key, Put, Query, Snapshot, Version};
use stipule_json::Raw;
use tokio::time::Instant;

use self::probe::Probe;
pub use self::states::States;
use crate::{Entry, Time};

/// The version of the tables, and of the rows that core keeps in them.
const FORMAT: i32 = 2;

/// How many entries the journal keeps, and for how long.
const JOURNAL_ENTRIES: u64 = 500_000;
const JOURNAL_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

const SWEEP_EVERY: Duration = Duration::from_secs(10);
/// Rows that one step of a sweep looks at.
const SWEEP_STEP: usize = 1000;
/// Where the last sweep stopped, so that processes that live briefly still get round the table.
const SWEEP_CURSOR: &str = "sweep";

/// Why the store could not be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// It is down, full, locked or out of reach.
    #[error("the state cannot be used: {0}")]
    Unavailable(String),
    /// A later release wrote it. It has not been touched.
    #[error("the state is in format {0}, and this release reads only format {FORMAT}; upgrade Stipule")]
    NewerFormat(i32),
    /// A row is damaged.
    #[error("the stored row `{:.60}` is damaged", .0)]
    Corrupt(Key),
    /// Other calls kept changing the same rows.
    #[error("too many calls are changing the same state")]
    Contended,
}

impl StoreError {
    fn unavailable(reason: impl ToString) -> Self {
        Self::Unavailable(reason.to_string())
    }
}

/// Where a gate keeps its state. Clones share it.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    backend: Backend,
    /// Rows written since the last sweep, which has to keep pace with them.
    written: AtomicUsize,
    /// Kept here and not by a gate, since a reload may replace that before its first sweep is due.
    next_sweep: Mutex<Instant>,
    probe: Probe,
}

enum Backend {
    Memory(memory::Memory),
    Sqlite(sqlite::Sqlite),
    #[cfg(feature = "postgres")]
    Postgres(postgres::Postgres),
}

/// A row's key, version and expiry.
type Stub = (Key, Version, Option<Time>);

macro_rules! on_backend {
    ($store:expr, $backend:ident => $call:expr) => {
        match &$store.0.backend {
            Backend::Memory($backend) => $call.await,
            Backend::Sqlite($backend) => $call.await,
            #[cfg(feature = "postgres")]
            Backend::Postgres($backend) => Box::pin($call).await,
        }
    };
}

impl Store {
    fn new(backend: Backend) -> Self {
        Self(Arc::new(Inner {
            backend,
            written: AtomicUsize::new(0),
            next_sweep: Mutex::new(Instant::now() + SWEEP_EVERY),
            probe: Probe::default(),
        }))
    }

    /// State that ends with the process.
    pub fn memory() -> Self {
        Self::new(Backend::Memory(memory::Memory::default()))
    }

    /// The state called `name`, in a SQLite file in `folder`, which several processes may share.
    /// Nothing is created until it is used.
    pub fn sqlite(folder: &Path, name: &str) -> Self {
        Self::new(Backend::Sqlite(sqlite::Sqlite::new(folder, name)))
    }

    /// The state called `name`, in PostgreSQL. It connects when it is first used.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str, name: &str) -> Result<Self, StoreError> {
        Ok(Self::new(Backend::Postgres(postgres::Cluster::new(url)?.space(name))))
    }

    /// The state called `name` where the `stipule` command would look for it: at `location`, which
    /// is a folder or a `postgres://` URL, or else under the user's state directory.
    pub fn open(location: Option<&str>, name: &str) -> Result<Self, StoreError> {
        Ok(States::open(location)?.named(name))
    }

    /// The name of its contract, or the path of one that has none. It is empty for a state in memory.
    pub fn name(&self) -> &str {
        match &self.0.backend {
            Backend::Memory(_) => "",
            Backend::Sqlite(sqlite) => sqlite.name(),
            #[cfg(feature = "postgres")]
            Backend::Postgres(postgres) => postgres.name(),
        }
    }

    /// Whether two stores from one location are the same state.
    pub fn is_same_state(&self, other: &Self) -> bool {
        match (&self.0.backend, &other.0.backend) {
            (Backend::Sqlite(one), Backend::Sqlite(other)) => one.path() == other.path(),
            #[cfg(feature = "postgres")]
            (Backend::Postgres(one), Backend::Postgres(other)) => one.name() == other.name(),
            _ => Arc::ptr_eq(&self.0, &other.0),
        }
    }

    /// Whether a location is that of a database.
    pub fn is_postgres(location: &str) -> bool {
        location.starts_with("postgres://") || location.starts_with("postgresql://")
    }

    /// Opens it now, to learn whether it can be used.
    pub async fn check(&self) -> Result<(), StoreError> {
        self.read(Query::default()).await.map(drop)
    }

    /// Up to `limit` entries of the journal after the one numbered `after`, each with its number.
    pub async fn journal(&self, after: u64, limit: usize) -> Result<Vec<(u64, Entry)>, StoreError> {
        let entries = on_backend!(self, backend => backend.journal(after, limit))?;
        let decode = |(number, entry): (u64, Raw)| {
            Ok((number, entry.decode().ok_or_else(|| StoreError::Corrupt(format!("journal {number}")))?))
        };
        entries.into_iter().map(decode).collect()
    }

    /// Loads rows as they all stood at one moment.
    pub(crate) async fn read(&self, query: Query) -> Result<Snapshot, StoreError> {
        on_backend!(self, backend => backend.read(query))
    }

    /// Makes the batch's changes and gives their version, unless a row is not at its expected one.
    pub(crate) async fn commit(&self, batch: Batch) -> Result<Option<Version>, StoreError> {
        self.0.written.fetch_add(batch.put.len(), Relaxed);
        on_backend!(self, backend => backend.commit(batch)).inspect_err(|_| self.0.probe.note_failed_commit())
    }

    /// Changes [`Snapshot::epoch`], because the result of a read could not be stored. Each later read in
    /// this process shows the change or fails. Other processes see it as soon as the store allows.
    pub(crate) fn new_epoch(&self) {
        match &self.0.backend {
            Backend::Memory(memory) => memory.new_epoch(),
            Backend::Sqlite(sqlite) => sqlite.new_epoch(),
            #[cfg(feature = "postgres")]
            Backend::Postgres(postgres) => postgres.new_epoch(),
        }
    }

    /// Adds to the journal without waiting.
    pub(crate) fn append(&self, journal: Vec<Entry>) {
        match &self.0.backend {
            Backend::Memory(memory) => memory.append(journal),
            Backend::Sqlite(sqlite) => sqlite.append(journal),
            #[cfg(feature = "postgres")]
            Backend::Postgres(postgres) => postgres.append(journal),
        }
    }

    /// Waits for what has been appended so far, and for a new epoch to be stored.
    pub(crate) async fn flush(&self) {
        if self.is_in_use() && self.commit(Batch::default()).await.is_ok() {
            let _ = self.check().await;
        }
    }

    /// Runs `work` where no stalled call can hold it up, if another process may depend on it.
    pub(crate) fn run_apart(
        &self,
        name: &'static str,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), StoreError> {
        match &self.0.backend {
            Backend::Memory(_) => _ = tokio::spawn(work),
            _ => thread::Thread::without_sockets(name)?.run(work)?,
        }
        Ok(())
    }

    fn is_in_use(&self) -> bool {
        match &self.0.backend {
            Backend::Sqlite(sqlite) => sqlite.is_in_use(),
            _ => true,
        }
    }

    pub(crate) async fn sweep_if_due(&self, now: Time) {
        let is_due = {
            let mut next = self.0.next_sweep.lock();
            (*next <= Instant::now()).then(|| *next = Instant::now() + SWEEP_EVERY).is_some()
        };
        if is_due {
            let _ = self.sweep(now).await;
        }
    }

    /// Removes expired rows from the next stretch of the table, and old entries from the journal.
    /// Walking the table costs a write less than an index on expiry would.
    async fn sweep(&self, now: Time) -> Result<(), StoreError> {
        if !self.is_in_use() {
            return Ok(());
        }
        let snapshot = self.read(Query { keys: vec![SWEEP_CURSOR.to_owned()], scans: Vec::new() }).await?;
        let start: String =
            snapshot.rows.into_values().flatten().find_map(|row| row.value.decode()).unwrap_or_default();
        let mut cursor = start.clone();
        for _ in 0..10 + self.0.written.swap(0, Relaxed) / SWEEP_STEP {
            let stubs = on_backend!(self, backend => backend.walk(&cursor, SWEEP_STEP))?;
            cursor = stubs.get(SWEEP_STEP - 1).map(|(key, ..)| key.clone()).unwrap_or_default();
            let expired =
                stubs.into_iter().filter(|(.., expires)| expires.is_some_and(|expires| expires <= now));
            let expect: Vec<_> = expired.map(|(key, version, _)| (key, version)).collect();
            if !expect.is_empty() {
                self.commit(Batch {
                    delete: expect.iter().map(|(key, _)| key.clone()).collect(),
                    expect,
                    ..Batch::default()
                })
                .await?;
            }
            if cursor.is_empty() {
                break;
            }
            tokio::task::yield_now().await;
        }
        if cursor != start {
            let put = Put { key: SWEEP_CURSOR.to_owned(), value: Raw::of(&cursor), expires: None };
            self.commit(Batch { put: vec![put], ..Batch::default() }).await?;
        }
        Ok(())
    }
}

/// The first key after all those that start with `prefix`. No text holds the byte 0xFF.
fn after_prefix(prefix: &str) -> Vec<u8> {
    [prefix.as_bytes(), &[0xff]].concat()
}

/// Whether deleting this key deletes all those that start with it.
fn is_owner(key: &str) -> bool {
    key.ends_with('/')
}

/// The time before which entries are dropped, going by the newest. It is not looked up: a store has no clock.
fn journal_horizon(newest: Time) -> Time {
    Time(newest.0 - JOURNAL_AGE.as_millis() as i64)
}
