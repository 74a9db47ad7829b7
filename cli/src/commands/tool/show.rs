use cameleer_control_proto::reply::{ApprovalRow, Change, Shown, ToolDetail};
use cameleer_control_proto::{Command, text};
use chrono::Utc;

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::table;
use crate::target::Target;

/// Print a tool or a waiting call, with nothing cut
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer tool show refund\n  cameleer tool show k3f9")]
pub(crate) struct Show {
    /// A tool's name, or a call's handle
    #[arg(value_name = "TOOL-OR-HANDLE", add = crate::complete::tools_and_handles())]
    name: String,
    #[command(flatten)]
    target: Target,
}

impl Show {
    pub(super) async fn run(self, output: Output) -> Result {
        match self.target.holding(&self.name).await?.send(&Command::Show(self.name)).await? {
            Shown::Tool(detail) => output.report(&*detail, tool)?,
            Shown::Approval(row) => output.report(&*row, call)?,
            Shown::Change(change) => output.report(&*change, unaccepted)?,
        }
        Ok(Exit::Done)
    }
}

fn tool(detail: &ToolDetail) -> String {
    let row = &detail.row;
    let facts = [
        ("Tool", row.name.clone()),
        ("Integration", row.integration.clone()),
        ("Replica", detail.replica.clone()),
        ("Description", row.description.clone()),
        ("Tags", row.tags.join(", ")),
        ("Read-only", table::yes(row.read_only).into()),
        ("Destructive", table::yes(row.destructive).into()),
        ("Version", format!("{} (definition {:.12})", row.version, detail.definition_hash)),
        ("Status", row.status.to_string()),
        ("Running", detail.running.to_string()),
    ];
    let switches = row.switches.iter().map(|switch| ("Disabled", switch.to_string()));
    let envelope = detail
        .envelope
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str().unwrap_or_default().to_owned()));
    let result =
        detail.output_schema.as_ref().map(|schema| format!("\n\nResult:\n{}", text::pretty_json(schema)));
    let calls = if detail.calls.is_empty() {
        String::new()
    } else {
        format!("\n\n{}", super::calls::render(&detail.calls, false))
    };
    let (facts, envelope) = (table::facts(facts.into_iter().chain(switches)), table::facts(envelope));
    format!(
        "{facts}{calls}\n\n{envelope}\n\nArguments:\n{}{}",
        text::pretty_json(&detail.input_schema),
        result.unwrap_or_default()
    )
}

pub(super) fn difference(change: &Change) -> String {
    let [pinned, offered] = [&change.pinned, &change.offered].map(|definition| {
        let mut sorted = definition.clone();
        sorted.sort_all_objects();
        if sorted.is_null() { String::new() } else { text::pretty_json(&sorted) + "\n" }
    });
    similar::TextDiff::from_lines(&pinned, &offered)
        .unified_diff()
        .context_radius(5)
        .header("pinned", "offered")
        .to_string()
}

fn unaccepted(change: &Change) -> String {
    let Change { name, hash, .. } = change;
    let state = if change.pinned.is_null() {
        "asks for every call, because its server has added it"
    } else {
        "is withdrawn, because its definition has changed"
    };
    format!(
        "Tool {name} {state}.\n\n{}\n`cameleer tool accept {name} --hash {hash:.16}` accepts it.",
        difference(change)
    )
}

fn call(row: &ApprovalRow) -> String {
    let now = Utc::now();
    let caution = "it has run once and may have had its effect; `settle` records what you find, `approve` runs it again";
    let facts = table::facts([
        ("Handle", row.handle.clone()),
        ("Integration", row.integration.clone()),
        ("Tool", row.tool.clone()),
        ("Principal", row.principal.clone()),
        ("Conversation", row.conversation_id.clone().unwrap_or_default()),
        ("Call id", row.call_id.clone().unwrap_or_default()),
        (
            "Requested",
            format!("{} ({} ago)", table::time(row.requested_at), table::span(row.requested_at, now)),
        ),
        (
            "Expires",
            if row.outcome_unknown {
                "never".into()
            } else {
                format!("{} (in {})", table::time(row.expires_at), table::span(now, row.expires_at))
            },
        ),
        ("Reason", row.reason.clone()),
        ("Parked by", row.replica.clone()),
        (
            "Approvals",
            if row.approvers > 1 {
                format!("{} of {} {}", row.approved_by.len(), row.approvers, row.approved_by.join(", "))
                    .trim_end()
                    .into()
            } else {
                String::new()
            },
        ),
        ("Caution", if row.outcome_unknown { caution.into() } else { String::new() }),
    ]);
    format!("{facts}\n\nArguments:\n{}", text::pretty_json(&row.arguments))
}
