//! Finds out whether a store takes writes. A full disk or a read-only database still answers reads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use stipule_core::state::{Batch, Put};
use stipule_json::Raw;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Backend, Store, StoreError};
use crate::Time;

/// Anyone may ask, so an answer is reused for this long.
const REUSE_FOR: Duration = Duration::from_secs(1);
const KEY: &str = "~probe";
/// Enough random numbers to need new pages. A small write can still fit into the pages of a full disk.
const LARGE: usize = 4096;

#[derive(Default)]
pub(super) struct Probe {
    latest: Mutex<Option<(Instant, Result<(), StoreError>)>>,
    commit_has_failed: AtomicBool,
}

impl Probe {
    pub fn note_failed_commit(&self) {
        self.commit_has_failed.store(true, Relaxed);
    }
}

impl Store {
    /// Whether it can be written as well as read. The answer may be a second old.
    pub async fn check_writable(&self) -> Result<(), StoreError> {
        let mut latest = self.0.probe.latest.lock().await;
        if let Some((_, outcome)) = latest.as_ref().filter(|(at, _)| at.elapsed() < REUSE_FOR) {
            return outcome.clone();
        }
        let outcome = self.probe().await;
        *latest = Some((Instant::now(), outcome.clone()));
        outcome
    }

    async fn probe(&self) -> Result<(), StoreError> {
        self.check().await?;
        if let Backend::Sqlite(sqlite) = &self.0.backend {
            sqlite.check_room()?;
        }
        if self.0.probe.commit_has_failed.load(Relaxed) {
            let filler: Vec<u64> = std::iter::repeat_with(rand::random).take(LARGE).collect();
            let put = Put { key: KEY.to_owned(), value: Raw::of(&filler), expires: Some(Time(0)) };
            self.commit(Batch { put: vec![put], durable: true, ..Batch::default() }).await?;
            self.0.probe.commit_has_failed.store(false, Relaxed);
        }
        self.commit(Batch { delete: vec![KEY.to_owned()], ..Batch::default() }).await.map(drop)
    }
}
