//! The gateway on HTTP: MCP at `/mcp`, and the API at `/v1`.

mod api;

mod guard;
mod mcp;
mod respond;
mod rest;
mod sessions;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use stipule_mcp::{Audience, RpcError, code};
use tokio::net::{TcpListener, TcpSocket};

pub use self::api::openapi;
use self::respond::Response;
use self::sessions::Sessions;
use crate::gateway::{Gateway, StartError};

const BACKLOG: u32 = 4096;

/// Why the gateway cannot listen on an address.
#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    /// Anyone who could reach it could call every tool.
    #[error(
        "{0} is not a loopback address, and the gateway has no authentication to protect it; listen on 127.0.0.1 or [::1]"
    )]
    NotLoopback(SocketAddr),
    /// The system refused.
    #[error("cannot listen on {0}: {1}")]
    Io(SocketAddr, io::Error),
}

/// Binds a loopback address.
pub fn listen(address: SocketAddr) -> Result<TcpListener, ListenError> {
    if !address.ip().is_loopback() {
        return Err(ListenError::NotLoopback(address));
    }
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this would let another program take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().map_err(|error| ListenError::Io(address, error))
}

struct Server {
    gateway: Arc<Gateway>,
    sessions: Sessions,
    runs: api::Runs,
}

/// Serves until `stop` is ready, then [stops](Gateway::stop) the gateway.
pub async fn serve(
    gateway: &Arc<Gateway>,
    listener: TcpListener,
    stop: impl Future<Output = ()>,
) -> Result<(), StartError> {
    gateway.introduce(Audience::Many);
    let server = Arc::new(Server {
        gateway: Arc::clone(gateway),
        sessions: Sessions::default(),
        runs: api::Runs::default(),
    });
    let accepting = async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let (server, _) = (Arc::clone(&server), stream.set_nodelay(true));
                    tokio::spawn(async move {
                        let service = service_fn(|request| async {
                            Ok::<_, Infallible>(server.respond(request).await)
                        });
                        let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    // A server that is down may come up later. A contract that is wrong will not come right.
    let cannot_start = async {
        match gateway.ready().await {
            Err(error @ StartError::Contract(_)) => error,
            _ => std::future::pending().await,
        }
    };
    let outcome = tokio::select! {
        never = accepting => never,
        error = cannot_start => Err(error),
        () = stop => Ok(()),
    };
    gateway.stop().await;
    outcome
}

impl Server {
    async fn respond(&self, request: http::Request<Incoming>) -> Response {
        if let Err(reason) = guard::check(request.headers()) {
            return respond::error(StatusCode::FORBIDDEN, RpcError::new(code::INVALID_REQUEST, reason));
        }
        match request.uri().path() {
            "/mcp" | "/mcp/" => self.mcp(request).await,
            path if path.starts_with("/v1/") => {
                Box::pin(self.api(request)).await.unwrap_or_else(rest::Fault::into_response)
            }
            "/openapi.json" => rest::json(StatusCode::OK, &openapi()),
            "/healthz" => {
                let _ = self.gateway.await_tools().await;
                respond::text(StatusCode::OK, "ok\n")
            }
            _ => respond::text(StatusCode::NOT_FOUND, "Not found. MCP is served at /mcp.\n"),
        }
    }
}
