//! The one connection that writes, and the loop that feeds it.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};
use stipule_core::state::Batch;
use stipule_json::Raw;
use tokio::sync::mpsc;

use super::{Shared, clock, files, number, schema};
use crate::store::queue::{self, Committed, Health, Job, MAX_GROUP};
use crate::store::thread::ticks;
use crate::store::{JOURNAL_ENTRIES, StoreError, after_prefix, is_owner, journal_horizon};

/// How long the writer waits for another process's transaction.
const WRITE_TIMEOUT: Duration = Duration::from_secs(3);
/// Entries between two trims of the journal.
const TRIM_EVERY: usize = 1000;

pub(super) async fn serve(shared: Arc<Shared>, mut jobs: mpsc::Receiver<Job>) {
    let mut writer = None;
    let mut health = Health::default();
    let mut group = Vec::new();
    let mut ticks = ticks();
    loop {
        tokio::select! {
            count = jobs.recv_many(&mut group, MAX_GROUP) => if count == 0 { return },
            _ = ticks.tick() => {
                let _ = shared.marker.catch_up();
                continue;
            }
        }
        // A failure drops the connection, which rolls back. The next group starts afresh.
        let opened = writer.take().map_or_else(|| Writer::open(&shared), Ok);
        let outcome = opened.and_then(|mut opened| {
            let committed = opened.commit(&group)?;
            writer = Some(opened);
            Ok(committed)
        });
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
    fn open(shared: &Shared) -> Result<Self, StoreError> {
        files::create(&shared.path)?;
        let connection = files::connect(&shared.path, WRITE_TIMEOUT)?;
        schema::prepare(&connection, &shared.name)?;
        shared.marker.create()?;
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
            .prepare_cached("UPDATE head SET version = version + ?")?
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
