use cameleer_control_proto::Command;
use cameleer_control_proto::reply::{Asks, ToolList, ToolRow};
use cameleer_control_proto::text;

use super::Gathered;
use crate::exit::Result;
use crate::output::Output;
use crate::table::{self, Table};
use crate::target::Target;

/// List the tools, whether each is on, and which will ask
///
/// Prompts, resources and instructions follow the tools, and are switched as they are. A destructive tool asks and
/// no other does, unless there is a column ASKS.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool list orders\n  cameleer tool list --url http://127.0.0.1:8080 --json"
)]
pub(crate) struct List {
    #[command(flatten)]
    target: Target,
}

impl List {
    pub(super) async fn run(self, output: Output) -> Result {
        let merge = |all: &mut ToolList, more: ToolList| {
            all.tools.extend(more.tools);
            all.reads.extend(more.reads);
            all.withdrawn.extend(more.withdrawn);
            all.unaccepted.extend(more.unaccepted);
            all.pending_approvals += more.pending_approvals;
        };
        let gathered = Gathered::ask(&self.target, &Command::List, merge).await?;
        gathered.report(output, |list| {
            let mut table = Table::new(&[
                "INTEGRATION",
                "NAME",
                "TAGS",
                "READ-ONLY",
                "DESTRUCTIVE",
                "ASKS",
                "VERSION",
                "STATUS",
            ]);
            let mut switches = Vec::new();
            for it in list.tools.iter().chain(&list.reads) {
                let read_only = table::yes(it.read_only);
                let destructive = table::yes(it.destructive);
                table.row(&[
                    &it.integration,
                    &it.name,
                    &it.tags.join(","),
                    read_only,
                    destructive,
                    match it.asks {
                        Asks::Never => "",
                        Asks::Sometimes => "sometimes",
                        Asks::Always => "always",
                    },
                    &it.version,
                    &it.status.to_string(),
                ]);
                let place =
                    if gathered.is_several { format!(" in {}", it.integration) } else { String::new() };
                let lines = it
                    .switches
                    .iter()
                    .map(|switch| format!("\nDisabled{place}: {}", text::visible(&switch.to_string())));
                switches.extend(lines.filter(|line| !switches.contains(line)).collect::<Vec<_>>());
            }
            switches.extend(
                list.withdrawn
                    .iter()
                    .map(|tool| text::visible(tool))
                    .map(|tool| format!("\nWithdrawn: {tool} has changed; see `cameleer tool show {tool}`")),
            );
            switches.extend(
                list.unaccepted.iter().map(|tool| text::visible(tool)).map(|tool| {
                    format!("\nNew: {tool} asks for every call; see `cameleer tool show {tool}`")
                }),
            );
            let table = table.column_if("INTEGRATION", gathered.is_several);
            let table =
                table.column_if("ASKS", !list.tools.iter().chain(&list.reads).all(asks_as_written)).render();
            format!("{table}{}\nPending approvals: {}", switches.concat(), list.pending_approvals)
        })
    }
}

/// Whether its author's `destructiveHint` says it all. An imported tool may be destructive only for saying nothing.
fn asks_as_written(tool: &ToolRow) -> bool {
    tool.asks == if tool.destructive { Asks::Always } else { Asks::Never }
        && !tool.tags.iter().any(|tag| tag == "mcp")
}
