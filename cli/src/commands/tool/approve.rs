use cameleer_control_proto::Command;
use cameleer_control_proto::command::Decide;

use crate::exit::Result;
use crate::output::Output;
use crate::target::Target;

/// Run a call that waits, and print its result
///
/// Exactly the stored arguments run, once, however many people approve. Approving a call whose outcome is unknown
/// runs it again: first check whether it had its effect.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool show k3f9\n  cameleer tool approve k3f9 --by on-call"
)]
pub(crate) struct Approve {
    /// The call's handle, or enough of its start to be unique
    handle: String,
    #[command(flatten)]
    target: Target,
    /// The name to record as the approver [default: SUDO_USER, or your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Approve {
    pub(super) async fn run(self, output: Output) -> Result {
        let integration = self.target.holding(&self.handle).await?;
        let decide = Decide { handle: self.handle, by: super::approver(self.by), reason: None };
        super::report_call(&integration.send(&Command::Approve(decide)).await?, output)
    }
}
