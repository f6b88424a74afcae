//! The client behind a request, and the way back to it.

use std::sync::Arc;

use parking_lot::Mutex;
use stipule_json::{Object, Raw, Text};
use tokio::sync::{mpsc, oneshot};

use crate::{Era, Notification, Reply, Revision, RpcError, meta};

/// Notifications that may wait for one slow reader. Past that they are dropped, so that it stalls nobody else.
const BACKLOG: usize = 4096;

/// The severity of a log message, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are syslog's")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

/// What a client said about itself. Two requests come from one client if they share the `Arc`.
#[derive(Debug)]
pub struct Client {
    /// The revision that it speaks.
    pub revision: Revision,
    /// What it can be asked, less the tasks extension.
    pub capabilities: Object,
    /// Its name and version.
    pub info: Option<Raw>,
    /// The mildest log messages that it wants.
    pub log_level: Mutex<Option<LogLevel>>,
}

impl Client {
    /// A client that has not chosen a log level.
    pub fn new(revision: Revision, mut capabilities: Object, info: Option<Raw>) -> Self {
        meta::strip_tasks(&mut capabilities);
        Self { revision, capabilities, info, log_level: Mutex::new(None) }
    }

    /// Whether it declared the capability that a server's request needs.
    pub fn can_answer(&self, method: &str) -> bool {
        capability_for(method).is_some_and(|capability| self.capabilities.get(capability).is_some())
    }

    /// Whether it can show its user a form.
    pub fn can_show_forms(&self) -> bool {
        self.capabilities
            .object("elicitation")
            .is_some_and(|modes| modes.is_empty() || modes.get("form").is_some())
    }

    pub(crate) fn can_be_asked(&self) -> bool {
        ["elicitation", "sampling", "roots"]
            .into_iter()
            .any(|capability| self.capabilities.get(capability).is_some())
    }

    fn wants(&self, log: &Object) -> bool {
        match (*self.log_level.lock(), log.get("level").and_then(Raw::decode::<LogLevel>)) {
            (Some(wanted), level) => level.is_none_or(|level| level >= wanted),
            (None, _) => self.revision.era() == Era::Legacy,
        }
    }
}

fn capability_for(method: &str) -> Option<&'static str> {
    match method {
        "elicitation/create" => Some("elicitation"),
        "sampling/createMessage" => Some("sampling"),
        "roots/list" => Some("roots"),
        _ => None,
    }
}

/// Something for the client, ahead of its request's answer.
#[derive(Debug)]
pub enum Event {
    /// Progress, a log message or a change.
    Notify(Notification),
    /// A request to it.
    Ask(Question),
}

/// A request to the client.
#[derive(Debug)]
pub struct Question {
    /// The method.
    pub method: Text,
    /// The parameters.
    pub params: Object,
    /// Takes the client's answer. It closes if the asker gives up.
    pub answer: oneshot::Sender<Reply>,
}

/// The way back to the client that sent a request.
#[derive(Clone, Debug)]
pub struct Peer {
    /// Who is there.
    pub client: Arc<Client>,
    /// The id of the caller that it acts for. Nothing that may be one caller's is shown to another.
    pub caller: Arc<str>,
    events: mpsc::Sender<Event>,
}

impl Peer {
    /// A peer, and what is sent through it.
    pub fn new(client: Arc<Client>, caller: &str) -> (Self, mpsc::Receiver<Event>) {
        let (events, receiver) = mpsc::channel(BACKLOG);
        (Self { client, caller: caller.into(), events }, receiver)
    }

    /// Passes on a notification, unless it is a log message that the client did not ask for.
    pub fn notify(&self, notification: Notification) {
        if notification.method != "notifications/message" || self.client.wants(&notification.params) {
            let _ = self.events.try_send(Event::Notify(notification));
        }
    }

    /// Asks the client, and waits for as long as it takes.
    pub async fn ask(&self, method: Text, params: Object) -> Reply {
        // A legacy client can turn down an unknown method by itself. A modern one cannot be sent one.
        let unknown = capability_for(&method).is_none() && self.client.revision.era() == Era::Legacy;
        if !unknown && !self.client.can_answer(&method) {
            return Err(RpcError::no_such_method(&method));
        }
        let (answer, answered) = oneshot::channel();
        let _ = self.events.send(Event::Ask(Question { method, params, answer })).await;
        answered.await.unwrap_or_else(|_| Err(RpcError::internal("the client left without answering")))
    }

    /// Whether the client has stopped waiting for the answer.
    pub fn is_gone(&self) -> bool {
        self.events.is_closed()
    }

    /// Waits until the client stops waiting for the answer.
    pub async fn gone(&self) {
        self.events.closed().await;
    }
}
