//! Open writes hold locks on what they may change, so that writes take turns.

use serde::{Deserialize, Serialize};

use super::txn::StartAgain;
use super::writes::{self, Fate};
use super::{Key, OpenWrite, Txn, keys};
use crate::Receipt;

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
    holders: Vec<Receipt>,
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
    let holders: Vec<Option<OpenWrite>> =
        lock.holders.iter().map(|receipt| txn.value(&keys::open_write(receipt))).collect();
    // A holder is gone if it finished between two loads.
    let Some(holders) = holders.into_iter().collect::<Option<Vec<_>>>() else {
        return Err(txn.start_again());
    };
    let Some(write) = holders.into_iter().max_by_key(|write| write.is_unknown(txn.now)) else {
        return Ok(None);
    };
    if write.is_unknown(txn.now) && !write.once {
        // Its gateway is gone. It may be repeated, so all that matters is that it may have changed things.
        writes::close(txn, &write, Fate::Unknown);
        return Err(txn.start_again());
    }
    Ok(Some(Box::new(write)))
}

pub(crate) fn take(txn: &mut Txn<'_>, key: Key, access: Access, receipt: &Receipt) {
    let mut lock = txn.value::<Lock>(&key).unwrap_or_default();
    lock.access = access;
    lock.holders.push(receipt.clone());
    txn.put(key, &lock, None);
}

pub(crate) fn release(txn: &mut Txn<'_>, key: &Key, access: Access, receipt: &Receipt) {
    let mut lock =
        if access == Access::Shared { txn.value::<Lock>(key).unwrap_or_default() } else { Lock::default() };
    lock.holders.retain(|holder| holder != receipt);
    if lock.holders.is_empty() { txn.delete(key.clone()) } else { txn.put(key.clone(), &lock, None) }
}
