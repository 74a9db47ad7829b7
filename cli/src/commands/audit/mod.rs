mod export;
mod head;
mod verify;

use cameleer_control_proto as proto;
use cameleer_control_proto::reply::AuditPage;

use crate::client::Integration;
use crate::exit::Result;
use crate::output::Output;

pub(super) const EXAMPLES: &str = "\
Examples:
  cameleer audit verify orders
  cameleer audit export orders > orders.jsonl";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Export(export::Export),
    Head(head::Head),
    Verify(verify::Verify),
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result {
        match self {
            Self::Export(command) => command.run().await,
            Self::Head(command) => command.run(output).await,
            Self::Verify(command) => command.run(output).await,
        }
    }
}

/// Hands the lines up to `through` to `take`, a page at a time, for as long as it wants more.
async fn read_chain(
    integration: &Integration,
    through: u64,
    mut take: impl FnMut(&[String]) -> Result<bool>,
) -> Result<()> {
    let mut after = 0;
    loop {
        let page: AuditPage = integration.send(&proto::Command::AuditPage { after, through }).await?;
        if page.lines.is_empty() || !take(&page.lines)? {
            return Ok(());
        }
        after = page.next;
    }
}
