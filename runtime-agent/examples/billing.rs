//! A Rust service with one guarded tool. While it runs, try `cameleer tool list billing`.

use cameleer_runtime_agent::{Agent, Config, Tool};
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let cancel = Tool::named("cancel_subscription")
        .description("Cancel a customer's subscription")
        .required("customer", "string")
        .destructive()
        .handler(|arguments, call| async move {
            Ok(json!({"cancelled": arguments["customer"], "approvedBy": call.approved_by()}))
        })?;

    let agent = Agent::open(Config::new("billing")?).await?;
    agent.registry().publish("billing", [cancel])?;
    agent.serve().await?.until_stopped().await;
    Ok(())
}
