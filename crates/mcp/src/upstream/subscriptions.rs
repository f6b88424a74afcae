//! Hears of changes: over `subscriptions/listen`, or a legacy server's own ways.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use stipule_json::{Object, Raw};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::{Change, Upstream};
use crate::{Client, Era, Peer, Request, Revision, RpcError};

const RELISTEN_DELAY: Duration = Duration::from_secs(1);

/// Runs for as long as the server has changes to its lists to tell.
pub(super) async fn hear_changes(connection: &Arc<Connection>) {
    let info = connection.info();
    if info.revision.era() == Era::Legacy {
        if let Some(endpoint) = connection.endpoint() {
            endpoint.listen(info.revision, || _ = connection.router.changes.send(Change::Connected)).await;
        }
        return;
    }
    let mut filter = Object::new();
    for (capability, key) in [
        ("tools", "toolsListChanged"),
        ("prompts", "promptsListChanged"),
        ("resources", "resourcesListChanged"),
    ] {
        if info.flag(capability, "listChanged") {
            filter.set(key, Raw::TRUE);
        }
    }
    if !filter.is_empty() {
        listen(Arc::clone(connection), filter, None).await;
    }
}

/// Holds a modern subscription open. The router passes on what it brings.
async fn listen(connection: Arc<Connection>, filter: Object, acknowledged: Option<Peer>) {
    let request = Request::new("subscriptions/listen", Object::new().with("notifications", filter));
    while !connection.is_closed()
        && !matches!(connection.request(&request, acknowledged.as_ref()).await, Ok(Err(_)))
    {
        sleep(RELISTEN_DELAY).await;
        let _ = connection.router.changes.send(Change::Connected);
    }
}

/// The resources that clients are watching. The server hears of each just once.
#[derive(Default)]
pub(super) struct Watches(Mutex<HashMap<String, Watched>>);

struct Watched {
    watchers: usize,
    listener: Option<AbortOnDropHandle<()>>,
}

/// While this lives, updates to one resource arrive among the server's changes.
pub struct Watch {
    upstream: Arc<Upstream>,
    uri: String,
}

impl Upstream {
    /// Whether a client has subscribed to one of its resources, or is doing so.
    pub fn is_watched(&self) -> bool {
        !self.watches.0.try_lock().is_ok_and(|watches| watches.is_empty())
    }

    /// Subscribes to a resource, now and after each restart.
    pub async fn watch(self: &Arc<Self>, uri: &str) -> Result<Watch, RpcError> {
        let mut watches = self.watches.0.lock().await;
        if let Some(watched) = watches.get_mut(uri) {
            watched.watchers += 1;
        } else {
            let connection = self.connection().await.map_err(RpcError::internal)?;
            watches.insert(
                uri.to_owned(),
                Watched { watchers: 1, listener: subscribe(&connection, uri).await? },
            );
        }
        Ok(Watch { upstream: Arc::clone(self), uri: uri.to_owned() })
    }
}

impl Watches {
    pub async fn restore(&self, connection: &Arc<Connection>) {
        for (uri, watched) in self.0.lock().await.iter_mut() {
            watched.listener = subscribe(connection, uri).await.ok().flatten();
        }
    }
}

async fn subscribe(
    connection: &Arc<Connection>,
    uri: &str,
) -> Result<Option<AbortOnDropHandle<()>>, RpcError> {
    if connection.era() == Era::Legacy {
        let request = Request::new("resources/subscribe", Object::new().with("uri", uri));
        return connection.request(&request, None).await.map_err(RpcError::internal)?.map(|_| None);
    }
    let (peer, mut acknowledgement) =
        Peer::new(Arc::new(Client::new(Revision::MODERN, Object::new(), None)), "");
    let filter = Object::new().with("resourceSubscriptions", Raw::of(&[uri]));
    let listener = AbortOnDropHandle::new(tokio::spawn(listen(Arc::clone(connection), filter, Some(peer))));
    match timeout(5 * RELISTEN_DELAY, acknowledgement.recv()).await {
        Ok(Some(_)) => Ok(Some(listener)),
        _ => Err(RpcError::internal("the server did not accept the subscription")),
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let (upstream, uri) = (Arc::clone(&self.upstream), std::mem::take(&mut self.uri));
        crate::spawn_from_drop(async move {
            let mut watches = upstream.watches.0.lock().await;
            let Some(watched) = watches.get_mut(&uri) else { return };
            watched.watchers -= 1;
            if watched.watchers > 0 {
                return;
            }
            watches.remove(&uri);
            if let Some(connection) =
                upstream.connection_now().filter(|connection| connection.era() == Era::Legacy)
            {
                let request = Request::new("resources/unsubscribe", Object::new().with("uri", &*uri));
                let _ = timeout(5 * RELISTEN_DELAY, connection.request(&request, None)).await;
            }
        });
    }
}
