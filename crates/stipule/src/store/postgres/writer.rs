//! Turns a group of commits into one call of `stipule_commit`.

use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexMap;
use stipule_core::state::Batch;
use stipule_json::Raw;

use super::connect::Database;
use crate::store::queue::{self, Committed, Health, Job, MAX_GROUP, Queue};
use crate::store::{JOURNAL_ENTRIES, StoreError, after_prefix, is_owner, journal_horizon};

const COMMIT: &str =
    "SELECT * FROM stipule_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)";
const TRIM: &str = "
    DELETE FROM stipule_journal WHERE space = $1
    AND number < (SELECT min(number) FROM stipule_journal WHERE space = $1) + $2
    AND (number <= (SELECT entries FROM stipule_spaces WHERE id = $1) - $3 OR at < $4)";
const TRIM_EVERY: usize = 1000;

pub(super) fn start(database: Arc<Database>) -> Queue {
    let (queue, mut jobs) = Queue::new();
    tokio::spawn(async move {
        let (mut waiting, mut health, mut untrimmed) = (Vec::new(), Health::default(), TRIM_EVERY);
        while !waiting.is_empty() || jobs.recv_many(&mut waiting, MAX_GROUP).await > 0 {
            let mut group = take_independent(&mut waiting);
            let outcome = commit(&database, &group).await;
            health.observe(&outcome);
            let newest = group
                .iter()
                .flat_map(|job| &job.batch.journal)
                .inspect(|_| untrimmed += 1)
                .map(|entry| entry.at)
                .max();
            queue::reply(&mut group, outcome);
            if let Some(newest) = newest.filter(|_| untrimmed > TRIM_EVERY) {
                let most = 4 * std::mem::take(&mut untrimmed) as i64;
                let _ = database
                    .query(TRIM, &[&most, &JOURNAL_ENTRIES.cast_signed(), &journal_horizon(newest).0])
                    .await;
            }
        }
    });
    queue
}

/// Takes the jobs that can be checked all at once, and leaves those that touch a row which an earlier one writes.
fn take_independent(waiting: &mut Vec<Job>) -> Vec<Job> {
    let (mut written, mut owners) = (HashSet::<String>::default(), Vec::<String>::new());
    let is_independent = |job: &mut Job| {
        let Batch { expect, delete, put, .. } = &job.batch;
        let writes = || delete.iter().chain(put.iter().map(|put| &put.key));
        let is_written =
            |key: &String| written.contains(key) || owners.iter().any(|owner| key.starts_with(owner));
        let owned = || delete.iter().filter(|key| is_owner(key));
        if writes().chain(expect.iter().map(|(key, _)| key)).any(is_written)
            || owned().any(|owner| written.iter().any(|key| key.starts_with(owner)))
        {
            return false;
        }
        written.extend(writes().cloned());
        owners.extend(owned().cloned());
        true
    };
    waiting.extract_if(.., is_independent).collect()
}

async fn commit(database: &Database, group: &[Job]) -> Result<Vec<Committed>, StoreError> {
    let batches = || (1..).zip(group.iter().map(|job| &job.batch));
    let expects = batches().flat_map(|(n, batch)| {
        batch.expect.iter().map(move |(key, version)| (n, key.as_bytes(), version.cast_signed()))
    });
    let expects: (Vec<i32>, Vec<_>, Vec<_>) = expects.collect();
    let end = |key: &String| if is_owner(key) { after_prefix(key) } else { [key.as_bytes(), &[0]].concat() };
    let deletes =
        batches().flat_map(|(n, batch)| batch.delete.iter().map(move |key| (n, key.as_bytes(), end(key))));
    let deletes: (Vec<i32>, Vec<_>, Vec<_>) = deletes.collect();
    // One statement cannot write a row twice, so a batch's last word on it stands.
    let puts: IndexMap<_, _> =
        batches().flat_map(|(n, batch)| batch.put.iter().map(move |put| (&put.key, (n, put)))).collect();
    let puts = puts
        .into_values()
        .map(|(n, put)| (n, put.key.as_bytes(), put.expires.map(|time| time.0), put.value.json()));
    let puts: (Vec<i32>, Vec<_>, Vec<_>, Vec<_>) = puts.collect();
    let entries = batches().flat_map(|(n, batch)| {
        batch.journal.iter().map(move |entry| (n, entry.at.0, Raw::of(entry).to_string()))
    });
    let entries: (Vec<i32>, Vec<_>, Vec<_>) = entries.collect();

    let (count, durable) = (group.len() as i32, group.iter().any(|job| job.batch.durable));
    #[rustfmt::skip]
    let rows = database.query(COMMIT, &[
        &count, &durable,
        &expects.0, &expects.1, &expects.2,
        &deletes.0, &deletes.1, &deletes.2,
        &puts.0, &puts.1, &puts.2, &puts.3,
        &entries.0, &entries.1, &entries.2,
    ]).await?;
    let row = rows.first().ok_or_else(|| StoreError::Unavailable("the commit gave no answer".to_owned()))?;
    let (base, conflicted): (u64, Vec<i32>) = (super::number(row, 0)?, row.try_get(1)?);
    Ok((1..=count).map(|n| (!conflicted.contains(&n)).then_some(base + n as u64)).collect())
}
