use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Record};
use cameleer_control_proto::command::AuditSearch;
use cameleer_control_proto::reply::AuditPage;
use cameleer_control_proto::{Command, text};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::exit::{self, Exit, Result};
use crate::output::{self, Output};
use crate::table;
use crate::target::Target;

const USUAL_LIMIT: usize = 50;
const POLL: Duration = Duration::from_millis(200);

/// Print the audit records that match, oldest first
///
/// It prints the last 50. With --since, or with --json and no --follow, it prints all. With --json, each line is a record
/// as it is stored.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer audit log orders --since 1h --principal support-bot
  cameleer audit log --decision approved --follow
  cameleer audit log --tool refund --args '{\"orderId\": \"A-1\", \"amount\": 25.5}'")]
pub(crate) struct Log {
    #[command(flatten)]
    target: Target,
    /// Only those of this tool or pattern
    #[arg(long, add = crate::complete::tools())]
    tool: Option<String>,
    /// Only those of this caller
    #[arg(long)]
    principal: Option<String>,
    /// Only those with this decision, such as approved or disabled
    #[arg(long, value_parser = decision)]
    decision: Option<Decision>,
    /// Only those from this long ago on, such as 1h, or from this time on, such as 2030-01-31T03:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = super::moment)]
    since: Option<DateTime<Utc>>,
    /// Only those of calls with exactly these arguments
    #[arg(long, value_name = "JSON|@FILE|-")]
    args: Option<String>,
    /// Start with the last so many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Keep printing what is added
    #[arg(long, short)]
    follow: bool,
}

fn decision(word: &str) -> std::result::Result<Decision, serde::de::value::Error> {
    Decision::deserialize(word.into_deserializer())
}

impl Log {
    pub(super) async fn run(self, output: Output) -> Result {
        let Self { target, tool, principal, decision, since, args, limit, follow } = self;
        let arguments = args.as_deref().map(crate::commands::tool::arguments).transpose()?;
        let mut integration = target.one_or_store().await?;
        let after = match since {
            Some(time) => integration.send(&Command::AuditBefore(time)).await?,
            None => 0,
        };
        let usual = (since.is_none() && (follow || !output.json)).then_some(USUAL_LIMIT);
        let mut search = AuditSearch { after, last: limit.or(usual), tool, principal, decision, arguments };
        let mut printed = 0;
        loop {
            let page: AuditPage = match integration.send(&Command::AuditSearch(search.clone())).await {
                // A restart is a part of many an incident.
                Err(error) if follow && Exit::from(&error) == Exit::Unreached => {
                    integration = target.come_back(integration, &error).await;
                    continue;
                }
                page => page?,
            };
            (search.after, search.last, printed) = (page.next, None, printed + page.lines.len());
            let lines: Result<Vec<_>> = page
                .lines
                .into_iter()
                .map(|line| if output.json { Ok(line) } else { render(&line) })
                .collect();
            match lines?.join("\n") {
                none if none.is_empty() && follow => tokio::time::sleep(POLL).await,
                none if none.is_empty() => break,
                lines if output::print(&lines)? => {}
                _ => return Ok(Exit::Done),
            }
        }
        match printed {
            0 if !output.json => output::note("no record matches"),
            USUAL_LIMIT if limit.is_none() && usual.is_some() => {
                output::note("these are the last 50; --since and --limit show more")
            }
            _ => {}
        }
        Ok(Exit::Done)
    }
}

/// Records come as a stream, so the columns have widths of their own, and remarks go below.
fn render(line: &str) -> Result<String> {
    let Record { time, entry, .. } =
        serde_json::from_str(line).map_err(|error| exit::failed("a record cannot be read", error))?;
    let [tool, principal] =
        [&entry.tool, &entry.principal].map(|cell| text::visible(cell.as_deref().unwrap_or("-")));
    let remarks = Some(entry.remarks())
        .filter(|it| !it.is_empty())
        .map(|it| format!("\n{:22}{}", "", text::visible(&it)));
    Ok(format!(
        "{}  {:20} {tool:16} {principal}{}",
        table::time(time),
        entry.verdict(),
        remarks.unwrap_or_default()
    ))
}
