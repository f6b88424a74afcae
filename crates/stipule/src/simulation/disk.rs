//! A real store, behind connections that are slow, fail before or after a commit, and lose power.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use stipule_core::state::{Batch, Query, Snapshot, Version};
use stipule_json::Raw;

use super::Sabotage;
use super::machine::Life;
use crate::store::Stub;
use crate::{Store, StoreError};

pub(super) struct Disk {
    contents: Mutex<Contents>,
    pub is_down: AtomicBool,
    /// Whether single commits fail now and then.
    pub is_flaky: AtomicBool,
    pub has_had_conflict: AtomicBool,
    sabotage: Option<Sabotage>,
}

struct Contents {
    store: Store,
    /// Every commit so far, of which a power cut keeps those up to the last durable one.
    log: Vec<Batch>,
    epochs: usize,
}

/// Waits for a store's own thread without letting virtual time pass.
fn at_once<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(tokio::task::unconstrained(work));
    loop {
        match work.as_mut().now_or_never() {
            Some(done) => return done,
            None => std::thread::yield_now(),
        }
    }
}

impl Disk {
    pub fn new(store: Store, sabotage: Option<Sabotage>) -> Arc<Self> {
        Arc::new(Self {
            contents: Mutex::new(Contents { store, log: Vec::new(), epochs: 0 }),
            is_down: AtomicBool::new(false),
            is_flaky: AtomicBool::new(true),
            has_had_conflict: AtomicBool::new(false),
            sabotage,
        })
    }

    /// The rest of the schedule runs in memory, on what had reached the disk.
    pub fn lose_power(&self) {
        let contents = &mut *self.contents.lock();
        let last_durable = contents.log.iter().rposition(|batch| batch.durable);
        contents.log.truncate(last_durable.map_or(0, |position| position + 1));
        contents.store = Store::memory();
        for batch in &contents.log {
            at_once(contents.store.commit(batch.clone())).unwrap();
        }
        (0..contents.epochs).for_each(|_| contents.store.new_epoch());
    }

    /// Only in memory does replaying the log give each row the version that it had.
    pub fn can_lose_power(&self) -> bool {
        self.contents.lock().store.name().is_empty()
    }

    fn commit(&self, mut batch: Batch) -> Result<Option<Version>, StoreError> {
        batch.journal.clear();
        match self.sabotage {
            Some(Sabotage::IgnoreExpectations) => batch.expect.clear(),
            Some(Sabotage::IgnoreDurability) => batch.durable = false,
            Some(Sabotage::DropPuts(prefix)) => batch.put.retain(|put| !put.key.starts_with(prefix)),
            Some(Sabotage::DropDeletes(prefix)) => batch.delete.retain(|key| !key.starts_with(prefix)),
            _ => {}
        }
        let contents = &mut *self.contents.lock();
        let logged = Batch {
            put: batch.put.clone(),
            delete: batch.delete.clone(),
            durable: batch.durable,
            ..Batch::default()
        };
        let version = at_once(contents.store.commit(batch))?;
        match version {
            Some(_) => contents.log.push(logged),
            None => self.has_had_conflict.store(true, Relaxed),
        }
        Ok(version)
    }
}

/// One process's way to the disk.
pub(crate) struct Connection {
    disk: Arc<Disk>,
    life: Arc<Life>,
}

impl Connection {
    pub(super) fn new(disk: &Arc<Disk>, life: &Arc<Life>) -> Self {
        Self { disk: Arc::clone(disk), life: Arc::clone(life) }
    }

    /// One way of a round trip, in which other processes get their turn.
    async fn travel(&self) -> Result<(), StoreError> {
        if fastrand::bool() {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(1..4))).await;
        }
        self.life.go_on().await;
        if self.disk.is_down.load(Relaxed) {
            Err(StoreError::Unavailable("it is down".to_owned()))
        } else {
            Ok(())
        }
    }

    fn risk(&self) -> Result<(), StoreError> {
        let fails = self.disk.is_flaky.load(Relaxed) && fastrand::u8(..60) == 0;
        if fails { Err(StoreError::Unavailable("the connection broke".to_owned())) } else { Ok(()) }
    }

    pub async fn read(&self, query: Query) -> Result<Snapshot, StoreError> {
        self.travel().await?;
        at_once(self.disk.contents.lock().store.read(query))
    }

    pub async fn commit(&self, batch: Batch) -> Result<Option<Version>, StoreError> {
        self.travel().await?;
        self.risk()?;
        let version = self.disk.commit(batch)?;
        // It is stored, and word of that may still be lost.
        self.travel().await?;
        self.risk()?;
        Ok(version)
    }

    pub async fn walk(&self, after: &str, limit: usize) -> Result<Vec<Stub>, StoreError> {
        self.travel().await?;
        at_once(self.disk.contents.lock().store.walk(after, limit))
    }

    pub async fn journal(&self, _after: u64, _limit: usize) -> Result<Vec<(u64, Raw)>, StoreError> {
        self.travel().await.map(|()| Vec::new())
    }

    pub fn new_epoch(&self) {
        if self.life.over_for().is_none() && self.disk.sabotage != Some(Sabotage::IgnoreEpochs) {
            let contents = &mut *self.disk.contents.lock();
            contents.epochs += 1;
            contents.store.new_epoch();
        }
    }
}
