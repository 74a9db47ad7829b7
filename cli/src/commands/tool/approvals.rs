use cameleer_control_proto::reply::{self, ApprovalRow};
use cameleer_control_proto::{Command, text};
use chrono::Utc;

use super::Gathered;
use crate::exit::Result;
use crate::output::Output;
use crate::table::{self, Table};
use crate::target::Target;

/// The most characters in a cell.
const WIDEST: usize = 60;

/// List the calls that wait for a decision, oldest first
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool approvals\n  cameleer tool approvals orders --json | jq '.approvals[].arguments'"
)]
pub(crate) struct Approvals {
    #[command(flatten)]
    target: Target,
}

impl Approvals {
    pub(super) async fn run(self, output: Output) -> Result {
        let merge = |all: &mut reply::Approvals, more: reply::Approvals| {
            all.approvals.extend(more.approvals);
            all.approvals.sort_by_key(|it| it.requested_at);
        };
        let gathered = Gathered::ask(&self.target, &Command::Approvals, merge).await?;
        gathered.report(output, |all| render(&all.approvals, gathered.is_several))
    }
}

fn render(approvals: &[ApprovalRow], is_several: bool) -> String {
    if approvals.is_empty() {
        return "No calls are waiting.".into();
    }
    let (mut table, mut is_cut) =
        (Table::new(&["INTEGRATION", "HANDLE", "TOOL", "PRINCIPAL", "AGE", "REASON", "ARGUMENTS"]), false);
    for it in approvals {
        let whole = [
            text::visible(&it.principal).into_owned(),
            text::visible(&it.reason).into_owned(),
            text::json(&it.arguments),
        ];
        let [principal, reason, arguments] = whole.each_ref().map(|cell| text::cut(cell, WIDEST));
        is_cut |=
            [&principal, &reason, &arguments].into_iter().zip(&whole).any(|(shown, whole)| shown != whole);
        table.row(&[
            &it.integration,
            &it.handle,
            &it.tool,
            &principal,
            &table::span(it.requested_at, Utc::now()),
            &reason,
            &arguments,
        ]);
    }
    let footer =
        if is_cut { "\nSome values are cut. `cameleer tool show HANDLE` prints a call whole." } else { "" };
    table.column_if("INTEGRATION", is_several).render() + footer
}
