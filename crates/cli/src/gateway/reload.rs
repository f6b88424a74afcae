//! Applies a changed contract to a running gateway, whole or not at all. Only the revoking of a token does not wait for the rest.

use std::convert::Infallible;

use anyhow::{Result, ensure};
use stipule::Diagnostics;
use stipule_gateway::Live;
use stipule_gateway::http::Listener;
use stipule_project::Project;

use super::saves::Saves;
use super::watch::Watch;
use super::{Front, Source, TlsFlags};
use crate::signals::Hangups;
use crate::terminal::{inert_lines, mistakes_in};

pub struct Reloader<'a> {
    pub in_force: Project,
    /// The latest version with no mistakes of its own, if that is not the one in force.
    wanted: Option<Project>,
    source: &'a Source<'a>,
    /// On HTTP, credentials and the certificate are read again too.
    door: Option<(&'a Listener, &'a TlsFlags)>,
    triggers: Triggers,
    /// Present if the files are watched, since a watcher can catch a save halfway.
    saves: Option<Saves>,
}

struct Triggers {
    watch: Option<Watch>,
    hangups: Hangups,
}

#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    FileChange,
    /// Whoever sends `SIGHUP` has finished editing.
    Hangup,
}

impl Triggers {
    fn add(&mut self, files: impl IntoIterator<Item = std::path::PathBuf>) {
        if let Some(watch) = &mut self.watch {
            watch.add(files);
        }
    }

    async fn next(&mut self) -> Trigger {
        let Some(watch) = &mut self.watch else {
            self.hangups.next().await;
            return Trigger::Hangup;
        };
        tokio::select! {
            () = watch.changed() => Trigger::FileChange,
            () = self.hangups.next() => Trigger::Hangup,
        }
    }
}

impl<'a> Reloader<'a> {
    /// Notes how the files stand, which must be before the servers are waited for.
    pub fn new(
        source: &'a Source<'a>,
        watches_files: bool,
        in_force: Project,
        door: Option<(&'a Listener, &'a TlsFlags)>,
    ) -> Result<Self> {
        let hangups = if source.front == Front::Http { Hangups::caught()? } else { Hangups::default() };
        let mut triggers = Triggers { watch: watches_files.then(Watch::default), hangups };
        triggers.add(in_force.files()?.into_iter().chain(door.into_iter().flat_map(|(_, tls)| tls.files())));
        let saves = watches_files.then(|| Saves::new(&in_force));
        Ok(Self { in_force, wanted: None, source, door, triggers, saves })
    }

    pub async fn run(mut self, live: &Live) -> Infallible {
        loop {
            let trigger = self.triggers.next().await;
            match self.reload(live, trigger).await {
                Ok(()) => tracing::info!("the changed contract is in force"),
                Err(error) => {
                    let reason = mistakes_in(&error).map_or_else(|| format!("{error:#}"), Diagnostics::brief);
                    tracing::warn!("the old contract stays in force: {}", inert_lines(&reason, 2));
                    live.note_reload(Some(reason));
                }
            }
        }
    }

    async fn reload(&mut self, live: &Live, mut trigger: Trigger) -> Result<()> {
        loop {
            let (project, earlier) = (self.read_and_revoke()?, live.current().gate().clone());
            self.triggers.add(project.files()?);
            ensure!(
                project.contract.file.name == self.in_force.contract.file.name,
                "`name` says which state is used, and a new one takes a restart"
            );
            let door = self
                .door
                .map(|(listener, tls)| tls.add_to(project.door()?).map(|door| (listener, door)))
                .transpose()?;
            let is_asked_for = trigger == Trigger::Hangup;
            let wholeness =
                self.saves.as_mut().map(|saves| saves.check_whole(&project, &self.in_force, is_asked_for));
            let settings = self.source.settings(&project, Some(&earlier)).await?;
            ensure!(
                settings.gate.lock().is_some() || earlier.lock().is_none(),
                "the lock is gone; put it back, or restart to serve without one"
            );
            let successor = tokio::select! {
                successor = live.prepare(settings) => successor?,
                // A server that hangs must not hold up the change that mends it.
                next = self.triggers.next() => {
                    trigger = next;
                    continue;
                }
            };
            // A mistake that the servers show is the more useful one to report, so this comes after them.
            wholeness.transpose()?;
            door.map(|(listener, door)| listener.replace_door(door)).transpose()?;
            live.hand_over(successor);
            if let Some(saves) = &mut self.saves {
                saves.note_applied();
            }
            self.in_force = project;
            self.wanted = None;
            return Ok(());
        }
    }

    fn read_and_revoke(&mut self) -> Result<Project> {
        let read = self.source.project().and_then(|project| Ok(project.check_alone().map(|()| project)?));
        if let Some(project) = read.as_ref().ok().filter(|project| project.contract.file.access.is_some()) {
            self.wanted = Some(project.clone());
        }
        if let Some((listener, _)) = self.door {
            listener.replace_door(self.in_force.door_after_revoking(self.wanted.as_ref())?)?;
        }
        read
    }
}
