//! The gateway in force. A changed contract is a new gateway, which keeps the servers that have not changed.
//!
//! Each request holds the gateway that it began with, and settles under that. The old gateway ends
//! with its last request, and so does any server that the new one does not use.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use stipule::{Entry, Event};
use stipule_json::Object;
use stipule_mcp::Notification;
use tokio::time::timeout;

use crate::gateway::{Gateway, Settings, StartError};
use crate::tools::TOOLS_CHANGED;

/// How long a changed contract's servers get to start, while the old contract serves.
const PATIENCE: Duration = Duration::from_secs(60);

/// The gateway that new requests go to.
pub struct Live(ArcSwap<Gateway>);

/// A gateway that is ready to take over. If it is dropped instead, nothing has changed.
pub struct Successor(Option<Arc<Gateway>>);

impl Drop for Successor {
    fn drop(&mut self) {
        self.0.take().inspect(|gateway| gateway.retired.cancel());
    }
}

impl Live {
    /// Puts `gateway` in force.
    pub fn new(gateway: Arc<Gateway>) -> Arc<Self> {
        Arc::new(Self(ArcSwap::new(gateway)))
    }

    /// The gateway in force.
    pub fn current(&self) -> Arc<Gateway> {
        self.0.load_full()
    }

    /// Starts the servers that are new in `settings`, and checks its contract against all of them.
    pub async fn prepare(&self, settings: Settings) -> Result<Successor, StartError> {
        let earlier = self.current();
        earlier.introduced().await;
        let gateway = Gateway::start_after(settings, Some(&earlier));
        let successor = Successor(Some(Arc::clone(&gateway)));
        let ready = async {
            // One that is only slow is waited for here, since the old contract serves meanwhile.
            for (server, upstream) in gateway.upstreams().filter(|(server, _)| !earlier.has(server)) {
                upstream.info().await.map_err(|reason| StartError::NewServer(server.name.clone(), reason))?;
            }
            gateway.tools.started.wait().await;
            gateway.catch_up().await;
            Ok(gateway.redefine()?)
        };
        timeout(PATIENCE, ready).await.unwrap_or(Err(StartError::Slow(PATIENCE))).map(|()| successor)
    }

    /// Sends new requests to `successor`, and tells the clients.
    pub fn hand_over(&self, mut successor: Successor) {
        let Some(gateway) = successor.0.take() else { return };
        self.0.swap(Arc::clone(&gateway)).retired.cancel();
        let _ = gateway.lasting.changes.send(Notification::new(TOOLS_CHANGED, Object::new()).into());
        self.note_reload(None);
    }

    /// Tells the owner, by the journal and the metrics, that a changed contract was applied or why it was not.
    pub fn note_reload(&self, failure: Option<String>) {
        let gateway = self.current();
        gateway.lasting.telemetry.reloaded(failure.is_none());
        let event = if failure.is_none() { Event::Reloaded } else { Event::ReloadFailed };
        gateway.gate.note(vec![Entry { event, detail: failure, ..Entry::default() }]);
    }
}
