//! PostgreSQL, for replicas. Reads and commits each go in groups, one round trip to a group.
//! Every connection lives on the store's own thread, so a caller that stalls holds up no other.

mod cluster;
mod epoch;
mod markers;
mod reader;
mod schema;
mod space;
mod url;
mod writer;

use std::sync::Arc;

use stipule_core::state::{Batch, Query, Snapshot};
use stipule_json::Raw;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

pub(super) use self::cluster::Cluster;
use self::epoch::Epoch;
use self::reader::Reader;
use self::space::Space;
use super::queue::{Committed, Queue};
use super::thread::{Lazy, panicked};
use super::{StoreError, Stub};
use crate::{Entry, Time};

const WALK: &str = "
    SELECT key, version, expires FROM stipule_rows
    WHERE space = (SELECT id FROM stipule_spaces WHERE name = $1) AND key > $2 ORDER BY key LIMIT $3";
const JOURNAL: &str = "
    SELECT number, entry FROM stipule_journal
    WHERE space = (SELECT id FROM stipule_spaces WHERE name = $1) AND number > $2 ORDER BY number LIMIT $3";

pub(super) struct Postgres {
    space: Arc<Space>,
    epoch: Arc<Epoch>,
    running: Lazy<Running>,
}

struct Running {
    queue: Queue,
    reader: Reader,
}

impl Postgres {
    fn new(space: Space) -> Self {
        let epoch = Arc::new(Epoch::new(&space));
        Self { space: Arc::new(space), epoch, running: Lazy::default() }
    }

    pub fn name(&self) -> &str {
        &self.space.name
    }

    fn running(&self) -> Result<&Running, StoreError> {
        self.running.get_or_start(|| {
            let runtime = self.space.cluster.runtime()?;
            let (queue, mut jobs) = Queue::new(runtime.clone());
            let space = Arc::clone(&self.space);
            runtime.spawn(async move { while panicked(writer::serve(&space, &mut jobs)).await {} });

            let (reader, mut requests) = Reader::new();
            let space = Arc::clone(&self.space);
            let epoch = Arc::clone(&self.epoch);
            runtime
                .spawn(async move { while panicked(reader::serve(&space, &epoch, &mut requests)).await {} });
            Ok(Running { queue, reader })
        })
    }

    pub async fn commit(&self, batch: Batch) -> Result<Committed, StoreError> {
        self.running()?.queue.commit(batch).await
    }

    pub fn append(&self, journal: Vec<Entry>) {
        if let Ok(running) = self.running() {
            running.queue.append(journal);
        }
    }

    pub fn new_epoch(&self) {
        self.epoch.end();
        if let Ok(running) = self.running() {
            running.reader.wake();
        }
    }

    pub async fn read(&self, query: Query) -> Result<Snapshot, StoreError> {
        self.running()?.reader.read(query).await
    }

    pub async fn walk(&self, after: &str, limit: usize) -> Result<Vec<Stub>, StoreError> {
        let rows = self.page(WALK, (after.as_bytes().to_vec(), Type::BYTEA), limit).await?;
        let stub =
            |row: Row| Ok((key(&row, 0)?, number(&row, 1)?, row.try_get::<_, Option<i64>>(2)?.map(Time)));
        rows.into_iter().map(stub).collect()
    }

    pub async fn journal(&self, after: u64, limit: usize) -> Result<Vec<(u64, Raw)>, StoreError> {
        let rows = self.page(JOURNAL, (after.cast_signed(), Type::INT8), limit).await?;
        rows.into_iter().map(|row| Ok((number(&row, 0)?, Raw::stored(row.try_get(1)?)))).collect()
    }

    /// Runs a query for up to `limit` rows that come after a given one.
    async fn page(
        &self,
        sql: &'static str,
        (after, kind): (impl ToSql + Send + Sync + 'static, Type),
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let space = Arc::clone(&self.space);
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let query = async move { space.look(sql, &[(&after, kind), (&limit, Type::INT8)]).await };
        self.space.cluster.run(query).await
    }
}

fn key(row: &Row, column: usize) -> Result<String, StoreError> {
    Ok(String::from_utf8_lossy(row.try_get(column)?).into_owned())
}

fn number(row: &Row, column: usize) -> Result<u64, StoreError> {
    Ok(row.try_get::<_, i64>(column)?.cast_unsigned())
}
