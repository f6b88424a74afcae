//! A state's files: their names, and how they are made and opened.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use crate::store::StoreError;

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
