use cameleer_control_proto::reply::{CallReply, Denials};
use cameleer_control_proto::{Command, text};

use super::Gathered;
use super::choice::{Choice, Chosen};
use crate::exit::{Exit, Result};
use crate::output::{self, Output};

/// Reject a call that waits, or all of them
///
/// Its caller is told the reason. --all leaves the calls whose outcome is unknown, which are for `cameleer tool settle`.
/// Denying one of those by its handle says only that it is not run again.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool deny k3f9 --reason 'refunded by hand'\n  cameleer tool deny --all orders --principal support-bot"
)]
pub(crate) struct Deny {
    #[command(flatten)]
    choice: Choice,
}

impl Deny {
    pub(super) async fn run(self, output: Output) -> Result {
        let (integrations, decide) = match self.choice.find().await? {
            Chosen::All(integrations, decide) => (integrations, decide),
            Chosen::One(integration, decide) => {
                let reply: CallReply = integration.send(&Command::Deny(decide)).await?;
                output.report(&reply, |reply| text::visible(&reply.text).into_owned())?;
                return Ok(Exit::Done);
            }
        };
        let is_narrowed = decide.tool.is_some() || decide.principal.is_some();
        let merge = |all: &mut Denials, more: Denials| {
            all.denied.extend(more.denied);
            all.outcome_unknown.extend(more.outcome_unknown);
        };
        let gathered = Gathered::of(&integrations, &Command::DenyAll(decide), merge).await?;
        let exit = gathered.report(output, |done| format!("{} call(s) denied", done.denied.len()));
        if is_narrowed && gathered.all.denied.is_empty() {
            output::warn(
                "no call that waits matches: `cameleer tool approvals` shows their tools and principals",
            );
        }
        if let left @ 1.. = gathered.all.outcome_unknown.len() {
            output::warn(&format!(
                "{left} call(s) with an unknown outcome still wait: check whether each had its effect, and say so with `cameleer tool settle`"
            ));
        }
        exit
    }
}
