use cameleer_control_proto::{Command, audit};
use serde_json::json;

use crate::exit::{self, Exit, Result};
use crate::output::Output;
use crate::progress;
use crate::target::Target;

/// Print a signed checkpoint of every record so far, to keep somewhere else
///
/// With it, `cameleer audit verify --checkpoint` finds out a store that has been rewritten or set back since.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer audit checkpoint orders > orders.checkpoint")]
pub(crate) struct Checkpoint {
    #[command(flatten)]
    target: Target,
}

impl Checkpoint {
    pub(super) async fn run(self, output: Output) -> Result {
        let integration = self.target.one_or_store().await?;
        let note: String =
            progress::while_doing("hashing", integration.send(&Command::AuditCheckpoint)).await?;
        let checkpoint = audit::Checkpoint::read(&note)
            .map_err(|error| exit::failed("the reply cannot be read", error))?;
        let (origin, size, root) = (&checkpoint.origin, checkpoint.size, checkpoint.root.to_string());
        let document =
            json!({"note": note, "origin": origin, "size": size, "root": root, "seq": checkpoint.last_seq()});
        output.report(&document, |_| note.trim_end().into())?;
        Ok(Exit::Done)
    }
}
