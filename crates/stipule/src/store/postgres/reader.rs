//! Reads that are waiting together go as one statement, which sees the table at one moment.

use std::sync::Arc;

use stipule_core::state::{Query, Row, Snapshot};
use stipule_json::Raw;
use tokio::sync::{mpsc, oneshot};

use super::connect::Database;
use super::{key, number};
use crate::Time;
use crate::store::StoreError;
use crate::store::queue::MAX_GROUP;

/// The first column is 0 for the clock, -1 for a key, and a range's position from 1.
const READ: &str = "
    SELECT 0::bigint, ''::bytea, clock, NULL::bigint, '' FROM stipule_spaces WHERE id = $1
    UNION ALL
    SELECT -1, found.* FROM unnest($2::bytea[]) AS wanted (key), LATERAL (
        SELECT key, version, expires, value FROM stipule_rows WHERE space = $1 AND key = wanted.key LIMIT 1) found
    UNION ALL
    SELECT wanted.position, found.*
    FROM unnest($3::bytea[], $4::bytea[], $5::bigint[]) WITH ORDINALITY AS wanted (first, after, most, position), LATERAL (
        SELECT key, version, expires, value FROM stipule_rows
        WHERE space = $1 AND key >= wanted.first AND key < wanted.after ORDER BY key LIMIT wanted.most) found";

type Request = (Query, oneshot::Sender<Result<Snapshot, StoreError>>);

pub(super) struct Reader(mpsc::UnboundedSender<Request>);

impl Reader {
    pub fn start(database: Arc<Database>) -> Self {
        let (sender, mut requests) = mpsc::unbounded_channel::<Request>();
        tokio::spawn(async move {
            let mut group = Vec::new();
            while requests.recv_many(&mut group, MAX_GROUP).await > 0 {
                let (queries, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
                let mut snapshots = load(&database, queries).await.map(Vec::into_iter);
                for reply in replies {
                    let _ = reply.send(
                        snapshots
                            .as_mut()
                            .map(|each| each.next().unwrap_or_default())
                            .map_err(|error| error.clone()),
                    );
                }
            }
        });
        Self(sender)
    }

    pub async fn read(&self, query: Query) -> Result<Snapshot, StoreError> {
        let (reply, replied) = oneshot::channel();
        let _ = self.0.send((query, reply));
        replied.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its reader has stopped".to_owned())))
    }
}

async fn load(database: &Database, queries: Vec<Query>) -> Result<Vec<Snapshot>, StoreError> {
    let keys: foldhash::HashSet<&[u8]> =
        queries.iter().flat_map(|query| &query.keys).map(String::as_bytes).collect();
    let scans = || queries.iter().flat_map(|query| &query.scans);
    let firsts: Vec<&[u8]> = scans().map(|scan| scan.start.as_bytes()).collect();
    let afters: Vec<&[u8]> = scans().map(|scan| scan.end.as_bytes()).collect();
    let limits: Vec<i64> = scans().map(|scan| scan.limit.try_into().unwrap_or(i64::MAX)).collect();

    let (mut clock, mut rows, mut ranges) = (0, foldhash::HashMap::default(), vec![Vec::new(); limits.len()]);
    for found in database.query(READ, &[&Vec::from_iter(keys), &firsts, &afters, &limits]).await? {
        let expires = found.try_get::<_, Option<i64>>(3)?.map(Time);
        let row = Row { version: number(&found, 2)?, expires, value: Raw::stored(found.try_get(4)?) };
        match found.try_get::<_, i64>(0)? {
            0 => clock = row.version,
            -1 => _ = rows.insert(key(&found, 1)?, row),
            position => ranges
                .get_mut(position as usize - 1)
                .into_iter()
                .try_for_each(|range| key(&found, 1).map(|key| range.push((key, row.clone()))))?,
        }
    }
    let mut ranges = ranges.into_iter();
    let snapshots = queries.into_iter().map(|query| Snapshot {
        rows: query
            .keys
            .into_iter()
            .map(|key| (rows.get(&key).cloned(), key))
            .map(|(row, key)| (key, row))
            .collect(),
        scans: query.scans.into_iter().zip(&mut ranges).collect(),
        clock: Some(clock),
        epoch: 0,
    });
    Ok(snapshots.collect())
}
