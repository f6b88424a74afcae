//! The writes that another contract or schema admitted, and that are still open under this one.

use super::matching::scope_today;
use crate::state::format1::AnyWrite;
use crate::state::locks::{self, Access};
use crate::state::{Key, OpenWrite, Scan, Stored, Txn, keys};
use crate::{Catalog, Plan};

impl Catalog {
    /// Has each such write hold what today's rules say that it changes, which the rules of its own day may
    /// have lacked or named otherwise. Says whether any of them must run only once.
    pub fn adopt_inherited_writes(&self, txn: &mut Txn<'_>) -> bool {
        let inherited = self.open_writes_of_others(txn);
        for AnyWrite(write) in inherited.iter().map(|stored| &stored.value) {
            let mut resources =
                self.resolve(&write.tool).map(|plan| changes_today(plan, write)).unwrap_or_default();
            resources.retain(|resource| !write.resources.contains(resource));
            if resources.is_empty() {
                continue;
            }
            // Loaded by its key, so that the commit fails if it has ended meanwhile.
            if let Some(mut write) = OpenWrite::load(txn, &write.row) {
                for resource in resources {
                    let lock = keys::lock(&resource);
                    write.locks.retain(|(held, _)| *held != lock);
                    locks::take(txn, &write.row, &lock, Access::Exclusive);
                    write.locks.push((lock, Access::Exclusive));
                    write.resources.push(resource);
                }
                write.store(txn);
            }
            // One write at a time, since two may need one lock.
            txn.start_again();
            break;
        }
        inherited.iter().any(|stored| stored.value.0.once)
    }

    pub(super) fn open_writes_of_others(&self, txn: &mut Txn<'_>) -> Vec<Stored<AnyWrite>> {
        let ranges = self.ranges_of_others(keys::OPEN_WRITES.to_owned(), usize::MAX);
        ranges.into_iter().flat_map(|range| txn.range(range).0).collect()
    }

    /// The rows under `prefix` before this catalog's own, and those after.
    pub(super) fn ranges_of_others(&self, prefix: Key, limit: usize) -> [Scan; 2] {
        let own = Scan::under(keys::of_catalog(&prefix, self.signature()), limit);
        let all = Scan::under(prefix, limit);
        [Scan { end: own.start, ..all.clone() }, Scan { start: own.end, ..all }]
    }
}

/// The resources that `plan` says the write changes, as far as what its server was sent can tell.
fn changes_today(plan: &Plan, write: &OpenWrite) -> Vec<Key> {
    let mut resources = Vec::new();
    for level in &plan.levels {
        let scope = write.arguments.as_ref().and_then(|sent| scope_today(sent, level)).unwrap_or_default();
        for change in &level.rules.changes {
            let resource = |key| keys::resource(&change.fact, key);
            let is_of_kind =
                |held: &Key| held.split('/').nth(1) == Some(&change.fact) && held.starts_with("v/");
            match change.evaluate(&scope) {
                Ok(None) => {}
                Ok(Some(Some(keys))) => {
                    resources.extend(keys.as_slice().iter().map(|key| resource(Some(key))))
                }
                // A key that needs evidence was worked out when the write was admitted.
                Err(_) if write.resources.iter().any(is_of_kind) => {}
                Ok(Some(None)) | Err(_) => resources.push(resource(None)),
            }
        }
    }
    resources.sort_unstable();
    resources.dedup();
    resources
}
