//! Finds the two versions to compare.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::de::IgnoredAny;
use stipule::{Catalog, Definition, Time};
use stipule_core::{Lock, diff};

use stipule_project::{Project, read};

/// Two versions of one list of tools.
#[derive(Default)]
pub struct Pair {
    pub server: Option<String>,
    /// What the contract puts before the names of this server's tools.
    pub prefix: String,
    pub old: Vec<Definition>,
    pub new: Vec<Definition>,
    /// The old and the new `instructions`. A file of definitions has none to compare.
    pub instructions: [String; 2],
}

pub struct Comparison {
    pub pairs: Vec<Pair>,
    /// The file that annotations belong on.
    pub file: PathBuf,
}

impl Comparison {
    pub async fn with_live_servers(project: &Project) -> Result<Self> {
        project.contract.document.report([])?;
        let (Some(file), Some(locked)) = (project.lock_path(), project.lock()?) else {
            bail!("there is no lock to compare with; `stipule lock` writes one");
        };
        let (live, instructions) = project.live_tools_and_instructions().await?;
        if let Some(silent) = live.iter().find(|server| server.tools.is_none()) {
            bail!("server `{}` did not answer, so its tools cannot be compared", silent.name);
        }
        let mut pairs = by_server(locked, project.lock_of(&live, instructions)?);
        for pair in &mut pairs {
            let entry = pair.server.as_ref().and_then(|name| project.contract.file.servers.get(name));
            pair.prefix = entry.map(|entry| entry.prefix.clone()).unwrap_or_default();
        }
        Ok(Self { pairs, file })
    }

    pub fn of_files(old: &Path, new: &Path, now: Time) -> Result<Self> {
        let before = Side::read(old)?;
        let after = Side::read(new)?;
        let instructions =
            before.instructions().zip(after.instructions()).map(Into::into).unwrap_or_default();
        let pairs = match (before, after) {
            (Side::Lock(old), Side::Lock(new)) if old.servers.len() > 1 || new.servers.len() > 1 => {
                by_server(old, new)
            }
            (Side::Contract(old, _), Side::Contract(new, _)) => {
                let [old, new] = diff::interfaces(&old, &new, now);
                vec![Pair { old, new, instructions, ..Pair::default() }]
            }
            (before, after) => {
                vec![Pair {
                    old: before.tools(old)?,
                    new: after.tools(new)?,
                    instructions,
                    ..Pair::default()
                }]
            }
        };
        Ok(Self { pairs, file: new.to_owned() })
    }
}

fn by_server(mut old: Lock, mut new: Lock) -> Vec<Pair> {
    let names: BTreeSet<String> = old.servers.keys().chain(new.servers.keys()).cloned().collect();
    let pair = |name: String| Pair {
        old: old.servers.remove(&name).unwrap_or_default(),
        new: new.servers.remove(&name).unwrap_or_default(),
        instructions: [&old, &new].map(|lock| lock.instructions.get(&name).cloned().unwrap_or_default()),
        server: Some(name),
        ..Pair::default()
    };
    names.into_iter().map(pair).collect()
}

enum Side {
    Lock(Lock),
    Definitions(Vec<Definition>),
    Contract(Box<Catalog>, Option<Lock>),
}

impl Side {
    /// Goes by what the file holds, since one from `git show` may have any name.
    fn read(path: &Path) -> Result<Self> {
        let text = read(path)?;
        let body = text.trim_start_matches('\u{feff}').trim_start();
        let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        if is_yaml || !(body.is_empty() || body.starts_with(['{', '['])) {
            let project = Project::at(path)?;
            return Ok(Self::Contract(catalog(&project, path)?.into(), project.lock()?));
        }
        let keys: BTreeMap<String, IgnoredAny> = serde_json::from_str(body).unwrap_or_default();
        let side = if keys.contains_key("servers") {
            Lock::parse(body).map(Self::Lock).map_err(anyhow::Error::from)
        } else {
            Definition::parse_list(body).map(Self::Definitions).map_err(anyhow::Error::from)
        };
        side.with_context(|| path.display().to_string())
    }

    fn instructions(&self) -> Option<String> {
        let (Self::Lock(lock) | Self::Contract(_, Some(lock))) = self else { return None };
        Some(lock.instructions.values().map(String::as_str).collect::<Vec<_>>().join("\n\n"))
    }

    fn tools(self, path: &Path) -> Result<Vec<Definition>> {
        let tools: Vec<_> = match self {
            Self::Lock(lock) => lock.servers.into_values().flatten().collect(),
            Self::Definitions(tools) => tools,
            Self::Contract(..) => {
                bail!("a contract can only be compared with another contract; name its lock instead")
            }
        };
        let mut names = BTreeSet::new();
        if let Some(twice) = tools.iter().find(|tool| !names.insert(tool.name())) {
            bail!(
                "{}: two tools are named `{}`, so there is no telling which to compare",
                path.display(),
                twice.name()
            );
        }
        Ok(tools)
    }
}

fn catalog(project: &Project, path: &Path) -> Result<Catalog> {
    project.contract.document.report([])?;
    let servers = project.recorded_tools()?;
    if let Some(unknown) = servers.iter().find(|server| server.tools.is_none()) {
        bail!(
            "{}: server `{}` has no `definitions`, and is not in {}; `stipule lock` writes that file",
            path.display(),
            unknown.name,
            project.lock_path().unwrap_or_default().display()
        );
    }
    let (catalog, mistakes) = Catalog::compile(Arc::clone(&project.contract), &servers);
    mistakes?;
    Ok(catalog)
}
