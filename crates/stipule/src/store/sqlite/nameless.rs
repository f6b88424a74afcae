//! Finds the state of a contract that has no name, by its path. A file beside each such database lists
//! the paths that have led to it, so that it is found after a link is swapped or the contract is moved.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::files::{self, FileId, failed_at};
use crate::store::StoreError;

const RECORD: &str = "-paths";

/// What is known of the contract that a state belongs to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    paths: BTreeSet<PathBuf>,
    /// Of its text, when it was last seen.
    digest: String,
    /// Of its file, at the same time.
    identity: Option<Identity>,
}

/// What a file keeps when it is moved, and a copy lacks. The time is needed because inodes are reused.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Identity {
    id: FileId,
    created: SystemTime,
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        // Some file systems keep no creation time. A move keeps the modification time too.
        let created =
            file.created().ok().filter(|time| *time > UNIX_EPOCH).or_else(|| file.modified().ok())?;
        Some(Self { id: FileId::of(&file), created: created.max(UNIX_EPOCH) })
    }
}

impl Record {
    fn beside(database: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(files::sibling(database, RECORD)).ok()?).ok()
    }
}

/// A contract file, by the paths that it was given as. Their links are not resolved.
pub(super) struct ContractFile {
    given: PathBuf,
    /// The same from the working folder as the shell spells it, which may itself be a link.
    as_in_shell: Option<PathBuf>,
}

impl ContractFile {
    pub fn new(path: &Path) -> Result<Self, StoreError> {
        let given = std::path::absolute(path).map_err(failed_at(path))?;
        let is_here =
            |folder: &PathBuf| resolve(folder).is_some_and(|real| resolve(Path::new(".")) == Some(real));
        let folder = std::env::var_os("PWD").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let as_in_shell = folder.filter(is_here).map(|folder| folder.join(path).components().collect());
        Ok(Self { given, as_in_shell })
    }

    pub fn name(&self) -> String {
        self.given.to_string_lossy().into_owned()
    }

    fn spellings(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.given).chain(&self.as_in_shell)
    }

    fn digest(&self) -> io::Result<String> {
        std::fs::read(&self.given).map(|text| blake3::hash(&text).to_string())
    }

    /// Its database in `folder`. A new one is named after its real path, as in format 1.
    pub fn database(&self, folder: &Path) -> Result<PathBuf, StoreError> {
        let real = std::fs::canonicalize(&self.given).map_err(failed_at(&self.given))?;
        let own = files::path_of(folder, &real.to_string_lossy());
        let links: Vec<_> = self.spellings().filter(|path| **path != real).collect();
        if links.is_empty() && own.exists() {
            return Ok(own);
        }
        // A folder that cannot be listed cannot be used either, and each call that needs it says so.
        let databases = files::databases_in(folder).unwrap_or_default().into_iter();
        let known: Vec<_> = databases.filter_map(|path| Some((Record::beside(&path)?, path))).collect();
        let with_path = |is_wanted: &dyn Fn(&PathBuf) -> bool| {
            let found = known.iter().find(|(record, _)| record.paths.iter().any(is_wanted));
            found.map(|(_, database)| database.clone())
        };
        if let Some(linked) = with_path(&|path| links.contains(&path)) {
            if linked != own && own.exists() {
                let (link, target) = (self.given.display(), real.display());
                tracing::warn!("{link} and {target} each have a state already; a `name` would give them one");
            }
            return Ok(linked);
        }
        if own.exists() {
            return Ok(own);
        }
        let same_file = with_path(&|path| resolve(path).as_ref() == Some(&real));
        Ok(same_file.or_else(|| self.left_behind(&known, &real)).unwrap_or(own))
    }

    /// The state of this very file, with this text, if it is no longer at any of its paths. Of several, as
    /// when a folder of hard links is renamed, it is the one whose path ends most like this one.
    fn left_behind(&self, known: &[(Record, PathBuf)], real: &Path) -> Option<PathBuf> {
        let digest = self.digest().ok()?;
        let identity = Identity::of(real)?;
        let likeness = |path: &PathBuf| {
            path.components()
                .rev()
                .zip(real.components().rev())
                .take_while(|(one, other)| one == other)
                .count()
        };
        let (_, database) = known
            .iter()
            .filter(|(record, _)| record.identity == Some(identity))
            .filter(|(record, _)| record.digest == digest && record.paths.iter().all(|path| is_gone(path)))
            .max_by_key(|(record, _)| record.paths.iter().map(likeness).max())?;
        tracing::info!("the contract has moved to {}, and keeps its state", real.display());
        Some(database.clone())
    }

    /// Brings the record beside `database` up to date. `lock` keeps other processes from doing so at once.
    pub fn record<L>(&self, database: &Path, lock: impl FnOnce() -> Result<L, StoreError>) -> Option<()> {
        self.changed_record(database)?;
        let _lock = lock().ok()?;
        let record = serde_json::to_vec(&self.changed_record(database)?).ok()?;
        files::replace(&files::sibling(database, RECORD), &record).ok()
    }

    fn changed_record(&self, database: &Path) -> Option<Record> {
        let before = Record::beside(database).unwrap_or_default();
        let mut record = before.clone();
        // While the contract is missing, its paths and its last text are what will find the state again.
        if let (Some(real), Ok(digest)) = (resolve(&self.given), self.digest()) {
            record.paths.extend(self.spellings().cloned().chain([real]));
            record.paths.retain(|path| !is_gone(path));
            record.digest = digest;
            record.identity = Identity::of(&self.given);
        }
        (record != before).then_some(record)
    }
}

fn resolve(path: &Path) -> Option<PathBuf> {
    std::fs::canonicalize(path).ok()
}

fn is_gone(path: &Path) -> bool {
    path.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
