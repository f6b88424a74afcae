//! The one loop between core and the store: read, decide, commit, and again on a conflict.

use std::sync::Arc;
use std::time::Duration;

use stipule_core::state::{Batch, End, Host, Row, Snapshot, Txn, Uptime, Version};

use crate::leases::Leases;
use crate::{Clock, Entry, Event, Receipt, Store, StoreError};

/// Each round of conflicts lets one contender through, so this is how many may contend for one row.
const MAX_CONFLICTS: u32 = 2000;
const CONFLICTS_BEFORE_BACKING_OFF: u32 = 3;

/// What the rows are taken to be at first. A commit checks what it read anyway, so a right guess
/// saves the read, and a wrong one costs a conflict.
pub(crate) enum Guess {
    /// None is made.
    Nothing,
    /// None of them exists, as for a write that is new.
    AllAbsent,
    /// They are still as an earlier commit left them.
    Unchanged(Snapshot),
}

/// A decision that stands, and the rows that it wrote.
pub(crate) struct Committed<T> {
    pub decision: T,
    pub written: Snapshot,
}

/// All that a decision can consult: the store, the time, and what this process is running.
#[derive(Clone)]
pub(crate) struct Driver {
    pub store: Store,
    pub clock: Clock,
    pub leases: Arc<Leases>,
}

impl Host for Driver {
    fn uptime(&self) -> Uptime {
        self.clock.uptime()
    }

    fn is_running(&self, receipt: &Receipt) -> bool {
        self.leases.has(receipt)
    }
}

impl Driver {
    pub async fn transact<T>(
        &self,
        guess: Guess,
        decide: impl Fn(&mut Txn<'_>) -> T,
    ) -> Result<Committed<T>, StoreError> {
        let (mut is_guess, mut is_all_absent) =
            (!matches!(guess, Guess::Nothing), matches!(guess, Guess::AllAbsent));
        let mut snapshot = if let Guess::Unchanged(rows) = guess { rows } else { Snapshot::default() };
        let mut conflicts = 0;
        while conflicts < MAX_CONFLICTS {
            let mut txn = Txn::new(&snapshot, self.clock.now(), self);
            let decision = decide(&mut txn);
            match txn.end() {
                End::Load(query) if is_all_absent && !query.keys.is_empty() => {
                    snapshot.rows.extend(query.keys.into_iter().map(|key| (key, None)));
                    continue;
                }
                End::Load(query) => {
                    drop(decision);
                    snapshot.extend(self.store.read(query).await?);
                    continue;
                }
                End::Corrupt(key) => return Err(StoreError::Corrupt(key)),
                // With nothing to commit, nothing would check the guess.
                End::Commit(batch) if is_guess && !batch.changes_rows() => {}
                End::Again(batch) => _ = self.store.apply(batch).await?,
                End::Commit(batch) => {
                    if let Some(written) = self.store.apply(batch).await? {
                        return Ok(Committed { decision, written });
                    }
                }
            }
            (snapshot, is_guess, is_all_absent) = (Snapshot::default(), false, false);
            conflicts += 1;
            if conflicts > CONFLICTS_BEFORE_BACKING_OFF {
                Box::pin(tokio::time::sleep(Duration::from_millis(
                    fastrand::u32(0..=conflicts.min(20)).into(),
                )))
                .await;
            }
        }
        Err(StoreError::Contended)
    }
}

impl Store {
    /// Gives the rows that the batch wrote, unless it conflicted.
    async fn apply(&self, batch: Batch) -> Result<Option<Snapshot>, StoreError> {
        if !batch.changes_rows() {
            self.note(batch.journal);
            return Ok(Some(Snapshot::default()));
        }
        let (puts, news): (_, Vec<Entry>) =
            (batch.put.clone(), batch.journal.iter().filter(|entry| is_news(entry)).cloned().collect());
        let written = |version: Version| {
            news.iter().for_each(log);
            let rows = puts
                .into_iter()
                .map(|put| (put.key, Some(Row { value: put.value, version, expires: put.expires })));
            Snapshot { rows: rows.collect(), ..Snapshot::default() }
        };
        Ok(Box::pin(self.commit(batch)).await?.map(written))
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
    // A model's own words may quote anything that it has seen.
    let unquoted = (entry.event == Event::Reported).then(|| Entry { detail: None, ..entry.clone() });
    tracing::info!(target: "journal", "{}", stipule_json::Raw::of(unquoted.as_ref().unwrap_or(entry)));
}
