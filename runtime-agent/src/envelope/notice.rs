//! Tells the `approvalEndpoint` of each call that waits, at least once, also across a crash.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::text;
use tokio::sync::Semaphore;

use crate::catalog::{CallContext, ToolError};
use crate::host::AiRegistry;
use crate::limits::JsonSize;
use crate::seams::Delivery;
use crate::store::{Lookup, Parked, StoreError};

/// How many notices are on their way at once, so that a dead endpoint cannot pile up tasks.
const AT_ONCE: usize = 32;
/// A notice with large arguments takes the place of several.
const BYTES_IN_A_SLOT: u64 = 1 << 20;
/// Half of the lease that the store gives a notice.
const TIMEOUT: Duration = Duration::from_secs(30);
/// How often to look for retries, and for notices that other processes left.
const LOOK: Duration = Duration::from_millis(500);

/// Sends notices as they fall due, until it is dropped.
pub(crate) async fn send_notices(registry: AiRegistry) {
    let slots = Arc::new(Semaphore::new(AT_ONCE));
    loop {
        // A store that fails says so in the log itself, and the notices stay due.
        let due = registry.0.store.take_notices(slots.available_permits() as u64).await.unwrap_or_default();
        for handle in due {
            let Ok(Lookup::Waiting(parked)) = registry.0.store.look_up(&handle).await else { continue };
            let weight = JsonSize::of_arguments(&parked.intent.arguments).weight();
            let needed = (1 + weight / BYTES_IN_A_SLOT).min(AT_ONCE as u64);
            let slot = Arc::clone(&slots).acquire_many_owned(needed as u32).await;
            let registry = registry.clone();
            registry.clone().0.tasks.spawn(async move {
                let _: Result<(), StoreError> = send(&registry, parked).await;
                drop(slot);
                registry.0.notice_due.notify_one();
            });
        }
        let _ = tokio::time::timeout(LOOK, registry.0.notice_due.notified()).await;
    }
}

impl AiRegistry {
    /// The address of a waiting call on the dev console's page, if this process serves that. It holds no token.
    pub fn approval_url(&self, handle: &str) -> Option<String> {
        Some(format!("{}#call={handle}", self.0.console_url.get()?))
    }

    /// Sends the notices that are due, for a host that does not [serve](crate::Agent::serve).
    pub async fn deliver_notices(&self) {
        for handle in self.0.store.take_notices(u32::MAX.into()).await.unwrap_or_default() {
            if let Ok(Lookup::Waiting(parked)) = self.0.store.look_up(&handle).await {
                let _ = send(self, parked).await;
            }
        }
    }
}

async fn send(registry: &AiRegistry, Parked { approval, intent }: Parked) -> Result<(), StoreError> {
    let (handle, reason) = (&approval.handle, text::visible(&approval.reason));
    let body = format!(
        "{} asks for {} {}. It waits because {reason}. Decide with {} or {}.",
        text::visible(&approval.principal),
        approval.tool,
        text::cut(&text::json(&intent.arguments), 2000),
        command(registry, "approve", handle),
        command(registry, "deny", handle),
    );
    let headers = [
        ("CamelAiToolApprovalHandle", &**handle),
        ("CamelAiApprovalHandle", handle),
        ("CamelAiToolApprovalReason", &reason),
    ];
    let link = registry.approval_url(handle);
    let headers = headers
        .into_iter()
        .chain(link.as_deref().map(|link| ("CamelAiToolApprovalUrl", link)))
        .map(|(name, value)| (name.to_owned(), value.into()))
        .collect();
    let delivery = Delivery { arguments: intent.arguments.clone(), headers, body };
    let context = CallContext::new(registry.clone(), Arc::clone(&intent), None, None);
    let sent = tokio::time::timeout(
        TIMEOUT,
        registry.send(intent.terms.approval_endpoint.as_deref(), delivery, context),
    );
    let problem = match sent.await.unwrap_or(Err(ToolError::Cancelled)) {
        Ok(()) => None,
        Err(ToolError::Failed(cause) | ToolError::Refused(cause) | ToolError::Unknown(cause)) => Some(cause),
        Err(ToolError::Cancelled | ToolError::InputRequired) => Some("it took too long".into()),
    };
    if let Some(problem) = &problem {
        tracing::warn!(
            handle,
            "the approval endpoint was not told, and will be tried again: {}",
            text::visible(problem)
        );
    }
    registry.0.store.notice_sent(handle.clone(), problem.is_none()).await
}

/// A command that a shell takes as it stands. A name never holds a quote.
fn command(registry: &AiRegistry, verb: &str, handle: &str) -> String {
    let name = registry.name();
    let quote = if name.contains([' ', '(', ')']) { "'" } else { "" };
    format!("`cameleer tool {verb} {handle} {quote}{name}{quote}`")
}
