//! Notices that files have changed. They are polled, which also works for a swapped symlink and on a network mount.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(400);

/// What tells one version of a file from the next.
#[derive(Clone, PartialEq)]
pub struct Stamp {
    modified: SystemTime,
    length: u64,
    /// A new token may have the old one's length, and be copied in with its time.
    #[cfg(unix)]
    changed: (u64, i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let file = path.metadata().ok()?;
        Some(Self {
            modified: file.modified().ok()?,
            length: file.len(),
            #[cfg(unix)]
            changed: (file.ino(), file.ctime(), file.ctime_nsec()),
        })
    }

    /// Whether another file has taken the place of `earlier`, as by renaming.
    #[cfg(unix)]
    pub fn replaces(&self, earlier: &Self) -> bool {
        self.changed.0 != earlier.changed.0
    }

    /// With no stable identity for a file, every change counts as made in place.
    #[cfg(not(unix))]
    pub fn replaces(&self, _earlier: &Self) -> bool {
        false
    }
}

#[derive(Default)]
pub struct Watch {
    files: Vec<(PathBuf, Option<Stamp>)>,
    has_changed: bool,
}

impl Watch {
    /// Watches these too, from how they stand now.
    pub fn add(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            if self.files.iter().all(|(known, _)| *known != path) {
                self.files.push((path.clone(), Stamp::of(&path)));
            }
        }
    }

    /// Waits until the files have changed and then kept still, since half of a contract may be a valid one. Safe to cancel.
    pub async fn changed(&mut self) {
        while !self.files.is_empty() {
            sleep(POLL).await;
            let mut is_still = true;
            for (path, stamp) in &mut self.files {
                is_still &= std::mem::replace(stamp, Stamp::of(path)) == *stamp;
            }
            if std::mem::replace(&mut self.has_changed, !is_still) && is_still {
                return;
            }
        }
        std::future::pending().await
    }
}
