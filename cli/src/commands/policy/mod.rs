mod apply;
mod check;
mod explain;
mod init;
mod replay;
mod show;

use std::path::Path;

use cameleer_control_proto::command::PolicyFile;
use cameleer_control_proto::reply::PolicyReport;
use cameleer_runtime_agent::Policy;

pub(super) use self::init::for_coding_agents;
use crate::exit::{self, Result};
use crate::output::{self, Output};

pub(super) const EXAMPLES: &str = "\
Examples:
  cameleer policy init policy.yaml
  cameleer policy apply policy.yaml
  cameleer policy explain refund --args '{\"amount\": 250}'";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Init(init::Init),
    Check(check::Check),
    Apply(apply::Apply),
    Show(show::Show),
    Explain(explain::Explain),
    Replay(replay::Replay),
}

impl Command {
    pub(crate) async fn run(self, output: Output) -> Result {
        match self {
            Self::Init(command) => command.run(output),
            Self::Check(command) => command.run(output).await,
            Self::Apply(command) => command.run(output).await,
            Self::Show(command) => command.run(output).await,
            Self::Replay(command) => command.run(output).await,
            Self::Explain(command) => command.run(output).await,
        }
    }
}

/// The policy at `path`, if it has no fault by itself, and what is sent of it.
fn read(path: &Path) -> Result<(Policy, PolicyFile)> {
    let policy = Policy::read(path).map_err(exit::invalid)?;
    let file = PolicyFile { name: path.to_string_lossy().into(), text: policy.text().into() };
    Ok((policy, file))
}

fn warn(reports: &[PolicyReport]) {
    for report in reports {
        let place = if reports.len() > 1 { format!(" in {}", report.integration) } else { String::new() };
        report.warnings.iter().for_each(|warning| output::warn(&format!("{warning}{place}")));
    }
}
