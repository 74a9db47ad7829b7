//! Calls a tool under a million distinct principals and keys, and prints how large the process and its store are.
//!
//! `cargo run -p cameleer-runtime-agent --example churn`

use cameleer_control_proto::home::Home;
use cameleer_runtime_agent::{Agent, Config, Options, Setting, Tool, ToolCall};
use futures_util::{StreamExt, stream};
use serde_json::json;

#[tokio::main]
#[expect(clippy::print_stdout, reason = "this is a report")]
async fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    // The chain is meant to grow, so it is left out. The small cache is full early in the run.
    let properties = [("camel.ai.audit.enabled", "false"), ("camel.ai.cache-size", "4MiB")];
    let mut options: Options = properties.into_iter().map(|(key, value)| Setting::new(key, value)).collect();
    let agent = Agent::open(Config::read("churn", Home::at(folder.path()), &mut options)).await?;
    let windows = ["idempotencyWindow", "rateLimitPeriod", "cacheTtl"].iter();
    let tool =
        windows.fold(Tool::named("pay").option("rateLimit", 10), |tool, window| tool.option(*window, "2s"));
    agent.registry().publish("churn", [tool.handler(async |_, _| Ok("paid"))?])?;
    let serving = agent.serve().await?;

    for round in 0..10 {
        let call = |number| {
            ToolCall::new("pay", json!({}))
                .with_principal(format!("p{number}"))
                .with_call_id(format!("k{number}"))
        };
        let calls = stream::iter(round * 100_000..(round + 1) * 100_000)
            .map(|number| serving.registry().call(call(number)));
        anyhow::ensure!(
            calls.buffer_unordered(128).all(async |result| !result.is_error()).await,
            "a call failed"
        );
        let status = std::fs::read_to_string("/proc/self/status")?;
        let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or_default().trim();
        let store = folder.path().join("state/churn/store.db").metadata()?.len() / 1000;
        println!("{:>7} calls: memory {memory}, store {store} kB", (round + 1) * 100_000);
    }
    serving.stop().await;
    Ok(())
}
