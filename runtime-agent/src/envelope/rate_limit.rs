//! `rateLimit`: so many calls for each principal in any stretch of `rateLimitPeriod`.

use super::refusal::Refusal;
use crate::catalog::Tool;
use crate::host::AiRegistry;
use crate::store::{Intent, Rate};

pub(super) async fn take(registry: &AiRegistry, tool: &Tool, intent: &Intent) -> Result<(), Refusal> {
    let Some((calls, period)) = tool.guards.rate_limit else { return Ok(()) };
    let store = &registry.0.store;
    let key = store.digests().key(&["rate", tool.name(), &intent.caller.principal]);
    match store.take_rate(key, calls, period).await? {
        Rate::Taken => Ok(()),
        Rate::Wait(wait) => Err(Refusal::RateLimited { calls, period, wait }),
        Rate::Full(full) => Err(Refusal::Full(full)),
    }
}
