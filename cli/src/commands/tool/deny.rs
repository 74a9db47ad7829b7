use cameleer_control_proto::command::Decide;
use cameleer_control_proto::reply::CallReply;
use cameleer_control_proto::{Command, text};

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::target::Target;

/// Reject a call that waits
///
/// Its caller is told the reason when it repeats the call. Denying a call whose outcome is unknown settles it: it is
/// not run again.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer tool deny k3f9 --reason 'refunded by hand'")]
pub(crate) struct Deny {
    /// The call's handle, or enough of its start to be unique
    handle: String,
    #[command(flatten)]
    target: Target,
    /// The name to record as the approver [default: SUDO_USER, or your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the caller and the audit chain
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Deny {
    pub(super) async fn run(self, output: Output) -> Result {
        let integration = self.target.holding(&self.handle).await?;
        let decide = Decide { handle: self.handle, by: super::approver(self.by), reason: self.reason };
        let reply: CallReply = integration.send(&Command::Deny(decide)).await?;
        output.report(&reply, |reply| text::visible(&reply.text).into_owned())?;
        Ok(Exit::Done)
    }
}
