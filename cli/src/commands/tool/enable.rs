use cameleer_control_proto::Command;

use super::switch::Selection;
use crate::exit::Result;
use crate::output::Output;

/// Switch tools on again
///
/// It lifts every switch that matches what you type, and lists them: `enable 'ref*'` lifts the switches `refund` and `ref*`, and
/// `enable refund` only the first. Switches stack: if another one still holds a tool off, this fails and names it.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool enable refund orders\n  cameleer tool enable --writes orders\n  cameleer tool enable --principal support-bot"
)]
pub(crate) struct Enable {
    #[command(flatten)]
    selection: Selection,
}

impl Enable {
    pub(super) async fn run(self, output: Output) -> Result {
        self.selection.send(Command::Enable, output).await
    }
}
