//! The epoch is the modification time of an empty file beside the database. Setting a time needs no
//! space on the disk and no lock, and every process sees it at once.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::files::{self, FileId, MARKER, failed_at};
use super::open::WRITE_TIMEOUT;
use crate::store::StoreError;

/// A power cut can lose the latest facts, so each boot has its own epochs. Only Linux names a boot.
static BOOT: LazyLock<u64> = LazyLock::new(|| {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    id.chars().filter_map(|digit| digit.to_digit(16)).take(16).fold(0, |high, low| high << 4 | u64::from(low))
});

pub(super) struct Marker {
    path: PathBuf,
    /// Whether the epoch has ended, and the file does not show it yet.
    is_behind: AtomicBool,
    advancing: Mutex<()>,
}

impl Marker {
    pub fn beside(database: &Path) -> Self {
        let path = files::sibling(database, MARKER);
        Self { path, is_behind: AtomicBool::new(false), advancing: Mutex::new(()) }
    }

    /// Makes the marker if it is missing, and locks it until the file is closed. Processes take this
    /// lock to make, open or replace the state's other files.
    pub fn lock(&self) -> Result<File, StoreError> {
        files::create(&self.path)?;
        let file = File::open(&self.path).map_err(failed_at(&self.path))?;
        let give_up = Instant::now() + WRITE_TIMEOUT;
        // Any other error is that of a file system with no such locks. SQLite's own still order the commits.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if Instant::now() > give_up {
                return Err(StoreError::unavailable(
                    "another process is opening it, or has found it overwritten",
                ));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(file)
    }

    /// The marker and its epoch, unless it is missing.
    pub fn read(&self) -> Result<Option<(FileId, u64)>, StoreError> {
        self.catch_up()?;
        let Some(marker) = files::metadata(&self.path)? else { return Ok(None) };
        Ok(Some((FileId::of(&marker), epoch_of(&marker).map_err(failed_at(&self.path))?)))
    }

    /// Ends the epoch. If that fails, no epoch can be read until it has succeeded.
    pub fn advance(&self) -> Result<(), StoreError> {
        let _advancing = self.advancing.lock();
        self.is_behind.store(true, SeqCst);
        match set_later_time(&self.path) {
            // A marker that is made later has a new time anyway.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            outcome => outcome.map_err(failed_at(&self.path))?,
        }
        self.is_behind.store(false, SeqCst);
        Ok(())
    }

    pub fn catch_up(&self) -> Result<(), StoreError> {
        if self.is_behind.load(SeqCst) { self.advance() } else { Ok(()) }
    }
}

fn epoch_of(marker: &Metadata) -> io::Result<u64> {
    let time = marker.modified()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Ok(time.as_nanos() as u64 ^ *BOOT)
}

/// The first step is random, so that two processes do not choose one time. The second is for file
/// systems that keep only seconds.
fn set_later_time(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let before = file.metadata()?.modified()?;
    for step in [Duration::from_nanos(rand::random_range(1_000..1_000_000)), Duration::from_secs(2)] {
        let Some(later) = before.max(SystemTime::now()).checked_add(step) else { break };
        file.set_modified(later)?;
        if file.metadata()?.modified()? != before {
            return Ok(());
        }
    }
    Err(io::Error::other("its modification time cannot be changed"))
}
