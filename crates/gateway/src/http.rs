//! The gateway on HTTP: MCP at `/mcp`, the API at `/v1`, the console, and what monitors ask.

mod api;
mod bulk;
mod console;
mod door;
mod health;
mod listener;
mod mcp;
mod operate;
mod respond;
mod rest;
mod revocation;
mod sessions;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::{HeaderMap, HeaderName, Method, StatusCode};
use hyper::body::Incoming;
use stipule::{Caller, Right, States};
use stipule_mcp::{Audience, RpcError};

pub use self::api::openapi;
use self::bulk::BulkLane;
use self::console::Console;
use self::door::Denial;
pub use self::door::{Door, DoorError};
pub use self::listener::{ListenError, Listener};
use self::respond::Response;
use self::rest::Fault;
use self::sessions::Sessions;
use crate::gateway::{Gateway, StartError};
use crate::live::Live;
use crate::origin::{Origin, identifier};
use crate::telemetry::{Metrics, context_of_headers};

const TASK: HeaderName = HeaderName::from_static("stipule-task");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

struct Server {
    live: Arc<Live>,
    listener: Arc<Listener>,
    sessions: Sessions,
    runs: api::Runs,
    console: Console,
    bulk: BulkLane,
}

/// A request that has been let in.
struct Visit {
    gateway: Arc<Gateway>,
    caller: Arc<Caller>,
}

impl Visit {
    fn origin(&self, headers: &HeaderMap) -> Result<Origin, RpcError> {
        let read = |name: HeaderName| {
            let text = headers.get(&name).map(|value| String::from_utf8(value.as_bytes().into()).ok());
            text.map(|text| identifier(text, format_args!("the header {name}"))).transpose()
        };
        Ok(Origin {
            caller: Some(Arc::clone(&self.caller)),
            trace: context_of_headers(headers),
            task: read(TASK)?,
            idempotency_key: read(IDEMPOTENCY_KEY)?,
            mirrors_arguments: false,
        })
    }
}

/// Serves until `stop` is ready, then [stops](Gateway::stop) the gateway.
pub async fn serve(
    live: &Arc<Live>,
    listener: &Arc<Listener>,
    stop: impl Future<Output = ()>,
) -> Result<(), StartError> {
    serve_console(live, listener, None, stop).await
}

/// The same, with a console that also covers every contract in `others`.
pub async fn serve_console(
    live: &Arc<Live>,
    listener: &Arc<Listener>,
    others: Option<States>,
    stop: impl Future<Output = ()>,
) -> Result<(), StartError> {
    let gateway = live.current();
    gateway.lasting.serves_http.store(true, Relaxed);
    gateway.introduce(Audience::Many);
    gateway.lasting.telemetry.metrics.get_or_init(Metrics::default);
    let server = Arc::new(Server {
        live: Arc::clone(live),
        listener: Arc::clone(listener),
        sessions: Sessions::default(),
        runs: api::Runs::default(),
        console: Console::new(others),
        bulk: BulkLane::default(),
    });
    // A server that is down may come up later. A contract that is wrong will not come right.
    let cannot_start = async move {
        let started = gateway.ready().await;
        drop(gateway);
        match started {
            Err(error @ StartError::Contract(_)) => error,
            _ => std::future::pending().await,
        }
    };
    let outcome = tokio::select! {
        never = listener.accept_for(server) => match never {},
        error = cannot_start => Err(error),
        () = stop => Ok(()),
    };
    live.current().stop().await;
    outcome
}

impl Server {
    async fn respond(self: &Arc<Self>, request: http::Request<Incoming>) -> Response {
        if !BulkLane::suits(request.body()) {
            return self.respond_here(request).await;
        }
        let server = Arc::clone(self);
        self.bulk.run(Box::pin(async move { server.respond_here(request).await })).await
    }

    async fn respond_here(&self, request: http::Request<Incoming>) -> Response {
        let (gateway, door) = (self.live.current(), self.listener.door());
        self.route(gateway, &door, request).await.unwrap_or_else(|denial| {
            let response = door.explain(&denial);
            let gateway = self.live.current();
            gateway.lasting.telemetry.metrics.get().inspect(|metrics| metrics.turned_away(response.status()));
            response
        })
    }

    /// No body is read until its sender is known.
    async fn route(
        &self,
        gateway: Arc<Gateway>,
        door: &Door,
        request: http::Request<Incoming>,
    ) -> Result<Response, Denial> {
        door.check_origin(request.headers())?;
        if !matches!(request.uri().path(), "/mcp" | "/mcp/") {
            return Box::pin(self.route_others(gateway, door, request)).await;
        }
        let visit = Visit { caller: door.admit(request.headers(), &[Right::Call]).await?, gateway };
        Ok(self.mcp(&visit, request).await)
    }

    /// Says who may ask for each path, and what answers it.
    async fn route_others(
        &self,
        gateway: Arc<Gateway>,
        door: &Door,
        request: http::Request<Incoming>,
    ) -> Result<Response, Denial> {
        let (uri, headers) = (request.uri().clone(), request.headers());
        let visit = async |rights| {
            Ok::<_, Denial>(Visit {
                caller: door.admit(headers, rights).await?,
                gateway: Arc::clone(&gateway),
            })
        };
        let reply = match *uri.path().split('/').skip(1).collect::<Vec<_>>() {
            ["v1", ref path @ ..]
                if headers.contains_key(IDEMPOTENCY_KEY) && ignores_key(request.method(), path) =>
            {
                Err(Fault::bad(
                    "nothing was done, since this request cannot honour `Idempotency-Key`; a key names one call, \
                     so send it to `calls`, or leave it out",
                ))
            }
            ["v1", "tasks", ref path @ ..] => self.api(&visit(api::rights(path)).await?, path, request).await,
            ["v1", ref path @ ..] => {
                operate::answer(&visit(&[Right::Operate]).await?, &self.console, path, request).await
            }
            ["console", "page", page] => {
                self.console.page(&visit(&[Right::Operate]).await?.gateway, page, uri.query()).await
            }
            ["console", ref file @ ..] => console::file(file),
            ["metrics"] => health::metrics(&visit(&[Right::Metrics]).await?.gateway).await,
            ["healthz"] => Ok(health::alive(&gateway).await),
            ["readyz"] => Ok(health::ready(&gateway, door).await),
            ["openapi.json"] => Ok(rest::json(StatusCode::OK, &openapi())),
            [".well-known", "oauth-protected-resource", ..] => {
                door.metadata().map(|metadata| rest::json(StatusCode::OK, &metadata)).ok_or_else(not_found)
            }
            _ => Err(not_found()),
        };
        Ok(reply.unwrap_or_else(Fault::into_response))
    }
}

/// Whether a request under `/v1` has an effect that an idempotency key would not hold to once. `dispatch` cannot
/// take one: a new key for each response would let a model's repeat of an earlier write through.
fn ignores_key(method: &Method, path: &[&str]) -> bool {
    method == Method::POST && !matches!(path, ["tasks", _, "calls" | "route"])
}

fn not_found() -> Fault {
    Fault::new(
        StatusCode::NOT_FOUND,
        "there is no such page; MCP is served at /mcp, and /openapi.json lists the API",
    )
}
