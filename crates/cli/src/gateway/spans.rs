//! Sends spans by OTLP, when OpenTelemetry's own variables say where.

use std::time::Duration;

use anyhow::{Context, Result};
use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use stipule_gateway::Gateway;

const LAST_EXPORT: Duration = Duration::from_secs(2);

/// Sends the last spans when it is dropped.
pub struct Spans(Option<SdkTracerProvider>);

impl Spans {
    pub fn from_environment() -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let setting = |name: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is = |name: &str, value: &str| variable(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
        if setting("ENDPOINT").is_none()
            || is("OTEL_SDK_DISABLED", "true")
            || is("OTEL_TRACES_EXPORTER", "none")
        {
            return Ok(Self(None));
        }
        // The variables may be meant for the client that started us.
        if setting("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
            tracing::warn!("no spans are sent, since the only OTLP protocol here is http/protobuf");
            return Ok(Self(None));
        }
        let exporter =
            opentelemetry_otlp::SpanExporter::builder().with_http().build().context("cannot export spans")?;
        let resource = Resource::builder()
            .with_service_name(variable("OTEL_SERVICE_NAME").unwrap_or_else(|| "stipule".to_owned()));
        Ok(Self(Some(
            SdkTracerProvider::builder()
                .with_batch_exporter(exporter)
                .with_resource(resource.build())
                .build(),
        )))
    }

    pub fn follow(&self, gateway: &Gateway) {
        if let Some(provider) = &self.0 {
            gateway.trace_with(BoxedTracer::new(Box::new(provider.tracer("stipule"))));
        }
    }
}

impl Drop for Spans {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(|provider| provider.shutdown_with_timeout(LAST_EXPORT))
        {
            tracing::warn!("the last spans were not sent: {error}");
        }
    }
}
