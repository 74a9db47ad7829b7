//! A notification on this machine's desktop. It may show on a locked screen, so it leaves the arguments out.

use std::sync::Once;

use async_trait::async_trait;
use cameleer_control_proto::{platform, text};
use cameleer_runtime_agent::{Bulletin, Messenger, PendingCall, Undelivered};
use serde_json::Value;

pub(crate) struct Desktop {
    complaint: Once,
}

impl Default for Desktop {
    fn default() -> Self {
        Self { complaint: Once::new() }
    }
}

#[async_trait]
impl Messenger for Desktop {
    fn name(&self) -> &'static str {
        "desktop"
    }

    fn gathers_floods(&self) -> bool {
        true
    }

    /// Many machines have no desktop, so a failure is logged once and is not tried again.
    async fn deliver(&self, bulletin: Bulletin<'_>, earlier: &Value) -> Result<Value, Undelivered> {
        let words = match bulletin {
            Bulletin::Requested(pending) if pending.call.outcome_unknown => {
                Some(describe(pending, "has an unknown outcome"))
            }
            Bulletin::Requested(pending) => Some(describe(pending, "waits for your approval")),
            Bulletin::Reminder(pending) => Some(describe(pending, "still waits, and will soon expire")),
            Bulletin::Flood(flood) if earlier.is_null() => Some((
                "Many calls wait for your approval".into(),
                flood.url.clone().unwrap_or(flood.command.clone()),
            )),
            Bulletin::Flood(_) | Bulletin::Counted(_) | Bulletin::Decided { .. } => None,
        };
        if let Some((title, body)) = words
            && let Err(error) = platform::notify_desktop(&title, &body).await
        {
            self.complaint
                .call_once(|| tracing::info!("the desktop is not told of calls that wait: {error}"));
        }
        Ok(true.into())
    }
}

fn describe(PendingCall { call, url, command }: &PendingCall, state: &str) -> (String, String) {
    let principal = text::visible(&call.principal);
    let place = url.as_ref().unwrap_or(command);
    (
        format!("{} {state}", call.tool),
        format!("From {} in {}\n{place}", text::cut(&principal, 80), call.integration),
    )
}
