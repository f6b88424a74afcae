//! A client of a revision with a handshake, to which a server may send requests of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use parking_lot::Mutex;
use stipule_json::{Object, Raw};
use stipule_mcp::{Client, Message, Notification, Peer, Question, Reply, Request, Revision, RpcError, meta};
use tokio::sync::oneshot;

use super::cancellations::Cancellations;
use super::downgrade::downgrade;
use super::exchange::{Asking, Exchange, Flight};
use crate::changes::Interests;
use crate::gateway::Gateway;
use crate::origin::Origin;

/// How many times one request may come back with `input_required`.
const MAX_ROUNDS: usize = 100;
/// The pause before a server that asked for nothing is tried again.
const EMPTY_ROUND: Duration = Duration::from_millis(200);
/// goose tells which of its parallel calls a form belongs to by this key of `_meta`.
const CALL_TAG: &str = "agent-tool-call-request-id";

pub(crate) struct Session {
    pub client: Arc<Client>,
    pub requests: Cancellations,
    interests: Interests,
    next_question: AtomicU64,
    questions: Mutex<HashMap<u64, oneshot::Sender<Reply>>>,
}

impl Session {
    /// The session that `initialize` opens with these parameters.
    pub fn initialize(params: &Object) -> Arc<Self> {
        let wanted = params.str("protocolVersion").and_then(|date| Revision::parse(&date));
        // Copies, so that the session does not keep its request's whole buffer.
        let copy = |name| params.get(name).map(|value| Raw::stored(value.to_string()));
        let capabilities =
            copy("capabilities").and_then(|capabilities| capabilities.as_object()).unwrap_or_default();
        Self::new(Client::new(
            wanted.unwrap_or(Revision::MODERN).min(Revision::NEWEST_LEGACY),
            capabilities,
            copy("clientInfo"),
        ))
    }

    /// Stands in for a client that skipped the handshake.
    pub fn anonymous(revision: Revision) -> Arc<Self> {
        Self::new(Client::new(revision, Object::new(), None))
    }

    fn new(client: Client) -> Arc<Self> {
        Arc::new(Self {
            client: Arc::new(client),
            requests: Cancellations::default(),
            interests: Interests::all_lists(),
            next_question: AtomicU64::new(1),
            questions: Mutex::default(),
        })
    }

    pub fn exchange(
        self: &Arc<Self>,
        gateway: &Arc<Gateway>,
        id: Raw,
        mut request: Request,
        origin: Origin,
    ) -> Exchange {
        let (peer, events) = Peer::new(Arc::clone(&self.client), &gateway.caller(&origin).id);
        let progress_token = request.meta.get(meta::PROGRESS_TOKEN).cloned();
        let (session, gateway) = (Arc::clone(self), Arc::clone(gateway));
        let work = async move {
            match &*request.method {
                "initialize" => Box::pin(session.greet(&gateway)).await,
                "ping" => Ok(Object::new()),
                "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" => {
                    Box::pin(session.configure(&gateway, &request, &peer.caller)).await
                }
                "subscriptions/listen" => Err(RpcError::no_such_method(&request.method)),
                _ => session.converse(&gateway, &mut request, &origin, &peer).await,
            }
        };
        let flight = Flight::new(self.requests.register(&id, work).boxed(), events);
        Exchange::new(id, flight, Asking::Legacy(Arc::clone(self)), progress_token)
    }

    /// What the client hears outside any request, and the peer that sends it that way.
    pub fn standing(self: &Arc<Self>, gateway: &Gateway, caller: &str) -> (Exchange, Peer) {
        let (peer, events) = Peer::new(Arc::clone(&self.client), caller);
        let (session, changes, relayed) =
            (Arc::clone(self), gateway.lasting.changes.subscribe(), peer.clone());
        let work = self
            .requests
            .register(&Raw::NULL, async move { session.interests.relay(changes, &relayed, None).await });
        (
            Exchange::new(
                Raw::NULL,
                Flight::new(work.map(|_| None).boxed(), events),
                Asking::Legacy(Arc::clone(self)),
                None,
            ),
            peer,
        )
    }

    /// Takes a notification from the client. Only the one client of a gateway may speak to its servers that way.
    pub fn notified(&self, gateway: &Arc<Gateway>, notification: Notification, is_only_client: bool) {
        match &*notification.method {
            "notifications/cancelled" => self.requests.cancel(&notification),
            "notifications/initialized" => {}
            // Without an id, a request looks like a notification, and a lenient server would run it.
            method if method.starts_with("notifications/") && !is_only_client => {}
            method if method.starts_with("notifications/") => {
                let gateway = Arc::clone(gateway);
                tokio::spawn(async move { gateway.tell_servers(notification).await });
            }
            method => tracing::warn!("dropped a `{:.100}` that has no id", method.escape_debug()),
        }
    }

    pub fn answered(&self, id: &Raw, reply: Reply) {
        if let Some(answer) = id.decode().and_then(|id| self.questions.lock().remove(&id)) {
            let _ = answer.send(reply);
        }
    }

    async fn greet(&self, gateway: &Gateway) -> Reply {
        let greeting = gateway.greeting().await?;
        let result = Object::new()
            .with("protocolVersion", self.client.revision.date())
            .with("capabilities", greeting.capabilities);
        let mut result = result.with("serverInfo", greeting.identity.unwrap_or(meta::STIPULE));
        greeting.rest.iter().for_each(|(name, value)| result.insert(name.into(), value.clone()));
        Ok(result)
    }

    /// The requests that set up what a modern client states each time.
    async fn configure(&self, gateway: &Gateway, request: &Request, caller: &str) -> Reply {
        if request.method == "logging/setLevel" {
            let level = request
                .params
                .get("level")
                .and_then(Raw::decode)
                .ok_or_else(|| RpcError::invalid_params("unknown log level"))?;
            *self.client.log_level.lock() = Some(level);
            gateway.log_at(level).await;
            return Ok(Object::new());
        }
        let uri =
            request.params.str("uri").ok_or_else(|| RpcError::invalid_params("`uri` must be a string"))?;
        if request.method == "resources/subscribe" {
            let watch = gateway.watch(&uri, caller).await?;
            self.interests.resources.lock().insert(uri.into_owned(), watch);
        } else {
            self.interests.resources.lock().remove(&*uri);
        }
        Ok(Object::new())
    }

    /// Answers a request, putting each `input_required` to the client and trying again with what it says.
    async fn converse(
        &self,
        gateway: &Arc<Gateway>,
        request: &mut Request,
        origin: &Origin,
        peer: &Peer,
    ) -> Reply {
        // Answering rewrites the parameters for the server.
        let mut params = request.params.clone();
        for _ in 0..MAX_ROUNDS {
            let result = gateway.answer(request, origin, peer).await?;
            if !stipule_mcp::needs_input(&result) {
                return Ok(downgrade(&request.method, result, self.client.revision));
            }
            Box::pin(gather_input(&result, &mut params, request.meta.get(CALL_TAG), peer)).await?;
            request.params = params.clone();
        }
        Err(RpcError::internal(format_args!("the server still wanted input after {MAX_ROUNDS} rounds")))
    }

    pub(super) fn open_question(&self, Question { method, params, answer }: Question) -> (u64, Message) {
        let id = self.next_question.fetch_add(1, Relaxed);
        self.questions.lock().insert(id, answer);
        (id, Message::Request { id: Raw::of(&id), method, params })
    }

    pub(super) fn poll_withdrawn(&self, asked: &mut Vec<u64>, context: &mut Context<'_>) -> Poll<u64> {
        if asked.is_empty() {
            return Poll::Pending;
        }
        let mut questions = self.questions.lock();
        asked.retain(|id| questions.contains_key(id));
        let withdrawn = asked
            .iter()
            .find(|id| questions.get_mut(id).is_some_and(|answer| answer.poll_closed(context).is_ready()));
        withdrawn.inspect(|id| _ = questions.remove(id)).map_or(Poll::Pending, |id| Poll::Ready(*id))
    }

    pub(super) fn close_questions(&self, asked: &[u64]) {
        asked.iter().for_each(|id| _ = self.questions.lock().remove(id));
    }
}

/// Asks the client what `result` wants, and makes `params` the continuation.
async fn gather_input(
    result: &Object,
    params: &mut Object,
    tag: Option<&Raw>,
    peer: &Peer,
) -> Result<(), RpcError> {
    let mut responses = Object::new();
    for (key, question) in result.object("inputRequests").unwrap_or_default().iter() {
        let question = question.as_object().unwrap_or_default();
        let method = question.get("method").cloned().and_then(Raw::into_string).unwrap_or_default();
        let mut asked = question.object("params").unwrap_or_default();
        tag.inspect(|tag| asked.edit("_meta", |meta| meta.set(CALL_TAG, (*tag).clone())));
        if asked.str("mode").as_deref() == Some("url") {
            asked.set_default("elicitationId", Raw::of(&format!("{:032x}", rand::random::<u128>())));
        }
        let response = match peer.ask(method.clone(), asked).await {
            Ok(response) => response,
            Err(_)
                if method == "elicitation/create" && peer.client.can_answer(&method) && !peer.is_gone() =>
            {
                Object::new().with("action", "cancel")
            }
            Err(error) => {
                return Err(RpcError::internal(format_args!(
                    "the server needs `{method}` from the client, which failed: {error}"
                )));
            }
        };
        responses.insert(key.into(), response.into());
    }
    if responses.is_empty() {
        tokio::time::sleep(EMPTY_ROUND).await;
    }
    params.edit("inputResponses", |all| *all = responses);
    params.remove("requestState");
    result.get("requestState").inspect(|state| params.set("requestState", (*state).clone()));
    Ok(())
}
