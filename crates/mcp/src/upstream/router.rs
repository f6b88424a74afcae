//! Finds whom each message from a server is for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use stipule_json::{Object, Raw, Text};
use tokio::sync::{broadcast, oneshot};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use super::callers::Callers;
use super::connection::Connection;
use super::turns::{Solo, Turns};
use super::{Audience, Change, Failure};
use crate::{Malformed, Message, Notification, Peer, Reply, RpcError, meta};

/// Questions that a server may have open at once.
const MAX_QUESTIONS: usize = 1024;

fn next_tools_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// A request that the server has not answered.
pub(super) struct Pending {
    pub reply: oneshot::Sender<Result<Reply, Failure>>,
    pub peer: Option<Peer>,
    /// What is being called, if the server may ask something meanwhile.
    pub subject: Option<Text>,
    pub solo: Option<Arc<Solo>>,
}

pub(super) struct Router {
    server: String,
    connection: Weak<Connection>,
    pub audience: OnceLock<Audience>,
    pub turns: Turns,
    pub callers: Callers,
    pub tools_version: AtomicU64,
    pub changes: broadcast::Sender<Change>,
    pending: Mutex<HashMap<u64, Pending>>,
    questions: Mutex<HashMap<Raw, AbortHandle>>,
    /// A request for roots that came when the one modern client had no call to carry it.
    deferred: Mutex<Option<(Raw, Object)>>,
    reason: OnceLock<String>,
    closed: CancellationToken,
}

impl Router {
    pub fn new(server: &str, connection: Weak<Connection>, changes: broadcast::Sender<Change>) -> Arc<Self> {
        Arc::new(Self {
            server: server.to_owned(),
            connection,
            audience: OnceLock::new(),
            turns: Turns::default(),
            callers: Callers::default(),
            tools_version: next_tools_version().into(),
            changes,
            pending: Mutex::default(),
            questions: Mutex::default(),
            deferred: Mutex::default(),
            reason: OnceLock::new(),
            closed: CancellationToken::new(),
        })
    }

    pub fn expect(&self, id: u64, pending: Pending) -> Result<(), Failure> {
        pending
            .peer
            .as_ref()
            .filter(|_| pending.subject.is_some())
            .inspect(|peer| self.callers.note_call(peer));
        let mut all = self.pending.lock();
        match self.reason.get() {
            Some(_) => Err(Failure::Stale),
            None => Ok(_ = all.insert(id, pending)),
        }
    }

    /// Whether a call of another client is still open here only because it was cancelled lately.
    pub fn has_lingering_call(&self, peer: &Peer) -> bool {
        let is_anothers = |call: &Pending| {
            call.peer.as_ref().is_some_and(|other| !Arc::ptr_eq(&other.client, &peer.client))
        };
        self.pending.lock().values().any(|call| call.reply.is_closed() && is_anothers(call))
    }

    pub fn forget(&self, id: u64) -> Option<Pending> {
        self.pending.lock().remove(&id)
    }

    /// Takes no more requests. Those under way may still be answered.
    pub fn retire(&self, reason: &str) {
        self.reason.get_or_init(|| reason.to_owned());
        self.closed.cancel();
    }

    pub fn close(&self, reason: &str) {
        self.retire(reason);
        self.fail_all(reason);
        self.questions.lock().drain().for_each(|(_, task)| task.abort());
    }

    pub fn is_closed(&self) -> bool {
        self.reason.get().is_some()
    }

    pub async fn closed(&self) -> String {
        self.closed.cancelled().await;
        self.reason.get().cloned().unwrap_or_default()
    }

    pub fn fail_all(&self, reason: &str) {
        for (_, pending) in self.pending.lock().drain() {
            let _ = pending.reply.send(Err(Failure::Lost(reason.to_owned())));
        }
    }

    /// Takes one line of a server's output.
    pub fn receive(self: &Arc<Self>, line: Bytes, origin: Option<u64>) {
        if let Some(Ok(batch)) = Message::split_batch(&line) {
            return batch
                .into_iter()
                .filter_map(|member| Message::parse(member).ok())
                .for_each(|message| self.route(message, origin));
        }
        match Message::parse(line.clone()) {
            Ok(message) => self.route(message, origin),
            Err(malformed) if malformed.is_response => self.unreadable(&malformed),
            Err(_) => tracing::info!(
                "server `{}` printed: {:.500}",
                self.server,
                String::from_utf8_lossy(&line).trim_end()
            ),
        }
    }

    pub fn unreadable(&self, malformed: &Malformed) {
        let reason = format!("the server's answer is unreadable: {}", malformed.error);
        match malformed.id.decode().and_then(|id| self.forget(id)) {
            Some(pending) => _ = pending.reply.send(Err(Failure::Lost(reason))),
            // Better that every waiting request hears of it than that one waits for ever.
            None if malformed.is_response && malformed.id.is_null() => self.fail_all(&reason),
            None => tracing::warn!("server `{}`: {reason}", self.server),
        }
    }

    /// `origin` is the request on whose HTTP stream the message came.
    pub fn route(self: &Arc<Self>, message: Message, origin: Option<u64>) {
        match message {
            Message::Response { id, reply } => {
                match (id.decode().or(origin).and_then(|id| self.forget(id)), reply) {
                    (Some(pending), reply) => _ = pending.reply.send(Ok(reply)),
                    (None, Err(error)) if id.is_null() => {
                        tracing::warn!("server `{}` reports: {error}", self.server)
                    }
                    (None, _) => {}
                }
            }
            Message::Notification(notification) => self.notification(notification, origin),
            Message::Request { id, method, params } => self.question(id, method, params, origin),
        }
    }

    fn notification(&self, mut notification: Notification, origin: Option<u64>) {
        let params = &mut notification.params;
        let peer_of = |id: Option<&Raw>| self.pending.lock().get(&id?.decode()?)?.peer.clone();
        let peer = match &*notification.method {
            "notifications/progress" => peer_of(params.get(meta::PROGRESS_TOKEN)),
            "notifications/subscriptions/acknowledged" => {
                peer_of(params.object("_meta").unwrap_or_default().get(meta::SUBSCRIPTION_ID))
            }
            "notifications/cancelled" => {
                let withdrawn = params.get("requestId");
                self.deferred.lock().take_if(|(id, _)| Some(&*id) == withdrawn);
                return withdrawn
                    .and_then(|id| self.questions.lock().remove(id))
                    .iter()
                    .for_each(AbortHandle::abort);
            }
            method if method.ends_with("/list_changed") || method == "notifications/resources/updated" => {
                params.edit("_meta", |meta| _ = meta.remove(meta::SUBSCRIPTION_ID));
                if method == "notifications/tools/list_changed" {
                    self.tools_version.store(next_tools_version(), Relaxed);
                }
                return drop(self.changes.send(Change::Notified(notification)));
            }
            _ => self.addressee(origin, false).map(|(peer, _)| peer),
        };
        if let Some(peer) = peer {
            peer.notify(notification);
        }
    }

    /// The client that a message is for, when that is certain.
    fn addressee(&self, origin: Option<u64>, is_question: bool) -> Option<(Peer, Option<Arc<Solo>>)> {
        let pending = self.pending.lock();
        let route = |call: &Pending| Some((call.peer.clone()?, call.solo.clone()));
        if let Some(route) = origin.and_then(|id| pending.get(&id)).and_then(route) {
            return Some(route);
        }
        let calls = || pending.iter().filter(|(_, call)| call.peer.is_some());
        let latest = calls()
            .max_by_key(|(id, call)| (!call.reply.is_closed(), call.subject.is_some(), **id))
            .map(|(_, call)| call);
        if let Audience::One { standing, .. } = self.audience.get()? {
            let standing = standing.get().map(|peer| (peer.clone(), None));
            return standing.or_else(|| route(latest.filter(|call| call.subject.is_some() || !is_question)?));
        }
        let (peer, solo) = route(latest?)?;
        let certain = calls().all(|(_, call)| {
            call.peer.as_ref().is_some_and(|other| Arc::ptr_eq(&other.client, &peer.client))
        });
        if is_question {
            self.turns.heard_question(calls().filter_map(|(_, call)| call.subject.as_ref()));
        }
        let may_be_anothers =
            if is_question { self.callers.another_has_abandoned(&peer) } else { self.callers.are_several() };
        (certain && !may_be_anothers).then_some((peer, solo))
    }

    fn question(self: &Arc<Self>, id: Raw, method: Text, params: Object, origin: Option<u64>) {
        let (is_roots, is_shared) =
            (method == "roots/list", matches!(self.audience.get(), Some(Audience::Many)));
        let unasked = match &*method {
            "ping" => Some(Ok(Object::new())),
            _ if is_roots && is_shared => Some(Err(RpcError::no_such_method(&method))),
            _ => None,
        };
        let addressee = if unasked.is_some() { None } else { self.addressee(origin, true) };
        if addressee.is_none() && is_roots && !is_shared {
            return *self.deferred.lock() = Some((id, params));
        }
        let mut questions = self.questions.lock();
        let addressee = addressee.filter(|_| questions.len() < MAX_QUESTIONS);
        let (router, key) = (Arc::clone(self), id.clone());
        let task = tokio::spawn(async move {
            let reply = match addressee {
                Some((peer, Some(solo))) => solo.while_asking(peer.ask(method, params)).await,
                Some((peer, None)) => peer.ask(method, params).await,
                None => unasked.unwrap_or_else(|| {
                    Err(RpcError::internal("the gateway cannot tell which of its clients to ask"))
                }),
            };
            router.questions.lock().remove(&id);
            router.respond(id, reply).await;
        });
        questions.insert(key, task.abort_handle());
    }

    /// Puts a deferred request for roots to the client, ahead of the call that may depend on them.
    pub fn deferred_question<'a>(&'a self, peer: &'a Peer) -> Option<impl Future<Output = ()> + use<'a>> {
        let (id, params) = self.deferred.lock().take()?;
        Some(async move { self.respond(id, peer.ask(Text::from_static("roots/list"), params).await).await })
    }

    async fn respond(&self, id: Raw, reply: Reply) {
        if let Some(connection) = self.connection.upgrade() {
            let _ = connection.send(&Message::Response { id, reply }).await;
        }
    }
}
