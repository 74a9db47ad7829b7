use cameleer_control_proto::{Command, audit};
use serde_json::json;

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::target::Target;

/// Print the last record's SEQ:HASH, to keep somewhere else
///
/// Whoever can write the store can rewrite the whole chain. A head that is kept elsewhere shows that.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer audit head orders | logger -t cameleer")]
pub(crate) struct Head {
    #[command(flatten)]
    target: Target,
}

impl Head {
    pub(super) async fn run(self, output: Output) -> Result {
        let head: audit::Head = self.target.one_or_store().await?.send(&Command::AuditHead).await?;
        output.report(&json!({"head": head.to_string(), "seq": head.seq, "hash": head.hash}), |_| {
            head.to_string()
        })?;
        Ok(Exit::Done)
    }
}
