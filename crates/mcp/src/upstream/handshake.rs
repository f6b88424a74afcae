//! Finds out which era a server speaks, and greets it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use stipule_json::{Object, Raw};
use tokio::time::timeout;

use super::connection::Connection;
use super::{Audience, Failure};
use crate::{Era, Message, Notification, Request, Revision, code, meta};

/// A legacy server may ignore the probe. After this long it is sent `initialize` as well.
const PROBE_PATIENCE: Duration = Duration::from_millis(1500);

/// What a shared connection says that it can do. Each question is checked against the client that it
/// reaches. Roots are left out: a server keeps them for the session, so one client's would become everyone's.
const SHARED_CAPABILITIES: Raw = Raw::literal(r#"{"elicitation":{"form":{},"url":{}},"sampling":{}}"#);

/// What a server says about itself.
#[derive(Clone, Debug)]
pub struct ServerInfo {
    /// The revision agreed on.
    pub revision: Revision,
    /// Its capabilities, less the tasks extension.
    pub capabilities: Object,
    /// Its name and version.
    pub identity: Option<Raw>,
    /// The rest of its greeting, such as `instructions`.
    pub rest: Object,
}

impl Default for ServerInfo {
    fn default() -> Self {
        Self::new(Revision::MODERN, Object::new())
    }
}

impl ServerInfo {
    fn new(revision: Revision, mut greeting: Object) -> Self {
        let mut capabilities =
            greeting.remove("capabilities").and_then(|raw| raw.as_object()).unwrap_or_default();
        meta::strip_tasks(&mut capabilities);
        let mut identity = greeting.remove("serverInfo");
        greeting.edit("_meta", |meta| identity = meta.remove(meta::SERVER_INFO).or(identity.take()));
        for key in ["protocolVersion", "supportedVersions", "resultType", "ttlMs", "cacheScope"] {
            greeting.remove(key);
        }
        Self { revision, capabilities, identity, rest: greeting }
    }

    /// Whether it declares a capability.
    pub fn offers(&self, capability: &str) -> bool {
        self.capabilities.get(capability).is_some()
    }

    /// Whether a flag of a capability, such as `listChanged`, is set.
    pub fn flag(&self, capability: &str, flag: &str) -> bool {
        self.capabilities.object(capability).is_some_and(|flags| flags.is_true(flag))
    }
}

pub(super) async fn greet(
    connection: &Arc<Connection>,
    era: Option<Era>,
    audience: Audience,
) -> Result<(), String> {
    let audience = connection.router.audience.get_or_init(|| audience);
    let info = match era {
        Some(Era::Legacy) => initialize(connection, audience).await,
        Some(Era::Modern) => discover(connection).await,
        // A server that speaks both eras should see the one that its only client speaks.
        None if audience.client().is_some_and(|client| client.revision.era() == Era::Legacy) => {
            match initialize(connection, audience).await {
                Err(reason) => discover(connection).await.map_err(|_| reason),
                info => info,
            }
        }
        None => probe(connection, audience).await,
    };
    let info = match info {
        Err(_) if connection.is_closed() => return Err(connection.closed().await),
        info => Arc::new(info?),
    };
    if connection.info.get_or_init(|| info).revision.era() == Era::Legacy {
        if matches!(audience, Audience::Many) && connection.endpoint().is_none() {
            connection.router.turns.begin_taking();
        }
        let initialized = Notification::new("notifications/initialized", Object::new());
        connection.send(&Message::Notification(initialized)).await.map_err(|failure| failure.to_string())?;
    }
    Ok(())
}

async fn probe(connection: &Arc<Connection>, audience: &Audience) -> Result<ServerInfo, String> {
    connection.probed.store(true, Relaxed);
    let mut discovery = pin!(discover(connection));
    match timeout(PROBE_PATIENCE, &mut discovery).await {
        Ok(Ok(info)) => Ok(info),
        Ok(Err(_)) => initialize(connection, audience).await,
        // A server that is only slow will answer both, and is then bound by the later one if it takes it.
        Err(_) => match initialize(connection, audience).await {
            Err(reason) => timeout(PROBE_PATIENCE, discovery).await.ok().and_then(Result::ok).ok_or(reason),
            info => info,
        },
    }
}

async fn discover(connection: &Arc<Connection>) -> Result<ServerInfo, String> {
    let greeting =
        ask(connection, Some(Revision::MODERN), Request::new("server/discover", Object::new())).await?;
    let supported: Vec<String> = greeting.get("supportedVersions").and_then(Raw::decode).unwrap_or_default();
    if !supported.iter().any(|date| date == Revision::MODERN.date()) {
        return Err(format!("it does not speak revision {}", Revision::MODERN.date()));
    }
    Ok(ServerInfo::new(Revision::MODERN, greeting))
}

async fn initialize(connection: &Arc<Connection>, audience: &Audience) -> Result<ServerInfo, String> {
    let client = audience.client();
    let wanted =
        client.map_or(Revision::NEWEST_LEGACY, |client| client.revision.min(Revision::NEWEST_LEGACY));
    let params = Object::new()
        .with("protocolVersion", wanted.date())
        .with("capabilities", client.map_or(SHARED_CAPABILITIES, |client| Raw::from(&client.capabilities)))
        .with("clientInfo", client.and_then(|client| client.info.clone()).unwrap_or(meta::STIPULE));
    let greeting = ask(connection, None, Request::new("initialize", params)).await?;
    let date = greeting.str("protocolVersion").unwrap_or_default();
    let revision =
        Revision::parse(&date).ok_or_else(|| format!("it speaks the unknown revision {date:?}"))?;
    Ok(ServerInfo::new(revision.min(Revision::NEWEST_LEGACY), greeting))
}

async fn ask(
    connection: &Arc<Connection>,
    revision: Option<Revision>,
    request: Request,
) -> Result<Object, String> {
    let mut outcome = connection.request_in(revision, &request, None).await;
    // Behind a balancer, the next replica may speak the revision that this one does not.
    let is_other_revision = matches!(&outcome, Ok(Err(error)) if error.code() == code::UNSUPPORTED_VERSION);
    if is_other_revision || matches!(outcome, Err(Failure::Stale)) {
        outcome = connection.request_in(revision, &request, None).await;
    }
    outcome
        .map_err(|failure| failure.to_string())?
        .map_err(|error| format!("it refused `{}`: {error}", request.method))
}
