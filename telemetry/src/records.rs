//! Each record of the chain as a log record, whose body is its line. So what a SIEM holds can be verified.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cameleer_control_proto::audit::{Outcome, Record};
use cameleer_control_proto::reply::AuditRow;
use cameleer_runtime_agent::AiRegistry;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry::{InstrumentationScope, SpanId, TraceId};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::{LogBatch, LogExporter, SdkLogRecord, SdkLogger, SdkLoggerProvider};

use crate::on_own_thread;

/// The name under which the store keeps how far the collector is.
const READER: &str = "otlp";
const PERIOD: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(20);

pub(crate) struct Records {
    registry: AiRegistry,
    exporter: Arc<opentelemetry_otlp::LogExporter>,
    /// It only makes empty records. The SDK's queue would drop those that the collector cannot take.
    logger: SdkLogger,
    shows_arguments: bool,
}

impl Records {
    pub(crate) async fn open(
        registry: AiRegistry,
        resource: Resource,
        shows_arguments: bool,
    ) -> anyhow::Result<Arc<Self>> {
        let mut exporter = opentelemetry_otlp::LogExporter::builder().with_http().build()?;
        exporter.set_resource(&resource);
        registry.audit().open_feed(READER).await?;
        let logger = SdkLoggerProvider::builder().build().logger("cameleer");
        Ok(Arc::new(Self { registry, exporter: exporter.into(), logger, shows_arguments }))
    }

    /// Until it is dropped.
    pub(crate) async fn follow(self: Arc<Self>) {
        let mut rest = PERIOD;
        loop {
            tokio::time::sleep(rest).await;
            match self.send_synced().await {
                Ok(()) => rest = PERIOD,
                Err(error) => {
                    if rest == PERIOD {
                        tracing::warn!(
                            "the collector has not taken the records, which wait for it: {error:#}"
                        );
                    }
                    rest = LONGEST_REST.min(2 * rest);
                }
            }
        }
    }

    pub(crate) async fn send_all(&self) -> anyhow::Result<()> {
        self.registry.audit().head().await?;
        self.send_synced().await
    }

    async fn send_synced(&self) -> anyhow::Result<()> {
        let audit = self.registry.audit();
        loop {
            let rows = audit.unfed(READER).await?;
            let Some(last) = rows.last().map(|row| row.seq) else { return Ok(()) };
            let records: Vec<_> = rows.into_iter().map(|row| self.log_record(row)).collect();
            let exporter = Arc::clone(&self.exporter);
            let export = move || {
                let scope = InstrumentationScope::builder("cameleer").build();
                let batch: Vec<_> = records.iter().map(|record| (record, &scope)).collect();
                futures_executor::block_on(exporter.export(LogBatch::new(&batch)))
            };
            on_own_thread(export).await??;
            audit.note_fed(READER, last).await?;
        }
    }

    fn log_record(&self, row: AuditRow) -> SdkLogRecord {
        let mut log = self.logger.create_log_record();
        log.set_event_name("cameleer.audit");
        log.set_observed_timestamp(SystemTime::now());
        log.add_attribute("cameleer.seq", row.seq as i64);
        if let Ok(record) = serde_json::from_str(&row.line) {
            describe(record, &mut log);
        }
        if let Some(arguments) = row.arguments.filter(|_| self.shows_arguments) {
            log.add_attribute("gen_ai.tool.call.arguments", arguments.to_string());
        }
        log.set_body(row.line.into());
        log
    }
}

fn describe(Record { time, entry, .. }: Record, log: &mut SdkLogRecord) {
    log.set_timestamp(time.into());
    let severity = if entry.outcome == Some(Outcome::Unknown) { Severity::Warn } else { Severity::Info };
    log.set_severity_number(severity);
    log.set_severity_text(severity.name());
    if let Some(trace) = entry.trace_id.and_then(|id| TraceId::from_hex(&id).ok()) {
        log.set_trace_context(trace, SpanId::INVALID, None);
    }
    let attributes = [
        ("gen_ai.tool.name", entry.tool),
        ("cameleer.principal", entry.principal),
        ("cameleer.decision", Some(entry.decision.to_string())),
        ("cameleer.outcome", entry.outcome.map(|outcome| outcome.to_string())),
        ("cameleer.rule", entry.rule),
        ("cameleer.operator", entry.operator),
    ];
    log.add_attributes(attributes.into_iter().filter_map(|(name, value)| Some((name, value?))));
}
