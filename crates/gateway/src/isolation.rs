//! Gives each caller its own process of a stdio server, or its own session at a legacy HTTP server.
//!
//! Such a server takes its connection for one client, and keeps that client's pages, folders and
//! logins there. The connection that the gateway opens at the start then only lists the tools.

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use stipule_mcp::{Audience, Change, Era, Failure, Location, Upstream};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

use crate::Gateway;
use crate::agreement::OwnTools;
use crate::changes::Announcement;
use crate::tools::TOOLS_CHANGED;

const MAX_PROCESSES: usize = 64;
const MAX_SESSIONS: usize = 512;
const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

type ByCaller = Mutex<HashMap<Box<str>, Arc<Instance>>>;

/// The callers' own connections to one server.
pub(crate) struct Instances {
    location: Location,
    era: Option<Era>,
    by_caller: Arc<ByCaller>,
}

/// One caller's connection, which is stopped when this is dropped.
pub(crate) struct Instance {
    pub upstream: Arc<Upstream>,
    pub tools: OwnTools,
    last_used: Mutex<Instant>,
    _stops: DropGuard,
    _follows: AbortOnDropHandle<()>,
}

/// The connection for one request. While this lives, it is not stopped to make room or for being idle.
pub(crate) enum UpstreamHandle<'a> {
    Shared(&'a Arc<Upstream>),
    Own(Arc<Instance>),
}

impl Deref for UpstreamHandle<'_> {
    type Target = Arc<Upstream>;

    fn deref(&self) -> &Arc<Upstream> {
        match self {
            Self::Shared(upstream) => upstream,
            Self::Own(instance) => &instance.upstream,
        }
    }
}

impl Drop for UpstreamHandle<'_> {
    fn drop(&mut self) {
        if let Self::Own(instance) = self {
            *instance.last_used.lock() = Instant::now();
        }
    }
}

impl Gateway {
    /// The connection to a server that `caller`'s requests go to, or `None` if the server is only a list of definitions.
    pub(crate) fn upstream_for(
        &self,
        index: usize,
        caller: &str,
    ) -> Option<Result<UpstreamHandle<'_>, Failure>> {
        let running = self.servers.get(index)?.running.as_ref()?;
        if !self.is_isolated(index) {
            return Some(Ok(UpstreamHandle::Shared(&running.upstream)));
        }
        Some(running.instances.get(caller, &running.upstream, &self.lasting.changes).map(UpstreamHandle::Own))
    }

    /// Whether each caller has its own connection to this server.
    pub(crate) fn is_isolated(&self, index: usize) -> bool {
        self.lasting.serves_http.load(Relaxed)
            && self.servers.get(index).is_some_and(|server| {
                !server.is_shared && server.upstream().is_some_and(|upstream| !upstream.is_sessionless())
            })
    }

    pub(crate) fn has_instance(&self, index: usize, caller: &str) -> bool {
        let running = self.servers.get(index).and_then(|server| server.running.as_ref());
        running.is_some_and(|running| running.instances.by_caller.lock().contains_key(caller))
    }
}

impl Instances {
    pub fn new(location: Location, era: Option<Era>) -> Self {
        let by_caller = Arc::default();
        tokio::spawn(stop_idle(Arc::downgrade(&by_caller)));
        Self { location, era, by_caller }
    }

    fn get(
        &self,
        caller: &str,
        lister: &Arc<Upstream>,
        announcements: &broadcast::Sender<Announcement>,
    ) -> Result<Arc<Instance>, Failure> {
        let mut by_caller = self.by_caller.lock();
        if let Some(instance) = by_caller.get(caller) {
            return Ok(Arc::clone(instance));
        }
        let limit = if matches!(self.location, Location::Local(_)) { MAX_PROCESSES } else { MAX_SESSIONS };
        if by_caller.len() >= limit {
            let idlest = idlest(&by_caller).ok_or_else(|| Failure::Unreachable {
                reason: format!("{limit} other callers have calls running on it"),
                retry_after: Duration::from_secs(1),
            })?;
            tracing::info!("server `{}` has {limit} callers, so the idlest one's is stopped", lister.name());
            by_caller.remove(&idlest);
        }
        // One caller may have several clients.
        let audience = watch::channel(Some(Audience::Many)).1;
        let (upstream, changes) =
            Upstream::start_followed(lister.name().to_owned(), self.location.clone(), self.era, audience);
        let following = follow(changes, caller.into(), announcements.clone());
        let instance = Arc::new(Instance {
            tools: OwnTools::default(),
            last_used: Mutex::new(Instant::now()),
            _stops: upstream.stop_on_drop(),
            _follows: AbortOnDropHandle::new(tokio::spawn(following)),
            upstream,
        });
        by_caller.insert(caller.into(), Arc::clone(&instance));
        Ok(instance)
    }

    pub async fn stop(&self) {
        let instances: Vec<_> = self.by_caller.lock().values().cloned().collect();
        join_all(instances.iter().map(|instance| instance.upstream.stop())).await;
    }
}

/// Every reference but the table's is a request's.
fn is_in_use(instance: &Arc<Instance>) -> bool {
    Arc::strong_count(instance) > 1
}

/// The caller who loses least by a stop. Those with subscriptions go last.
fn idlest(by_caller: &HashMap<Box<str>, Arc<Instance>>) -> Option<Box<str>> {
    let idle = by_caller.iter().filter(|(_, instance)| !is_in_use(instance));
    let (caller, _) =
        idle.min_by_key(|(_, instance)| (instance.upstream.is_watched(), *instance.last_used.lock()))?;
    Some(caller.clone())
}

async fn stop_idle(by_caller: Weak<ByCaller>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let Some(by_caller) = by_caller.upgrade() else { return };
        by_caller.lock().retain(|_, instance| {
            is_in_use(instance)
                || instance.upstream.is_watched()
                || instance.last_used.lock().elapsed() < IDLE_TIMEOUT
        });
    }
}

/// Passes the changes that a caller's own connection reports to that caller alone.
async fn follow(
    mut changes: broadcast::Receiver<Change>,
    caller: Arc<str>,
    announcements: broadcast::Sender<Announcement>,
) {
    loop {
        match changes.recv().await {
            Ok(Change::Notified(notification)) if notification.method != TOOLS_CHANGED => {
                let _ =
                    announcements.send(Announcement { notification, only_for: Some(Arc::clone(&caller)) });
            }
            Err(RecvError::Closed) => return,
            _ => {}
        }
    }
}
