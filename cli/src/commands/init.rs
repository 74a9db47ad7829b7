use std::io::Write;
use std::path::PathBuf;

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
        let file = &self.file;
        let name = self.file.display();
        let write = || {
            std::fs::create_dir_all(file.with_file_name("."))?;
            std::fs::File::create_new(file)?.write_all(include_bytes!("init.camel.yaml"))
        };
        write().map_err(|error| exit::failed(format!("cannot create {name}"), error))?;
        output.report(&json!({"file": name.to_string()}), |_| {
            format!(
                "Wrote {name}. Try:\n  cameleer run {name} --mcp --background\n  \
                 cameleer tool call refund --args '{{\"orderId\": \"A-1\", \"amount\": 25.5}}'\n  cameleer tool approvals"
            )
        })?;
        Ok(Exit::Done)
    }
}
