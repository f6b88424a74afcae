//! Empty files on the local disk that say that a space is owed a new epoch. Each debt has its own file,
//! so a process that pays one cannot remove the marker of a later one.

use std::fs::{DirBuilder, File};
use std::path::PathBuf;

use crate::store::StoreError;
use crate::store::states::default_folder;

const FOLDER: &str = "owed-epochs";

pub(super) struct Markers {
    /// What the name of each of the space's markers starts with.
    digest: String,
}

impl Markers {
    pub fn new(address: &str, space: &str) -> Self {
        Self { digest: format!("{:.32}", blake3::hash(format!("{address}\0{space}").as_bytes()).to_hex()) }
    }

    pub fn leave(&self) -> Result<PathBuf, StoreError> {
        let folder = default_folder()?.join(FOLDER);
        let path = folder.join(format!("{}-{:016x}", self.digest, rand::random::<u64>()));
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let made = builder.recursive(true).create(&folder).and_then(|()| File::create_new(&path));
        made.map_err(|error| StoreError::unavailable(format_args!("{}: {error}", folder.display())))?;
        Ok(path)
    }

    /// Those that any process has left.
    pub fn find(&self) -> Vec<PathBuf> {
        let entries = default_folder().ok().and_then(|folder| folder.join(FOLDER).read_dir().ok());
        let entries = entries.into_iter().flatten().flatten();
        let own = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&self.digest));
        own.map(|entry| entry.path()).collect()
    }
}

/// A marker that cannot be removed costs only another epoch.
pub(super) fn remove(markers: Vec<PathBuf>) {
    for marker in markers {
        let _ = std::fs::remove_file(marker);
    }
}
