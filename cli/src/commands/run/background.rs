//! `--background`: runs the same command line in a session of its own, and returns when that serves or fails.
//!
//! Until then the child shares our stderr. On its stdout it sends one reply.

use std::process::Stdio;

use cameleer_control_proto::reply::{Hello, Reply};
use cameleer_control_proto::{Error, ErrorCode, platform, text};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::logging::Log;
use crate::exit::{self, Exit, Result};
use crate::output::{self, Output};

/// Holds the pid of the process that waits. A variable alone would also reach the programs that routes start.
const PARENT: &str = "CAMELEER_STARTED_BY";

pub(super) fn is_child() -> bool {
    std::env::var(PARENT).is_ok_and(|pid| pid == platform::parent_pid().to_string())
}

/// Runs `command`, which is this program, and returns once that serves.
pub(super) async fn spawn(mut command: Command) -> Result<Hello> {
    let started = async {
        command.env(PARENT, std::process::id().to_string());
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let reply = BufReader::new(child.stdout.take().expect("it is piped")).lines().next_line().await?;
        anyhow::Ok(match reply {
            Some(reply) => serde_json::from_str::<Reply<Hello>>(&reply)?,
            None => Reply::Error(Error::new(
                ErrorCode::Failed,
                format!("the integration ended at its start ({})", child.wait().await?),
            )),
        })
    };
    started.await.map_err(|error| exit::failed("cannot start in the background", error))?.into()
}

pub(super) fn this_program() -> Result<Command> {
    std::env::current_exe().map(Command::new).map_err(|error| exit::failed("cannot find this program", error))
}

pub(super) async fn start(output: Output) -> Result {
    let mut command = this_program()?;
    command.args(std::env::args_os().skip(1));
    let Hello { name, pid, url, started_at, .. } = spawn(command).await?;
    output.report(&json!({"name": name, "pid": pid, "url": url, "startedAt": started_at}), |_| {
        format!(
            "{name} runs in the background (pid {pid}){}",
            url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default()
        )
    })?;
    Ok(Exit::Done)
}

/// Tells the waiting process that this one serves, and lets go of its terminal.
pub(super) fn let_go(hello: &Hello, log: &Log) -> Result<()> {
    platform::detach().map_err(|error| exit::failed("cannot leave the terminal", error))?;
    output::print(text::json(&Reply::Ok(hello)))?;
    log.take_over_output().map_err(|error| exit::failed("cannot write the log", error))
}
