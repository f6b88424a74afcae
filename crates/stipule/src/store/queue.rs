//! Commits wait in line for one writer, which takes them in groups. A group shares a transaction
//! and an fsync, and each commit in it still succeeds or conflicts alone.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stipule_core::state::{Batch, Version};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::StoreError;
use crate::Entry;

/// Commits that may wait. Past that, callers wait too.
const BACKLOG: usize = 4096;
pub(super) const MAX_GROUP: usize = 512;
/// Entries that change no row are gathered this long, since each commit empties the readers' caches.
const GATHER_ENTRIES: Duration = Duration::from_millis(25);
/// Past this many, while the store is stuck, such entries are dropped.
const MAX_GATHERED: usize = 50_000;

/// The version that a commit was given, or none if it conflicted.
pub(super) type Committed = Option<Version>;

pub(super) struct Job {
    pub batch: Batch,
    reply: oneshot::Sender<Result<Committed, StoreError>>,
}

#[derive(Clone)]
pub(super) struct Queue {
    jobs: mpsc::Sender<Job>,
    /// `Some` while a task is looking after them.
    gathered: Arc<Mutex<Option<Vec<Entry>>>>,
    /// The store's own runtime, which outlives any caller's.
    runtime: Handle,
}

impl Queue {
    pub fn new(runtime: Handle) -> (Self, mpsc::Receiver<Job>) {
        let (sender, jobs) = mpsc::channel(BACKLOG);
        (Self { jobs: sender, gathered: Arc::default(), runtime }, jobs)
    }

    pub async fn commit(&self, batch: Batch) -> Result<Committed, StoreError> {
        // What was appended earlier stays earlier in the journal.
        if let Some(journal) =
            self.gathered.lock().as_mut().map(std::mem::take).filter(|journal| !journal.is_empty())
        {
            let _ = self
                .jobs
                .try_send(Job { batch: Batch { journal, ..Batch::default() }, reply: oneshot::channel().0 });
        }
        let (reply, replied) = oneshot::channel();
        let _ = self.jobs.send(Job { batch, reply }).await;
        replied.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its writer has stopped".to_owned())))
    }

    pub fn append(&self, mut entries: Vec<Entry>) {
        match &mut *self.gathered.lock() {
            Some(gathered) if gathered.len() < MAX_GATHERED => gathered.append(&mut entries),
            Some(_) => {}
            idle => {
                *idle = Some(entries);
                self.runtime.spawn(self.clone().write_gathered());
            }
        }
    }

    async fn write_gathered(self) {
        while self.gathered.lock().take_if(|gathered| gathered.is_empty()).is_none() {
            tokio::time::sleep(GATHER_ENTRIES).await;
            let _ = self.commit(Batch::default()).await;
        }
    }
}

/// Tells each job how it fared. An error is the whole group's.
pub(super) fn reply(group: &mut Vec<Job>, outcome: Result<Vec<Committed>, StoreError>) {
    for (index, job) in group.drain(..).enumerate() {
        let _ = job
            .reply
            .send(outcome.as_ref().map(|each| each.get(index).copied().flatten()).map_err(Clone::clone));
    }
}

/// Logs a failure once, rather than once for each group that meets it.
#[derive(Default)]
pub(super) struct Health(bool);

impl Health {
    pub fn observe<T>(&mut self, outcome: &Result<T, StoreError>) {
        match (std::mem::replace(&mut self.0, outcome.is_err()), outcome) {
            (false, Err(error)) => tracing::warn!("{error}"),
            (true, Ok(_)) => tracing::info!("the state can be used again"),
            _ => {}
        }
    }
}
