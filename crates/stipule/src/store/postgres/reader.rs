//! Reads that are waiting together go as one statement, which sees the table at one moment.
//! New epochs pass through the same loop, so that no read overtakes one.

use stipule_core::state::{Query, Row, Snapshot};
use stipule_json::Raw;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::types::Type;

use super::epoch::Epoch;
use super::space::{Parameter, Space};
use super::{key, number};
use crate::Time;
use crate::store::StoreError;
use crate::store::queue::MAX_GROUP;
use crate::store::thread::ticks;

const READ: &str = "SELECT * FROM stipule_read($1, $2, $3, $4, $5)";

type Request = (Query, oneshot::Sender<Result<Snapshot, StoreError>>);

pub(super) struct Reader(mpsc::UnboundedSender<Request>);

impl Reader {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Request>) {
        let (sender, requests) = mpsc::unbounded_channel();
        (Self(sender), requests)
    }

    /// Has the loop store a new epoch now, and not at its next tick.
    pub fn wake(&self) {
        let _ = self.0.send((Query::default(), oneshot::channel().0));
    }

    pub async fn read(&self, query: Query) -> Result<Snapshot, StoreError> {
        let (reply, replied) = oneshot::channel();
        let _ = self.0.send((query, reply));
        replied.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its reader has stopped".to_owned())))
    }
}

pub(super) async fn serve(space: &Space, epoch: &Epoch, requests: &mut mpsc::UnboundedReceiver<Request>) {
    let mut group = Vec::new();
    let mut ticks = ticks();
    loop {
        tokio::select! {
            biased;
            count = requests.recv_many(&mut group, MAX_GROUP) => if count == 0 { return },
            _ = ticks.tick() => {}
        }
        let caught_up = epoch.catch_up(space).await;
        if group.is_empty() {
            continue;
        }
        let (queries, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
        let loaded = match caught_up {
            Ok(()) => load(space, queries).await,
            Err(error) => Err(error),
        };
        match loaded {
            Ok(snapshots) => {
                replies.into_iter().zip(snapshots).for_each(|(reply, snapshot)| _ = reply.send(Ok(snapshot)));
            }
            Err(error) => replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone()))),
        }
    }
}

async fn load(space: &Space, queries: Vec<Query>) -> Result<Vec<Snapshot>, StoreError> {
    let keys: foldhash::HashSet<&[u8]> =
        queries.iter().flat_map(|query| &query.keys).map(String::as_bytes).collect();
    let scans = || queries.iter().flat_map(|query| &query.scans);
    let firsts: Vec<&[u8]> = scans().map(|scan| scan.start.as_bytes()).collect();
    let afters: Vec<&[u8]> = scans().map(|scan| scan.end.as_bytes()).collect();
    let limits: Vec<i64> = scans().map(|scan| scan.limit.try_into().unwrap_or(i64::MAX)).collect();

    let keys = Vec::from_iter(keys);
    let parameters: [Parameter<'_>; _] = [
        (&keys, Type::BYTEA_ARRAY),
        (&firsts, Type::BYTEA_ARRAY),
        (&afters, Type::BYTEA_ARRAY),
        (&limits, Type::INT8_ARRAY),
    ];
    let mut clock = 0;
    let mut epoch = 0;
    let mut rows = foldhash::HashMap::default();
    let mut ranges = vec![Vec::new(); limits.len()];
    for found in space.query(READ, &parameters).await? {
        let expires = found.try_get::<_, Option<i64>>(3)?.map(Time);
        let row = Row { version: number(&found, 2)?, expires, value: Raw::stored(found.try_get(4)?) };
        match found.try_get::<_, i64>(0)? {
            0 => {
                clock = row.version;
                epoch = number(&found, 3)?;
            }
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
        epoch,
    });
    Ok(snapshots.collect())
}
