mod checkpoint;
mod erase;
mod export;
mod head;
mod key;
mod log;
mod prove;
mod prune;
mod row;
mod show;
mod verify;

use cameleer_control_proto as proto;
use cameleer_control_proto::reply::AuditPage;

use crate::client::Integration;
use crate::exit::Result;
use crate::output::{self, Output};
use crate::progress;

pub(super) const EXAMPLES: &str = "\
Examples:
  cameleer audit log orders --since 1h
  cameleer audit verify orders
  cameleer audit export orders > orders.jsonl";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Log(log::Log),
    Show(show::Show),
    Erase(erase::Erase),
    Export(export::Export),
    Head(head::Head),
    Key(key::Key),
    Checkpoint(checkpoint::Checkpoint),
    Prove(prove::Prove),
    Verify(verify::Verify),
    Prune(prune::Prune),
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result {
        match self {
            Self::Log(command) => command.run(output).await,
            Self::Show(command) => command.run(output).await,
            Self::Erase(command) => command.run(output).await,
            Self::Key(command) => command.run(output).await,
            Self::Checkpoint(command) => command.run(output).await,
            Self::Prove(command) => command.run(output).await,
            Self::Prune(command) => command.run(output).await,
            Self::Export(command) => command.run().await,
            Self::Head(command) => command.run(output).await,
            Self::Verify(command) => command.run(output).await,
        }
    }
}

/// Hands the lines from `after` through `through` to `take`, a page at a time, for as long as it wants more. The bar is
/// full at `expected`.
async fn read_chain(
    integration: &Integration,
    after: u64,
    through: u64,
    expected: u64,
    mut take: impl FnMut(&[String]) -> Result<bool>,
) -> Result<()> {
    let read =
        async |after| integration.send::<AuditPage>(&proto::Command::AuditPage { after, through }).await;
    let mut page = read(after).await?;
    let bar = progress::bar(expected.saturating_sub(page.next) + page.lines.len() as u64);
    while !page.lines.is_empty() && bar.suspend(|| take(&page.lines))? {
        bar.suspend(|| warn_of_missing(page.missing));
        bar.inc(page.lines.len() as u64);
        page = read(page.next).await?;
    }
    Ok(())
}

fn warn_of_missing(records: u64) {
    if records > 0 {
        output::warn(&format!(
            "{records} records are left out, because their archives are missing: put those back, name their folder in \
             camel.ai.audit.archive-dir, or give them up with `cameleer audit prune --discard`"
        ));
    }
}
