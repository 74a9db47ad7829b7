use cameleer_control_proto::command::{Decide, DenyAll};
use cameleer_control_proto::reply::{CallReply, Denials};
use cameleer_control_proto::{Command, Error, ErrorCode, text};

use super::Gathered;
use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::target::Target;

/// Reject a call that waits, or all of them
///
/// Its caller is told the reason when it repeats the call. Denying a call whose outcome is unknown settles it: it is
/// not run again. --all leaves those calls, since each may have had its effect.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool deny k3f9 --reason 'refunded by hand'\n  cameleer tool deny --all orders --principal support-bot"
)]
pub(crate) struct Deny {
    /// The call's handle, or enough of its start to be unique
    #[arg(required_unless_present = "all", add = crate::complete::handles())]
    handle: Option<String>,
    #[command(flatten)]
    target: Target,
    /// Reject every call that waits, in place of HANDLE
    #[arg(long)]
    all: bool,
    /// With --all, only the calls of this tool or pattern
    #[arg(long, requires = "all", add = crate::complete::tools())]
    tool: Option<String>,
    /// With --all, only the calls of this caller
    #[arg(long, requires = "all")]
    principal: Option<String>,
    /// The name to record as the approver [default: SUDO_USER, or your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the caller and the audit chain
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Deny {
    pub(super) async fn run(self, output: Output) -> Result {
        let Self { handle, mut target, all, tool, principal, by, reason } = self;
        let by = super::approver(by);
        if let Some(handle) = handle.clone().filter(|_| !all) {
            let reply: CallReply =
                target.holding(&handle).await?.send(&Command::Deny(Decide { handle, by, reason })).await?;
            return output
                .report(&reply, |reply| text::visible(&reply.text).into_owned())
                .map(|()| Exit::Done);
        }
        if handle.is_some() && target.target.is_some() {
            return Err(Error::new(ErrorCode::Usage, "--all takes no HANDLE"));
        }
        target.target = target.target.or(handle);
        let is_narrowed = tool.is_some() || principal.is_some();
        let merge = |all: &mut Denials, more: Denials| {
            all.denied.extend(more.denied);
            all.outcome_unknown.extend(more.outcome_unknown);
        };
        let gathered = Gathered::of(
            &target.chosen().await?,
            &Command::DenyAll(DenyAll { tool, principal, by, reason }),
            merge,
        )
        .await?;
        let exit = gathered.report(output, |done| format!("{} call(s) denied", done.denied.len()));
        if is_narrowed && gathered.all.denied.is_empty() {
            output::warn(
                "no call that waits matches: `cameleer tool approvals` shows their tools and principals",
            );
        }
        if let left @ 1.. = gathered.all.outcome_unknown.len() {
            output::warn(&format!(
                "{left} call(s) with an unknown outcome still wait: check whether each had its effect, and decide it by its handle"
            ));
        }
        exit
    }
}
