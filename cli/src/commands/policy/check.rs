use std::path::PathBuf;

use cameleer_control_proto::Command;
use cameleer_control_proto::reply::PolicyReport;

use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::target::Target;

/// Check a policy file, and change nothing
///
/// It reports every fault as FILE:LINE. The names of tools and arguments are checked against TARGET, or against the one
/// integration that runs. `cameleer validate --policy` checks them against route files.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer policy check policy.yaml\n  cameleer policy check policy.yaml orders"
)]
pub(crate) struct Check {
    /// The policy
    file: PathBuf,
    #[command(flatten)]
    target: Target,
}

impl Check {
    pub(super) async fn run(self, output: Output) -> Result {
        let (policy, file) = super::read(&self.file)?;
        let report = match self.target.one().await {
            Ok(integration) => integration.send(&Command::CheckPolicy(file)).await?,
            Err(error) if self.target.is_given() => return Err(error),
            Err(_) => PolicyReport {
                hash: policy.hash().into(),
                rules: policy.rule_count(),
                ..PolicyReport::default()
            },
        };
        let mut document = serde_json::json!(report);
        document["ok"] = true.into();
        output.report(&document, |_| {
            super::warn(std::slice::from_ref(&report));
            if report.integration.is_empty() {
                output::note(
                    "the names of tools and arguments were not checked: name a running integration for that",
                );
                return format!("ok: {} rule(s)", report.rules);
            }
            format!("ok: {} rule(s), for the tools of {}", report.rules, report.integration)
        })?;
        Ok(Exit::Done)
    }
}
