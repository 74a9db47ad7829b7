use cameleer_control_proto::reply::{self, RunningRow};
use cameleer_control_proto::{Command, text};
use chrono::Utc;

use super::Gathered;
use crate::exit::Result;
use crate::output::Output;
use crate::table::{self, Table};
use crate::target::Target;

/// List the calls that run now, oldest first
///
/// It covers every process of the integration. A read-only call in another process shows after half a second.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer tool calls\n  cameleer tool calls orders --json")]
pub(crate) struct Calls {
    #[command(flatten)]
    target: Target,
}

impl Calls {
    pub(super) async fn run(self, output: Output) -> Result {
        let merge = |all: &mut reply::Calls, more: reply::Calls| {
            all.calls.extend(more.calls);
            all.calls.sort_by_key(|call| call.started_at);
        };
        let gathered = Gathered::ask(&self.target, &Command::Calls, merge).await?;
        gathered.report(output, |all| {
            if all.calls.is_empty() {
                "No calls are running.".into()
            } else {
                render(&all.calls, gathered.is_several)
            }
        })
    }
}

pub(super) fn render(calls: &[RunningRow], is_several: bool) -> String {
    let mut table = Table::new(&["INTEGRATION", "TOOL", "PRINCIPAL", "FOR", "CONVERSATION", "REPLICA"]);
    for call in calls {
        let [principal, conversation] =
            [&call.principal, call.conversation_id.as_deref().unwrap_or_default()]
                .map(|it| text::cut(it, 60));
        table.row(&[
            &call.integration,
            &call.tool,
            &principal,
            &table::span(call.started_at, Utc::now()),
            &conversation,
            &call.replica,
        ]);
    }
    table
        .column_if("INTEGRATION", is_several)
        .column_if("CONVERSATION", calls.iter().any(|call| call.conversation_id.is_some()))
        .render()
}
