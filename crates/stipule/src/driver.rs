//! The one loop between core and the store: read, decide, commit, and again on a conflict.

use std::time::Duration;

use stipule_core::state::{Batch, End, Snapshot, Txn};

use crate::{Clock, Entry, Event, Store, StoreError};

/// Each round of conflicts lets one contender through, so this is how many may contend for one row.
const MAX_CONFLICTS: u32 = 2000;
const CONFLICTS_BEFORE_BACKING_OFF: u32 = 3;

impl Store {
    pub(crate) async fn transact<T>(
        &self,
        clock: &Clock,
        decide: impl Fn(&mut Txn<'_>) -> T,
    ) -> Result<T, StoreError> {
        let mut snapshot = Snapshot::default();
        let mut conflicts = 0;
        while conflicts < MAX_CONFLICTS {
            let mut txn = Txn::new(&snapshot, clock.now());
            let decision = decide(&mut txn);
            match txn.end() {
                End::Load(query) => {
                    drop(decision);
                    snapshot.extend(self.read(query).await?);
                    continue;
                }
                End::Corrupt(key) => return Err(StoreError::Corrupt(key)),
                End::Again(batch) => _ = self.apply(batch).await?,
                End::Commit(batch) => {
                    if self.apply(batch).await? {
                        return Ok(decision);
                    }
                }
            }
            snapshot = Snapshot::default();
            conflicts += 1;
            if conflicts > CONFLICTS_BEFORE_BACKING_OFF {
                tokio::time::sleep(Duration::from_millis(rand::random_range(0..=conflicts.min(20)).into()))
                    .await;
            }
        }
        Err(StoreError::Contended)
    }

    async fn apply(&self, batch: Batch) -> Result<bool, StoreError> {
        if !batch.changes_rows() {
            self.note(batch.journal);
            return Ok(true);
        }
        let to_log: Vec<Entry> = batch.journal.iter().filter(|entry| is_news(entry)).cloned().collect();
        let committed = Box::pin(self.commit(batch)).await?;
        to_log.iter().filter(|_| committed).for_each(log);
        Ok(committed)
    }

    /// Journals entries that change nothing, without waiting for the store.
    pub(crate) fn note(&self, entries: Vec<Entry>) {
        if !entries.is_empty() {
            entries.iter().filter(|entry| is_news(entry)).for_each(log);
            self.append(entries);
        }
    }
}

/// What belongs in the log as well as the journal: whatever did not go as sent.
fn is_news(entry: &Entry) -> bool {
    !matches!(entry.event, Event::Wrote | Event::Count | Event::Recorded)
}

fn log(entry: &Entry) {
    tracing::info!(target: "journal", "{}", stipule_json::Raw::of(entry));
}
