//! PostgreSQL, for replicas. Reads and commits each go in groups, one round trip to a group.

mod connect;
mod reader;
mod writer;

use std::sync::{Arc, OnceLock};

use stipule_core::state::{Query, Snapshot};
use stipule_json::Raw;

use self::connect::Database;
use self::reader::Reader;
use super::queue::Queue;
use super::{StoreError, Stub};
use crate::Time;

pub(super) struct Postgres {
    database: Arc<Database>,
    queue: OnceLock<Queue>,
    reader: OnceLock<Reader>,
}

impl Postgres {
    pub fn new(url: &str, name: &str) -> Result<Self, StoreError> {
        Ok(Self {
            database: Arc::new(Database::new(url, name)?),
            queue: OnceLock::new(),
            reader: OnceLock::new(),
        })
    }

    pub fn queue(&self) -> &Queue {
        self.queue.get_or_init(|| writer::start(Arc::clone(&self.database)))
    }

    pub async fn read(&self, query: Query) -> Result<Snapshot, StoreError> {
        self.reader.get_or_init(|| Reader::start(Arc::clone(&self.database))).read(query).await
    }

    pub async fn walk(&self, after: &str, limit: usize) -> Result<Vec<Stub>, StoreError> {
        let sql = "SELECT key, version, expires FROM stipule_rows WHERE space = $1 AND key > $2 ORDER BY key LIMIT $3";
        let rows = self.database.query(sql, &[&after.as_bytes(), &(limit as i64)]).await?;
        let stub = |row: tokio_postgres::Row| {
            Ok((key(&row, 0)?, number(&row, 1)?, row.try_get::<_, Option<i64>>(2)?.map(Time)))
        };
        rows.into_iter().map(stub).collect()
    }

    pub async fn journal(&self, after: u64, limit: usize) -> Result<Vec<(u64, Raw)>, StoreError> {
        let sql = "SELECT number, entry FROM stipule_journal WHERE space = $1 AND number > $2 ORDER BY number LIMIT $3";
        let rows = self.database.query(sql, &[&after.cast_signed(), &(limit as i64)]).await?;
        rows.into_iter().map(|row| Ok((number(&row, 0)?, Raw::stored(row.try_get(1)?)))).collect()
    }
}

fn key(row: &tokio_postgres::Row, column: usize) -> Result<String, StoreError> {
    Ok(String::from_utf8_lossy(row.try_get(column)?).into_owned())
}

fn number(row: &tokio_postgres::Row, column: usize) -> Result<u64, StoreError> {
    Ok(row.try_get::<_, i64>(column)?.cast_unsigned())
}
