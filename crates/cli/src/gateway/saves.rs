//! Keeps a contract that is saved in halves, or cut off by a full disk, from being applied as it stands.

use std::sync::Arc;

use anyhow::{Result, ensure};
use stipule::Contract;
use stipule_project::Project;

use super::watch::Stamp;

/// One version of the contract's file.
struct Save {
    contract: Arc<Contract>,
    stamp: Option<Stamp>,
    is_whole: bool,
}

pub struct Saves {
    in_force: Option<Stamp>,
    latest: Option<Save>,
}

impl Saves {
    pub fn new(in_force: &Project) -> Self {
        Self { in_force: stamp_of(in_force), latest: None }
    }

    /// Fails if the file seems to have lost its end, unless it was renamed into place, has been saved twice, or `is_asked_for`.
    pub fn check_whole(&mut self, project: &Project, in_force: &Project, is_asked_for: bool) -> Result<()> {
        let document = &project.contract.document;
        let stamp = stamp_of(project);
        let is_replaced =
            stamp.as_ref().zip(self.in_force.as_ref()).is_some_and(|(new, old)| new.replaces(old));
        let is_confirmed = self.latest.as_ref().is_some_and(|latest| {
            latest.contract.document.has_same_text(document) && (latest.is_whole || latest.stamp != stamp)
        });
        let is_whole = is_asked_for
            || is_replaced
            || is_confirmed
            || !document.seems_cut_short(&in_force.contract.document);
        self.latest = Some(Save { contract: Arc::clone(&project.contract), stamp, is_whole });
        ensure!(
            is_whole,
            "{} has lost its end, and may be only half saved; if it is whole, save it again or `touch` it",
            document.path()
        );
        Ok(())
    }

    /// Notes that the version last checked is now in force.
    pub fn note_applied(&mut self) {
        self.in_force = self.latest.take().and_then(|latest| latest.stamp);
    }
}

fn stamp_of(project: &Project) -> Option<Stamp> {
    Stamp::of(project.path.as_deref()?)
}
