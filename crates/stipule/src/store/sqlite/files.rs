//! A state's files: their names, and how they are made and opened.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};
use serde::{Deserialize, Serialize};

use crate::store::StoreError;

/// What follows the database's name in those of SQLite's log and its index, and of the epoch's marker.
pub(super) const LOG: &str = "-wal";
pub(super) const INDEX: &str = "-shm";
pub(super) const MARKER: &str = "-epoch";

/// A disk with less room than this counts as full.
const ROOM: usize = 256 * 1024;

/// Tells a file from another that is given its path while it is open.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct FileId(u64, u64);

impl FileId {
    #[cfg(unix)]
    pub fn of(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self(file.dev(), file.ino())
    }

    /// Windows does not let a database that is open be deleted or replaced.
    #[cfg(not(unix))]
    pub fn of(_: &Metadata) -> Self {
        Self(0, 0)
    }

    fn at(path: &Path) -> Result<Option<Self>, StoreError> {
        Ok(metadata(path)?.as_ref().map(Self::of))
    }
}

/// The files that are at a state's paths.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileIds {
    pub database: Option<FileId>,
    pub log: Option<FileId>,
    pub index: Option<FileId>,
    pub marker: Option<FileId>,
}

impl FileIds {
    pub fn at(database: &Path) -> Result<Self, StoreError> {
        Ok(Self {
            database: FileId::at(database)?,
            log: FileId::at(&sibling(database, LOG))?,
            index: FileId::at(&sibling(database, INDEX))?,
            marker: FileId::at(&sibling(database, MARKER))?,
        })
    }

    pub fn are_all_there(&self) -> bool {
        [self.database, self.log, self.index, self.marker].iter().all(Option::is_some)
    }

    pub fn is_same_database(&self, other: &Self) -> bool {
        self.database == other.database && self.log == other.log && self.index == other.index
    }

    /// Whether the two files that hold commits are still at their paths.
    pub fn would_keep_a_commit(&self, database: &Path) -> Result<bool, StoreError> {
        Ok(FileId::at(database)? == self.database && FileId::at(&sibling(database, LOG))? == self.log)
    }
}

/// Gives none if there is no such file.
pub(super) fn metadata(path: &Path) -> Result<Option<Metadata>, StoreError> {
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        outcome => outcome.map(Some).map_err(failed_at(path)),
    }
}

pub(super) fn moved(database: &Path) -> StoreError {
    StoreError::Unavailable(format!("{} is being deleted or replaced", database.display()))
}

/// The databases in a folder, in order of their paths.
pub(super) fn databases_in(folder: &Path) -> Result<Vec<PathBuf>, StoreError> {
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        outcome => outcome.map_err(failed_at(folder))?,
    };
    let paths = entries.map(|entry| entry.map(|entry| entry.path()));
    let mut paths: Vec<_> = paths.collect::<Result<_, _>>().map_err(failed_at(folder))?;
    paths.retain(|path| is_database(path));
    paths.sort();
    Ok(paths)
}

/// Whether [`path_of`] could have given this path. The folder may also hold backups, or another program's files.
fn is_database(path: &Path) -> bool {
    let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".sqlite"));
    let digest = stem.and_then(|stem| stem.rsplit_once('-')).map(|(_, digest)| digest);
    digest.is_some_and(|digest| digest.len() == 16 && digest.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// The database of the state called `name`.
pub(super) fn path_of(folder: &Path, name: &str) -> PathBuf {
    let readable: String =
        name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' }).collect();
    let readable = readable.get(readable.len().saturating_sub(40)..).unwrap_or_default().trim_matches('-');
    folder.join(format!("{readable}-{:.16}.sqlite", blake3::hash(name.as_bytes()).to_hex()))
}

pub(super) fn sibling(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

pub(super) fn failed_at(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| StoreError::Unavailable(format!("{}: {error}", path.display()))
}

pub(super) fn connect(path: &Path, timeout: Duration) -> Result<Connection, StoreError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(timeout)?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

/// Makes the folder and the file, for their owner's eyes only. SQLite gives its log the file's mode.
pub(super) fn create(path: &Path) -> Result<(), StoreError> {
    let mut folder = std::fs::DirBuilder::new();
    let mut file = std::fs::OpenOptions::new();
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    if let Some(parent) = path.parent() {
        folder.recursive(true).create(parent).map_err(failed_at(path))?;
    }
    // Never opens a file that is there: closing it would drop this process's SQLite locks on it.
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(failed_at(path)(error)),
        _ => Ok(()),
    }
}

pub(super) fn remove(path: &Path) -> Result<(), StoreError> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(failed_at(path)(error)),
        _ => Ok(()),
    }
}

pub(super) fn remove_logs(database: &Path) -> Result<(), StoreError> {
    remove(&sibling(database, LOG))?;
    remove(&sibling(database, INDEX))
}

/// Gives a small file new contents, whole or not at all.
pub(super) fn replace(path: &Path, contents: &[u8]) -> Result<(), StoreError> {
    let draft = sibling(path, "-new");
    create(&draft)?;
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(contents)?;
        file.sync_all()?;
        std::fs::rename(&draft, path)
    };
    write().map_err(failed_at(path))
}

/// Tries the disk with a file of its own. The database's log is reused, so it meets a full disk only later.
pub(super) fn check_room(database: &Path) -> Result<(), StoreError> {
    let path = sibling(database, "-probe");
    let written = std::fs::write(&path, vec![1; ROOM]).map_err(failed_at(&path));
    remove(&path).and(written)
}
