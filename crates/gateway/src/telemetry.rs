//! What a call leaves for Prometheus and OpenTelemetry. Neither is given an argument or a result.

mod metrics;
mod trace;

use std::sync::OnceLock;
use std::time::Instant;

use opentelemetry::Context;
use opentelemetry::global::BoxedTracer;
use stipule::{Answer, Catalog, Stage, Status};
use stipule_json::Object;

pub(crate) use self::metrics::Metrics;
pub(crate) use self::trace::{context_of_headers, pass_on};
use crate::Gateway;

/// Stands for every name that is no tool's, so that a model cannot make up labels.
const UNKNOWN_TOOL: &str = "(unknown)";

/// Each part costs nothing until it is set.
#[derive(Default)]
pub(crate) struct Telemetry {
    pub metrics: OnceLock<Metrics>,
    tracer: OnceLock<BoxedTracer>,
}

impl Telemetry {
    pub fn reloaded(&self, is_applied: bool) {
        self.metrics.get().inspect(|metrics| metrics.reloaded(is_applied));
    }

    /// A span under `parent` if spans are made, and otherwise `parent` itself.
    pub fn span(&self, name: impl FnOnce() -> String, parent: Option<Context>) -> Option<Context> {
        match self.tracer.get() {
            Some(tracer) => Some(trace::start(tracer, name(), &parent.unwrap_or_default())),
            None => parent,
        }
    }
}

/// One call that is being watched.
pub(crate) struct Observation<'a> {
    gateway: &'a Gateway,
    tool: &'a str,
    began: Option<Instant>,
    span: Option<Context>,
}

impl Gateway {
    /// Makes a span of each call from now on.
    pub fn trace_with(&self, tracer: BoxedTracer) {
        let _ = self.lasting.telemetry.tracer.set(tracer);
    }

    /// Starts watching a call, and leaves in `meta` the trace context that its server should get.
    pub(crate) fn observe<'a>(
        &'a self,
        tool: &'a str,
        meta: &mut Object,
        of_transport: Option<&Context>,
    ) -> Observation<'a> {
        let telemetry = &self.lasting.telemetry;
        let parent = trace::context_of_meta(meta).or_else(|| of_transport.cloned());
        let span = telemetry.span(|| format!("tools/call {}", label(&self.gate.catalog(), tool)), parent);
        span.as_ref().inspect(|span| pass_on(span, meta));
        Observation { gateway: self, tool, began: telemetry.metrics.get().map(|_| Instant::now()), span }
    }

    /// Counts a call whose time is not known, as one of several in a model's response.
    pub(crate) fn count(&self, tool: &str, answer: &Answer) {
        Observation { gateway: self, tool, began: None, span: None }.end(answer.status(), answer.stage());
    }
}

fn label<'a>(catalog: &'a Catalog, tool: &str) -> &'a str {
    catalog.resolve(tool).map_or(UNKNOWN_TOOL, |plan| plan.name())
}

impl Observation<'_> {
    pub fn end(&self, status: Status, stage: Stage) {
        if let Some(metrics) = self.gateway.lasting.telemetry.metrics.get() {
            metrics.count(
                label(&self.gateway.gate.catalog(), self.tool),
                status,
                stage,
                self.began.map(|began| began.elapsed()),
            );
        }
        if let Some(span) = &self.span {
            trace::describe(span, label(&self.gateway.gate.catalog(), self.tool).to_owned(), status, stage);
        }
    }
}
