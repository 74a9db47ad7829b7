use cameleer_control_proto::reply::Accepted;
use cameleer_control_proto::{Command, command};

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::target::Target;

/// Accept an imported tool that has changed or is new
///
/// A model obeys a tool's description, so one that changes is withdrawn, and a new one asks for every call. Read it with
/// `tool show` first. If it has changed again since then, nothing is accepted.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool show files_write\n  cameleer tool accept files_write"
)]
pub(crate) struct Accept {
    /// The tool's name, or a pattern
    tool: String,
    #[command(flatten)]
    target: Target,
    /// Accept only the definition with this hash, which `tool show` prints
    #[arg(long)]
    hash: Option<String>,
}

impl Accept {
    pub(super) async fn run(self, output: Output) -> Result {
        let accept = command::Accept { tool: self.tool, hash: self.hash };
        let done: Accepted = self.target.one().await?.send(&Command::Accept(accept)).await?;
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
