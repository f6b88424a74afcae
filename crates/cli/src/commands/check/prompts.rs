//! The text files under the paths that `check` is given.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use foldhash::HashSet;
use walkdir::{DirEntry, WalkDir};

use stipule_project::Project;

/// Other hidden folders are read, since clients keep their prompts in them.
const FOREIGN_FOLDERS: [&str; 8] =
    [".git", ".hg", ".jj", ".venv", "__pycache__", "node_modules", "target", "venv"];
/// These hold old names on purpose, in any project.
const STIPULE_FILES: [&str; 3] = ["stipule.yaml", "stipule.lock", "stipule.test.yaml"];
/// How much of a file decides whether it is text.
const SNIFFED_BYTES: u64 = 8192;

/// Each file once, in a stable order, less the project's own.
pub fn find(paths: &[PathBuf], project: &Project) -> Result<Vec<PathBuf>> {
    let mut seen: HashSet<PathBuf> = own_files(project)?.iter().flat_map(fs::canonicalize).collect();
    let is_named = |entry: &DirEntry, names: &[&str]| names.iter().any(|name| entry.file_name() == *name);
    let mut files = Vec::new();
    for path in paths {
        let entries = WalkDir::new(path).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_named(entry, &FOREIGN_FOLDERS)) {
            let entry = entry.map_err(|error| {
                let failed = format!("cannot read {}", error.path().unwrap_or(path).display());
                error
                    .into_io_error()
                    .map_or_else(|| anyhow!("{failed}"), |cause| anyhow!("{failed}: {cause}"))
            })?;
            if entry.path().is_file()
                && !is_named(&entry, &STIPULE_FILES)
                && seen.insert(fs::canonicalize(entry.path())?)
            {
                files.push(entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned());
            }
        }
    }
    Ok(files)
}

fn own_files(project: &Project) -> Result<Vec<PathBuf>> {
    let folder = project.folder()?;
    let definitions = project.contract.file.servers.values().flat_map(|server| &server.definitions);
    let contract = project.path.iter().flat_map(|path| [path.clone(), path.with_extension("test.yaml")]);
    Ok(contract.chain(project.lock_path()).chain(definitions.map(|file| folder.join(file))).collect())
}

/// A file's text, or `None` if it is binary.
pub fn read(path: &Path) -> Result<Option<String>> {
    let read = || {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.by_ref().take(SNIFFED_BYTES).read_to_end(&mut bytes)?;
        if bytes.contains(&0) && !matches!(*bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Ok(None);
        }
        file.read_to_end(&mut bytes).map(|_| Some(decode(&bytes)))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}
