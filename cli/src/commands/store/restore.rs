use std::path::PathBuf;

use cameleer_runtime_agent::{Restored, StoreLocation};

use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::{progress, target};

/// Put a backup in the place of a stopped integration's store
///
/// A backup has forgotten whatever came after it. So the restored store has its writes switched off and no grants, and each
/// write that waited or ran has an unknown outcome. The store that it replaces is kept. On a new machine, CAMEL_AI_STORE
/// chooses a PostgreSQL server.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer store restore orders.db orders")]
pub(crate) struct Restore {
    /// What `cameleer store backup` wrote
    file: PathBuf,
    /// The integration's name
    name: String,
}

impl Restore {
    pub(super) async fn run(self, output: Output) -> Result {
        let Self { file, name } = self;
        let home = target::home()?;
        let store = super::store_of(&home, &name)?.unwrap_or_else(StoreLocation::usual);
        let restored = progress::while_doing("restoring", store.restore(&home, &name, &file)).await?;
        output.report(&restored, |restored| in_words(&name, restored))?;
        super::warn_of_chain(restored.chain_problem.as_deref());
        for switch in &restored.switches {
            output::warn(&format!("switching the writes on also lifts {switch}"));
        }
        if let Some(other) = &restored.made_of {
            output::warn(&format!("the backup was made of `{other}`, and not of `{name}`"));
        }
        Ok(Exit::Done)
    }
}

fn in_words(
    name: &str,
    Restored { store, waiting, replaced, later_archives, archive_dir, .. }: &Restored,
) -> String {
    let mut lines = vec![format!("{name} is restored to {store}, with its writes switched off.")];
    lines.extend(replaced.iter().map(|it| format!("The store that was there is kept in {}.", it.display())));
    lines.extend(
        later_archives
            .iter()
            .map(|it| format!("The archives from after the backup are in {}.", it.display())),
    );
    lines.extend(
        archive_dir
            .iter()
            .map(|it| format!("It has archives, so it needs camel.ai.audit.archive-dir={}", it.display())),
    );
    lines.push(format!(
        "Start it, and decide the {waiting} call(s) that wait. A retry of a call made since the backup would run again,\n\
         so wait until those have stopped, and then run: cameleer tool enable '*' {name} --writes"
    ));
    lines.join("\n")
}
