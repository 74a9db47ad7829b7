use cameleer_control_proto::reply::StoredPolicy;
use cameleer_control_proto::{Command, text};

use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::table;
use crate::target::Target;

/// Print the policy that is in force, as it was written
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer policy show orders > policy.yaml")]
pub(crate) struct Show {
    #[command(flatten)]
    target: Target,
    /// Print an earlier one, by the hash in an audit record
    #[arg(long)]
    hash: Option<String>,
}

impl Show {
    pub(super) async fn run(self, output: Output) -> Result {
        let policy: StoredPolicy =
            self.target.one_or_store().await?.send(&Command::ShowPolicy(self.hash)).await?;
        output.report(&policy, |StoredPolicy { integration, hash, text, operator, applied_at }| {
            match (hash, operator.as_ref().zip(*applied_at)) {
                (None, _) => {
                    output::note(&format!("{integration} has no policy; `cameleer policy init` writes one"))
                }
                (Some(hash), Some((by, at))) => {
                    output::note(&format!("{hash}, applied by {by} at {}", table::time(at)))
                }
                (Some(_), None) => {}
            }
            let text = text.as_deref().unwrap_or_default().replace("\r\n", "\n");
            text::readable(text.strip_suffix('\n').unwrap_or(&text))
        })?;
        Ok(Exit::Done)
    }
}
