use cameleer_control_proto::reply::{self, ServerRow};
use cameleer_control_proto::{Command, text};

use super::Gathered;
use crate::exit::Result;
use crate::output::Output;
use crate::table::{self, Table};
use crate::target::Target;

/// List the imported MCP servers: whether each is up, why not, and what was left out
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer tool servers\n  cameleer tool servers gateway --json")]
pub(crate) struct Servers {
    #[command(flatten)]
    target: Target,
}

impl Servers {
    pub(super) async fn run(self, output: Output) -> Result {
        let merge = |all: &mut reply::Servers, more: reply::Servers| all.servers.extend(more.servers);
        let gathered = Gathered::ask(&self.target, &Command::Servers, merge).await?;
        gathered.report(output, |all| {
            if all.servers.is_empty() {
                "No MCP server is imported.".into()
            } else {
                render(&all.servers, gathered.is_several)
            }
        })
    }
}

pub(crate) fn render(servers: &[ServerRow], is_several: bool) -> String {
    let mut table = Table::new(&[
        "INTEGRATION",
        "SERVER",
        "STATUS",
        "TOOLS",
        "PROMPTS",
        "RESOURCES",
        "SESSIONS",
        "PROTOCOL",
        "ADDRESS",
    ]);
    let mut remarks = Vec::new();
    for server in servers {
        table.row(&[
            &server.integration,
            &server.name,
            &server.status.to_string(),
            &server.tools.to_string(),
            &server.prompts.to_string(),
            table::yes(server.resources),
            &server.sessions.to_string(),
            server.protocol.as_deref().unwrap_or_default(),
            &server.address,
        ]);
        let name = if is_several {
            format!("{} in {}", server.name, server.integration)
        } else {
            server.name.clone()
        };
        remarks.extend(server.reason.iter().map(|why| format!("{name} is {}: {why}", server.status)));
        remarks.extend(
            server
                .left_out
                .iter()
                .map(|it| format!("Left out of {name}: {}, because {}", it.name, it.reason)),
        );
        remarks.extend(server.warnings.iter().map(|warning| format!("Warning for {name}: {warning}")));
    }
    let table = table.column_if("INTEGRATION", is_several).render();
    remarks.iter().fold(table, |shown, remark| format!("{shown}\n{}", text::visible(remark)))
}
