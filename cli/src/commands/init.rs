use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::exit::{self, Exit, Result};
use crate::output::Output;

/// Write a route file to start from
///
/// It has a tool that reads, and one that waits for approval. An existing file is never overwritten.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer init orders.camel.yaml")]
pub(crate) struct Init {
    /// The file to create
    file: PathBuf,
}

impl Init {
    pub(crate) fn run(self, output: Output) -> Result {
        create(&self.file, include_str!("init.camel.yaml"))?;
        let name = self.file.display();
        output.report(&json!({"file": name.to_string()}), |_| {
            format!(
                "Wrote {name}. Try:\n  cameleer run {name} --mcp --background\n  \
                 cameleer tool call refund --args '{{\"orderId\": \"A-1\", \"amount\": 25.5}}'\n  cameleer tool approvals"
            )
        })?;
        Ok(Exit::Done)
    }
}

/// Writes a file that does not exist yet.
pub(super) fn create(file: &Path, text: &str) -> Result<()> {
    let write = || {
        std::fs::create_dir_all(file.with_file_name("."))?;
        std::fs::File::create_new(file)?.write_all(text.as_bytes())
    };
    write().map_err(|error| exit::failed(format!("cannot create {}", file.display()), error))
}
