//! Commits wait in line for one writer, which takes them in groups. A group shares a transaction
//! and an fsync, and each commit in it still succeeds or conflicts alone.

use stipule_core::state::Batch;
use tokio::sync::{mpsc, oneshot};

use super::StoreError;

/// Commits that may wait. Past that, callers wait too, and lines for the journal are dropped.
const BACKLOG: usize = 16_384;
pub(super) const MAX_GROUP: usize = 512;

pub(super) struct Job {
    pub batch: Batch,
    reply: Option<oneshot::Sender<Result<bool, StoreError>>>,
}

pub(super) struct Queue(mpsc::Sender<Job>);

impl Queue {
    pub fn new() -> (Self, mpsc::Receiver<Job>) {
        let (sender, jobs) = mpsc::channel(BACKLOG);
        (Self(sender), jobs)
    }

    pub async fn commit(&self, batch: Batch) -> Result<bool, StoreError> {
        let (reply, replied) = oneshot::channel();
        let _ = self.0.send(Job { batch, reply: Some(reply) }).await;
        replied.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its writer has stopped".to_owned())))
    }

    pub fn offer(&self, batch: Batch) {
        let _ = self.0.try_send(Job { batch, reply: None });
    }
}

/// Tells each job whether it committed. An error is the whole group's.
pub(super) fn reply(group: &mut Vec<Job>, outcome: Result<Vec<bool>, StoreError>) {
    for (index, job) in group.drain(..).enumerate() {
        if let Some(reply) = job.reply {
            let _ = reply.send(
                outcome.as_ref().map(|committed| committed.get(index) == Some(&true)).map_err(Clone::clone),
            );
        }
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
