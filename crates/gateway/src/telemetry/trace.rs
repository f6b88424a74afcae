//! Spans, and the W3C trace context that joins them to the client's and the server's.

use http::HeaderMap;
use opentelemetry::global::BoxedTracer;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{self, SpanKind, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use stipule::{Stage, Status};
use stipule_json::Object;
use stipule_mcp::meta::TRACE_CONTEXT;

/// The form in which the propagator reads and writes.
type Carrier = std::collections::HashMap<String, String>;

pub(crate) fn context_of_headers(headers: &HeaderMap) -> Option<Context> {
    extract(|name| Some(headers.get(name)?.to_str().ok()?.to_owned()))
}

pub(super) fn context_of_meta(meta: &Object) -> Option<Context> {
    extract(|name| Some(meta.str(name)?.into_owned()))
}

fn extract(field: impl Fn(&'static str) -> Option<String>) -> Option<Context> {
    let carrier: Carrier =
        TRACE_CONTEXT.into_iter().map_while(|name| field(name).map(|text| (name.to_owned(), text))).collect();
    let context = (!carrier.is_empty())
        .then(|| TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier));
    context.filter(TraceContextExt::has_active_span)
}

/// Writes `context` into a request's `_meta`.
pub(crate) fn pass_on(context: &Context, meta: &mut Object) {
    let mut carrier = Carrier::new();
    TraceContextPropagator::new().inject_context(context, &mut carrier);
    for name in TRACE_CONTEXT {
        carrier.get(name).filter(|text| !text.is_empty()).inspect(|text| meta.set(name, text.as_str()));
    }
}

/// The span ends when the last clone of its context is dropped.
pub(super) fn start(tracer: &BoxedTracer, name: String, parent: &Context) -> Context {
    parent.with_span(tracer.span_builder(name).with_kind(SpanKind::Server).start_with_context(tracer, parent))
}

pub(super) fn describe(context: &Context, tool: String, status: Status, stage: Stage) {
    let span = context.span();
    span.set_attributes([
        KeyValue::new("mcp.method.name", "tools/call"),
        KeyValue::new("gen_ai.tool.name", tool),
        KeyValue::new("stipule.status", status.to_string()),
        KeyValue::new("stipule.stage", stage.to_string()),
    ]);
    if status.is_error() {
        span.set_status(trace::Status::error(status.to_string()));
    }
}
