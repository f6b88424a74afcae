use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Included, Unbounded};

use parking_lot::RwLock;
use stipule_core::state::{Batch, Key, Query, Row, Snapshot, Version};
use stipule_json::Raw;

use super::{StoreError, Stub, is_owner};
use crate::Entry;

/// Fewer than on disk, since they are all held here.
const JOURNAL_ENTRIES: usize = 10_000;

#[derive(Default)]
pub(super) struct Memory(RwLock<Tables>);

#[derive(Default)]
struct Tables {
    rows: BTreeMap<Key, Row>,
    clock: Version,
    epoch: u64,
    journal: VecDeque<(u64, Entry)>,
}

impl Tables {
    fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a Key, &'a Row)> {
        self.rows
            .range::<str, _>((Included(prefix), Unbounded))
            .take_while(move |(key, _)| key.starts_with(prefix))
    }
}

impl Memory {
    pub async fn read(&self, query: Query) -> Result<Snapshot, StoreError> {
        let tables = self.0.read();
        let rows = query
            .keys
            .into_iter()
            .map(|key| (tables.rows.get(&key).cloned(), key))
            .map(|(row, key)| (key, row));
        let scans = query.scans.into_iter().map(|scan| {
            let rows = tables
                .rows
                .range::<str, _>((Included(&*scan.start), Excluded(&*scan.end)))
                .take(scan.limit)
                .map(|(key, row)| (key.clone(), row.clone()))
                .collect();
            (scan, rows)
        });
        Ok(Snapshot {
            rows: rows.collect(),
            scans: scans.collect(),
            clock: Some(tables.clock),
            epoch: tables.epoch,
        })
    }

    pub fn new_epoch(&self) {
        self.0.write().epoch += 1;
    }

    pub async fn commit(&self, batch: Batch) -> Result<Option<Version>, StoreError> {
        Ok(self.apply(batch))
    }

    pub fn append(&self, journal: Vec<Entry>) {
        self.apply(Batch { journal, ..Batch::default() });
    }

    fn apply(&self, batch: Batch) -> Option<Version> {
        let tables = &mut *self.0.write();
        if batch
            .expect
            .iter()
            .any(|(key, version)| tables.rows.get(key).map_or(0, |row| row.version) != *version)
        {
            return None;
        }
        tables.clock += 1;
        for key in batch.delete {
            let owned: Vec<Key> = if is_owner(&key) {
                tables.under(&key).map(|(key, _)| key.clone()).collect()
            } else {
                vec![key]
            };
            owned.iter().for_each(|key| _ = tables.rows.remove(key));
        }
        for put in batch.put {
            tables
                .rows
                .insert(put.key, Row { value: put.value, version: tables.clock, expires: put.expires });
        }
        let next = tables.journal.back().map_or(1, |(number, _)| number + 1);
        tables.journal.extend((next..).zip(batch.journal));
        tables.journal.drain(..tables.journal.len().saturating_sub(JOURNAL_ENTRIES));
        Some(tables.clock)
    }

    pub async fn walk(&self, after: &str, limit: usize) -> Result<Vec<Stub>, StoreError> {
        let tables = self.0.read();
        let rows = tables.rows.range::<str, _>((Excluded(after), Unbounded)).take(limit);
        Ok(rows.map(|(key, row)| (key.clone(), row.version, row.expires)).collect())
    }

    pub async fn journal(&self, after: u64, limit: usize) -> Result<Vec<(u64, Raw)>, StoreError> {
        let tables = self.0.read();
        Ok(tables
            .journal
            .iter()
            .filter(|(number, _)| *number > after)
            .take(limit)
            .map(|(number, entry)| (*number, Raw::of(entry)))
            .collect())
    }
}
