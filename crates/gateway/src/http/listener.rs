//! The socket, TLS, and the rule on who may be able to reach them.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{Door, Server};

const BACKLOG: u32 = 4096;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
/// Longer than load balancers keep an idle connection, so that they close first.
const IDLE: Duration = Duration::from_secs(620);

/// Why the gateway cannot listen on an address.
#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    /// Anyone who could reach it could call every tool.
    #[error(
        "{0} is not a loopback address, and with no authentication anyone who reached it could call every tool; \
         add `access` to the contract, or listen on 127.0.0.1"
    )]
    NotLoopback(SocketAddr),
    /// Anyone on the way could read the tokens.
    #[error(
        "tokens sent to {0} would cross the network unencrypted; give --tls-cert and --tls-key, or --plain-http if a proxy in front ends TLS"
    )]
    NotEncrypted(SocketAddr),
    /// The system refused.
    #[error("cannot listen on {0}: {1}")]
    Io(SocketAddr, io::Error),
}

/// A bound address, and the door that its requests come through.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    door: ArcSwap<Door>,
    /// Wakes the open streams, whose tokens may have been revoked.
    pub(super) door_replaced: Notify,
}

impl Listener {
    /// Binds `address`. Off loopback it needs authentication, and TLS unless it `may_be_plain`.
    pub fn bind(address: SocketAddr, door: Door, may_be_plain: bool) -> Result<Arc<Self>, ListenError> {
        let is_exposed = !address.ip().is_loopback();
        if is_exposed && !door.is_guarded() {
            return Err(ListenError::NotLoopback(address));
        }
        if is_exposed && door.tls.is_none() && !may_be_plain {
            return Err(ListenError::NotEncrypted(address));
        }
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // On Windows this would let another program take the port.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG)?;
            Ok(Arc::new(Self {
                address: socket.local_addr()?,
                socket,
                door: ArcSwap::from_pointee(door),
                door_replaced: Notify::new(),
            }))
        };
        bind().map_err(|error| ListenError::Io(address, error))
    }

    /// Its scheme, address and port.
    pub fn origin(&self) -> String {
        format!("{}://{}", if self.door().tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Changes the credentials, and the certificate if `door` has one. A gateway that has authentication keeps it until it restarts.
    pub fn replace_door(&self, door: Door) -> Result<(), super::DoorError> {
        self.door.store(Arc::new(door.succeeding(&self.door())?));
        self.door_replaced.notify_waiters();
        Ok(())
    }

    pub(super) fn door(&self) -> Arc<Door> {
        self.door.load_full()
    }

    pub(super) async fn accept_for(&self, server: Arc<Server>) -> Infallible {
        loop {
            let stream = match self.socket.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let (server, _) = (Arc::clone(&server), stream.set_nodelay(true));
            match self.door().tls.clone() {
                None => drop(tokio::spawn(converse(stream, server))),
                Some(tls) => drop(tokio::spawn(async move {
                    if let Ok(Ok(stream)) = timeout(HANDSHAKE_PATIENCE, tls.accept(stream)).await {
                        converse(stream, server).await;
                    }
                })),
            }
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, server: Arc<Server>) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(server.respond(request).await) });
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}
