//! Adds what a lost database held to the one that has taken its place. No key is dropped from either,
//! since it may be all that stops a write from running again.

use rusqlite::{Connection, Transaction, TransactionBehavior::Immediate, params_from_iter, types::Value};

use super::clock;

const ADD_ROW: &str = "
    INSERT INTO rows VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET version = excluded.version, expires = excluded.expires, value = excluded.value
    WHERE excluded.version > version";
const ADD_ENTRY: &str = "INSERT OR IGNORE INTO journal VALUES (?, ?, ?)";
const ADD_MERGED: &str = "INSERT OR IGNORE INTO merged VALUES (?, ?)";

/// `lost` must be locked for writing.
pub(super) fn merge(lost: &Connection, current: &Connection) -> rusqlite::Result<()> {
    let current = Transaction::new_unchecked(current, Immediate)?;
    let lost_id = number(lost, "SELECT id FROM about")?;
    let lost_clock = clock(lost)?.cast_signed();
    // Each process that had the file open comes here. A second merge would bring back rows deleted since the first.
    if current.prepare("SELECT 1 FROM merged WHERE id = ? AND version = ?")?.exists([lost_id, lost_clock])? {
        return Ok(());
    }
    let lost_history = history(lost)?;
    if !history(&current)?.iter().any(|id| lost_history.contains(id)) {
        renumber_after(lost, &current)?;
    }
    copy(lost, "SELECT * FROM rows", &current, ADD_ROW)?;
    copy(lost, "SELECT * FROM journal", &current, ADD_ENTRY)?;
    copy(lost, "SELECT * FROM merged", &current, ADD_MERGED)?;
    current.execute(ADD_MERGED, [lost_id, lost_clock])?;
    current.execute("UPDATE head SET version = max(version, ?) + 1", [lost_clock])?;
    current.commit()
}

/// The ids of a database and of those merged into it. Two that share one number their commits alike,
/// as a backup and its original do.
fn history(database: &Connection) -> rusqlite::Result<Vec<i64>> {
    let mut ids = database.prepare("SELECT id FROM about UNION SELECT id FROM merged")?;
    ids.query_map([], |found| found.get(0))?.collect()
}

/// Puts the commits and entries of a database that began afresh after those of the lost one.
fn renumber_after(lost: &Connection, current: &Connection) -> rusqlite::Result<()> {
    let commits = clock(lost)?.cast_signed();
    current.execute("UPDATE rows SET version = version + ?", [commits])?;
    current.execute("UPDATE head SET version = version + ?", [commits])?;
    let last_entry = |database| number(database, "SELECT coalesce(max(number), 0) FROM journal");
    let entries = last_entry(lost)?.max(last_entry(current)?);
    current.execute("UPDATE journal SET number = number + ?", [entries]).map(drop)
}

fn number(database: &Connection, select: &str) -> rusqlite::Result<i64> {
    database.query_row(select, [], |found| found.get(0))
}

fn copy(from: &Connection, select: &str, to: &Connection, insert: &str) -> rusqlite::Result<()> {
    let mut insert = to.prepare(insert)?;
    let mut select = from.prepare(select)?;
    let width = select.column_count();
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let values = (0..width).map(|column| row.get(column)).collect::<Result<Vec<Value>, _>>()?;
        insert.execute(params_from_iter(values))?;
    }
    Ok(())
}
