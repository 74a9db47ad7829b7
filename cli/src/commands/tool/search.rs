use cameleer_control_proto::reply::Found;
use cameleer_control_proto::{Command, text};

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::table::Table;
use crate::target::Target;

/// Find tools as a model would, best first
///
/// It ranks as MCP's search_tools does, among all tools that are searchable and switched on.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer tool search 'give money back' orders")]
pub(crate) struct Search {
    /// Keywords, or a tool's name
    query: String,
    #[command(flatten)]
    target: Target,
    /// How many tools at most
    #[arg(long, value_name = "N", default_value = "5")]
    limit: std::num::NonZeroUsize,
}

impl Search {
    pub(super) async fn run(self, output: Output) -> Result {
        let found: Found = self
            .target
            .one()
            .await?
            .send(&Command::Search { query: self.query, limit: self.limit.get() })
            .await?;
        output.report(&found, |found| {
            let mut table = Table::new(&["NAME", "TAGS", "DESCRIPTION"]);
            found.tools.iter().for_each(|tool| {
                table.row(&[&tool.name, &tool.tags.join(","), &text::cut(&tool.description, 100)])
            });
            if found.tools.is_empty() {
                "No tool matches. Try other keywords, or `cameleer tool list`.".into()
            } else {
                table.render()
            }
        })?;
        Ok(Exit::Done)
    }
}
