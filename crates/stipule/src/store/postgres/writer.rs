//! Turns a group of commits into one call of `stipule_write`.

use foldhash::HashSet;
use indexmap::IndexMap;
use stipule_core::state::Batch;
use stipule_json::Raw;
use tokio::sync::mpsc;
use tokio_postgres::types::Type;

use super::space::{Parameter, Space};
use crate::store::queue::{self, Committed, Health, Job, MAX_GROUP};
use crate::store::{JOURNAL_ENTRIES, StoreError, after_prefix, is_owner, journal_horizon};

const COMMIT: &str =
    "CALL stipule_write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, NULL, NULL)";
const TRIM: &str = "
    WITH this AS (SELECT id, entries FROM stipule_spaces WHERE name = $1)
    DELETE FROM stipule_journal WHERE space = (SELECT id FROM this)
    AND number < (SELECT min(number) FROM stipule_journal WHERE space = (SELECT id FROM this)) + $2
    AND (number <= (SELECT entries FROM this) - $3 OR at < $4)";
const TRIM_EVERY: usize = 1000;

pub(super) async fn serve(space: &Space, jobs: &mut mpsc::Receiver<Job>) {
    let mut waiting = Vec::new();
    let mut health = Health::default();
    let mut untrimmed = TRIM_EVERY;
    while !waiting.is_empty() || jobs.recv_many(&mut waiting, MAX_GROUP).await > 0 {
        let mut group = take_independent(&mut waiting);
        let outcome = commit(space, &group).await;
        health.observe(&outcome);
        let entries = || group.iter().flat_map(|job| &job.batch.journal);
        untrimmed += entries().count();
        let newest = entries().map(|entry| entry.at).max().filter(|_| outcome.is_ok());
        queue::reply(&mut group, outcome);
        if let Some(newest) = newest.filter(|_| untrimmed > TRIM_EVERY) {
            let most = 4 * std::mem::take(&mut untrimmed) as i64;
            let bounds = [most, JOURNAL_ENTRIES.cast_signed(), journal_horizon(newest).0];
            let bounds = bounds.each_ref().map(|bound| -> Parameter<'_> { (bound, Type::INT8) });
            let _ = space.query(TRIM, &bounds).await;
        }
    }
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

async fn commit(space: &Space, group: &[Job]) -> Result<Vec<Committed>, StoreError> {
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

    let count = group.len() as i32;
    let durable = group.iter().any(|job| job.batch.durable);
    #[rustfmt::skip]
    let rows = space.query(COMMIT, &[
        (&count, Type::INT4), (&durable, Type::BOOL),
        (&expects.0, Type::INT4_ARRAY), (&expects.1, Type::BYTEA_ARRAY), (&expects.2, Type::INT8_ARRAY),
        (&deletes.0, Type::INT4_ARRAY), (&deletes.1, Type::BYTEA_ARRAY), (&deletes.2, Type::BYTEA_ARRAY),
        (&puts.0, Type::INT4_ARRAY), (&puts.1, Type::BYTEA_ARRAY), (&puts.2, Type::INT8_ARRAY), (&puts.3, Type::TEXT_ARRAY),
        (&entries.0, Type::INT4_ARRAY), (&entries.1, Type::INT8_ARRAY), (&entries.2, Type::TEXT_ARRAY),
    ]).await?;
    let row = rows.first().ok_or_else(|| StoreError::Unavailable("the commit gave no answer".to_owned()))?;
    let (base, conflicted): (u64, Vec<i32>) = (super::number(row, 0)?, row.try_get(1)?);
    Ok((1..=count).map(|n| (!conflicted.contains(&n)).then_some(base + n as u64)).collect())
}
