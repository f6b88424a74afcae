//! Keeps a call from a caller's own connection until that has the tool as the gate has it.
//!
//! The gate's list comes from another connection. The two may have started from different releases of
//! the server, and a call that was judged by one would then mean something else to the other.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use stipule::{Caller, Definition, Plan};
use stipule_mcp::{Failure, Upstream};
use tokio::sync::{Mutex, RwLock, RwLockReadGuard};
use tokio::time::timeout;

use crate::Gateway;
use crate::isolation::{Instance, UpstreamHandle};
use crate::tools::read_definitions;

/// How long a caller's own connection gets to start and to list its tools.
const PATIENCE: Duration = Duration::from_secs(30);
/// The annotations that can stand in for a contract's `effect` and `repeat`.
const HINTS: [&str; 3] = ["readOnlyHint", "destructiveHint", "idempotentHint"];

/// What is known of the tools of one caller's connection.
#[derive(Default)]
pub(crate) struct OwnTools {
    /// The last list, with its version. Held while asking, so that calls share one answer.
    listed: Mutex<Option<(u64, Arc<[Definition]>)>>,
    /// Each running call holds this for reading, so that a restart cuts none off.
    calls: RwLock<()>,
}

impl Gateway {
    /// Waits until the gate knows `tool` as the connection that would run it for `caller` has it.
    pub(crate) async fn prepare_call(&self, tool: &str, caller: &Caller) {
        self.catch_up_on(tool).await;
        let server = self.gate.catalog().server_of(tool);
        if let Some(index) = server.filter(|index| self.is_isolated(*index)) {
            Box::pin(self.prepare_own(index, caller)).await;
        }
    }

    /// The same for a provider's response. Only the servers whose tools it names are started.
    pub(crate) async fn prepare_response(&self, response: &str, caller: &Caller) {
        self.catch_up().await;
        let catalog = self.gate.catalog();
        let is_named = |index: usize| {
            let mut plans = catalog.plans().filter(|plan| plan.server() == index);
            plans.any(|plan| response.contains(&format!("\"{}\"", plan.name())))
        };
        let servers = (0..self.servers.len()).filter(|index| self.is_isolated(*index) && is_named(*index));
        join_all(servers.map(|index| self.prepare_own(index, caller))).await;
    }

    /// A failure here is left to [`clear_to_send`](Self::clear_to_send), so that the gate answers and journals it.
    async fn prepare_own(&self, index: usize, caller: &Caller) {
        // A caller who may use none of a server's tools must not take the place of one who may.
        let may_use = || {
            let catalog = self.gate.catalog();
            catalog.visible(caller, self.gate.now()).any(|plan| plan.server() == index)
        };
        if !self.has_instance(index, &caller.id) && !may_use() {
            return;
        }
        let Some(Ok(UpstreamHandle::Own(instance))) = &self.upstream_for(index, &caller.id) else {
            return;
        };
        if let Ok(Ok(_)) = timeout(PATIENCE, self.own_list(index, instance)).await {
            self.catch_up_with(index).await;
        }
    }

    /// The tools that a caller's connection has now. If they are news to the gate, its own connection is renewed.
    async fn own_list(&self, index: usize, instance: &Instance) -> Result<Arc<[Definition]>, Failure> {
        let mut listed = instance.tools.listed.lock().await;
        let version = instance.upstream.tools_version().await?;
        if let Some((_, tools)) = listed.as_ref().filter(|(known, _)| *known == version) {
            return Ok(Arc::clone(tools));
        }
        let tools = list(&instance.upstream).await?;
        // A server may announce changes that change nothing, and each must not cost a restart.
        let is_new = listed.as_ref().is_none_or(|(_, earlier)| *earlier != tools);
        if is_new && !self.has_list(index, &tools) {
            self.catch_up_with(index).await;
            if let Some(lister) = self.upstream(index).filter(|_| !self.has_list(index, &tools)) {
                lister.restart();
            }
        }
        *listed = Some((version, Arc::clone(&tools)));
        Ok(tools)
    }

    /// Fails, as not sent, unless the caller's connection has the tool that the call was judged by.
    /// The connection is not restarted while the guard lives.
    pub(crate) async fn clear_to_send<'a>(
        &self,
        plan: &Plan,
        instance: &'a Instance,
    ) -> Result<RwLockReadGuard<'a, ()>, Failure> {
        let index = plan.server();
        let name = plan.definition().name();
        let judged_by = self.listed_tool(index, name);
        // This wait ends before the tool's time limit, at which a write would count as sent.
        let patience = plan.timeout().map_or(PATIENCE, |limit| PATIENCE.min(limit / 2));
        let running = instance.tools.calls.read().await;
        let tools = timeout(patience, self.own_list(index, instance)).await;
        let tools = tools.map_err(|_| not_sent("it is still starting, or has not listed its tools"))??;
        let own = tools.iter().find(|tool| tool.name() == name);
        if is_judged_alike(own, judged_by.as_ref()) {
            return Ok(running);
        }
        drop(running);
        if !self.is_caught_up(index) || is_judged_alike(own, self.listed_tool(index, name).as_ref()) {
            return Err(not_sent(
                "this tool has just changed, and the call was checked against its old form",
            ));
        }
        // The gate's list is the fresher one, so it is the caller's connection that has to go.
        let (Ok(_idle), Ok(mut listed)) =
            (instance.tools.calls.try_write(), instance.tools.listed.try_lock())
        else {
            return Err(not_sent(
                "your connection to it has another form of this tool, and cannot be restarted while your other calls run",
            ));
        };
        *listed = None;
        instance.upstream.restart();
        tracing::info!(
            "a caller's connection to server `{}` is out of step, and restarts",
            instance.upstream.name()
        );
        Err(not_sent(
            "your connection to it had another form of this tool, so it is being restarted and loses whatever it had open",
        ))
    }
}

async fn list(upstream: &Upstream) -> Result<Arc<[Definition]>, Failure> {
    match upstream.list("tools/list", "tools", None).await {
        Ok(tools) => Ok(read_definitions(&tools, upstream.reads_mirrors()).0.into()),
        Err(reason) => Err(not_sent(&format!("it did not list its tools: {reason}"))),
    }
}

/// A tool's description is left out, since no verdict depends on it and it may name the process's own folder.
fn is_judged_alike(one: Option<&Definition>, other: Option<&Definition>) -> bool {
    let Some((one, other)) = one.zip(other) else {
        return one.is_none() && other.is_none();
    };
    one.input_schema() == other.input_schema()
        && one.output_schema() == other.output_schema()
        && HINTS.iter().all(|hint| one.hint(hint) == other.hint(hint))
}

fn not_sent(reason: &str) -> Failure {
    Failure::Unreachable { reason: reason.to_owned(), retry_after: Duration::from_secs(1) }
}
