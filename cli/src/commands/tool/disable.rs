use std::time::Duration;

use cameleer_control_proto::Command;
use cameleer_control_proto::command::Switch;

use crate::exit::Result;
use crate::output::Output;
use crate::target::Target;

/// Switch a tool off
///
/// When this returns, no call of the tool starts, from any client, and none that waits can be approved. It stays off
/// across restarts. A pattern also covers tools that appear later.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer tool disable refund orders --reason 'paying twice'
  cameleer tool disable 'delete_*' '*' --for 30m
  cameleer tool disable '*' --principal support-bot")]
pub(crate) struct Disable {
    /// The tool's name, or a pattern such as 'delete_*'
    tool: String,
    #[command(flatten)]
    target: Target,
    /// Why, for the next operator and the audit chain
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Switch it on again after this long, such as 30m
    #[arg(long = "for", value_name = "DURATION", value_parser = crate::commands::duration)]
    lasts: Option<Duration>,
    /// Switch it off only for this caller
    #[arg(long)]
    principal: Option<String>,
}

impl Disable {
    pub(super) async fn run(self, output: Output) -> Result {
        let Self { tool, target, reason, lasts, principal } = self;
        let switch = Switch { tool, principal, reason, for_ms: lasts.map(|lasts| lasts.as_millis() as u64) };
        super::switch(&target, &Command::Disable(switch), output).await
    }
}
