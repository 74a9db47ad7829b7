use std::path::PathBuf;

use serde_json::json;

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::progress;
use crate::target::{self, Target};

/// Copy an integration's store to a file, while it runs or not
///
/// The file is a SQLite database, also for a store on PostgreSQL. It holds arguments and results, so only you can read it.
/// Archives and signing keys are files of their own, and are not in it.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer store backup \"orders-$(date +%F).db\" orders")]
pub(crate) struct Backup {
    /// A new file
    file: PathBuf,
    /// The integration's name. Not needed if only one runs
    #[arg(add = crate::complete::integrations())]
    name: Option<String>,
}

impl Backup {
    pub(super) async fn run(self, output: Output) -> Result {
        let home = target::home()?;
        let name = match self.name {
            Some(name) => name,
            None => Target::default().one().await?.name().to_owned(),
        };
        let store = super::store_of(&home, &name)?.ok_or_else(|| super::no_store(&home, &name))?;
        progress::while_doing("copying", store.back_up(&home, &name, &self.file)).await?;
        output.report(&json!({"integration": name, "file": self.file.to_string_lossy()}), |_| {
            format!("{name} is backed up to {}", self.file.display())
        })?;
        Ok(Exit::Done)
    }
}
