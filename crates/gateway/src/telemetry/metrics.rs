//! What `/metrics` shows.

use std::fmt::{self, Display, Write};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;
use prometheus_client::encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use stipule::{Stage, Status};

use crate::Gateway;

/// Servers may keep renaming their tools. Past this many names, the rest are counted together.
const MAX_TOOLS: usize = 2000;
const OTHER_TOOLS: &str = "(other)";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shown<T>(T);

impl<T: Display> EncodeLabelValue for Shown<T> {
    fn encode(&self, encoder: &mut LabelValueEncoder<'_>) -> fmt::Result {
        write!(encoder, "{}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Ending {
    tool: String,
    status: Shown<Status>,
    stage: Shown<Stage>,
}

type By<V> = [(&'static str, V); 1];

/// One tool's members of the families below, so that a call builds no labels.
struct Series {
    durations: Histogram,
    calls: HashMap<(Status, Stage), Counter>,
}

pub(crate) struct Metrics {
    registry: Registry,
    by_tool: RwLock<HashMap<String, Series>>,
    calls: Family<Ending, Counter>,
    durations: Family<By<String>, Histogram>,
    /// Its series are there from the start, since `increase` misses one that first appears at 1.
    errors: Family<By<Shown<Stage>>, Counter>,
    turned_away: Family<By<u16>, Counter>,
    contract_is_stale: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("stipule"),
            by_tool: RwLock::default(),
            calls: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            errors: Family::default(),
            turned_away: Family::default(),
            contract_is_stale: Gauge::default(),
        };
        let Self { registry, calls, durations, errors, turned_away, contract_is_stale, .. } = &mut metrics;
        [Stage::Selection, Stage::Dispatch, Stage::Result]
            .into_iter()
            .for_each(|stage| _ = errors.get_or_create(&[("stage", Shown(stage))]));
        [401, 403, 503].into_iter().for_each(|code| _ = turned_away.get_or_create(&[("code", code)]));
        registry.register("errors", "Calls that were refused or failed", errors.clone());
        registry.register("calls", "Calls, by how they ended", calls.clone());
        registry.register_with_unit(
            "call_duration",
            "From a call to its answer",
            Unit::Seconds,
            durations.clone(),
        );
        registry.register(
            "requests_denied",
            "Requests turned away for their credential or origin",
            turned_away.clone(),
        );
        registry.register(
            "contract_stale",
            "1 while a changed contract cannot be applied",
            contract_is_stale.clone(),
        );
        metrics
    }
}

impl Metrics {
    pub(super) fn count(&self, tool: &str, status: Status, stage: Stage, took: Option<Duration>) {
        if status.is_error() {
            self.errors.get_or_create(&[("stage", Shown(stage))]).inc();
        }
        let record = |durations: &Histogram, calls: &Counter| {
            took.inspect(|took| durations.observe(took.as_secs_f64()));
            calls.inc();
        };
        if let Some(Series { durations, calls }) = self.by_tool.read().get(tool)
            && let Some(calls) = calls.get(&(status, stage))
        {
            return record(durations, calls);
        }
        let mut by_tool = self.by_tool.write();
        let tool = if by_tool.len() < MAX_TOOLS || by_tool.contains_key(tool) { tool } else { OTHER_TOOLS };
        let Series { durations, calls } = by_tool.entry(tool.to_owned()).or_insert_with(|| Series {
            durations: self.durations.get_or_create_owned(&[("tool", tool.to_owned())]),
            calls: HashMap::default(),
        });
        let ending = Ending { tool: tool.to_owned(), status: Shown(status), stage: Shown(stage) };
        record(
            durations,
            calls.entry((status, stage)).or_insert_with(|| self.calls.get_or_create_owned(&ending)),
        );
    }

    pub(super) fn reloaded(&self, is_applied: bool) {
        self.contract_is_stale.set((!is_applied).into());
    }

    pub fn turned_away(&self, code: http::StatusCode) {
        self.turned_away.get_or_create(&[("code", code.as_u16())]).inc();
    }

    /// The counts so far, and how things stand now, in OpenMetrics' text form.
    pub async fn render(&self, gateway: &Gateway) -> Result<String, fmt::Error> {
        let mut now = Registry::with_prefix("stipule");
        let mut gauges = |name: &str, help: &str, label: &'static str, values: Vec<(String, usize)>| {
            let family = Family::<By<String>, Gauge>::default();
            for (of, value) in values {
                family.get_or_create(&[(label, of)]).set(value as i64);
            }
            now.register(name, help, family);
        };
        let servers = gateway
            .upstreams()
            .map(|(server, upstream)| (server.name.clone(), upstream.info_now().is_some().into()));
        gauges("server_up", "1 while a server answers", "server", servers.collect());
        let pending = gateway.gate.pending().await;
        let waiting = pending
            .iter()
            .flat_map(|all| [("approval", all.proposals.len()), ("unknown_outcome", all.unknown.len())]);
        gauges(
            "pending",
            "What waits for a person",
            "kind",
            waiting.map(|(kind, count)| (kind.to_owned(), count)).collect(),
        );
        let mut gauge = |name: &str, help: &str, value: usize| {
            let gauge: Gauge = Gauge::default();
            gauge.set(value as i64);
            now.register(name, help, gauge);
        };
        gauge("store_up", "1 while the state can be read", pending.is_ok().into());
        gauge("drifted_tools", "Tools that differ from the lock", gateway.gate.catalog().drift().len());

        let mut shown = String::new();
        text::encode_registry(&mut shown, &self.registry)?;
        text::encode(&mut shown, &now).map(|()| shown)
    }
}
