//! The pool of connections. Nothing is prepared or set on one, since a pooler may stand in between.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use deadpool_postgres::{Client, Manager, Pool, PoolError};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::{schema, url};
use crate::store::StoreError;

const CONNECTIONS: usize = 6;
/// How long connecting and one statement may take together.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        // A server's `DETAIL` can quote a row, and so an argument.
        let cause = error
            .as_db_error()
            .map(|db| db.message().to_owned())
            .or_else(|| error.source().map(ToString::to_string));
        Self::Unavailable(cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
    }
}

pub(super) struct Database {
    pool: Pool,
    name: String,
    is_set_up: AtomicBool,
}

impl Database {
    pub fn new(url: &str, name: &str) -> Result<Self, StoreError> {
        let (config, tls) = url::configure(url)?;
        let pool = Pool::builder(Manager::new(config, tls)).max_size(CONNECTIONS).build();
        let pool = pool.map_err(StoreError::unavailable)?;
        Ok(Self { pool, name: name.to_owned(), is_set_up: AtomicBool::new(false) })
    }

    /// Runs a statement whose first parameter is the space's name. An id would not do: in a database
    /// that has been made again, it may be another space's.
    pub async fn query(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, StoreError> {
        let name: Parameter<'_> = (&self.name, Type::TEXT);
        let parameters = [&[name], parameters].concat();
        let mut client = None;
        let running = async {
            let client = client.insert(self.connection().await?);
            if self.is_set_up.load(Relaxed) {
                match client.query_typed(sql, &parameters).await {
                    Err(error) if needs_setting_up(&error) => self.is_set_up.store(false, Relaxed),
                    outcome => return Ok(outcome?),
                }
            }
            schema::set_up(client, &self.name).await?;
            self.is_set_up.store(true, Relaxed);
            Ok(client.query_typed(sql, &parameters).await?)
        };
        let outcome = timeout(TIMEOUT, running).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err(StoreError::unavailable("PostgreSQL did not answer in time")));
        if outcome.is_err() {
            // The connection may be stuck for good, or lead to a server that is now a standby.
            drop(client.map(Client::take));
        }
        outcome
    }

    async fn connection(&self) -> Result<Client, StoreError> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error.into(),
            other => StoreError::unavailable(other),
        })
    }
}

/// Whether the tables, the space or its epoch have gone. The statement then did nothing.
fn needs_setting_up(error: &tokio_postgres::Error) -> bool {
    let gone = [SqlState::UNDEFINED_FUNCTION, SqlState::UNDEFINED_TABLE, SqlState::NO_DATA_FOUND];
    error.code().is_some_and(|code| gone.contains(code))
}
