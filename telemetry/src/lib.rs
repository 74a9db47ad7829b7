//! Sends spans and the audit records to an OpenTelemetry collector, as the `OTEL_*` variables say.
//!
//! No call waits for the collector. Spans that it cannot take are dropped, and records stay in the store until it does.

mod records;
mod spans;

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::VERSION;
use cameleer_runtime_agent::{AiRegistry, Options};
use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use tokio_util::task::AbortOnDropHandle;

use self::records::Records;
use self::spans::Spans;

/// How long a stop waits for the collector, for records and again for spans.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// The `camel.ai.telemetry.*` properties.
pub struct TelemetryConfig {
    is_enabled: bool,
    shows_arguments: bool,
}

/// What is being exported.
#[derive(Default)]
pub struct Telemetry {
    spans: Option<Arc<Spans>>,
    records: Option<(Arc<Records>, AbortOnDropHandle<()>)>,
}

impl TelemetryConfig {
    /// Takes its properties out of `options`. An integration that a client has started `is_local`: the variables are then
    /// that client's, and count only if a property says so.
    pub fn read(is_local: bool, options: &mut Options) -> Self {
        Self {
            is_enabled: options.flag("camel.ai.telemetry.enabled").unwrap_or(!is_local),
            shows_arguments: options.flag("camel.ai.telemetry.arguments").unwrap_or(false),
        }
    }

    /// Exports each signal that has an endpoint. A variable that is wrong is logged, and stops no integration.
    pub async fn start(self, registry: &AiRegistry) -> Telemetry {
        let mut telemetry = Telemetry::default();
        if self.wants("TRACES") {
            match Spans::new(resource(registry), self.shows_arguments) {
                Ok(spans) => registry.set_tracer(telemetry.spans.insert(spans.into()).clone()),
                Err(error) => tracing::warn!("no spans are exported: {error:#}"),
            }
        }
        if self.wants("LOGS") {
            match Records::open(registry.clone(), resource(registry), self.shows_arguments).await {
                Ok(records) => {
                    let following = tokio::spawn(Arc::clone(&records).follow());
                    telemetry.records = Some((records, AbortOnDropHandle::new(following)));
                }
                Err(error) => tracing::warn!("no records are exported: {error:#}"),
            }
        }
        telemetry
    }

    fn wants(&self, signal: &str) -> bool {
        let of_signal = |setting: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
        };
        let is_off = !self.is_enabled || variable("OTEL_SDK_DISABLED").is_some_and(|it| it == "true");
        let is_chosen = variable(&format!("OTEL_{signal}_EXPORTER"))
            .map_or(of_signal("ENDPOINT").is_some(), |names| {
                names.split(',').any(|name| name.trim() == "otlp")
            });
        if is_off || !is_chosen {
            return false;
        }
        let other = of_signal("PROTOCOL").filter(|protocol| protocol != "http/protobuf");
        if let Some(protocol) = &other {
            let signal = signal.to_lowercase();
            tracing::warn!("no {signal} are exported: the protocol must be http/protobuf, and is {protocol}");
        }
        other.is_none()
    }
}

impl Telemetry {
    /// Sends the records that are left, while the store is open. Any others go after the next start.
    pub async fn send_last_records(&mut self) {
        if let Some((records, following)) = self.records.take() {
            drop(following);
            let _ = tokio::time::timeout(LAST_WORDS, records.send_all()).await;
        }
    }

    /// Sends the spans that are left.
    pub async fn stop(self) {
        if let Some(spans) = self.spans {
            let _ = on_own_thread(move || spans.stop(LAST_WORDS)).await;
        }
    }
}

/// In lower case, and nothing if it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn resource(registry: &AiRegistry) -> Resource {
    let resource = Resource::builder().with_attributes([
        KeyValue::new("service.version", VERSION),
        KeyValue::new("cameleer.integration", registry.name().to_owned()),
    ]);
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || EnvResourceDetector::new().detect().get(&Key::new("service.name")).is_some();
    if is_named { resource.build() } else { resource.with_service_name(registry.name().to_owned()).build() }
}

/// The exporters block. A runtime's own threads would keep the process from ending while a collector is slow.
async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    let (done, result) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(done.send(work())))?;
    Ok(result.await?)
}
