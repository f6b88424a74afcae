use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use stipule_json::Raw;

use super::Host;
use crate::{Entry, Time};

/// The name of a row. A key that ends in `/` owns every key that starts with it: they are deleted with it.
pub type Key = String;

/// The number of the commit that last wrote a row. Zero stands for no row.
pub type Version = u64;

/// A stored value.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The value.
    pub value: Raw,
    /// When it was written, by the store's count.
    pub version: Version,
    /// When it stops counting, and may be swept away.
    pub expires: Option<Time>,
}

/// The first `limit` rows of a range of keys, which are ordered by their bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    /// The first key of the range.
    pub start: Key,
    /// The first key after it. It is never less than `start`.
    pub end: Key,
    /// How many rows are wanted.
    pub limit: usize,
}

impl Scan {
    /// The first `limit` rows whose keys start with `prefix`, which ends in an ASCII character.
    pub fn under(prefix: impl Into<Key>, limit: usize) -> Self {
        let start = prefix.into();
        let mut end = start.clone();
        let next = end.pop().and_then(|last| char::from_u32(u32::from(last) + 1));
        end.push(next.unwrap_or(char::MAX));
        Self { start, end, limit }
    }
}

/// Rows to load.
#[derive(Debug, Default)]
pub struct Query {
    /// Single rows.
    pub keys: Vec<Key>,
    /// Ranges.
    pub scans: Vec<Scan>,
}

/// Rows that have been loaded.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// Each key that was asked for, with its row if it has one.
    pub rows: HashMap<Key, Option<Row>>,
    /// Each range that was asked for, in the order of its keys.
    pub scans: HashMap<Scan, Vec<(Key, Row)>>,
    /// The latest version in the store when loading began.
    pub clock: Option<Version>,
    /// Changes whenever the store may have missed the result of a read, as during an outage.
    pub epoch: u64,
}

impl Snapshot {
    /// Adds rows that were loaded later.
    pub fn extend(&mut self, later: Self) {
        if self.rows.is_empty() {
            self.rows = later.rows;
        } else {
            self.rows.extend(later.rows);
        }
        self.scans.extend(later.scans);
        if self.clock.is_none() {
            self.clock = later.clock;
            self.epoch = later.epoch;
        }
    }
}

/// A row to write.
#[derive(Clone, Debug)]
pub struct Put {
    /// Its key.
    pub key: Key,
    /// Its value.
    pub value: Raw,
    /// When it stops counting.
    pub expires: Option<Time>,
}

/// Changes that are made together or not at all.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Nothing is changed unless these rows are still at these versions.
    pub expect: Vec<(Key, Version)>,
    /// Rows to remove. This is done before `put`.
    pub delete: Vec<Key>,
    /// Rows to write.
    pub put: Vec<Put>,
    /// Lines for the journal.
    pub journal: Vec<Entry>,
    /// Whether it must survive a power cut before the commit is reported.
    pub durable: bool,
}

impl Batch {
    /// Whether it changes any row.
    pub fn changes_rows(&self) -> bool {
        !self.put.is_empty() || !self.delete.is_empty()
    }
}

/// What one run of a decision came to.
#[derive(Debug)]
pub enum End {
    /// It needs these rows. Its answer means nothing.
    Load(Query),
    /// Its answer stands if this commits.
    Commit(Batch),
    /// It tidied up, or saw rows from two moments. Commit this, and start afresh.
    Again(Batch),
    /// This row is not in the form that its key implies.
    Corrupt(Key),
}

pub(crate) struct Stored<T> {
    pub value: T,
    pub version: Version,
}

/// One run of a decision.
pub struct Txn<'s> {
    snapshot: &'s Snapshot,
    /// The time.
    pub now: Time,
    pub(crate) host: &'s dyn Host,
    missing: Option<Query>,
    read: Vec<(&'s str, Version)>,
    batch: Batch,
    again: bool,
    corrupt: Option<Key>,
}

impl<'s> Txn<'s> {
    /// A run over what has been loaded so far.
    pub fn new(snapshot: &'s Snapshot, now: Time, host: &'s dyn Host) -> Self {
        Self {
            snapshot,
            now,
            host,
            missing: None,
            read: Vec::new(),
            batch: Batch::default(),
            again: false,
            corrupt: None,
        }
    }

    /// Ends the run.
    pub fn end(mut self) -> End {
        if let Some(query) = self.missing {
            return End::Load(query);
        }
        if self.batch.changes_rows() {
            self.read.sort_unstable();
            self.read.dedup();
            self.batch.expect =
                self.read.into_iter().map(|(key, version)| (key.to_owned(), version)).collect();
        }
        match self.corrupt {
            Some(key) => End::Corrupt(key),
            None if self.again => End::Again(self.batch),
            None => End::Commit(self.batch),
        }
    }

    /// Whether this run will be discarded. Work that only a final run needs can then be skipped.
    pub(crate) fn is_rehearsal(&self) -> bool {
        self.missing.is_some() || self.again
    }

    /// A row, even an expired one.
    fn row(&mut self, key: &str) -> Option<&'s Row> {
        let Some((key, row)) = self.snapshot.rows.get_key_value(key) else {
            self.missing.get_or_insert_default().keys.push(key.to_owned());
            return None;
        };
        self.read.push((key, row.as_ref().map_or(0, |row| row.version)));
        row.as_ref()
    }

    fn counts(&self, row: &Row) -> bool {
        row.expires.is_none_or(|expires| self.now < expires)
    }

    pub(crate) fn decode<T: DeserializeOwned>(&mut self, key: &str, row: &Row) -> Option<Stored<T>> {
        if !self.counts(row) {
            return None;
        }
        let value = row.value.decode();
        if value.is_none() {
            self.corrupt = Some(key.to_owned());
        }
        Some(Stored { value: value?, version: row.version })
    }

    pub(crate) fn get<T: DeserializeOwned>(&mut self, key: &str) -> Option<Stored<T>> {
        let row = self.row(key)?;
        self.decode(key, row)
    }

    pub(crate) fn value<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        self.get(key).map(|stored| stored.value)
    }

    pub(crate) fn version(&mut self, key: &str) -> Version {
        self.row(key).map_or(0, |row| row.version)
    }

    pub(crate) fn has_expired(&mut self, key: &str) -> bool {
        self.row(key).is_some_and(|row| !self.counts(row))
    }

    /// The rows in a range, undecoded and expired ones too. A commit does not notice if they change.
    pub(crate) fn rows(&mut self, scan: Scan) -> &'s [(Key, Row)] {
        self.snapshot.scans.get(&scan).map(Vec::as_slice).unwrap_or_else(|| {
            self.missing.get_or_insert_default().scans.push(scan);
            &[]
        })
    }

    /// The values in a range, and whether its limit cut them short.
    pub(crate) fn range<T: DeserializeOwned>(&mut self, scan: Scan) -> (Vec<Stored<T>>, bool) {
        let limit = scan.limit;
        let rows = self.rows(scan);
        (rows.iter().filter_map(|(key, row)| self.decode(key, row)).collect(), rows.len() == limit)
    }

    pub(crate) fn scan<T: DeserializeOwned>(&mut self, prefix: Key) -> Vec<T> {
        self.range(Scan::under(prefix, usize::MAX)).0.into_iter().map(|stored| stored.value).collect()
    }

    /// The store's [epoch](Snapshot::epoch).
    pub(crate) fn epoch(&mut self) -> u64 {
        self.clock();
        self.snapshot.epoch
    }

    /// No write that has yet to finish will have a version as low as this.
    pub(crate) fn clock(&mut self) -> Version {
        self.snapshot.clock.unwrap_or_else(|| {
            self.missing.get_or_insert_default();
            0
        })
    }

    pub(crate) fn put(&mut self, key: Key, value: &impl Serialize, expires: Option<Time>) {
        if self.missing.is_none() {
            self.batch.put.push(Put { key, value: Raw::of(value), expires });
        }
    }

    pub(crate) fn delete(&mut self, key: Key) {
        self.batch.delete.push(key);
    }

    /// Has the commit survive a power cut before it is reported.
    pub(crate) fn make_durable(&mut self) {
        self.batch.durable = true;
    }

    /// Commits what has been done so far, drops whatever follows, and starts afresh.
    pub(crate) fn start_again(&mut self) -> StartAgain {
        self.again = true;
        StartAgain
    }

    /// Fails if the run has been told to [start again](Self::start_again).
    pub(crate) fn check_consistent(&self) -> Result<(), StartAgain> {
        if self.again { Err(StartAgain) } else { Ok(()) }
    }

    /// Adds a line to the journal, if this run counts.
    pub fn journal(&mut self, entry: impl FnOnce() -> Entry) {
        if !self.is_rehearsal() {
            self.batch.journal.push(Entry { at: self.now, ..entry() });
        }
    }
}

/// The run is over: return at once.
#[derive(Debug)]
pub struct StartAgain;
