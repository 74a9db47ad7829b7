mod accept;
mod allow;
mod approvals;
mod approve;
mod call;
mod calls;
mod choice;
mod compensate;
mod deny;
mod disable;
mod enable;
mod grants;
mod list;
mod review;
mod revoke;
mod search;
mod servers;
mod settle;
mod show;
mod switch;

pub(super) use self::call::arguments;
pub(super) use self::servers::render as render_servers;
use super::gathered::Gathered;
use crate::exit::Result;
use crate::output::{self, Output};
use cameleer_control_proto::reply::{CallReply, Status};
use cameleer_control_proto::{platform, text};

pub(super) const EXAMPLES: &str = "\
Examples:
  cameleer tool list
  cameleer tool disable refund --reason 'paying twice'
  cameleer tool approvals
  cameleer tool approve k3f9";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    List(list::List),
    Disable(disable::Disable),
    Enable(enable::Enable),
    Approvals(approvals::Approvals),
    Review(review::Review),
    Approve(approve::Approve),
    Deny(deny::Deny),
    Settle(settle::Settle),
    Allow(allow::Allow),
    Grants(grants::Grants),
    Revoke(revoke::Revoke),
    Show(show::Show),
    Call(call::Call),
    Calls(calls::Calls),
    Compensate(compensate::Compensate),
    Search(search::Search),
    Accept(accept::Accept),
    Servers(servers::Servers),
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result {
        match self {
            Self::List(command) => command.run(output).await,
            Self::Disable(command) => command.run(output).await,
            Self::Enable(command) => command.run(output).await,
            Self::Approvals(command) => command.run(output).await,
            Self::Review(command) => command.run(output).await,
            Self::Approve(command) => command.run(output).await,
            Self::Deny(command) => command.run(output).await,
            Self::Settle(command) => command.run(output).await,
            Self::Allow(command) => command.run(output).await,
            Self::Grants(command) => command.run(output).await,
            Self::Revoke(command) => command.run(output).await,
            Self::Show(command) => command.run(output).await,
            Self::Call(command) => command.run(output).await,
            Self::Calls(command) => command.run(output).await,
            Self::Compensate(command) => command.run(output).await,
            Self::Search(command) => command.run(output).await,
            Self::Accept(command) => command.run(output).await,
            Self::Servers(command) => command.run(output).await,
        }
    }
}

/// Prints how a call ended: its result or its handle on stdout, and a failure on stderr.
fn report_call(reply: &CallReply, output: Output) -> Result {
    output.report(reply, |reply| {
        if reply.duplicate && reply.status == Status::Completed {
            output::note(
                "this is the recorded result of the same call made earlier; the tool did not run again",
            );
        }
        if !reply.dropped_arguments.is_empty() {
            let names = reply.dropped_arguments.join(", ");
            output::warn(&format!("the tool does not have these arguments, so they were ignored: {names}"));
        }
        reply.grant.iter().for_each(|grant| output::note(&grants::describe(grant)));
        if let Some(handle) = &reply.handle {
            output::note(&format!(
                "`cameleer tool show {handle}` prints the call; `approve` and `deny` decide it"
            ));
        }
        if matches!(reply.status, Status::Error | Status::Denied) {
            output::failure(&reply.text);
            return String::new();
        }
        text::readable(reply.text.trim_end_matches('\n'))
    })?;
    Ok(reply.status.into())
}

/// The name that a decision is recorded under.
fn approver(given: Option<String>) -> Option<String> {
    let behind_sudo = || std::env::var("SUDO_USER").ok().filter(|name| !name.is_empty());
    given.or_else(behind_sudo).or_else(|| Some(platform::user_name(platform::own_uid())))
}
