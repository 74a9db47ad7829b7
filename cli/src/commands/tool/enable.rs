use cameleer_control_proto::Command;
use cameleer_control_proto::command::Switch;

use crate::exit::Result;
use crate::output::Output;
use crate::target::Target;

/// Switch a tool on again
///
/// Switches stack. If another one still holds the tool off, this fails and names it.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool enable refund orders\n  cameleer tool enable '*' --principal support-bot"
)]
pub(crate) struct Enable {
    /// The tool's name, or a pattern, which lifts every switch that it covers
    tool: String,
    #[command(flatten)]
    target: Target,
    /// Lift the switch that was set for this caller
    #[arg(long)]
    principal: Option<String>,
}

impl Enable {
    pub(super) async fn run(self, output: Output) -> Result {
        let switch = Switch { principal: self.principal, ..Switch::tool(self.tool) };
        super::switch(&self.target, &Command::Enable(switch), output).await
    }
}
