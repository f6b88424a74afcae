//! The folder of an experiment's runs: one file for each, replaced whole as the run goes on.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use stipule::Raw;
use stipule_project::read;

use crate::Checked;
use crate::experiment::digest;
use crate::trace::{FORMAT, Slot, Trace};

const SERVERS_WORDS: &str = "servers.digest";

/// Stored runs.
pub struct Archive {
    folder: PathBuf,
    pub(crate) traces: IndexMap<Slot, Trace>,
    /// Stands for the servers' own definitions when they were last seen, since a report starts no server.
    pub(crate) servers_words: String,
    lock: Option<File>,
}

impl Archive {
    /// Reads the runs in `folder`. There are none if it does not exist.
    pub fn read(folder: &Path) -> Result<Self> {
        let entries = match std::fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries
                .and_then(Iterator::collect)
                .with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let files = entries
            .iter()
            .map(std::fs::DirEntry::path)
            .filter(|path| path.to_string_lossy().ends_with(".run.json"));
        let traces = files.map(|path| parse(&read(&path)?).with_context(|| path.display().to_string()));
        let traces =
            traces.map(|trace| trace.map(|trace| (trace.slot.clone(), trace))).collect::<Result<_>>()?;
        let servers_words =
            std::fs::read_to_string(folder.join(SERVERS_WORDS)).unwrap_or_default().trim().to_owned();
        Ok(Self { folder: folder.to_owned(), traces, servers_words, lock: None })
    }

    /// Takes the servers as `checked` found them, and if the folder is [claimed](Self::claim), remembers that.
    pub fn with_servers(self, checked: &Checked) -> Result<Self> {
        let servers_words = digest(&checked.servers.iter().map(|server| &server.tools).collect::<Vec<_>>());
        if self.lock.is_some() {
            std::fs::write(self.folder.join(SERVERS_WORDS), &servers_words)
                .context("cannot write among the runs")?;
        }
        Ok(Self { servers_words, ..self })
    }

    /// Reads them, and keeps any other process from adding to them, since both would pay for the same runs.
    pub fn claim(folder: &Path) -> Result<Self> {
        let lock = std::fs::create_dir_all(folder).and_then(|()| File::create(folder.join(".lock")));
        let lock = lock.with_context(|| format!("cannot write in {}", folder.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { lock: Some(lock), ..Self::read(folder)? }),
            Err(TryLockError::WouldBlock) => bail!("another `lab run` is using {}", folder.display()),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn save(&self, trace: &Trace) -> Result<()> {
        let Slot { arm, condition, question, number, setting } = &trace.slot;
        let path = self.folder.join(format!("{arm}~{condition}~{question}~{number}~{setting}.run.json"));
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(Raw::of(trace).json().as_bytes())?;
            file.as_file().sync_data()?;
            Ok::<_, std::io::Error>(file.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

fn parse(text: &str) -> Result<Trace> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let text = text.trim_start_matches('\u{feff}');
    let Versioned { version } = serde_json::from_str(text)?;
    ensure!(
        version <= FORMAT,
        "the run is in format {version}, and this release reads only format {FORMAT}; upgrade Stipule"
    );
    Ok(serde_json::from_str(text)?)
}
