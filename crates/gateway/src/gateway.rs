use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::future::{join, join_all};
use stipule::{Caller, Diagnostics, Gate, ServerTools, Task, TaskId};
use stipule_json::{Object, Raw};
use stipule_mcp::{
    Audience, Client, Era, Location, LogLevel, Notification, Peer, Reply, Request, Revision, RpcError,
    ServerInfo, Upstream, meta,
};
use tokio::sync::{broadcast, watch};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::changes::Announcement;
use crate::front::Parking;
use crate::isolation::Instances;
use crate::origin::Origin;
use crate::routing::Routes;
use crate::telemetry::Telemetry;
use crate::tools::Tools;

/// How long the other servers are kept waiting for one that is slow to start. It joins when it is ready.
pub(crate) const START_PATIENCE: Duration = Duration::from_secs(8);
/// How long running writes get to finish when the gateway stops.
const DRAIN_PATIENCE: Duration = Duration::from_secs(20);

/// One server behind the gateway.
#[derive(Clone)]
pub struct ServerSpec {
    /// Its name in the contract.
    pub name: String,
    /// Where it is, unless it is only a list of definitions.
    pub location: Option<Location>,
    /// Its era, if that is known.
    pub era: Option<Era>,
    /// Its tools, if it has no location.
    pub definitions: Option<Vec<stipule::Definition>>,
}

/// What a gateway is made of.
pub struct Settings {
    /// Decides the calls. The gateway gives it its tools.
    pub gate: Gate,
    /// The servers.
    pub servers: Vec<ServerSpec>,
    /// Whether the client's own form can approve a call.
    pub approve_in_client: bool,
    /// The task of a call that names none.
    pub unnamed_task: TaskId,
}

/// Why the gateway cannot serve.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StartError {
    /// The contract does not fit its servers.
    #[error(transparent)]
    Contract(#[from] Diagnostics),
    /// Not one server came up.
    #[error("no server could be started:\n{0}")]
    NoServer(String),
    /// A changed contract has a server, by this name, that did not come up.
    #[error("server `{0}` could not be started: {1}")]
    NewServer(String, String),
    /// A changed contract's servers took too long.
    #[error("the servers did not list their tools within {0:?}")]
    Slow(Duration),
}

pub(crate) struct Server {
    pub name: String,
    pub prefix: String,
    /// Whether all callers use the one connection to it.
    pub is_shared: bool,
    pub running: Option<Arc<Running>>,
}

/// A server that is stopped when no gateway has it any more.
pub(crate) struct Running {
    pub upstream: Arc<Upstream>,
    pub instances: Instances,
    started_as: (Location, Option<Era>),
    _stops: DropGuard,
}

impl Server {
    pub fn upstream(&self) -> Option<&Arc<Upstream>> {
        self.running.as_ref().map(|running| &running.upstream)
    }
}

/// What a gateway hands on to the one that takes its place.
pub(crate) struct Lasting {
    pub parking: Parking,
    pub changes: broadcast::Sender<Announcement>,
    pub telemetry: Telemetry,
    /// Only on HTTP does `access` give it several callers.
    pub serves_http: AtomicBool,
    audience: watch::Sender<Option<Audience>>,
}

impl Default for Lasting {
    fn default() -> Self {
        let (changes, audience) = (broadcast::Sender::new(1024), watch::Sender::new(None));
        Self {
            parking: Parking::default(),
            changes,
            telemetry: Telemetry::default(),
            serves_http: AtomicBool::new(false),
            audience,
        }
    }
}

/// Several servers, served as one through a gate.
pub struct Gateway {
    pub(crate) gate: Gate,
    pub(crate) servers: Vec<Server>,
    pub(crate) tools: Tools,
    pub(crate) routes: Routes,
    pub(crate) approve_in_client: bool,
    pub(crate) unnamed_task: Task,
    pub(crate) lasting: Arc<Lasting>,
    /// Cancelled once it takes no new requests.
    pub(crate) retired: CancellationToken,
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let gate = self.gate.clone();
        stipule_mcp::spawn_from_drop(async move { gate.flush().await });
    }
}

impl Gateway {
    /// Starts the servers. They are greeted once a transport knows who the client is.
    pub fn start(settings: Settings) -> Arc<Self> {
        Self::start_after(settings, None)
    }

    /// The same, keeping the servers of `earlier` that have not changed, and what they last listed.
    pub(crate) fn start_after(settings: Settings, earlier: Option<&Self>) -> Arc<Self> {
        let Settings { gate, servers: specs, approve_in_client, unnamed_task } = settings;
        let lasting = earlier.map(|earlier| Arc::clone(&earlier.lasting)).unwrap_or_default();
        for (name, location) in specs.iter().filter_map(|spec| Some((&spec.name, spec.location.as_ref()?))) {
            gate.set_entry(name, location.entry());
        }
        let contract = Arc::clone(gate.catalog().contract());
        let known: Vec<_> =
            earlier.iter().flat_map(|earlier| earlier.servers.iter().zip(earlier.server_tools())).collect();
        let start = |ServerSpec { name, location, era, definitions }| {
            let started_as = location.map(|location| (location, era));
            let is_same = |server: &Server| {
                server.name == name
                    && server
                        .running
                        .as_ref()
                        .is_some_and(|running| Some(&running.started_as) == started_as.as_ref())
            };
            let (running, tools) = match (known.iter().find(|(server, _)| is_same(server)), started_as) {
                (Some((server, listed)), _) => (server.running.clone(), listed.tools.clone()),
                (None, Some(started_as)) => {
                    let upstream = Upstream::start(
                        name.clone(),
                        started_as.0.clone(),
                        era,
                        lasting.audience.subscribe(),
                    );
                    let instances = Instances::new(started_as.0.clone(), era);
                    let running =
                        Running { _stops: upstream.stop_on_drop(), upstream, instances, started_as };
                    (Some(Arc::new(running)), None)
                }
                (None, None) => (None, definitions),
            };
            let prefix =
                contract.file.servers.get(&name).map(|entry| entry.prefix.clone()).unwrap_or_default();
            let is_shared = contract.file.access.is_none()
                || contract.file.servers.get(&name).is_some_and(|entry| entry.shared);
            (Server { name: name.clone(), prefix, is_shared, running }, ServerTools { name, tools })
        };
        let (servers, lists) = specs.into_iter().map(start).unzip();
        let gateway = Arc::new(Self {
            servers,
            tools: Tools::new(lists),
            routes: Routes::default(),
            unnamed_task: gate.task(Caller::default(), unnamed_task),
            gate,
            approve_in_client,
            lasting,
            retired: CancellationToken::new(),
        });
        gateway.follow_servers();
        gateway
    }

    /// Whether it has this very server running.
    pub(crate) fn has(&self, server: &Server) -> bool {
        self.upstreams().any(|(_, own)| server.upstream().is_some_and(|upstream| Arc::ptr_eq(own, upstream)))
    }

    /// Says whom the servers will serve, unless that is settled already, and gives what is settled.
    pub(crate) fn introduce(&self, audience: Audience) -> Audience {
        self.lasting
            .audience
            .send_if_modified(|known| known.is_none() && known.replace(audience.clone()).is_none());
        self.lasting.audience.borrow().clone().unwrap_or(audience)
    }

    pub(crate) async fn introduced(&self) {
        let _ = self.lasting.audience.subscribe().wait_for(Option::is_some).await;
    }

    /// Greets the servers, if no client has caused that yet, and waits for their tools.
    pub async fn ready(&self) -> Result<(), StartError> {
        self.introduce(Audience::Many);
        self.tools.started.wait().await.clone()
    }

    /// [`ready`](Self::ready), for a gateway that will have no client. It greets the servers as one that
    /// can be asked anything, since some list more tools to those, and spares old ones the probe.
    pub async fn ready_alone(&self) -> Result<(), StartError> {
        let capabilities = ["elicitation", "sampling", "roots"]
            .into_iter()
            .fold(Object::new(), |all, name| all.with(name, Raw::EMPTY_OBJECT));
        let client = Arc::new(Client::new(Revision::NEWEST_LEGACY, capabilities, None));
        self.introduce(Audience::One { client, standing: Arc::default() });
        self.ready().await
    }

    /// The gate.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Lets running writes finish, within a bound, then ends the servers and flushes the journal.
    pub async fn stop(&self) {
        if timeout(DRAIN_PATIENCE, self.gate.drain()).await.is_err() {
            tracing::warn!("stopping with writes still running; their outcome will be unknown");
        }
        let running = self.servers.iter().filter_map(|server| server.running.as_ref());
        join_all(running.map(|running| join(running.upstream.stop(), running.instances.stop()))).await;
        // Those that were cut off have just heard so.
        let _ = timeout(Duration::from_secs(2), async { (self.gate.drain().await, self.gate.flush().await) })
            .await;
    }

    pub(crate) fn upstreams(&self) -> impl Iterator<Item = (&Server, &Arc<Upstream>)> {
        self.servers.iter().filter_map(|server| Some((server, server.upstream()?)))
    }

    pub(crate) fn upstream(&self, index: usize) -> Option<&Arc<Upstream>> {
        self.servers.get(index)?.upstream()
    }

    /// Whether all of its servers are up at this moment.
    pub fn has_every_server(&self) -> bool {
        self.upstreams().all(|(_, upstream)| upstream.info_now().is_some())
    }

    /// Whether one of its servers runs this tool, rather than only defining it.
    pub fn runs(&self, plan: &stipule::Plan) -> bool {
        self.upstream(plan.server()).is_some()
    }

    /// The server, if there is only one. Everything that is not about tools then passes straight through.
    pub(crate) fn only_upstream(&self) -> Option<&Arc<Upstream>> {
        match &*self.servers {
            [server] if server.prefix.is_empty() => server.upstream(),
            _ => None,
        }
    }

    /// Answers a request of either era.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        request: &mut Request,
        origin: &Origin,
        peer: &Peer,
    ) -> Reply {
        match &*request.method {
            "tools/call" => self.call_tool(request, origin, peer).await,
            "tools/list" => Box::pin(self.list_tools(request, self.caller(origin))).await,
            // A lenient server might run `Tools/Call`, and a task's result would arrive unchecked.
            method
                if ["tools/", "tasks/"]
                    .iter()
                    .any(|family| method.trim().to_lowercase().starts_with(family)) =>
            {
                Err(RpcError::no_such_method(method))
            }
            _ => Box::pin(self.route(request, peer)).await,
        }
    }

    /// What the gateway says about itself: its one server's own words, or the sum of several.
    pub(crate) async fn greeting(&self) -> Result<ServerInfo, RpcError> {
        if let Some((upstream, server)) = self.only_upstream().zip(self.servers.first()) {
            let info = upstream
                .info()
                .await
                .map_err(|reason| RpcError::internal(format_args!("the server is unavailable: {reason}")))?;
            return Ok(ServerInfo {
                identity: info.identity.clone().or(Some(meta::STIPULE)),
                rest: self.shown_greeting(&server.name, &info),
                ..(*info).clone()
            });
        }
        let _ =
            timeout(START_PATIENCE, join_all(self.upstreams().map(|(_, upstream)| upstream.info()))).await;
        let mut greeting = ServerInfo { identity: Some(meta::STIPULE), ..ServerInfo::default() };
        greeting.capabilities.set("tools", Raw::literal(r#"{"listChanged":true}"#));
        let mut instructions = Vec::new();
        for (server, info) in
            self.upstreams().filter_map(|(server, upstream)| Some((server, upstream.info_now()?)))
        {
            instructions.extend(
                self.shown_greeting(&server.name, &info).str("instructions").map(|text| text.into_owned()),
            );
            for capability in ["prompts", "resources", "completions", "logging"]
                .into_iter()
                .filter(|capability| info.offers(capability))
            {
                let mut flags = greeting.capabilities.object(capability).unwrap_or_default();
                ["listChanged", "subscribe"]
                    .into_iter()
                    .filter(|flag| info.flag(capability, flag))
                    .for_each(|flag| flags.set(flag, Raw::TRUE));
                greeting.capabilities.set(capability, flags);
            }
        }
        if !instructions.is_empty() {
            greeting.rest.set("instructions", &*instructions.join("\n\n"));
        }
        Ok(greeting)
    }

    pub(crate) async fn log_at(&self, level: LogLevel) {
        join_all(self.upstreams().map(|(_, upstream)| upstream.log_at(level))).await;
    }

    /// Passes a client's notification to every server.
    pub(crate) async fn tell_servers(&self, notification: Notification) {
        join_all(self.upstreams().map(|(_, upstream)| upstream.notify(notification.clone()))).await;
    }
}
