//! The store's contract, and the ways to break it on purpose.

use std::collections::BTreeMap;

use stipule_core::state::{Batch, Query, Row, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    IgnoreExpectations,
    IgnoreDurability,
    /// As if core never wrote rows with this prefix.
    DropPuts(&'static str),
    DropDeletes(&'static str),
}

#[derive(Default)]
pub struct Store {
    rows: BTreeMap<String, Row>,
    clock: u64,
    /// What a power cut would put back: each row as it was before each change since the last fsync.
    undo: Vec<(String, Option<Row>)>,
    pub sabotage: Option<Sabotage>,
}

impl Store {
    pub fn read(&self, query: Query) -> Snapshot {
        let scans = query.scans.into_iter().map(|scan| {
            let rows = self.rows.range(scan.start.clone()..scan.end.clone()).take(scan.limit);
            let rows = rows.map(|(key, row)| (key.clone(), row.clone())).collect();
            (scan, rows)
        });
        let rows = query.keys.into_iter().map(|key| (key.clone(), self.rows.get(&key).cloned()));
        Snapshot { rows: rows.collect(), scans: scans.collect(), clock: Some(self.clock), epoch: 0 }
    }

    pub fn commit(&mut self, batch: &Batch) -> bool {
        let has_moved =
            |(key, version): &(String, u64)| self.rows.get(key).map_or(0, |row| row.version) != *version;
        if batch.expect.iter().any(has_moved) && self.sabotage != Some(Sabotage::IgnoreExpectations) {
            return false;
        }
        self.clock += 1;
        for key in &batch.delete {
            if !matches!(self.sabotage, Some(Sabotage::DropDeletes(prefix)) if key.starts_with(prefix)) {
                self.undo.push((key.clone(), self.rows.remove(key)));
            }
        }
        for put in &batch.put {
            if !matches!(self.sabotage, Some(Sabotage::DropPuts(prefix)) if put.key.starts_with(prefix)) {
                let row = Row { value: put.value.clone(), version: self.clock, expires: put.expires };
                self.undo.push((put.key.clone(), self.rows.insert(put.key.clone(), row)));
            }
        }
        if batch.durable && self.sabotage != Some(Sabotage::IgnoreDurability) {
            self.undo.clear();
        }
        true
    }

    pub fn lose_power(&mut self) {
        while let Some((key, before)) = self.undo.pop() {
            match before {
                Some(row) => self.rows.insert(key, row),
                None => self.rows.remove(&key),
            };
        }
    }
}
