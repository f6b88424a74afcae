//! The writer's loop, which keeps it open on the files that are at the state's paths.

use std::fs::File;

use tokio::sync::mpsc;

use super::Shared;
use super::files::{self, FileIds};
use super::head::Head;
use super::open::open;
use super::writer::Writer;
use crate::store::StoreError;
use crate::store::queue::{self, Committed, Health, Job, MAX_GROUP};
use crate::store::thread::ticks;

/// Ticks between two looks at a contract that has no name.
const RECORD_EVERY: u64 = 4;

pub(super) async fn serve(shared: &Shared, jobs: &mut mpsc::Receiver<Job>) {
    let mut supervisor = Supervisor {
        shared,
        writer: None,
        trouble: None,
        head: Head::default(),
        barrier: None,
        health: Health::default(),
        ticks: 0,
    };
    let mut group = Vec::new();
    let mut ticks = ticks();
    loop {
        tokio::select! {
            count = jobs.recv_many(&mut group, MAX_GROUP) => {
                if count == 0 {
                    return;
                }
                let outcome = supervisor.commit(&group);
                queue::reply(&mut group, outcome);
            }
            _ = ticks.tick() => supervisor.tick(),
        }
    }
}

struct Supervisor<'a> {
    shared: &'a Shared,
    /// It is kept until another has opened, since it may be the only way to a deleted file.
    writer: Option<Writer>,
    trouble: Option<Trouble>,
    head: Head,
    /// The marker's lock, held to keep new processes off a database that was overwritten.
    barrier: Option<File>,
    health: Health,
    ticks: u64,
}

/// Why the writer must be opened again.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Failed,
    FilesLost,
}

impl Supervisor<'_> {
    fn commit(&mut self, group: &[Job]) -> Result<Vec<Committed>, StoreError> {
        self.head.check(&self.shared.path)?;
        let outcome = self.try_commit(group);
        self.close_if_overwritten();
        if outcome.is_err() {
            self.trouble.get_or_insert(Trouble::Failed);
        }
        self.health.observe(&outcome);
        outcome
    }

    fn try_commit(&mut self, group: &[Job]) -> Result<Vec<Committed>, StoreError> {
        let path = &self.shared.path;
        let is_empty = |job: &Job| !job.batch.changes_rows() && job.batch.journal.is_empty();
        // A reader sends an empty batch when it finds the files changed.
        if group.iter().any(is_empty) {
            self.look_at_files()?;
        }
        if group.iter().all(is_empty) {
            return self.keep_open().map(|()| vec![Some(0); group.len()]);
        }
        if let Some(committed) = self.write(group)? {
            return Ok(committed);
        }
        self.look_at_files()?;
        self.write(group)?.ok_or_else(|| files::moved(path))
    }

    fn write(&mut self, group: &[Job]) -> Result<Option<Vec<Committed>>, StoreError> {
        self.keep_open()?;
        let path = &self.shared.path;
        self.writer.as_mut().ok_or_else(|| files::moved(path))?.commit(group, path, &mut self.head)
    }

    /// An idle gateway puts its files back too, before a new process can start without its claims.
    /// It waits a tick first, for whoever is deleting or replacing them to finish.
    fn tick(&mut self) {
        let _ = self.shared.marker.catch_up();
        if self.head.is_overwritten() {
            return;
        }
        self.ticks += 1;
        if self.trouble == Some(Trouble::FilesLost) {
            let _ = self.commit(&[]);
        } else if self.look_at_files().unwrap_or(false) {
            if self.ticks.is_multiple_of(RECORD_EVERY) {
                self.shared.record_contract();
            }
            self.look_at_head();
        }
    }

    fn look_at_head(&mut self) {
        if let Some(writer) = &self.writer {
            let _ = self.head.look(&writer.opened, &self.shared.path);
            self.close_if_overwritten();
        }
    }

    /// What an overwritten database held cannot be put back, so nothing more is read from it.
    fn close_if_overwritten(&mut self) {
        if let Err(error) = self.head.check(&self.shared.path) {
            self.shared.readers.follow(None);
            tracing::error!("{error}");
            self.barrier = self.shared.marker.lock().ok();
        }
    }

    /// Whether they are open, and in place.
    fn look_at_files(&mut self) -> Result<bool, StoreError> {
        let Some(writer) = &self.writer else { return Ok(false) };
        let are_in_place = FileIds::at(&self.shared.path)? == writer.opened.ids;
        if !are_in_place && self.trouble.replace(Trouble::FilesLost) != Some(Trouble::FilesLost) {
            self.shared.readers.follow(None);
            let path = self.shared.path.display();
            tracing::error!(
                "the state at {path} was deleted or replaced while in use; putting back what it held"
            );
        }
        Ok(are_in_place)
    }

    fn keep_open(&mut self) -> Result<(), StoreError> {
        if self.writer.is_none() || self.trouble.is_some() {
            self.look_at_files()?;
            let opened = open(self.shared, self.writer.as_ref().map(|writer| &writer.opened))?;
            self.shared.readers.follow(Some(opened.ids));
            self.writer = Some(Writer::new(opened));
            self.shared.record_contract();
            if self.trouble.take() == Some(Trouble::FilesLost) {
                tracing::warn!("the state has been put back; to clear it, stop every gateway first");
            }
        }
        Ok(())
    }
}
