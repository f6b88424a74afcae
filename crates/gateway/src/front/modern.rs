//! A client of revision 2026-07-28, which describes itself in every request.

use std::sync::Arc;

use futures_util::FutureExt;
use stipule_json::{Object, Raw};
use stipule_mcp::{Client, Era, Peer, Reply, Request, Revision, RpcError, code, meta};

use super::exchange::{Asking, Exchange, Flight};
use super::parking::{ResumeKey, Resumed};
use crate::gateway::Gateway;
use crate::origin::Origin;

const CACHEABLE: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];
const LEGACY_ONLY: [&str; 5] =
    ["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

/// Whether a request claims the modern era, or a revision that is not known at all.
pub(crate) fn is_modern(request: &Request) -> bool {
    match request.meta.str(meta::PROTOCOL_VERSION) {
        Some(date) => Revision::parse(&date).is_none_or(|revision| revision.era() == Era::Modern),
        None => request.method == "server/discover" || request.meta.get(meta::CLIENT_CAPABILITIES).is_some(),
    }
}

/// The client of a modern request, if it says what it must.
pub(crate) fn describe_client(request: &Request) -> Result<Client, RpcError> {
    let missing = |key| RpcError::invalid_params(format_args!("`_meta` needs \"{key}\""));
    let date = request.meta.str(meta::PROTOCOL_VERSION).ok_or_else(|| missing(meta::PROTOCOL_VERSION))?;
    if date != Revision::MODERN.date() {
        let data = Object::new().with("supported", supported_versions()).with("requested", &*date);
        return Err(RpcError::new(code::UNSUPPORTED_VERSION, "Unsupported protocol version").with_data(data));
    }
    let capabilities =
        request.meta.object(meta::CLIENT_CAPABILITIES).ok_or_else(|| missing(meta::CLIENT_CAPABILITIES))?;
    let mut client =
        Client::new(Revision::MODERN, capabilities, request.meta.get(meta::CLIENT_INFO).cloned());
    let level = request
        .meta
        .get(meta::LOG_LEVEL)
        .map(|level| level.decode().ok_or_else(|| RpcError::invalid_params("unknown log level")));
    *client.log_level.get_mut() = level.transpose()?;
    Ok(client)
}

fn supported_versions() -> Raw {
    Raw::of(&Revision::ALL.map(Revision::date))
}

impl Gateway {
    pub(crate) fn modern_exchange(
        self: &Arc<Self>,
        id: Raw,
        mut request: Request,
        client: Arc<Client>,
        origin: Origin,
    ) -> Exchange {
        let (resume_key, progress_token) =
            (ResumeKey::of(&request, self.caller(&origin)), request.meta.get(meta::PROGRESS_TOKEN).cloned());
        let flight = match self.lasting.parking.resume(&resume_key, &request) {
            Some(Resumed::Flying(flight)) => flight,
            Some(Resumed::Held(reply)) => return Exchange::answered(id, reply),
            None => {
                let ((peer, events), gateway, id) =
                    (Peer::new(client, &self.caller(&origin).id), Arc::clone(self), id.clone());
                let work = async move {
                    let reply = match &*request.method {
                        "server/discover" => Box::pin(gateway.discover()).await,
                        "subscriptions/listen" => Box::pin(gateway.listen(&id, &request, &peer)).await,
                        method if LEGACY_ONLY.contains(&method) => Err(RpcError::no_such_method(method)),
                        _ => gateway.answer(&mut request, &origin, &peer).await,
                    };
                    Some(modernize(&request.method, reply))
                };
                Flight::new(work.boxed(), events)
            }
        };
        Exchange::new(id, flight, Asking::Modern(self.lasting.parking.clone(), resume_key), progress_token)
    }

    async fn discover(&self) -> Reply {
        let greeting = self.greeting().await?;
        let mut result = greeting
            .rest
            .with("supportedVersions", supported_versions())
            .with("capabilities", greeting.capabilities);
        result.edit("_meta", |meta| meta.set(meta::SERVER_INFO, greeting.identity.unwrap_or(meta::STIPULE)));
        Ok(result)
    }
}

/// Adds what a legacy server's reply lacks. A modern server's is left as it is.
fn modernize(method: &str, reply: Reply) -> Reply {
    let mut result = reply.map_err(|error| match error.code() {
        code::LEGACY_RESOURCE_NOT_FOUND => RpcError(error.0.with("code", Raw::of(&code::INVALID_PARAMS))),
        code::LEGACY_URL_ELICITATION => RpcError(error.0.with("code", Raw::of(&code::INTERNAL_ERROR))),
        _ => error,
    })?;
    result.set_default("resultType", Raw::literal(r#""complete""#));
    if CACHEABLE.contains(&method) && result.str("resultType").as_deref() == Some("complete") {
        result.set_default("ttlMs", Raw::literal("0"));
        result.set_default("cacheScope", Raw::literal(r#""private""#));
    }
    Ok(result)
}
