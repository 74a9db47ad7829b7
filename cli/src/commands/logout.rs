use cameleer_control_proto::Command;

use super::login::AccountArguments;
use crate::exit::Result;
use crate::output::Output;

/// Forget the login at an imported MCP server
///
/// The tokens are deleted here. To end the grant as well, revoke it at the server.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer logout linear\n  cameleer logout github gateway --principal ann"
)]
pub(crate) struct Logout {
    #[command(flatten)]
    account: AccountArguments,
}

impl Logout {
    pub(crate) async fn run(self, output: Output) -> Result {
        let integration = self.account.integration().await?;
        let was_logged_in: bool = integration.send(&Command::Logout(self.account.account())).await?;
        self.account.report(
            output,
            false,
            if was_logged_in { "Logged out of" } else { "There was no login at" },
        )
    }
}
