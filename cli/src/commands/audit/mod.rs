mod export;
mod head;
mod log;
mod prune;
mod verify;

use cameleer_control_proto as proto;
use cameleer_control_proto::reply::AuditPage;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::client::Integration;
use crate::exit::Result;
use crate::output::Output;

pub(super) const EXAMPLES: &str = "\
Examples:
  cameleer audit log orders --since 1h
  cameleer audit verify orders
  cameleer audit export orders > orders.jsonl";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Log(log::Log),
    Export(export::Export),
    Head(head::Head),
    Verify(verify::Verify),
    Prune(prune::Prune),
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result {
        match self {
            Self::Log(command) => command.run(output).await,
            Self::Prune(command) => command.run(output).await,
            Self::Export(command) => command.run().await,
            Self::Head(command) => command.run(output).await,
            Self::Verify(command) => command.run(output).await,
        }
    }
}

/// Hands the lines from `after` through `through` to `take`, a page at a time, for as long as it wants more. The bar is
/// full at `expected`.
async fn read_chain(
    integration: &Integration,
    after: u64,
    through: u64,
    expected: u64,
    mut take: impl FnMut(&[String]) -> Result<bool>,
) -> Result<()> {
    let read =
        async |after| integration.send::<AuditPage>(&proto::Command::AuditPage { after, through }).await;
    let mut page = read(after).await?;
    let bar = progress(expected.saturating_sub(page.next) + page.lines.len() as u64);
    while !page.lines.is_empty() && bar.suspend(|| take(&page.lines))? {
        bar.inc(page.lines.len() as u64);
        page = read(page.next).await?;
    }
    Ok(())
}

/// It shows only on a terminal, and leaves nothing behind.
fn progress(length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left").expect("the template is valid");
    // The length of a pipe is not known.
    let bar = if length == 0 { ProgressBar::hidden() } else { ProgressBar::new(length) };
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// A time that long ago, a time with its offset, or the start of a day in UTC.
fn moment(text: &str) -> std::result::Result<DateTime<Utc>, String> {
    let written =
        text.parse().or_else(|_| text.parse::<NaiveDate>().map(|day| day.and_time(NaiveTime::MIN).and_utc()));
    written.or_else(|_| {
        let ago = super::duration(text)
            .map_err(|problem| format!("{problem}; a time is written as 2030-01-31T03:00:00Z"))?;
        Ok(chrono::TimeDelta::from_std(ago)
            .ok()
            .and_then(|ago| Utc::now().checked_sub_signed(ago))
            .unwrap_or_default()
            .max(DateTime::UNIX_EPOCH))
    })
}
