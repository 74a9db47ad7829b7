use cameleer_control_proto::Command;
use cameleer_control_proto::audit::Head;

use crate::exit::{Exit, Result};
use crate::output;
use crate::target::Target;

/// Print every audit record, as JSON lines
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer audit export orders > orders.jsonl")]
pub(crate) struct Export {
    #[command(flatten)]
    target: Target,
}

impl Export {
    pub(super) async fn run(self) -> Result {
        let integration = self.target.one_or_store().await?;
        let head: Head = integration.send(&Command::AuditHead).await?;
        super::read_chain(&integration, 0, head.seq, head.seq, |lines| output::print(lines.join("\n")))
            .await?;
        Ok(Exit::Done)
    }
}
