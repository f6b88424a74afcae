//! Commits a group of batches in one transaction.

use std::path::Path;

use rusqlite::{OptionalExtension, params};
use stipule_core::state::Batch;
use stipule_json::Raw;

use super::head::Head;
use super::open::Opened;
use super::{clock, number};
use crate::store::queue::{Committed, Job};
use crate::store::{JOURNAL_ENTRIES, StoreError, after_prefix, is_owner, journal_horizon};

/// Entries between two trims of the journal.
const TRIM_EVERY: usize = 1000;

pub(super) struct Writer {
    pub opened: Opened,
    syncs: bool,
    until_trim: usize,
}

impl Writer {
    pub fn new(opened: Opened) -> Self {
        Self { opened, syncs: true, until_trim: 0 }
    }

    /// Gives none, and commits nothing, if its files are no longer at `path`.
    pub fn commit(
        &mut self,
        group: &[Job],
        path: &Path,
        head: &mut Head,
    ) -> Result<Option<Vec<Committed>>, StoreError> {
        let outcome = self.transact(group, path, head);
        if !self.opened.connection.is_autocommit() {
            self.opened.connection.execute_batch("ROLLBACK")?;
        }
        outcome
    }

    fn transact(
        &mut self,
        group: &[Job],
        path: &Path,
        head: &mut Head,
    ) -> Result<Option<Vec<Committed>>, StoreError> {
        let connection = &self.opened.connection;
        let durable = group.iter().any(|job| job.batch.durable);
        if self.syncs != durable {
            connection.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
            self.syncs = durable;
        }
        connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        // Looks under the lock, so that no commit can follow another process's copying of the file.
        if !self.opened.ids.would_keep_a_commit(path)? {
            return Ok(None);
        }
        let latest = clock(connection)?;
        head.observe(latest);
        head.check(path)?;
        let committed = (latest + 1..)
            .zip(group)
            .map(|(version, job)| {
                self.apply(&job.batch, version.cast_signed()).map(|applied| applied.then_some(version))
            })
            .collect::<Result<_, _>>()?;
        let connection = &self.opened.connection;
        connection.prepare_cached("UPDATE head SET version = version + ?")?.execute([group.len() as i64])?;
        connection.prepare_cached("COMMIT")?.execute([])?;
        head.observe(latest + group.len() as u64);
        Ok(Some(committed))
    }

    fn apply(&mut self, batch: &Batch, version: i64) -> rusqlite::Result<bool> {
        let statement = |sql| self.opened.connection.prepare_cached(sql);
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
                let surplus = self.opened.connection.last_insert_rowid() - JOURNAL_ENTRIES.cast_signed();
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
