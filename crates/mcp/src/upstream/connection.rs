//! One life of a server: a process, or an HTTP session. Requests take its revision here.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use stipule_json::{Object, Raw, Text};
use tokio::sync::{broadcast, oneshot};

use super::http::Endpoint;
use super::process::Process;
use super::router::{Pending, Router};
use super::turns::Turn;
use super::{Change, Failure, Location, ServerInfo};
use crate::{Era, LogLevel, Message, Notification, Peer, Reply, Request, Revision, meta};

/// How long a cancelled call that may ask still counts as open. A server can ignore the
/// cancellation, and its question must not be taken for another client's.
const CANCELLED_CALLS_LINGER: Duration = Duration::from_secs(5);

pub(super) enum Transport {
    Stdio(Process),
    Http(Box<Endpoint>),
}

pub(super) struct Connection {
    pub router: Arc<Router>,
    pub info: OnceLock<Arc<ServerInfo>>,
    pub probed: AtomicBool,
    transport: OnceLock<Transport>,
    next_id: AtomicU64,
    log_level: Mutex<Option<LogLevel>>,
}

impl Connection {
    pub fn open(
        name: &str,
        location: &Location,
        changes: broadcast::Sender<Change>,
    ) -> Result<Arc<Self>, String> {
        let connection = Arc::new_cyclic(|connection| Self {
            router: Router::new(name, connection.clone(), changes),
            info: OnceLock::new(),
            probed: AtomicBool::new(false),
            transport: OnceLock::new(),
            next_id: AtomicU64::new(1),
            log_level: Mutex::new(None),
        });
        let router = Arc::clone(&connection.router);
        let transport = match location {
            Location::Local(launch) => Transport::Stdio(Process::spawn(launch, router)?),
            Location::Remote(remote) => Transport::Http(Endpoint::new(remote, router)?.into()),
        };
        connection.transport.get_or_init(|| transport);
        Ok(connection)
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        if let Transport::Http(endpoint) = self.transport.get()? { Some(endpoint) } else { None }
    }

    pub fn info(&self) -> Arc<ServerInfo> {
        self.info.get().cloned().unwrap_or_default()
    }

    fn revision(&self) -> Option<Revision> {
        self.info.get().map(|info| info.revision)
    }

    pub fn era(&self) -> Era {
        self.revision().map_or(Era::Legacy, Revision::era)
    }

    pub fn is_closed(&self) -> bool {
        self.router.is_closed()
    }

    pub async fn closed(&self) -> String {
        self.router.closed().await
    }

    pub fn died_when_probed(&self) -> bool {
        self.endpoint().is_none()
            && self.is_closed()
            && self.probed.load(Relaxed)
            && self.info.get().is_none()
    }

    pub async fn shut_down(&self) {
        match self.transport.get() {
            Some(Transport::Stdio(process)) => process.stop().await,
            Some(Transport::Http(endpoint)) if !self.is_closed() => {
                endpoint.end_session(self.revision()).await
            }
            _ => {}
        }
        self.router.retire("it was stopped");
    }

    /// Sends a notification or a response.
    pub async fn send(&self, message: &Message) -> Result<(), Failure> {
        match self.transport.get() {
            Some(Transport::Http(endpoint)) => endpoint.post(self.revision(), message.encode()).await,
            Some(Transport::Stdio(process)) if process.send(message.encode()) => Ok(()),
            _ => Err(Failure::Stale),
        }
    }

    pub async fn request(self: &Arc<Self>, request: &Request, peer: Option<&Peer>) -> Result<Reply, Failure> {
        if let Some(peer) = peer.filter(|_| self.era() == Era::Legacy) {
            let level = *peer.client.log_level.lock();
            if let Some(level) = level.filter(|level| self.logs_less_than(*level)) {
                Box::pin(self.log_at(level)).await;
            }
            if let Some(question) = request.subject().and_then(|_| self.router.deferred_question(peer)) {
                Box::pin(question).await;
            }
        }
        self.request_in(self.revision(), request, peer).await
    }

    /// Sends a request in `revision`, or in none for `initialize`.
    pub async fn request_in(
        self: &Arc<Self>,
        revision: Option<Revision>,
        request: &Request,
        peer: Option<&Peer>,
    ) -> Result<Reply, Failure> {
        let era = revision.map_or(Era::Legacy, Revision::era);
        let subject = request.subject().filter(|_| era == Era::Legacy).map(|subject| Text::from(&*subject));
        if let Some((peer, subject)) = peer.zip(subject.as_ref())
            && peer.client.can_be_asked()
            && self.router.turns.may_ask(subject)
        {
            Box::pin(self.outwait_cancelled_calls(peer)).await;
        }
        let turn = match peer {
            Some(peer) => {
                self.router.turns.take(subject.as_ref().filter(|_| peer.client.can_be_asked())).await?
            }
            None => Turn::Free,
        };
        let solo = if let Turn::Solo(solo) = &turn { Some(Arc::clone(solo)) } else { None };

        let id = self.next_id.fetch_add(1, Relaxed);
        let params = self.params(id, era, request, peer);
        let line = Message::Request { id: Raw::of(&id), method: request.method.clone(), params }.encode();
        let (reply, mut replied) = oneshot::channel();
        self.router.expect(id, Pending { reply, peer: peer.cloned(), subject: subject.clone(), solo })?;
        let mut open = OpenCall { connection: self, id, era, settled: self.info.get().is_none() };

        let lost = |_| Err(Failure::Lost("the connection closed".to_owned()));
        let outcome = match self.transport.get() {
            Some(Transport::Http(endpoint)) => tokio::select! {
                biased;
                outcome = endpoint.exchange(id, revision, request, line) => outcome,
                outcome = &mut replied => outcome.unwrap_or_else(lost),
            },
            Some(Transport::Stdio(process)) if process.send(line.clone()) => {
                replied.await.unwrap_or_else(lost)
            }
            _ => Err(Failure::Stale),
        };
        open.settled = true;
        if let (Turn::Solo(_), Some(subject)) = (&turn, &subject) {
            self.router.turns.finished_solo(subject);
        }
        outcome
    }

    /// Until they are forgotten, a question of this call's could not be told from theirs.
    async fn outwait_cancelled_calls(&self, peer: &Peer) {
        for _ in 0..100 {
            if !self.router.has_lingering_call(peer) {
                return;
            }
            tokio::time::sleep(CANCELLED_CALLS_LINGER / 100).await;
        }
    }

    /// The request's parameters, with the `_meta` that the server's era expects.
    fn params(&self, id: u64, era: Era, request: &Request, peer: Option<&Peer>) -> Object {
        let mut meta = request.meta.clone();
        // Clients choose their tokens alone, so two may choose the same one.
        if meta.get(meta::PROGRESS_TOKEN).is_some() {
            meta.set(meta::PROGRESS_TOKEN, Raw::of(&id));
        }
        if era == Era::Legacy {
            for key in [meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES, meta::CLIENT_INFO, meta::LOG_LEVEL]
            {
                meta.remove(key);
            }
        } else {
            let client = peer.map(|peer| &peer.client).or_else(|| self.router.audience.get()?.client());
            meta.set(meta::PROTOCOL_VERSION, Raw::literal(r#""2026-07-28""#));
            meta.set(
                meta::CLIENT_CAPABILITIES,
                client.map_or(Raw::EMPTY_OBJECT, |client| Raw::from(&client.capabilities)),
            );
            meta.set(
                meta::CLIENT_INFO,
                client.and_then(|client| client.info.clone()).unwrap_or(meta::STIPULE),
            );
            if let Some(client) =
                peer.map(|peer| &peer.client).filter(|client| client.revision.era() == Era::Legacy)
                && self.info.get().is_some_and(|info| info.offers("logging"))
            {
                // A legacy client hears logs without asking for them.
                meta.set(meta::LOG_LEVEL, Raw::of(&client.log_level.lock().unwrap_or(LogLevel::Info)));
            }
        }
        let params = request.params.clone();
        if meta.is_empty() { params } else { params.with("_meta", meta) }
    }

    fn logs_less_than(&self, level: LogLevel) -> bool {
        self.log_level.lock().is_none_or(|current| level < current)
            && self
                .info
                .get()
                .is_some_and(|info| info.revision.era() == Era::Legacy && info.offers("logging"))
    }

    /// Clients share the server's level, so it only ever falls. Each [`Peer`] filters for its own.
    pub async fn log_at(self: &Arc<Self>, level: LogLevel) {
        if self.logs_less_than(level) {
            *self.log_level.lock() = Some(level);
            let request = Request::new("logging/setLevel", Object::new().with("level", Raw::of(&level)));
            let _ = self.request_in(self.revision(), &request, None).await;
        }
    }
}

/// Cancels its call at the server if it is dropped before the call has settled.
struct OpenCall<'a> {
    connection: &'a Arc<Connection>,
    id: u64,
    era: Era,
    settled: bool,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        let (router, id) = (&self.connection.router, self.id);
        let Some(pending) = router.forget(id) else { return };
        // On modern HTTP the closed stream has already said it.
        if self.settled || (self.era == Era::Modern && self.connection.endpoint().is_some()) {
            return;
        }
        let lingers = pending.subject.as_ref().is_some_and(|subject| router.turns.may_ask(subject));
        if lingers {
            pending.peer.as_ref().inspect(|peer| router.callers.note_abandoned(peer));
            let _ = router.expect(id, Pending { solo: None, ..pending });
        }
        let connection = Arc::clone(self.connection);
        crate::spawn_from_drop(async move {
            let cancelled =
                Notification::new("notifications/cancelled", Object::new().with("requestId", Raw::of(&id)));
            let _ = connection.send(&Message::Notification(cancelled)).await;
            if lingers {
                tokio::time::sleep(CANCELLED_CALLS_LINGER).await;
                connection.router.forget(id);
            }
        });
    }
}
