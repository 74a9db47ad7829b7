//! Tells a tool's own `approvalEndpoint` that a call of it waits.

use std::sync::Arc;

use cameleer_control_proto::text;
use tokio::sync::Semaphore;

use super::queue::{LOOK, Queue, TIMEOUT};
use crate::catalog::{CallContext, ToolError};
use crate::envelope::endpoints::Delivery;
use crate::envelope::ledger::WaitingCall;
use crate::envelope::{Envelope, run};
use crate::limits::JsonSize;
use crate::store::{ENDPOINT, NoticeRow};

/// How many notices are on their way at once, so that a dead endpoint cannot pile up tasks.
const AT_ONCE: usize = 32;
/// A notice with large arguments takes the place of several.
const BYTES_IN_A_SLOT: u64 = 1 << 20;

impl Envelope {
    /// Sends notices as they fall due, until it is dropped.
    pub(crate) async fn send_notices(self: Arc<Self>) {
        let slots = Arc::new(Semaphore::new(AT_ONCE));
        loop {
            // A store that fails says so in the log itself, and the notices stay due.
            for notice in queue(&self).take_due(slots.available_permits() as u64).await.unwrap_or_default() {
                let Some(waiting) = still_waiting(&self, &notice).await else { continue };
                let weight = JsonSize::of_arguments(&waiting.arguments).weight();
                let needed = (1 + weight / BYTES_IN_A_SLOT).min(AT_ONCE as u64);
                let slot = Arc::clone(&slots).acquire_many_owned(needed as u32).await;
                let envelope = Arc::clone(&self);
                self.tasks.spawn(async move {
                    send(&envelope, waiting, notice).await;
                    drop(slot);
                    envelope.notice_due.notify_one();
                });
            }
            let _ = tokio::time::timeout(LOOK, self.notice_due.notified()).await;
        }
    }

    /// Sends the notices that are due now.
    pub(crate) async fn deliver_notices(self: &Arc<Self>) {
        for notice in queue(self).take_due(u32::MAX.into()).await.unwrap_or_default() {
            if let Some(waiting) = still_waiting(self, &notice).await {
                send(self, waiting, notice).await;
            }
        }
    }
}

fn queue(envelope: &Envelope) -> Queue {
    Queue { store: Arc::clone(&envelope.store), channel: ENDPOINT }
}

/// The notice of a call that has been decided is dropped.
async fn still_waiting(envelope: &Envelope, notice: &NoticeRow) -> Option<WaitingCall> {
    let found = envelope.look_up(&notice.handle).await.ok()?;
    found.inspect_err(|_| queue(envelope).remove(notice.clone())).ok()
}

async fn send(envelope: &Arc<Envelope>, waiting: WaitingCall, notice: NoticeRow) {
    let WaitingCall { call, request, arguments } = waiting;
    let intent = &call.intent;
    let handle = &request.handle;
    let reason = text::visible(&request.explanation()).into_owned();
    let body = format!(
        "{} asks for {} {}. It waits because {reason}. Decide with `{}` or `{}`.",
        text::visible(&intent.caller.principal),
        intent.tool,
        text::cut(&text::json(&arguments), 2000),
        envelope.command(&format!("approve {handle}")),
        envelope.command(&format!("deny {handle}")),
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
        Ok(()) => return queue(envelope).remove(notice),
        Err(ToolError::Failed(cause) | ToolError::Refused(cause) | ToolError::Unknown(cause)) => cause,
        Err(ToolError::Cancelled | ToolError::InputRequired) => "it took too long".into(),
    };
    let problem = text::visible(&problem);
    tracing::warn!(handle, "the approval endpoint was not told, and will be tried again: {problem}");
    queue(envelope).retry(notice);
}
