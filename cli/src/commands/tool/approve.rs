use std::time::Duration;

use cameleer_control_proto::command::Decide;
use cameleer_control_proto::reply::{CallReply, Shown};
use cameleer_control_proto::{Command, ErrorCode, platform};

use crate::client::Integration;
use crate::exit::Result;
use crate::output::Output;
use crate::target::Target;

/// Run a call that waits, and print its result
///
/// Exactly the stored arguments run, once, however many people approve. Approving a call whose outcome is unknown
/// runs it again: first check whether it had its effect. If the tool has `approvers` and another is needed, this exits with 4.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool show k3f9\n  cameleer tool approve k3f9 --by on-call\n  cameleer tool approve k3f9 --for 1h"
)]
pub(crate) struct Approve {
    /// The call's handle, or enough of its start to be unique
    #[arg(add = crate::complete::handles())]
    handle: String,
    #[command(flatten)]
    target: Target,
    /// The name to record as the approver [default: SUDO_USER, or your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the audit chain
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Also let this caller's calls of this tool run for so long, unless they wait for another reason than this one did
    #[arg(long = "for", value_name = "DURATION", value_parser = crate::commands::duration)]
    lasts: Option<Duration>,
}

impl Approve {
    pub(super) async fn run(self, output: Output) -> Result {
        let integration = self.target.holding(&self.handle).await?;
        let decide = Decide { handle: self.handle, by: super::approver(self.by), reason: self.reason };
        super::report_call(&approve(&integration, decide, self.lasts).await?, output)
    }
}

/// With `lasts`, such calls then run unasked for so long.
pub(super) async fn approve(
    integration: &Integration,
    decide: Decide,
    lasts: Option<Duration>,
) -> Result<CallReply> {
    let parker = parker(integration, &decide.handle).await;
    let approve = match lasts {
        Some(lasts) => Command::ApproveFor { decide, for_ms: lasts.as_millis() as u64 },
        None => Command::Approve(decide),
    };
    let mut answer = parker.as_ref().unwrap_or(integration).send(&approve).await;
    // In a rolling deploy, only some of the processes have the definition that the call was parked under.
    let has_several = integration.processes.len() > 1;
    for process in integration.each_process().filter(|_| has_several) {
        if answer.as_ref().is_err_and(|error| error.code == ErrorCode::DefinitionChanged) {
            answer = process.send(&approve).await;
        }
    }
    answer
}

/// The one of several processes that parked the call, if it answers. It has the caller's sessions with imported servers.
async fn parker(integration: &Integration, handle: &str) -> Option<Integration> {
    integration.processes.get(1)?;
    let Shown::Approval(waiting) = integration.send(&Command::Show(handle.into())).await.ok()? else {
        return None;
    };
    let is_parker = |process: &Integration| {
        waiting.replica == format!("{}:{}", platform::host_name(), process.processes[0].pid)
    };
    let parker = integration.each_process().find(is_parker)?;
    parker.greet().await.ok().map(|()| parker)
}
