use std::time::Duration;

use cameleer_control_proto::Command;
use cameleer_control_proto::command::Switch;

use super::switch::Selection;
use crate::exit::Result;
use crate::output::Output;

/// Switch tools off
///
/// When this returns, no call of them starts, from any client, and none that waits can be approved. They stay off
/// across restarts. A pattern, --tag and --writes also cover tools that appear later. If TARGET names an integration
/// that is stopped or frozen, the switch is written to its store.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer tool disable refund orders --reason 'paying twice'
  cameleer tool disable --writes orders --cancel
  cameleer tool disable 'delete_*' '*' --for 30m
  cameleer tool disable --principal support-bot")]
pub(crate) struct Disable {
    #[command(flatten)]
    selection: Selection,
    /// Why, for the next operator and the audit chain
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Switch them on again after this long, such as 30m
    #[arg(long = "for", value_name = "DURATION", value_parser = crate::commands::duration)]
    lasts: Option<Duration>,
    /// Stop the calls that run. One that is not read-only then waits for a decision, as an unknown outcome
    #[arg(long)]
    cancel: bool,
}

impl Disable {
    pub(super) async fn run(self, output: Output) -> Result {
        let Self { selection, reason, lasts, cancel } = self;
        let for_ms = lasts.map(|lasts| lasts.as_millis() as u64);
        selection.send(|switch| Command::Disable(Switch { reason, for_ms, cancel, ..switch }), output).await
    }
}
