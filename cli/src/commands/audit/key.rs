use cameleer_control_proto::Command;
use cameleer_control_proto::command::KeyChange;
use serde_json::json;

use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::target::Target;

/// Print the public key that verifies checkpoints and receipts
///
/// To change the key, run --rotate, hand the new one to whoever verifies, and then run --retire. Until then both keys sign.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer audit key orders > orders.vkey\n  cameleer audit key --rotate"
)]
pub(crate) struct Key {
    #[command(flatten)]
    target: Target,
    /// Add a new key
    #[arg(long, conflicts_with = "retire")]
    rotate: bool,
    /// Delete every key but the newest
    #[arg(long)]
    retire: bool,
}

impl Key {
    pub(super) async fn run(self, output: Output) -> Result {
        let change = self.rotate.then_some(KeyChange::Rotate).or(self.retire.then_some(KeyChange::Retire));
        let keys: Vec<String> = self.target.one_or_store().await?.send(&Command::AuditKeys(change)).await?;
        output.report(&json!({"key": keys.first(), "keys": keys}), |_| {
            keys.iter().skip(1).for_each(|older| output::note(&format!("{older} signs too, until --retire")));
            keys.first().cloned().unwrap_or_default()
        })?;
        Ok(Exit::Done)
    }
}
