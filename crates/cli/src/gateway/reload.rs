//! Applies a changed contract to a running gateway, whole or not at all.
//!
//! The files are polled, which also works for a swapped symlink and on a network mount.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use stipule_gateway::Live;
use stipule_gateway::http::Listener;
use stipule_project::Project;
use tokio::time::sleep;

use super::{Front, Source, TlsFlags};
use crate::signals::Hangups;
use crate::terminal::{inert_lines, mistakes_in};

const POLL: Duration = Duration::from_millis(400);

#[derive(clap::Args)]
pub struct ReloadFlags {
    /// Do not watch the contract's files for changes
    #[arg(long)]
    no_reload: bool,
}

/// What tells one version of a file from the next, or `None` if it is not there.
type Stamp = Option<(SystemTime, u64)>;

pub struct Reloader<'a> {
    source: &'a Source<'a>,
    /// On HTTP, credentials and the certificate are read again too.
    door: Option<(&'a Listener, &'a TlsFlags)>,
    watches: bool,
    hangups: Hangups,
    /// As they were when they were last read.
    files: Vec<(PathBuf, Stamp)>,
}

impl<'a> Reloader<'a> {
    /// Notes how `project`'s files stand, which must be before its servers are waited for.
    pub fn new(
        source: &'a Source<'a>,
        flags: &ReloadFlags,
        project: &Project,
        door: Option<(&'a Listener, &'a TlsFlags)>,
    ) -> Result<Self> {
        let hangups = if source.front == Front::Http { Hangups::caught()? } else { Hangups::default() };
        let mut reloader = Self { source, door, watches: !flags.no_reload, hangups, files: Vec::new() };
        reloader.watch(project).map(|()| reloader)
    }

    pub async fn run(mut self, live: &Live) -> Infallible {
        loop {
            tokio::select! {
                () = changed(&mut self.files), if self.watches => {}
                () = self.hangups.next() => {}
            }
            match self.reload(live).await {
                Ok(()) => tracing::info!("the changed contract is in force"),
                Err(error) => {
                    let reason =
                        mistakes_in(&error).map_or_else(|| format!("{error:#}"), stipule::Diagnostics::brief);
                    tracing::warn!("the old contract stays in force: {}", inert_lines(&reason, 2));
                    live.note_reload(Some(reason));
                }
            }
        }
    }

    async fn reload(&mut self, live: &Live) -> Result<()> {
        let (project, earlier) = (self.source.project()?, live.current().gate().clone());
        project.check_alone()?;
        self.watch(&project)?;
        ensure!(
            project.contract.file.name == earlier.catalog().contract().file.name,
            "`name` says which state is used, and a new one takes a restart"
        );
        let door =
            self.door.map(|(listener, tls)| tls.door(&project).map(|door| (listener, door))).transpose()?;
        let successor = live.prepare(self.source.settings(&project, Some(&earlier)).await?).await?;
        door.map(|(listener, door)| listener.replace_door(door)).transpose()?;
        live.hand_over(successor);
        Ok(())
    }

    fn watch(&mut self, project: &Project) -> Result<()> {
        let certificate = self.door.into_iter().flat_map(|(_, tls)| tls.files());
        self.files = stamped(project.files()?.into_iter().chain(certificate));
        Ok(())
    }
}

fn stamped(paths: impl Iterator<Item = PathBuf>) -> Vec<(PathBuf, Stamp)> {
    let stamp =
        |path: &PathBuf| path.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
    paths.map(|path| (path.clone(), stamp(&path))).collect()
}

/// Waits until the files have changed and then kept still, since half of a contract may be a valid one.
async fn changed(files: &mut Vec<(PathBuf, Stamp)>) {
    let mut has_changed = false;
    loop {
        if files.is_empty() {
            return std::future::pending().await;
        }
        sleep(POLL).await;
        let now = stamped(files.iter().map(|(path, _)| path.clone()));
        if now != *files {
            (*files, has_changed) = (now, true);
        } else if has_changed {
            return;
        }
    }
}
