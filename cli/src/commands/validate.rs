use serde_json::json;

use super::run::{Plan, Sources, log_warnings};
use crate::exit::{self, Exit, Result};
use crate::output::Output;

/// Check route files and their configuration, without running anything
///
/// It reports every fault that would stop `cameleer run`, each as FILE:LINE.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer validate *.camel.yaml\n  cameleer validate shop.camel.yaml --profile prod"
)]
pub(crate) struct Validate {
    #[command(flatten)]
    sources: Sources,
}

impl Validate {
    pub(crate) fn run(self, output: Output) -> Result {
        log_warnings();
        let plan =
            Plan::make(&self.sources, None, Vec::new(), crate::target::home()?).map_err(exit::invalid)?;
        plan.config.check_manifest(plan.routes.tools()).map_err(exit::invalid)?;
        let tools: Vec<_> = plan.routes.tools().iter().map(|tool| tool.name()).collect();
        let routes = plan.routes.route_count();
        output.report(&json!({"ok": true, "routes": routes, "tools": tools}), |_| {
            format!("ok: {routes} route(s), {} tool(s)", tools.len())
        })?;
        Ok(Exit::Done)
    }
}
