//! Spans, sent in batches by the SDK's own thread.

use std::collections::HashMap;
use std::time::Duration;

use cameleer_runtime_agent::{SpanAttributes, SpanEnd, SpanKind, TraceContext, Tracer};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{self, SpanBuilder, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use serde_json::Value;

pub(crate) struct Spans {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    shows_arguments: bool,
}

impl Spans {
    pub(crate) fn new(resource: Resource, shows_arguments: bool) -> anyhow::Result<Self> {
        let exporter = SpanExporter::builder().with_http().build()?;
        let provider =
            SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
        Ok(Self { tracer: provider.tracer("cameleer"), provider, shows_arguments })
    }

    pub(crate) fn stop(&self, patience: Duration) {
        if let Err(error) = self.provider.shutdown_with_timeout(patience) {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}

impl Tracer for Spans {
    fn start(&self, name: String, kind: SpanKind, parent: Option<&TraceContext>) -> (TraceContext, SpanEnd) {
        let propagator = TraceContextPropagator::new();
        let fields = parent.iter().flat_map(|parent| parent.fields());
        let fields: HashMap<String, String> =
            fields.map(|(name, value)| (name.into(), value.into())).collect();
        let parent = propagator.extract_with_context(&Context::new(), &fields);
        let kind = match kind {
            SpanKind::Server => trace::SpanKind::Server,
            SpanKind::Internal => trace::SpanKind::Internal,
            SpanKind::Client => trace::SpanKind::Client,
        };
        let span = SpanBuilder::from_name(name).with_kind(kind).start_with_context(&self.tracer, &parent);
        let own = parent.with_span(span);

        let mut fields = HashMap::new();
        propagator.inject_context(&own, &mut fields);
        let context = TraceContext::read(|name| fields.get(name).map(String::as_str));
        (
            context.expect("the SDK gives every span its ids"),
            Box::new(move |attributes| end(&own, attributes)),
        )
    }

    fn shows_arguments(&self) -> bool {
        self.shows_arguments
    }
}

fn end(context: &Context, attributes: SpanAttributes) {
    let span = context.span();
    if attributes.contains_key("error.type") {
        span.set_status(Status::error(""));
    }
    span.set_attributes(attributes.into_iter().map(|(name, value)| match (value.as_i64(), value) {
        (Some(number), _) => KeyValue::new(name, number),
        (None, Value::String(text)) => KeyValue::new(name, text),
        (None, other) => KeyValue::new(name, other.to_string()),
    }));
    span.end();
}
