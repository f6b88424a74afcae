//! One server, kept running.

mod callers;
mod connection;
mod credential;
mod entry;
mod failure;
mod handshake;
mod http;
mod pool;
mod process;
mod refusal;
mod router;
mod subscriptions;
mod turns;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use stipule_json::{Object, Raw};
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
pub use self::credential::{Credential, Token};
pub use self::failure::{Failure, with_causes};
pub use self::handshake::ServerInfo;
pub use self::http::Remote;
pub use self::process::Launch;
pub use self::subscriptions::Watch;
use crate::{Client, Era, LogLevel, Notification, Peer, Reply, Request};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// A request waits for a restart that is due this soon, and fails at once otherwise.
const WORTH_WAITING: Duration = Duration::from_secs(1);
/// How long a request waits for a server that is starting.
const START_PATIENCE: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 1000;

/// Where a server is.
#[derive(Clone, PartialEq)]
pub enum Location {
    /// A child process, on stdio.
    Local(Launch),
    /// Streamable HTTP.
    Remote(Remote),
}

/// Whom the gateway's connections serve. A legacy server is told about its client just once.
#[derive(Clone, Debug)]
pub enum Audience {
    /// One client, which the server is introduced to.
    One {
        /// That client.
        client: Arc<Client>,
        /// The way to it outside any request, which only a legacy client has.
        standing: Arc<OnceLock<Peer>>,
    },
    /// Any number, which must be kept apart.
    Many,
}

impl Audience {
    fn client(&self) -> Option<&Arc<Client>> {
        if let Self::One { client, .. } = self { Some(client) } else { None }
    }
}

/// News from a server.
#[derive(Clone, Debug)]
pub enum Change {
    /// It is up, or is heard from again after a gap in which anything may have changed.
    Connected,
    /// It said that a list or a resource changed.
    Notified(Notification),
}

#[derive(Clone)]
enum State {
    Starting,
    Up(Arc<Connection>),
    Down { reason: String, retry_at: Instant },
}

/// A server, restarted with backoff whenever it goes away.
pub struct Upstream {
    name: String,
    is_sessionless: AtomicBool,
    state: watch::Sender<State>,
    changes: broadcast::Sender<Change>,
    watches: subscriptions::Watches,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Upstream {
    /// Starts the server now, and greets it once `audience` is known. `era` skips the probe for it.
    pub fn start(
        name: String,
        location: Location,
        era: Option<Era>,
        audience: watch::Receiver<Option<Audience>>,
    ) -> Arc<Self> {
        Self::start_followed(name, location, era, audience).0
    }

    /// [`start`](Self::start), with all of its [`changes`](Self::changes) from the first.
    pub fn start_followed(
        name: String,
        location: Location,
        era: Option<Era>,
        audience: watch::Receiver<Option<Audience>>,
    ) -> (Arc<Self>, broadcast::Receiver<Change>) {
        let upstream = Arc::new(Self {
            name,
            is_sessionless: AtomicBool::new(false),
            state: watch::Sender::new(State::Starting),
            changes: broadcast::Sender::new(256),
            watches: subscriptions::Watches::default(),
            stop: CancellationToken::new(),
            stopped: CancellationToken::new(),
        });
        let changes = upstream.changes();
        tokio::spawn(Arc::clone(&upstream).supervise(location, era, audience));
        (upstream, changes)
    }

    async fn supervise(
        self: Arc<Self>,
        location: Location,
        mut era: Option<Era>,
        audience: watch::Receiver<Option<Audience>>,
    ) {
        let _stopped = self.stopped.clone().drop_guard();
        let mut backoff = FIRST_BACKOFF;
        loop {
            let began = Instant::now();
            let reason = match Connection::open(&self.name, &location, self.changes.clone()) {
                Ok(connection) => {
                    let ended =
                        self.stop.run_until_cancelled(self.serve(&connection, era, audience.clone())).await;
                    let probe_killed_it = era.is_none() && connection.died_when_probed();
                    connection.shut_down().await;
                    let Some(reason) = ended else { return };
                    if probe_killed_it {
                        // Some legacy servers crash on a method that they do not know.
                        era = Some(Era::Legacy);
                        continue;
                    }
                    reason
                }
                Err(reason) => reason,
            };
            backoff = if began.elapsed() > LONGEST_BACKOFF { FIRST_BACKOFF } else { backoff };
            tracing::warn!("server `{}` is down: {reason}. Trying again in {backoff:?}", self.name);
            let retry_at = Instant::now() + backoff;
            self.state.send_replace(State::Down { reason, retry_at });
            if self.stop.run_until_cancelled(sleep_until(retry_at)).await.is_none() {
                return;
            }
            backoff = LONGEST_BACKOFF.min(backoff * 2);
            self.state.send_replace(State::Starting);
        }
    }

    /// Serves until the connection ends, and says why it did.
    async fn serve(
        &self,
        connection: &Arc<Connection>,
        era: Option<Era>,
        mut audience: watch::Receiver<Option<Audience>>,
    ) -> String {
        let audience = audience.wait_for(Option::is_some).await.ok().and_then(|known| known.clone());
        if let Err(reason) = handshake::greet(connection, era, audience.unwrap_or(Audience::Many)).await {
            return reason;
        }
        self.is_sessionless
            .store(connection.endpoint().is_some_and(|endpoint| !endpoint.has_session()), Relaxed);
        self.state.send_replace(State::Up(Arc::clone(connection)));
        let _ = self.changes.send(Change::Connected);
        let background = async {
            tokio::join!(self.watches.restore(connection), subscriptions::hear_changes(connection));
            std::future::pending().await
        };
        tokio::select! {
            reason = connection.closed() => reason,
            never = background => never,
        }
    }

    /// Ends the server's process group, or its session.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }

    /// Stops it when the guard is dropped, without waiting.
    pub fn stop_on_drop(&self) -> tokio_util::sync::DropGuard {
        self.stop.clone().drop_guard()
    }

    /// Ends its process or its session, and starts another.
    pub fn restart(&self) {
        if let Some(connection) = self.connection_now() {
            connection.router.retire("it is being restarted");
        }
    }

    /// Whether it is on HTTP and opened no session when it was last greeted, so that its requests have nothing in common.
    pub fn is_sessionless(&self) -> bool {
        self.is_sessionless.load(Relaxed)
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// News from now on.
    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.changes.subscribe()
    }

    /// What the server says about itself, once its current start has succeeded or failed.
    pub async fn info(&self) -> Result<Arc<ServerInfo>, String> {
        let mut state = self.state.subscribe();
        match state.wait_for(|state| !matches!(state, State::Starting)).await.as_deref() {
            Ok(State::Up(connection)) => Ok(connection.info()),
            Ok(State::Down { reason, .. }) => Err(reason.clone()),
            _ => Err("it was stopped".to_owned()),
        }
    }

    /// What the server says about itself, if it is up at this moment.
    pub fn info_now(&self) -> Option<Arc<ServerInfo>> {
        self.connection_now().map(|connection| connection.info())
    }

    /// Whether it is up, and is sent arguments in headers too.
    pub fn reads_mirrors(&self) -> bool {
        self.connection_now()
            .is_some_and(|connection| connection.era() == Era::Modern && connection.endpoint().is_some())
    }

    /// A number that changes whenever the server restarts or says that its tools have. It waits for a restart as a request would.
    pub async fn tools_version(&self) -> Result<u64, Failure> {
        Ok(self.connection().await?.router.tools_version.load(Relaxed))
    }

    /// Its [`tools_version`](Self::tools_version), if it is up at this moment.
    pub fn tools_version_now(&self) -> Option<u64> {
        self.connection_now().map(|connection| connection.router.tools_version.load(Relaxed))
    }

    fn connection_now(&self) -> Option<Arc<Connection>> {
        match &*self.state.borrow() {
            State::Up(connection) if !connection.is_closed() => Some(Arc::clone(connection)),
            _ => None,
        }
    }

    async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        match self.connection_now() {
            Some(connection) => Ok(connection),
            None => Box::pin(self.await_restart()).await,
        }
    }

    async fn await_restart(&self) -> Result<Arc<Connection>, Failure> {
        let give_up = Instant::now() + WORTH_WAITING;
        let settled = |state: &State| match state {
            State::Starting => false,
            State::Up(connection) => !connection.is_closed(),
            State::Down { retry_at, .. } => *retry_at > give_up,
        };
        let mut state = self.state.subscribe();
        let state = timeout(START_PATIENCE, state.wait_for(settled)).await.ok().and_then(Result::ok);
        match state.as_deref() {
            Some(State::Up(connection)) => Ok(Arc::clone(connection)),
            Some(State::Down { reason, retry_at }) => Err(Failure::Unreachable {
                reason: reason.clone(),
                retry_after: retry_at.duration_since(Instant::now()),
            }),
            _ => Err(Failure::unreachable("it is still starting")),
        }
    }

    /// Sends a request and waits for its reply, with no time limit. Dropping the future cancels it.
    /// `peer` is absent for the gateway's own requests.
    pub async fn request(&self, request: &Request, peer: Option<&Peer>) -> Result<Reply, Failure> {
        let mut renewed = false;
        loop {
            match self.connection().await?.request(request, peer).await {
                // The server turned it away unread, so sending it again cannot run it twice.
                Err(Failure::Stale) if !renewed => renewed = true,
                outcome => return outcome,
            }
        }
    }

    /// Every item under `key`, from all pages of a list.
    pub async fn list(
        &self,
        method: &'static str,
        key: &str,
        peer: Option<&Peer>,
    ) -> Result<Vec<Raw>, String> {
        let mut request = Request::new(method, Object::new());
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = self.request(&request, peer).await.map_err(|failure| failure.to_string())?;
            let page = page.map_err(|error| error.to_string())?;
            let cursor = page.get("nextCursor").filter(|cursor| !cursor.is_null());
            // Some servers write "" for no cursor, and answer it with the same page again.
            if cursor.is_some() && cursor == request.params.get("cursor") {
                return Ok(items);
            }
            items.extend(
                page.get(key)
                    .and_then(Raw::as_array)
                    .ok_or_else(|| format!("its answer has no `{key}` array"))?,
            );
            let Some(cursor) = cursor else { return Ok(items) };
            request.params.set("cursor", cursor.clone());
        }
        Err(format!("its list goes on past {MAX_PAGES} pages"))
    }

    /// Passes a client's notification on.
    pub async fn notify(&self, notification: Notification) {
        if let Some(connection) = self.connection_now().filter(|connection| connection.era() == Era::Legacy) {
            let _ = connection.send(&crate::Message::Notification(notification)).await;
        }
    }

    /// Has a legacy server log at `level`, unless it already logs more.
    pub async fn log_at(&self, level: LogLevel) {
        if let Some(connection) = self.connection_now() {
            connection.log_at(level).await;
        }
    }
}
