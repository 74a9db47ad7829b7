use cameleer_runtime_agent::{Moved, StoreLocation};

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::{progress, target};

/// Move a stopped integration from SQLite to PostgreSQL
///
/// Everything goes along: keys, waiting calls, switches, the policy, the journal and the chain. The copy is compared with the
/// original, which is then closed. If it is interrupted, run it again.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer store move orders --to postgres://cameleer@db.internal/cameleer"
)]
pub(crate) struct Move {
    /// The integration's name
    #[arg(add = crate::complete::integrations())]
    name: String,
    /// The server, as camel.ai.store has it. Its password can be in PGPASSWORD
    #[arg(long, value_name = "ADDRESS")]
    to: String,
}

impl Move {
    pub(super) async fn run(self, output: Output) -> Result {
        let Self { name, to } = self;
        let home = target::home()?;
        if !home.known_names().contains(&name) {
            return Err(super::no_store(&home, &name));
        }
        let moved = progress::while_doing("moving", StoreLocation::move_to_server(&home, &name, &to)).await?;
        output.report(&moved, |Moved { store, archive_dir, old, .. }| {
            let archives = archive_dir.as_ref().map(|folder| format!("\n  camel.ai.audit.archive-dir={}", folder.display()));
            format!(
                "{name} has moved. Start it with:\n  camel.ai.store={store}{}\n\
                 {old} is closed, and still holds its arguments and results. Delete it once the new store serves.",
                archives.unwrap_or_default()
            )
        })?;
        super::warn_of_chain(moved.chain_problem.as_deref());
        Ok(Exit::Done)
    }
}
