//! Runs one test, on routes and a store of its own. Nothing listens, and no other command can see it.

use std::path::Path;

use cameleer_control_proto::command;
use cameleer_mcp::Gateway;
use cameleer_routes::{Exchange, Routes};
use cameleer_runtime_agent::yaml::Located;
use cameleer_runtime_agent::{Agent, AiRegistry, Faults, Operator, Origin, Setting, Status, ToolCall};

use super::file::{CallTool, Decide, Step, Test};
use crate::commands::run::{Plan, Sources};

/// Stops at the first step that is not as expected, and says what was not.
pub(super) async fn play(path: &Path, test: &Test) -> Result<(), Vec<String>> {
    let lines = |faults: Faults| faults.iter().map(ToString::to_string).collect::<Vec<_>>();
    let file = Origin::File(std::path::absolute(path).unwrap_or(path.into()).into(), 0);
    let property = |(key, value): (&String, &Option<String>)| {
        let value = value.clone().unwrap_or_default();
        // It will be read from a route's file, and is meant from the test's.
        let value = value
            .strip_prefix("file:")
            .map_or(value.clone(), |path| format!("file:{}", file.resolve(path).display()));
        Setting { key: key.clone(), value, origin: file.clone() }
    };
    let apart = [
        ("camel.ai.store", "memory"),
        ("camel.ai.audit.file", ""),
        ("camel.ai.manifest", ""),
        ("camel.server.mcp-enabled", "false"),
        // Nothing listens. With a generated token, no `token:` would be a verified operator.
        ("camel.server.dev-console-tokens", "test=unused"),
    ];
    let settings = test
        .properties
        .iter()
        .map(property)
        .chain(
            test.policy
                .iter()
                .map(|path| Setting { origin: file.clone(), ..Setting::new("camel.ai.policy", path) }),
        )
        .chain(apart.map(|(key, value)| Setting::new(key, value)))
        .collect();
    let sources = Sources::of(test.routes.iter().map(|route| path.with_file_name("").join(route)).collect());
    let home = crate::target::home().map_err(|error| vec![error.message])?;
    let plan = Plan::make(&sources, Some("test"), settings, home).map_err(lines)?;

    let agent = Agent::open(plan.config).await.map_err(|error| vec![error.to_string()])?;
    let registry = agent.registry();
    let routes = plan.routes.start(registry).await.map_err(lines)?;
    let gateway = Gateway::start(plan.gateway, registry).await.map_err(lines)?;
    if let Some(policy) = &registry.config().policy {
        registry.start_with_policy(policy).await.map_err(lines)?;
    }

    let mut played = Ok(());
    for (Located(line, step), number) in test.steps.iter().zip(1..) {
        let done = act(step, registry, &routes).await;
        registry.deliver_notices().await;
        let unmet = step.expect.unmet(&done, step.send.is_none(), &routes);
        if !unmet.is_empty() {
            let place = format!("{}:{}: step {number} ({})", path.display(), line, step.actions().concat());
            played = Err([place].into_iter().chain(unmet).collect());
            break;
        }
    }
    gateway.stop().await;
    played
}

async fn act(step: &Step, registry: &AiRegistry, routes: &Routes) -> Result<Exchange, String> {
    if let Some(send) = &step.send {
        let exchange =
            send.headers.iter().fold(Exchange::new(send.body.clone()), |exchange, (name, value)| {
                exchange.with_header(name, value.clone())
            });
        return routes.send(&send.to, exchange).await.map_err(|exception| exception.to_string());
    }
    if let Some(compensate) = &step.compensate {
        let steps = registry.compensate(&compensate.conversation).await.map_err(|error| error.message)?;
        let failed = steps.iter().find(|step| step.status != Status::Completed).map(|step| step.text.clone());
        return failed.map_or_else(|| Ok(Exchange::new(steps.len())), Err);
    }
    let result = match (&step.call_tool, &step.approve, &step.deny) {
        (Some(given), ..) => {
            let call = tool_call(given);
            if let Some(prompt) = &given.prompt {
                registry.trust_prompt(&call.caller, prompt).await.map_err(|error| error.to_string())?;
            }
            registry.call(call).await
        }
        (_, Some(decide), _) => {
            let decision = decision(decide, registry).await?;
            registry.approve_as(decision, &operator(decide)).await.map_err(|error| error.message)?
        }
        (.., decide) => {
            let decide = decide.as_ref().expect("a step has an action");
            let decision = decision(decide, registry).await?;
            registry.deny_as(decision, &operator(decide)).await.map_err(|error| error.message)?
        }
    };
    let mut exchange = Exchange::default();
    exchange.take_result(result);
    Ok(exchange)
}

/// In a test, a name stands for a verified operator, so that `approvers` and groups can be met.
fn operator(decide: &Decide) -> Operator {
    let Some(by) = &decide.by else { return Operator::this_process() };
    match by.strip_prefix("token:") {
        Some(name) => Operator::Token(name.into()),
        None => Operator::Unix(by.trim_start_matches("unix:").into()),
    }
}

fn tool_call(given: &CallTool) -> ToolCall {
    let mut call = given
        .approved_by
        .iter()
        .fold(ToolCall::new(&given.name, given.arguments.clone().into()), ToolCall::with_approval);
    (call.caller.call_id, call.caller.conversation) = (given.call_id.clone(), given.conversation.clone());
    given.principal.iter().fold(call, ToolCall::with_principal)
}

/// A decision on the oldest call of the tool that waits.
async fn decision(given: &Decide, registry: &AiRegistry) -> Result<command::Decide, String> {
    let waiting = registry.waiting_calls().await.map_err(|error| error.message)?;
    let call = waiting.into_iter().find(|call| given.tool.as_ref().is_none_or(|tool| *tool == call.tool));
    let handle = call
        .ok_or_else(|| format!("no call of {} waits", given.tool.as_deref().unwrap_or("any tool")))?
        .handle;
    Ok(command::Decide { handle, by: given.by.clone(), reason: given.reason.clone() })
}
