use cameleer_control_proto::Command;
use cameleer_control_proto::reply::Accepted;

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::target::Target;

/// Publish an imported tool whose definition has changed
///
/// A model obeys a tool's description, so one that changes is withdrawn. Read the difference with `tool show` first.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool show files_write\n  cameleer tool accept files_write"
)]
pub(crate) struct Accept {
    /// The tool's name, or a pattern
    tool: String,
    #[command(flatten)]
    target: Target,
}

impl Accept {
    pub(super) async fn run(self, output: Output) -> Result {
        let done: Accepted = self.target.one().await?.send(&Command::Accept(self.tool)).await?;
        output.report(&done, |done| {
            done.accepted
                .iter()
                .map(|tool| format!("{}tool {} accepted", super::show::difference(tool), tool.name))
                .collect::<Vec<_>>()
                .join("\n")
        })?;
        Ok(Exit::Done)
    }
}
