//! What monitors ask. Only `/metrics` needs a token, so the others name no server.

use http::StatusCode;

use super::Door;
use super::respond::{self, Response};
use super::rest::{Fault, Reply};
use crate::Gateway;

const TEXT: &str = "text/plain; charset=utf-8";

pub(super) async fn alive(gateway: &Gateway) -> Response {
    let _ = gateway.await_tools().await;
    respond::whole(StatusCode::OK, TEXT, "ok\n".into())
}

/// One server that is down leaves it ready, since the others are still served.
pub(super) async fn ready(gateway: &Gateway, door: &Door) -> Response {
    let mut upstreams = gateway.upstreams().peekable();
    let has_server =
        upstreams.peek().is_none() || upstreams.any(|(_, upstream)| upstream.info_now().is_some());
    drop(upstreams);
    let conditions = [
        (gateway.tools.started.initialized(), "it is starting\n"),
        (has_server, "no server is up\n"),
        (gateway.gate.store().check_writable().await.is_ok(), "the state cannot be used\n"),
        (door.is_ready().await, "the issuer's keys cannot be fetched\n"),
    ];
    match conditions.into_iter().filter(|(holds, _)| !holds).map(|(_, lack)| lack).collect::<String>() {
        lacks if lacks.is_empty() => respond::whole(StatusCode::OK, TEXT, "ok\n".into()),
        lacks => respond::whole(StatusCode::SERVICE_UNAVAILABLE, TEXT, lacks.into()),
    }
}

pub(super) async fn metrics(gateway: &Gateway) -> Reply {
    let metrics = gateway.lasting.telemetry.metrics.get_or_init(Default::default);
    let shown = metrics
        .render(gateway)
        .await
        .map_err(|error| Fault::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(respond::whole(
        StatusCode::OK,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
        shown.into(),
    ))
}
