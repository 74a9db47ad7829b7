use cameleer_control_proto::ErrorCode;
use chrono::{DateTime, Utc};
use futures_util::future::join_all;
use serde::Serialize;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::client::Integration;
use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::table::{self, Table};
use crate::target::{self, Target};

/// List the running integrations
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer ps\n  cameleer ps --json | jq -r '.integrations[].url'")]
pub(crate) struct Ps {
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Report {
    integrations: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    pid: u32,
    url: Option<String>,
    started_at: DateTime<Utc>,
    status: &'static str,
    version: String,
    store: String,
    memory_bytes: Option<u64>,
    cpu_ms: Option<u64>,
}

impl Ps {
    pub(crate) async fn run(self, output: Output) -> Result {
        let all = match self.target.all().await {
            Err(error) if error.code == ErrorCode::NoIntegration && !self.target.is_given() => Vec::new(),
            all => all?,
        };
        let each: Vec<_> = all.iter().flat_map(Integration::each_process).collect();
        let greetings = join_all(each.iter().map(Integration::greet)).await;

        let pids: Vec<_> = each
            .iter()
            .filter(|it| it.home().is_some())
            .map(|it| Pid::from_u32(it.processes[0].pid))
            .collect();
        let mut system = System::new().ok();
        let wanted = ProcessRefreshKind::nothing().with_memory().with_cpu();
        system
            .as_mut()
            .map(|system| system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), false, wanted));
        let row = |(integration, greeting): (Integration, Result<()>)| {
            let hello = integration.processes[0].clone();
            let facts = system.as_ref().and_then(|system| system.process(Pid::from_u32(hello.pid)));
            Row {
                status: if greeting.is_err_and(|error| error.code == ErrorCode::NoAnswer) {
                    "unresponsive"
                } else {
                    "running"
                },
                memory_bytes: facts.map(sysinfo::Process::memory),
                cpu_ms: facts.map(sysinfo::Process::accumulated_cpu_time),
                name: hello.name,
                pid: hello.pid,
                url: hello.url,
                started_at: hello.started_at,
                version: hello.version,
                store: hello.store,
            }
        };
        let report = Report { integrations: each.into_iter().zip(greetings).map(row).collect() };
        let home = target::home()?;
        output.report(&report, |report| {
            if report.integrations.is_empty() {
                return format!("No integration is running ({}).", target::looked_in(&home));
            }
            let mut table = Table::new(&["NAME", "PID", "STATUS", "UP", "MEMORY", "CPU", "URL"]);
            for it in &report.integrations {
                let memory = it.memory_bytes.map(|bytes| format!("{} MiB", bytes >> 20)).unwrap_or_default();
                let cpu =
                    it.cpu_ms.map(|millis| format!("{:.1}s", millis as f64 / 1000.0)).unwrap_or_default();
                let up = table::span(it.started_at, Utc::now());
                table.row(&[
                    &it.name,
                    &it.pid.to_string(),
                    it.status,
                    &up,
                    &memory,
                    &cpu,
                    it.url.as_deref().unwrap_or_default(),
                ]);
            }
            table.render()
        })?;
        Ok(Exit::Done)
    }
}
