//! Tells each client of the changes that it has asked to hear of.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use stipule_json::{Object, Raw};
use stipule_mcp::{Notification, Peer, Reply, Request, RpcError, Watch, meta};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::gateway::Gateway;
use crate::tools::TOOLS_CHANGED;

/// Each list's capability, its key in a filter, and its notification.
const LISTS: [(&str, &str, &str); 3] = [
    ("tools", "toolsListChanged", TOOLS_CHANGED),
    ("prompts", "promptsListChanged", "notifications/prompts/list_changed"),
    ("resources", "resourcesListChanged", "notifications/resources/list_changed"),
];

/// A change, on its way to the clients.
#[derive(Clone)]
pub(crate) struct Announcement {
    pub notification: Notification,
    /// The caller whose own connection to a server reported it.
    pub only_for: Option<Arc<str>>,
}

impl From<Notification> for Announcement {
    fn from(notification: Notification) -> Self {
        Self { notification, only_for: None }
    }
}

/// What one client wants to hear of.
#[derive(Default)]
pub(crate) struct Interests {
    lists: Vec<&'static str>,
    pub resources: Mutex<HashMap<String, Watch>>,
}

impl Interests {
    /// A legacy client hears of every list, without asking.
    pub fn all_lists() -> Self {
        Self { lists: LISTS.map(|(.., method)| method).into(), ..Self::default() }
    }

    fn include(&self, notification: &Notification) -> bool {
        match notification
            .params
            .str("uri")
            .filter(|_| notification.method == "notifications/resources/updated")
        {
            // An update may name a part of the resource that is watched.
            Some(uri) => self.resources.lock().keys().any(|watched| {
                uri.strip_prefix(watched).is_some_and(|rest| {
                    rest.is_empty() || watched.ends_with('/') || rest.starts_with(['/', '#', '?'])
                })
            }),
            None => self.lists.contains(&&*notification.method),
        }
    }

    /// Passes changes to `peer` for ever, each marked with `subscription` if there is one.
    pub async fn relay(
        &self,
        mut changes: Receiver<Announcement>,
        peer: &Peer,
        subscription: Option<&Raw>,
    ) -> Reply {
        loop {
            let notifications = match changes.recv().await {
                Ok(Announcement { only_for: Some(caller), .. }) if caller != peer.caller => continue,
                Ok(announcement) => vec![announcement.notification],
                Err(RecvError::Lagged(_)) => {
                    self.lists.iter().map(|method| Notification::new(method, Object::new())).collect()
                }
                Err(RecvError::Closed) => return Err(RpcError::internal("the gateway has stopped")),
            };
            for notification in notifications.into_iter().filter(|notification| self.include(notification)) {
                peer.notify(marked(notification, subscription));
            }
        }
    }
}

fn marked(mut notification: Notification, subscription: Option<&Raw>) -> Notification {
    if let Some(id) = subscription {
        notification.params.edit("_meta", |meta| meta.set(meta::SUBSCRIPTION_ID, id.clone()));
    }
    notification
}

impl Gateway {
    /// `subscriptions/listen`, which ends only when the client ends it.
    pub(crate) async fn listen(self: Arc<Self>, id: &Raw, request: &Request, peer: &Peer) -> Reply {
        let wanted = request
            .params
            .object("notifications")
            .ok_or_else(|| RpcError::invalid_params("`notifications` must be an object"))?;
        let (greeting, changes) = (self.greeting().await?, self.lasting.changes.subscribe());
        let (mut interests, mut granted) = (Interests::default(), Object::new());
        for (_, key, method) in LISTS
            .into_iter()
            .filter(|(capability, key, _)| wanted.is_true(key) && greeting.offers(capability))
        {
            interests.lists.push(method);
            granted.set(key, Raw::TRUE);
        }
        let mut uris: Vec<String> =
            wanted.get("resourceSubscriptions").and_then(Raw::decode).unwrap_or_default();
        for uri in uris.iter().filter(|_| greeting.flag("resources", "subscribe")) {
            interests
                .resources
                .get_mut()
                .extend(self.watch(uri, &peer.caller).await.map(|watch| (uri.clone(), watch)));
        }
        uris.retain(|uri| interests.resources.get_mut().contains_key(uri));
        if !uris.is_empty() {
            granted.set("resourceSubscriptions", Raw::of(&uris));
        }
        let acknowledged = Notification::new(
            "notifications/subscriptions/acknowledged",
            Object::new().with("notifications", granted),
        );
        peer.notify(marked(acknowledged, Some(id)));
        // It may outlast this contract and its servers.
        drop(self);
        interests.relay(changes, peer, Some(id)).await
    }
}
