//! Open writes hold locks on what they may change, so that writes take turns.

use serde::{Deserialize, Serialize};

use super::{OpenWrite, StartAgain, Txn, keys};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Access {
    #[default]
    Shared,
    Exclusive,
}

#[derive(Default, Serialize, Deserialize)]
struct Lock {
    access: Access,
    /// The keys of the holders' rows, less the prefix that all open writes have.
    holders: Vec<String>,
}

/// The write that stands in the way of `access`. An unknown one comes first, since waiting will not clear it.
pub(crate) fn blocker(
    txn: &mut Txn<'_>,
    lock: &str,
    access: Access,
) -> Result<Option<Box<OpenWrite>>, StartAgain> {
    let Some(lock) = txn.value::<Lock>(lock).filter(|lock| lock.access.max(access) == Access::Exclusive)
    else {
        return Ok(None);
    };
    let holders: Vec<Option<OpenWrite>> = lock
        .holders
        .iter()
        .map(|holder| OpenWrite::load(txn, &[keys::OPEN_WRITES, holder].concat()))
        .collect();
    // A holder is gone if it finished between two loads.
    let Some(holders) = holders.into_iter().collect::<Option<Vec<_>>>() else {
        return Err(txn.start_again());
    };
    holders.iter().try_for_each(|write| write.watch(txn))?;
    let Some(write) = holders.into_iter().max_by_key(|write| write.has_lapsed(txn)) else {
        return Ok(None);
    };
    if !write.once && write.has_lapsed(txn) {
        write.let_go(txn);
        return Err(txn.start_again());
    }
    Ok(Some(Box::new(write)))
}

/// Adds the write in `row` to a lock's holders. Only a write that is adopted can find an exclusive lock taken.
pub(crate) fn take(txn: &mut Txn<'_>, row: &str, key: &str, access: Access) {
    let mut lock = txn.value::<Lock>(key).unwrap_or_default();
    lock.access = lock.access.max(access);
    lock.holders.retain(|other| other != holder(row));
    lock.holders.push(holder(row).to_owned());
    txn.put(key.to_owned(), &lock, None);
}

pub(crate) fn release_all(txn: &mut Txn<'_>, write: &OpenWrite) {
    for (key, _) in &write.locks {
        let mut lock = txn.value::<Lock>(key).unwrap_or_default();
        lock.holders.retain(|other| other != holder(&write.row));
        if lock.holders.is_empty() { txn.delete(key.clone()) } else { txn.put(key.clone(), &lock, None) }
    }
}

fn holder(row: &str) -> &str {
    row.strip_prefix(keys::OPEN_WRITES).unwrap_or(row)
}
