use cameleer_control_proto::reply::ServerStatus;
use cameleer_mcp::Gateway;
use serde_json::json;

use super::run::{Plan, Sources, log_warnings};
use super::tool::render_servers;
use crate::exit::{self, Exit, Result};
use crate::output::Output;

/// Check route files and their configuration, without running a route
///
/// It reports every fault that would stop `cameleer run`, each as FILE:LINE. With --import it also starts each server,
/// says what would be left out and why, and fails if one is down.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer validate *.camel.yaml
  cameleer validate shop.camel.yaml --profile prod
  cameleer validate --import .vscode/mcp.json")]
pub(crate) struct Validate {
    #[command(flatten)]
    sources: Sources,
}

impl Validate {
    pub(crate) async fn run(self, output: Output) -> Result {
        log_warnings();
        let plan =
            Plan::make(&self.sources, None, Vec::new(), crate::target::home()?).map_err(exit::invalid)?;
        plan.config.check_manifest(plan.routes.tools()).map_err(exit::invalid)?;
        let may_come = |name: &str| plan.gateway.may_publish(name) || plan.apis.publishes(name);
        let remarks = plan.config.check_policy(plan.routes.tools(), may_come);
        remarks.iter().flatten().for_each(|remark| crate::output::warn(&remark.to_string()));
        let tools: Vec<_> =
            plan.routes.tools().iter().chain(plan.apis.tools()).map(|tool| tool.name()).collect();
        let routes = plan.routes.route_count();
        let mut document = json!({"ok": true, "routes": routes, "tools": tools, "leftOut": Vec::from_iter(plan.apis.left_out())});
        if self.sources.import.is_none() {
            output.report(&document, |_| format!("ok: {routes} route(s), {} tool(s)", tools.len()))?;
            return Ok(Exit::Done);
        }

        let servers = Gateway::probe(plan.gateway, &plan.config).await;
        let down = servers
            .iter()
            .filter(|it| matches!(it.status, ServerStatus::Down | ServerStatus::Starting))
            .count();
        document["ok"] = (down == 0).into();
        document["servers"] = json!(servers);
        output.report(&document, |_| {
            let count = tools.len() + servers.iter().map(|server| server.tools).sum::<usize>();
            let verdict = if down == 0 { "ok".into() } else { format!("{down} server(s) cannot be used") };
            format!("{}\n{verdict}: {routes} route(s), {count} tool(s)", render_servers(&servers, false))
        })?;
        Ok(if down == 0 { Exit::Done } else { Exit::Failed })
    }
}
