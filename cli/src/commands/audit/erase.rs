use cameleer_control_proto::reply::Erased;
use cameleer_control_proto::{Command, command};

use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::progress;
use crate::target::Target;

/// Remove arguments and results from the journal
///
/// Without a filter it removes all. The records stay, the chain still verifies, and the erasure is recorded without its
/// text. What is in a record itself, such as the reason that an operator gave, cannot be erased.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer audit erase orders --grep ann@example.com
  cameleer audit erase --principal support-bot")]
pub(crate) struct Erase {
    #[command(flatten)]
    target: Target,
    /// Only the entries of this caller
    #[arg(long)]
    principal: Option<String>,
    /// Only those that hold this text, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
}

impl Erase {
    pub(super) async fn run(self, output: Output) -> Result {
        let integration = self.target.one_or_store().await?;
        let command = Command::AuditErase(command::Erase { principal: self.principal, grep: self.grep });
        let erased: Erased = progress::while_doing("erasing", integration.send(&command)).await?;
        output.report(&erased, |Erased { erased, warning }| {
            warning.iter().for_each(|warning| output::warn(warning));
            match erased {
                0 => "no journal entry matches, so nothing was erased".into(),
                1 => "1 journal entry was erased".into(),
                _ => format!("{erased} journal entries were erased"),
            }
        })?;
        Ok(Exit::Done)
    }
}
