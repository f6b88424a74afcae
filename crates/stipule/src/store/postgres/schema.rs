//! Makes or upgrades the tables, and adds a space to them.

use tokio_postgres::types::Type;
use tokio_postgres::{Client, IsolationLevel, Transaction};

use crate::store::{FORMAT, StoreError};

/// Keeps two replicas from setting up at once. Every release must use the same number.
const SETUP_LOCK: i64 = 0x7374_6970_756c_6531;

const HAS_TABLES: &str = "
    SELECT EXISTS (
        SELECT FROM pg_tables WHERE tablename = 'stipule_format' AND schemaname = ANY (current_schemas(false)))";
const ADD_SPACE: &str = "
    INSERT INTO stipule_spaces (name) SELECT $1 WHERE NOT EXISTS (SELECT FROM stipule_spaces WHERE name = $1)";
const ADD_EPOCH: &str =
    "INSERT INTO stipule_epochs SELECT id, $2 FROM stipule_spaces WHERE name = $1 ON CONFLICT DO NOTHING";

/// Whether the tables are in the format of an earlier release, whose gateways an upgrade would shut out.
pub(super) async fn is_older(client: &mut Client) -> Result<bool, StoreError> {
    let transaction = begin(client).await?;
    let found = format(&transaction).await?;
    transaction.commit().await?;
    Ok(found.is_some_and(|found| found < FORMAT))
}

pub(super) async fn set_up(client: &mut Client, name: &str) -> Result<(), StoreError> {
    let transaction = begin(client).await?;
    bring_up_to_date(&transaction).await?;
    let epoch: i64 = rand::random();
    transaction.execute_typed(ADD_SPACE, &[(&name, Type::TEXT)]).await?;
    transaction.execute_typed(ADD_EPOCH, &[(&name, Type::TEXT), (&epoch, Type::INT8)]).await?;
    Ok(transaction.commit().await?)
}

/// The name of each space. The tables are neither made nor upgraded.
pub(super) async fn spaces(client: &mut Client) -> Result<Vec<String>, StoreError> {
    let transaction = begin(client).await?;
    match format(&transaction).await? {
        None => return Ok(Vec::new()),
        Some(..=FORMAT) => {}
        Some(newer) => return Err(StoreError::NewerFormat(newer)),
    }
    let rows = transaction.query_typed("SELECT name FROM stipule_spaces", &[]).await?;
    transaction.commit().await?;
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

async fn begin(client: &mut Client) -> Result<Transaction<'_>, StoreError> {
    Ok(client.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start().await?)
}

async fn bring_up_to_date(transaction: &Transaction<'_>) -> Result<(), StoreError> {
    transaction.execute_typed("SELECT pg_advisory_xact_lock($1)", &[(&SETUP_LOCK, Type::INT8)]).await?;
    match format(transaction).await? {
        None => install(transaction, include_str!("tables.sql")).await,
        Some(1) => install(transaction, include_str!("upgrade.sql")).await,
        Some(FORMAT) => Ok(()),
        Some(newer) => Err(StoreError::NewerFormat(newer)),
    }
}

async fn format(transaction: &Transaction<'_>) -> Result<Option<i32>, StoreError> {
    if !transaction.query_typed_one(HAS_TABLES, &[]).await?.try_get(0)? {
        return Ok(None);
    }
    Ok(transaction.query_typed_one("SELECT version FROM stipule_format", &[]).await?.try_get(0)?)
}

async fn install(transaction: &Transaction<'_>, tables: &str) -> Result<(), StoreError> {
    transaction.batch_execute(tables).await?;
    transaction.batch_execute(include_str!("routines.sql")).await?;
    let mark = format!("DELETE FROM stipule_format; INSERT INTO stipule_format VALUES ({FORMAT})");
    Ok(transaction.batch_execute(&mark).await?)
}
