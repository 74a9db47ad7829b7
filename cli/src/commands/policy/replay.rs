use std::path::PathBuf;

use cameleer_control_proto::Command;
use cameleer_control_proto::reply::{Replay as Report, ReplayedCall};
use chrono::{DateTime, Utc};

use crate::commands::moment;
use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::progress;
use crate::table::{self, Table};
use crate::target::Target;

/// Show which past calls a policy would have decided differently
///
/// It takes the calls from the journal, counts budgets and labels as they would have been, and changes nothing.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer policy replay policy.yaml orders --since yesterday")]
pub(crate) struct Replay {
    /// The policy
    file: PathBuf,
    #[command(flatten)]
    target: Target,
    /// The calls from then on
    #[arg(long, value_name = "WHEN", value_parser = moment::start, default_value = "1d")]
    since: DateTime<Utc>,
}

impl Replay {
    pub(super) async fn run(self, output: Output) -> Result {
        let (_, file) = super::read(&self.file)?;
        let integration = self.target.one().await?;
        let command = Command::ReplayPolicy { file, since: self.since };
        let report: Report = progress::while_doing("replaying", integration.send(&command)).await?;
        output.report(&report, render)?;
        Ok(Exit::Done)
    }
}

fn render(Report { calls, same, different, changes, unjudged, warnings }: &Report) -> String {
    warnings.iter().for_each(|warning| output::warn(warning));
    let mut table = Table::new(&["RECORD", "TIME", "TOOL", "PRINCIPAL", "WAS", "WOULD", "RULE", "ARGUMENTS"]);
    for ReplayedCall { seq, time, tool, principal, was, would, rule, arguments } in changes {
        let [seq, time, was, would] =
            [seq.to_string(), table::time(*time), was.to_string(), would.to_string()];
        table.row(&[&seq, &time, tool, principal, &was, &would, rule.as_deref().unwrap_or("-"), arguments]);
    }
    let mut lines = Vec::from_iter((!changes.is_empty()).then(|| table.render() + "\n"));
    if *different > changes.len() as u64 {
        lines.push(format!("Those are the first {}.", changes.len()));
    }
    lines.push(format!("Of {calls} call(s), {different} would be decided differently, and {same} alike."));
    lines.extend(unjudged.iter().map(|(why, count)| format!("{count} could not be judged: {why}.")));
    lines.join("\n")
}
