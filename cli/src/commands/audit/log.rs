use std::time::Duration;

use cameleer_control_proto::audit::Decision;
use cameleer_control_proto::command::AuditSearch;
use cameleer_control_proto::reply::{AuditRow, AuditRows};
use cameleer_control_proto::{Command, text};
use chrono::{DateTime, Days, Utc};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::row;
use crate::client::Integration;
use crate::commands::moment;
use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::progress;
use crate::target::Target;

const USUAL_LIMIT: usize = 50;
const POLL: Duration = Duration::from_millis(200);

/// Print the audit records that match, oldest first
///
/// It prints the last 50. With --since, or with --json and no --follow, it prints all. With --json, each line is a record
/// with `arguments` and `result` while the journal has them. A time without an offset is this machine's. A pattern
/// such as '*' prints each integration that matches, running or stopped, one after the other.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer audit log orders --since 1h --principal support-bot
  cameleer audit log '*' --since yesterday
  cameleer audit log --since yesterday --until yesterday --grep A-1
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
    /// Only those from then on: 2h, yesterday, 14:30, 2030-01-31 or 2030-01-31T03:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = moment::start)]
    since: Option<DateTime<Utc>>,
    /// Only those from before then. A day counts to its end
    #[arg(long, value_name = "WHEN", value_parser = moment::end, conflicts_with = "follow")]
    until: Option<DateTime<Utc>>,
    /// Only those with this text in their arguments, result, names or note, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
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
        let Self { ref target, since, until, follow, .. } = self;
        let arguments = self.args.as_deref().map(crate::commands::tool::arguments).transpose()?;
        if since.is_some_and(|since| since > until.unwrap_or_else(Utc::now)) && !follow {
            output::warn(if until.is_some() {
                "--since is after --until"
            } else {
                "--since is in the future"
            });
        }
        let all =
            if follow { vec![target.one_or_store().await?] } else { target.each_with_records().await? };
        let is_several = all.len() > 1;
        for integration in all {
            if is_several && !output.json {
                output::print(format!("== {}", text::visible(integration.name())))?;
            }
            self.show(integration, arguments.clone(), output).await?;
        }
        Ok(Exit::Done)
    }

    async fn show(
        &self,
        mut integration: Integration,
        arguments: Option<serde_json::Value>,
        output: Output,
    ) -> Result {
        let Self { ref target, decision, since, until, limit, follow, .. } = *self;
        let (tool, principal, grep) = (self.tool.clone(), self.principal.clone(), self.grep.clone());
        let searches_text = grep.is_some();
        let before = async |time| integration.send::<u64>(&Command::AuditBefore(time)).await;
        let after = if let Some(time) = since { before(time).await? } else { 0 };
        let through = before(until.unwrap_or(Utc::now() + Days::new(36_500))).await?;
        let usual = (since.is_none() && (follow || !output.json)).then_some(USUAL_LIMIT);
        let filters = AuditSearch { tool, principal, decision, arguments, grep, ..AuditSearch::default() };
        let search = AuditSearch { after, through: Some(through), ..filters.clone() };

        let mut printed = 0;
        let mut print = |rows: Vec<AuditRow>| {
            printed += rows.len();
            let line =
                |it| if output.json { row::json(it).map(|it| text::json(&it)) } else { row::lines(it) };
            let lines = rows.iter().map(line).collect::<Result<Vec<_>>>()?;
            if lines.is_empty() { Ok(true) } else { output::print(lines.join("\n")) }
        };
        let mut is_read = match limit.or(usual) {
            Some(most) => print(last(&integration, search, most).await?)?,
            None => each_page(&integration, search, &mut print).await?,
        };

        let mut search = AuditSearch { after: through, ..filters };
        while follow && is_read {
            let page: AuditRows = match integration.send(&Command::AuditSearch(search.clone())).await {
                // A restart is a part of many an incident.
                Err(error) if Exit::from(&error) == Exit::Unreached => {
                    integration = target.come_back(integration, &error).await;
                    continue;
                }
                page => page?,
            };
            search.after = page.after;
            is_read = print(page.rows)?;
            if page.after >= page.through {
                tokio::time::sleep(POLL).await;
            }
        }
        match printed {
            0 if !output.json && searches_text => output::note(
                "no record matches; arguments are searched only while the journal has them, and --args finds older calls",
            ),
            0 if !output.json => output::note("no record matches"),
            USUAL_LIMIT if is_read && limit.is_none() && usual.is_some() => {
                output::note("these are the last 50; --since and --limit show more")
            }
            _ => {}
        }
        Ok(Exit::Done)
    }
}

/// Oldest first.
async fn last(integration: &Integration, search: AuditSearch, most: usize) -> Result<Vec<AuditRow>> {
    let mut rows = Vec::new();
    let keep = |found: Vec<AuditRow>| {
        rows.extend(found);
        Ok(rows.len() < most)
    };
    each_page(integration, AuditSearch { backwards: true, most: Some(most), ..search }, keep).await?;
    rows.truncate(most);
    rows.reverse();
    Ok(rows)
}

/// Hands the matches to `take` for as long as it wants more, and says whether it still did at the end.
async fn each_page(
    integration: &Integration,
    mut search: AuditSearch,
    mut take: impl FnMut(Vec<AuditRow>) -> Result<bool>,
) -> Result<bool> {
    let all = search.through.unwrap_or_default().saturating_sub(search.after);
    let bar = progress::bar(all);
    let mut missing = 0;
    loop {
        let page: AuditRows = integration.send(&Command::AuditSearch(search.clone())).await?;
        missing += page.missing;
        let wants_more = bar.suspend(|| take(page.rows))?;
        if !wants_more || page.after >= page.through {
            bar.suspend(|| super::warn_of_missing(missing));
            return Ok(wants_more);
        }
        (search.after, search.through) = (page.after, Some(page.through));
        bar.set_position(all.saturating_sub(page.through - page.after));
    }
}
