//! Keeps the gate's catalog in step with the servers' lists.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use stipule::{Definition, ServerTools};
use stipule_json::{Object, Raw};
use stipule_mcp::headers::Mirrors;
use stipule_mcp::{Change, Notification, Reply, Request, RpcError, Upstream};
use tokio::sync::SetOnce;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, sleep, timeout};

use crate::gateway::{Gateway, START_PATIENCE, StartError};
use crate::instructions::LiveInstructions;

pub(crate) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// A list this fresh is not fetched again for a client, since not every server says when it changes.
const FRESH: Duration = Duration::from_secs(1);
/// How long a client waits for lists that are fetched again. A slow one then keeps its last list.
const REFETCH_PATIENCE: Duration = Duration::from_secs(2);
const RELIST_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct Tools {
    /// Set once every server has listed its tools, has failed to, or has taken too long.
    pub started: SetOnce<Result<(), StartError>>,
    /// By the tool's name here, for the few tools that mirror arguments in headers.
    pub mirrors: ArcSwap<HashMap<String, Mirrors>>,
    pub instructions: LiveInstructions,
    lists: Mutex<Lists>,
    /// When each server was last asked. Held while asking, so that an old answer never replaces a newer one.
    asked: Vec<tokio::sync::Mutex<Option<Instant>>>,
    /// The version of each server's tools that the gate has.
    versions: Vec<AtomicU64>,
}

struct Lists {
    servers: Vec<ServerTools>,
    /// Why a server that is up would not list its tools, by its index.
    refusals: BTreeMap<usize, String>,
    /// Until start-up ends, lists are only collected.
    in_force: bool,
}

impl Tools {
    pub fn new(servers: Vec<ServerTools>) -> Self {
        let asked = servers.iter().map(|_| tokio::sync::Mutex::new(None)).collect();
        let versions = servers.iter().map(|_| AtomicU64::new(0)).collect();
        let lists = Mutex::new(Lists { servers, refusals: BTreeMap::new(), in_force: false });
        Self {
            started: SetOnce::new(),
            mirrors: ArcSwap::default(),
            instructions: LiveInstructions::default(),
            lists,
            asked,
            versions,
        }
    }
}

impl Gateway {
    pub(crate) fn follow_servers(self: &Arc<Self>) {
        for (index, upstream) in self.indexed_upstreams() {
            let following = Arc::clone(self).follow(index, Arc::clone(upstream), upstream.changes());
            tokio::spawn(self.retired.clone().run_until_cancelled_owned(following));
        }
        let gateway = Arc::clone(self);
        let starting = async move { _ = gateway.tools.started.set(gateway.first_lists().await) };
        tokio::spawn(self.retired.clone().run_until_cancelled_owned(starting));
    }

    fn indexed_upstreams(&self) -> impl Iterator<Item = (usize, &Arc<Upstream>)> {
        self.servers.iter().enumerate().filter_map(|(index, server)| Some((index, server.upstream()?)))
    }

    async fn first_lists(&self) -> Result<(), StartError> {
        self.introduced().await;
        let patience = if self.servers.len() > 1 { START_PATIENCE } else { Duration::MAX };
        let began = Instant::now();
        let first = |(index, upstream): (usize, &Arc<Upstream>)| {
            let upstream = Arc::clone(upstream);
            timeout(patience, async move {
                upstream.info().await.map_err(|reason| format!("`{}`: {reason}", upstream.name()))?;
                self.fetch(index, &upstream, began).await;
                Ok(())
            })
        };
        let starts: Vec<Result<Result<(), String>, _>> = join_all(self.indexed_upstreams().map(first)).await;
        let mut lists = self.tools.lists.lock();
        lists.in_force = true;
        self.define(&lists.servers)?;
        let failures: Vec<String> = starts.into_iter().filter_map(|start| start.ok()?.err()).collect();
        if !failures.is_empty() && failures.len() == self.servers.len() {
            Err(StartError::NoServer(failures.join("\n")))
        } else {
            Ok(())
        }
    }

    /// Passes on a server's changes, each only once the gate has caught up with it.
    async fn follow(
        self: Arc<Self>,
        index: usize,
        upstream: Arc<Upstream>,
        mut changes: tokio::sync::broadcast::Receiver<Change>,
    ) {
        let mut is_behind = false;
        loop {
            let change = tokio::select! {
                change = changes.recv() => change,
                () = sleep(RELIST_DELAY), if is_behind => Ok(Change::Connected),
            };
            let announced = match change {
                Ok(Change::Notified(notification)) if notification.method == TOOLS_CHANGED => {
                    Some(notification)
                }
                Ok(Change::Notified(notification)) => {
                    let _ = self.lasting.changes.send(notification.into());
                    continue;
                }
                Ok(Change::Connected) | Err(RecvError::Lagged(_)) => None,
                Err(RecvError::Closed) => return,
            };
            let fetched = self.fetch(index, &upstream, Instant::now()).await;
            is_behind = fetched.is_none();
            if let Some(notification) = announced.filter(|_| fetched != Some(true)) {
                let _ = self.lasting.changes.send(notification.into());
            }
        }
    }

    /// Lists a server's tools, unless it has been asked `since`. Says whether clients were told of a change, or `None` if it failed.
    async fn fetch(&self, index: usize, upstream: &Upstream, since: Instant) -> Option<bool> {
        let mut asked = self.tools.asked.get(index)?.lock().await;
        let (now, info, version) =
            (Instant::now(), upstream.info_now()?, upstream.tools_version().await.ok()?);
        self.note_instructions(&self.servers.get(index)?.name, &info);
        let known_version = self.tools.versions.get(index)?;
        if asked.is_some_and(|asked| asked >= since) && known_version.load(Relaxed) == version {
            return Some(false);
        }
        let tools = match upstream.list("tools/list", "tools", None).await {
            Ok(tools) => tools,
            Err(_) if !info.offers("tools") => Vec::new(),
            // It has been stopped, or is reported as down.
            Err(_) if upstream.info_now().is_none() => return None,
            Err(reason) => {
                let refusal = format!("server `{}` did not list its tools: {reason}", upstream.name());
                tracing::warn!("{refusal}");
                self.tools.lists.lock().refusals.insert(index, refusal);
                return None;
            }
        };
        *asked = Some(now);
        let (definitions, faults) = read_definitions(&tools, upstream.reads_mirrors());
        let changed = self.take_list(index, definitions, &faults);
        known_version.store(version, Relaxed);
        changed
    }

    fn take_list(&self, index: usize, definitions: Vec<Definition>, faults: &[String]) -> Option<bool> {
        let (mut lists, server) = (self.tools.lists.lock(), &self.servers.get(index)?.name);
        lists.refusals.remove(&index);
        let known = &mut lists.servers.get_mut(index)?.tools;
        if known.as_ref() == Some(&definitions) {
            return Some(false);
        }
        for fault in faults {
            tracing::warn!(
                "server `{server}` lists a tool that is not served: {}",
                stipule::view::inert(fault)
            );
        }
        *known = Some(definitions);
        if lists.in_force {
            if let Err(mistakes) = self.define(&lists.servers) {
                tracing::error!(
                    "server `{server}` has changed, and some tools now refuse every call:\n{mistakes}"
                );
            }
            let _ = self.lasting.changes.send(Notification::new(TOOLS_CHANGED, Object::new()).into());
        }
        Some(lists.in_force)
    }

    /// Compiles the contract for the lists as they are now.
    pub(crate) fn redefine(&self) -> Result<(), stipule::Diagnostics> {
        self.define(&self.tools.lists.lock().servers)
    }

    fn define(&self, servers: &[ServerTools]) -> Result<(), stipule::Diagnostics> {
        let mistakes = self.gate.define(servers);
        let catalog = self.gate.catalog();
        for fault in catalog.faults() {
            tracing::warn!("tool `{}` is not served: {}", fault.tool, fault.reason);
        }
        let mirrors = catalog.plans().filter_map(|plan| {
            Some((plan.name().to_owned(), Mirrors::of(plan.definition().input_schema()?).ok()?))
        });
        self.tools.mirrors.store(Arc::new(mirrors.filter(|(_, mirrors)| !mirrors.is_empty()).collect()));
        mistakes
    }

    /// Fetches the lists that are no longer fresh, or waits for those that are being fetched.
    pub(crate) async fn refetch(self: &Arc<Self>) {
        let since = Instant::now().checked_sub(FRESH).unwrap_or_else(Instant::now);
        let fetches = self.indexed_upstreams().map(|(index, upstream)| {
            let (gateway, upstream) = (Arc::clone(self), Arc::clone(upstream));
            tokio::spawn(async move { gateway.fetch(index, &upstream, since).await })
        });
        let _ = timeout(REFETCH_PATIENCE, join_all(fetches)).await;
    }

    /// Waits until the gate knows `tool` as its server now has it. A call that overtook that would be checked against an old schema.
    pub(crate) async fn catch_up_on(&self, tool: &str) {
        let server = self.gate.catalog().server_of(tool);
        if let Some(index) = server {
            self.catch_up_with(index).await;
        }
    }

    /// The same for every server that is up.
    pub(crate) async fn catch_up(&self) {
        for index in 0..self.servers.len() {
            if self.upstream(index).is_some_and(|upstream| upstream.info_now().is_some()) {
                self.catch_up_with(index).await;
            }
        }
    }

    pub(crate) async fn catch_up_with(&self, index: usize) {
        let Some((upstream, known)) = self.upstream(index).zip(self.tools.versions.get(index)) else {
            return;
        };
        if upstream.tools_version().await.is_ok_and(|version| version != known.load(Relaxed)) {
            let since = Instant::now().checked_sub(FRESH).unwrap_or_else(Instant::now);
            let _ = Box::pin(timeout(START_PATIENCE, self.fetch(index, upstream, since))).await;
        }
    }

    /// Whether a server is up, and the gate has its latest list.
    pub(crate) fn is_caught_up(&self, index: usize) -> bool {
        let latest = self.upstream(index).and_then(|upstream| upstream.tools_version_now());
        latest
            .zip(self.tools.versions.get(index))
            .is_some_and(|(latest, known)| latest == known.load(Relaxed))
    }

    /// Whether the gate has just these tools of a server, in any order.
    pub(crate) fn has_list(&self, index: usize, tools: &[Definition]) -> bool {
        let lists = self.tools.lists.lock();
        let known = lists.servers.get(index).and_then(|server| server.tools.as_ref());
        known.is_some_and(|known| known.len() == tools.len() && tools.iter().all(|tool| known.contains(tool)))
    }

    /// A tool as its server last listed it, whatever the lock says.
    pub(crate) fn listed_tool(&self, index: usize, name: &str) -> Option<Definition> {
        let lists = self.tools.lists.lock();
        lists.servers.get(index)?.tools.as_ref()?.iter().find(|tool| tool.name() == name).cloned()
    }

    /// What each server lists now.
    pub fn server_tools(&self) -> Vec<ServerTools> {
        self.tools.lists.lock().servers.clone()
    }

    pub(crate) async fn await_tools(&self) -> Result<(), RpcError> {
        match self.tools.started.wait().await {
            Err(StartError::Contract(_)) => {
                Err(RpcError::internal("the gateway's contract has mistakes; see its log"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn list_tools(self: &Arc<Self>, request: &Request, caller: &stipule::Caller) -> Reply {
        if request.params.str("cursor").is_some_and(|cursor| !cursor.is_empty()) {
            return Err(RpcError::invalid_params("Invalid cursor: the tools come in one page"));
        }
        let was_started = self.tools.started.initialized();
        self.await_tools().await?;
        if was_started {
            self.refetch().await;
        }
        self.check_listed()?;
        Ok(Object::new().with("tools", Raw::of(&self.gate.catalog().listing(caller, self.gate.now()))))
    }

    /// Fails if no tool is known because servers would not list theirs, as one that wants a login. An empty list would hide that.
    pub(crate) fn check_listed(&self) -> Result<(), RpcError> {
        let lists = self.tools.lists.lock();
        if lists.refusals.is_empty() || lists.servers.iter().any(|server| server.tools.is_some()) {
            return Ok(());
        }
        Err(RpcError::internal(Vec::from_iter(lists.refusals.values().cloned()).join("\n")))
    }
}

/// The tools that can be served, and what is wrong with the others.
pub(crate) fn read_definitions(listed: &[Raw], must_mirror: bool) -> (Vec<Definition>, Vec<String>) {
    let read = |tool: &Raw| {
        let definition = tool.tree().ok().and_then(|tool| Definition::new(tool.to_value()));
        let definition = definition.ok_or("it has no name, or its JSON is ambiguous")?;
        match definition.input_schema().filter(|_| must_mirror).map(Mirrors::of) {
            Some(Err(fault)) => Err(format!("in `{}`, {fault}", definition.name())),
            _ => Ok(definition),
        }
    };
    let mut faults = Vec::new();
    (listed.iter().filter_map(|tool| read(tool).map_err(|fault| faults.push(fault)).ok()).collect(), faults)
}
