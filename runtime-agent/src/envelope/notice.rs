//! Tells the `approvalEndpoint` of each call that waits, at least once, also across a crash.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::text;
use tokio::sync::Semaphore;

use super::endpoints::Delivery;
use super::ledger::{NOTICE_LEASE, WaitingCall};
use super::{Envelope, run};
use crate::catalog::{CallContext, ToolError};
use crate::limits::JsonSize;
use crate::store::{RequestRow, Store, StoreError, Tx};

/// How many notices are on their way at once, so that a dead endpoint cannot pile up tasks.
const AT_ONCE: usize = 32;
/// A notice with large arguments takes the place of several.
const BYTES_IN_A_SLOT: u64 = 1 << 20;
/// Half of the lease that the store gives a notice.
const TIMEOUT: Duration = Duration::from_secs(30);
/// How often to look for retries, and for notices that other processes left.
const LOOK: Duration = Duration::from_millis(500);

impl Envelope {
    /// Sends notices as they fall due, until it is dropped.
    pub(crate) async fn send_notices(self: Arc<Self>) {
        let slots = Arc::new(Semaphore::new(AT_ONCE));
        loop {
            // A store that fails says so in the log itself, and the notices stay due.
            for notice in take_due(&self.store, slots.available_permits() as u64).await.unwrap_or_default() {
                let Ok(Ok(waiting)) = self.look_up(&notice.handle).await else { continue };
                let weight = JsonSize::of_arguments(&waiting.arguments).weight();
                let needed = (1 + weight / BYTES_IN_A_SLOT).min(AT_ONCE as u64);
                let slot = Arc::clone(&slots).acquire_many_owned(needed as u32).await;
                let envelope = Arc::clone(&self);
                self.tasks.spawn(async move {
                    let _ = send(&envelope, waiting, notice.notice_failures).await;
                    drop(slot);
                    envelope.notice_due.notify_one();
                });
            }
            let _ = tokio::time::timeout(LOOK, self.notice_due.notified()).await;
        }
    }

    /// Sends the notices that are due now.
    pub(crate) async fn deliver_notices(self: &Arc<Self>) {
        for notice in take_due(&self.store, u32::MAX.into()).await.unwrap_or_default() {
            if let Ok(Ok(waiting)) = self.look_up(&notice.handle).await {
                let _ = send(self, waiting, notice.notice_failures).await;
            }
        }
    }

    pub(crate) fn approval_url(&self, handle: &str) -> Option<String> {
        Some(format!("{}#call={handle}", self.console_url.get()?))
    }
}

/// No other process is given them for a while.
async fn take_due(store: &Store, most: u64) -> Result<Vec<RequestRow>, StoreError> {
    if store.read(|tx| tx.notices_due_by(tx.now, 1)).await?.is_empty() {
        return Ok(Vec::new());
    }
    let take = move |tx: &mut Tx<'_>| {
        let due = tx.notices_due_by(tx.now, most)?;
        for notice in &due {
            tx.set_notice(&notice.handle, Some(tx.now + NOTICE_LEASE), notice.notice_failures)?;
        }
        Ok(due)
    };
    store.commit(take).await
}

/// One that fails is due again after 1 s, and then after twice as long each time, up to about 4 min.
async fn send(envelope: &Arc<Envelope>, waiting: WaitingCall, failures: u32) -> Result<(), StoreError> {
    let WaitingCall { call, request, arguments } = waiting;
    let intent = &call.intent;
    let handle = &request.handle;
    let reason = text::visible(&request.explanation()).into_owned();
    let body = format!(
        "{} asks for {} {}. It waits because {reason}. Decide with {} or {}.",
        text::visible(&intent.caller.principal),
        intent.tool,
        text::cut(&text::json(&arguments), 2000),
        command(&envelope.settings.name, "approve", handle),
        command(&envelope.settings.name, "deny", handle),
    );
    let headers = [
        ("CamelAiToolApprovalHandle", &**handle),
        ("CamelAiApprovalHandle", handle),
        ("CamelAiToolApprovalReason", &reason),
    ];
    let link = envelope.approval_url(handle);
    let headers = headers
        .into_iter()
        .chain(link.as_deref().map(|link| ("CamelAiToolApprovalUrl", link)))
        .map(|(name, value)| (name.to_owned(), value.into()))
        .collect();
    let delivery = Delivery { arguments: Arc::unwrap_or_clone(arguments), headers, body };
    let context = CallContext::new(envelope.clone(), run::of_stored(&call, envelope.store.now()), None);
    let sent = tokio::time::timeout(
        TIMEOUT,
        envelope.endpoints.send(intent.terms.approval_endpoint.as_deref(), delivery, context),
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
    let pause = problem.map(|_| Duration::from_secs(1 << failures.min(8)));
    let handle = handle.clone();
    envelope
        .store
        .commit(move |tx| tx.set_notice(&handle, pause.map(|pause| tx.now + pause), failures + 1))
        .await
}

/// A command that a shell takes as it stands. A name never holds a quote.
fn command(name: &str, verb: &str, handle: &str) -> String {
    let quote = if name.contains([' ', '(', ')']) { "'" } else { "" };
    format!("`cameleer tool {verb} {handle} {quote}{name}{quote}`")
}
