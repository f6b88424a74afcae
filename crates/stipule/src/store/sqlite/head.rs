//! Notices a database that is overwritten in place. Its files keep their ids, but its version goes back.

use std::path::Path;

use stipule_core::state::Version;

use super::clock;
use super::files::{self, FileId};
use super::open::Opened;
use crate::store::StoreError;

#[derive(Default)]
pub(super) struct Head {
    highest: Version,
    /// Never cleared: later commits would raise the version again, but not bring back the lost rows.
    is_overwritten: bool,
}

impl Head {
    pub fn is_overwritten(&self) -> bool {
        self.is_overwritten
    }

    /// Fails if the database has ever been found overwritten.
    pub fn check(&self, path: &Path) -> Result<(), StoreError> {
        if self.is_overwritten {
            return Err(StoreError::unavailable(format_args!(
                "{} was overwritten while in use, and may have forgotten writes; stop every gateway that uses it, \
                 and check the latest writes before starting them again",
                path.display()
            )));
        }
        Ok(())
    }

    pub fn observe(&mut self, version: Version) {
        self.is_overwritten |= version < self.highest;
        self.highest = self.highest.max(version);
    }

    /// Looks at the file between commits.
    pub fn look(&mut self, opened: &Opened, path: &Path) -> Result<(), StoreError> {
        let file = files::metadata(path)?.filter(|file| Some(FileId::of(file)) == opened.ids.database);
        // The log may still hold the version of a database that has been emptied.
        if file.is_some_and(|file| file.len() == 0) {
            self.is_overwritten = true;
            return Ok(());
        }
        if clock(&opened.connection)? == self.highest {
            // SQLite trusts its cache for as long as nobody commits.
            opened.connection.execute_batch("PRAGMA shrink_memory")?;
        }
        self.observe(clock(&opened.connection)?);
        Ok(())
    }
}
