use cameleer_control_proto::Command;
use cameleer_control_proto::reply::{Compensation, Status};

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::table::Table;
use crate::target::Target;

/// Undo the calls of a conversation, newest first
///
/// It runs the `compensation` of each call. A step that fails stays registered, and the others still run.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer tool compensate case-4711 orders")]
pub(crate) struct Compensate {
    /// The conversation's id
    conversation: String,
    #[command(flatten)]
    target: Target,
}

impl Compensate {
    pub(super) async fn run(self, output: Output) -> Result {
        let done: Compensation =
            self.target.one().await?.send(&Command::Compensate { conversation: self.conversation }).await?;
        output.report(&done, |done| {
            let mut table = Table::new(&["TOOL", "STATUS", "RESULT"]);
            done.steps.iter().for_each(|step| table.row(&[&step.tool, &step.status.to_string(), &step.text]));
            table.render()
        })?;
        Ok(if done.steps.iter().all(|step| step.status == Status::Completed) {
            Exit::Done
        } else {
            Exit::Failed
        })
    }
}
