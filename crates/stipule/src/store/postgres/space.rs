//! Runs statements on one space. Nothing is prepared or set on a connection, since a pooler may stand in between.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use deadpool_postgres::Client;
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::{Cluster, schema};
use crate::store::StoreError;

/// How long connecting and one statement may take together.
const TIMEOUT: Duration = Duration::from_secs(5);

const NOT_UPGRADED: &str = "it is in an earlier release's format, and upgrading it would stop that release's \
    gateways; use that release's `stipule`, or upgrade the gateways first";

/// What a statement does about tables in an older format.
#[derive(Clone, Copy, PartialEq)]
enum IfOlder {
    Upgrade,
    Refuse,
    RunAnyway,
}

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

/// One contract's part of the tables.
pub(super) struct Space {
    pub cluster: Arc<Cluster>,
    pub name: String,
    is_set_up: AtomicBool,
    if_older: IfOlder,
}

impl Space {
    pub fn new(cluster: Arc<Cluster>, name: String) -> Self {
        Self { cluster, name, is_set_up: AtomicBool::new(false), if_older: IfOlder::Upgrade }
    }

    /// For a space that a listing found. It exists, and an earlier release may be using it.
    pub fn listed(self) -> Self {
        Self { is_set_up: AtomicBool::new(true), if_older: IfOlder::Refuse, ..self }
    }

    /// Runs a statement whose first parameter is the space's name. An id would not do: in a database
    /// that has been made again, it may be another space's.
    pub async fn query(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, StoreError> {
        self.run(sql, parameters, self.if_older).await
    }

    /// The same for a query that suits every format, and so is no reason to upgrade.
    pub async fn look(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, StoreError> {
        self.run(sql, parameters, IfOlder::RunAnyway).await
    }

    async fn run(
        &self,
        sql: &str,
        parameters: &[Parameter<'_>],
        if_older: IfOlder,
    ) -> Result<Vec<Row>, StoreError> {
        let name: Parameter<'_> = (&self.name, Type::TEXT);
        let parameters = [&[name], parameters].concat();
        let mut client = None;
        let running = async {
            let client = client.insert(self.cluster.connection().await?);
            if self.is_set_up.load(Relaxed) {
                match client.query_typed(sql, &parameters).await {
                    Err(error) if needs_setting_up(&error) => self.is_set_up.store(false, Relaxed),
                    outcome => return Ok(outcome?),
                }
            }
            if if_older == IfOlder::Upgrade || !schema::is_older(client).await? {
                schema::set_up(client, &self.name).await?;
                self.is_set_up.store(true, Relaxed);
            } else if if_older == IfOlder::Refuse {
                return Err(StoreError::unavailable(NOT_UPGRADED));
            }
            Ok(client.query_typed(sql, &parameters).await?)
        };
        let outcome = in_time(running).await;
        if outcome.is_err() {
            // The connection may be stuck for good, or lead to a server that is now a standby.
            drop(client.map(Client::take));
        }
        outcome
    }
}

pub(super) async fn in_time<T>(work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    timeout(TIMEOUT, work)
        .await
        .unwrap_or_else(|_| Err(StoreError::unavailable("PostgreSQL did not answer in time")))
}

/// Whether the tables, the space or its epoch have gone. The statement then did nothing.
fn needs_setting_up(error: &tokio_postgres::Error) -> bool {
    let gone = [SqlState::UNDEFINED_FUNCTION, SqlState::UNDEFINED_TABLE, SqlState::NO_DATA_FOUND];
    error.code().is_some_and(|code| gone.contains(code))
}
