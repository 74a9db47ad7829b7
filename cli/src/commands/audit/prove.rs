use cameleer_control_proto::Command;
use serde_json::json;

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::progress;
use crate::target::Target;

/// Print a receipt: the proof that one record is in a signed checkpoint
///
/// Anyone with the public key can verify it, and learns nothing of the other records.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer audit prove 1204 orders > refund.tlog-proof
  cameleer audit verify --receipt refund.tlog-proof --key \"$(cat orders.vkey)\"")]
pub(crate) struct Prove {
    /// The record's number
    seq: u64,
    #[command(flatten)]
    target: Target,
}

impl Prove {
    pub(super) async fn run(self, output: Output) -> Result {
        let integration = self.target.one_or_store().await?;
        let receipt: String =
            progress::while_doing("hashing", integration.send(&Command::AuditProve(self.seq))).await?;
        output.report(&json!({"seq": self.seq, "receipt": receipt}), |_| receipt.trim_end().into())?;
        Ok(Exit::Done)
    }
}
