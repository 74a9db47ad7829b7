use std::num::NonZeroU32;
use std::time::Duration;

use cameleer_control_proto::reply::GrantRow;
use cameleer_control_proto::{Command, command};

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::target::Target;

/// Let calls of a tool run without approval, for a while
///
/// The grant waives the approval that a destructive tool needs by default, and that of each rule named with --rule. It never
/// lifts a denial, a switch, `approval: always` or `approvers`. Calls that wait already still need their decision.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer tool allow refund --for 1h
  cameleer tool allow refund orders --for 8h --principal support-bot --when 'args.amount < 50' --max 20
  cameleer tool allow 'mail_*' --for 30m --rule outside-content")]
pub(crate) struct Allow {
    /// The tool's name, or a pattern such as 'files_*'
    #[arg(add = crate::complete::tools())]
    tool: String,
    #[command(flatten)]
    target: Target,
    /// How long it lasts, such as 1h
    #[arg(long = "for", value_name = "DURATION", value_parser = crate::commands::duration)]
    lasts: Duration,
    /// Only for this caller
    #[arg(long)]
    principal: Option<String>,
    /// Only for calls that meet this condition
    #[arg(long, value_name = "CEL")]
    when: Option<String>,
    /// Only for so many calls
    #[arg(long, value_name = "N")]
    max: Option<NonZeroU32>,
    /// Also waive this rule of the policy
    #[arg(long = "rule", value_name = "NAME")]
    rules: Vec<String>,
}

impl Allow {
    pub(super) async fn run(self, output: Output) -> Result {
        let Self { tool, target, lasts, principal, when, max, rules } = self;
        let allow = command::Allow { tool, for_ms: lasts.as_millis() as u64, principal, when, max, rules };
        let grant: GrantRow = target.one().await?.send(&Command::Allow(allow)).await?;
        output.report(&grant, super::grants::describe)?;
        Ok(Exit::Done)
    }
}
