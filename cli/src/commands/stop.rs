use std::time::Duration;

use cameleer_control_proto::{Command, Error, ErrorCode, platform};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::client::Integration;
use crate::exit::{self, Exit, Result};
use crate::output::{self, Output};
use crate::target::Target;

/// How long a process that answers no more may take to exit.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// Stop an integration, after its running calls have finished
///
/// A name stops every process of the integration, and a pid only that one. Switches and waiting calls stay in the store.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer stop orders\n  cameleer stop '*'\n  cameleer stop 4711 --force"
)]
pub(crate) struct Stop {
    #[command(flatten)]
    target: Target,
    /// Kill it at once. The calls that it was running will wait for a decision, as unknown outcomes
    #[arg(long, conflicts_with = "url")]
    force: bool,
}

#[derive(Serialize)]
struct Row {
    integration: String,
    pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

impl Stop {
    pub(crate) async fn run(self, output: Output) -> Result {
        let each: Vec<_> = self.target.chosen().await?.iter().flat_map(Integration::each_process).collect();
        let ends = join_all(each.iter().map(|process| self.stop(process))).await;
        if let [Err(error)] = &ends[..] {
            return Err(error.clone());
        }
        let row = |(it, end): (&Integration, Result<()>)| Row {
            integration: it.name().to_owned(),
            pid: it.processes[0].pid,
            status: end.is_ok().then_some(if self.force { "killed" } else { "stopped" }),
            error: end.err(),
        };
        let rows: Vec<_> = each.iter().zip(ends).map(row).collect();
        let errors = || rows.iter().filter_map(|row| row.error.as_ref());
        output.report(&json!({"results": rows}), |_| {
            errors().for_each(output::complain);
            let lines = rows
                .iter()
                .filter_map(|row| Some(format!("{} (pid {}) {}", row.integration, row.pid, row.status?)));
            lines.collect::<Vec<_>>().join("\n")
        })?;
        Ok(errors().map(Exit::from).max().unwrap_or(Exit::Done))
    }

    async fn stop(&self, process: &Integration) -> Result<()> {
        let hello = &process.processes[0];
        let home = process.home();
        if self.force {
            // The record's lock was held a moment ago, so the pid is still that process's.
            platform::kill(hello.pid)
                .map_err(|error| exit::failed(format!("cannot kill pid {}", hello.pid), error))?;
        } else {
            process.send::<()>(&Command::Stop).await?;
        }
        let mut last_answer = Instant::now();
        let mut pause = Duration::from_millis(2);
        while home.is_none_or(|home| home.is_alive(&hello.instance).unwrap_or(false)) {
            match process.greet().await {
                Ok(()) => last_answer = Instant::now(),
                Err(_) if home.is_none() => break,
                Err(_) if last_answer.elapsed() < LAST_WAIT => {}
                Err(_) => {
                    let message =
                        format!("`{}` (pid {}) no longer answers, and has not exited", hello.name, hello.pid);
                    return Err(
                        Error::new(ErrorCode::NoAnswer, message).hint("`cameleer stop --force` ends it")
                    );
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
        if self.force && !hello.store.starts_with("memory") {
            let recorded =
                async { process.store().await?.send::<()>(&Command::Killed { pid: hello.pid }).await };
            if let Err(error) = recorded.await {
                output::warn(&format!("the kill of pid {} is not in the audit chain: {error}", hello.pid));
            }
        }
        // Listing clears away what a killed process has left.
        home.map(|home| home.instances());
        Ok(())
    }
}
