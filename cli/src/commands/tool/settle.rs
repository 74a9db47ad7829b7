use cameleer_control_proto::reply::{CallReply, Settled};
use cameleer_control_proto::{Command, text};

use super::Gathered;
use super::choice::{Choice, Chosen};
use crate::exit::{Exit, Result};
use crate::output::Output;

/// Say whether a call with an unknown outcome had its effect, or all of them
///
/// Look in the system that it acts on first. Nothing runs, and its caller is told what you found.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("finding").args(["done", "not_done"]).required(true))]
#[command(after_long_help = "\
Examples:
  cameleer tool settle k3f9 --done --reason 'the bank has it as 4711'
  cameleer tool settle --all orders --tool refund --not-done")]
pub(crate) struct Settle {
    #[command(flatten)]
    choice: Choice,
    /// It had its effect. A repeat is told so, and does not run
    #[arg(long)]
    done: bool,
    /// It had none. Once its caller knows, the call can be made again, under its usual guards
    #[arg(long)]
    not_done: bool,
}

impl Settle {
    pub(super) async fn run(self, output: Output) -> Result {
        let done = self.done;
        match self.choice.find().await? {
            Chosen::One(integration, decide) => {
                let reply: CallReply = integration.send(&Command::Settle { decide, done }).await?;
                output.report(&reply, |reply| text::visible(&reply.text).into_owned())?;
                Ok(Exit::Done)
            }
            Chosen::All(integrations, decide) => {
                let merge = |all: &mut Settled, more: Settled| all.settled.extend(more.settled);
                let gathered =
                    Gathered::of(&integrations, &Command::SettleAll { decide, done }, merge).await?;
                let finding = if done { "done" } else { "not done" };
                gathered.report(output, |all| format!("{} call(s) settled as {finding}", all.settled.len()))
            }
        }
    }
}
