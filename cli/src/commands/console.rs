use cameleer_control_proto::{Command, reply};

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::table;
use crate::target::Target;

/// Print the dev console's address, and its token
///
/// The token is the one generated at start. Tokens from camel.server.dev-console-tokens are never shown.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer console orders\n  export CAMELEER_TOKEN=$(cameleer console orders --json | jq -r .token)"
)]
pub(crate) struct Console {
    #[command(flatten)]
    target: Target,
}

impl Console {
    pub(crate) async fn run(self, output: Output) -> Result {
        let integration = self.target.one().await?;
        // Of several processes, only some may have a console.
        let mut console = None;
        for process in integration.each_process() {
            if console.insert(process.send::<reply::Console>(&Command::Console).await).is_ok() {
                break;
            }
        }
        output.report(&console.expect("an integration has a process")?, |it| {
            let token = it.token.clone().unwrap_or_else(|| "(one of camel.server.dev-console-tokens)".into());
            table::facts([("Console", it.url.clone()), ("Token", token)])
        })?;
        Ok(Exit::Done)
    }
}
