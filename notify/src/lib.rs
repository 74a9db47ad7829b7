//! Tells people of the calls that wait: in Slack, where they can also decide them, by a webhook, and on the desktop.
//!
//! The agent keeps track of who has been told what. A messenger here only words one bulletin, and sends it.

mod desktop;
mod http;
mod slack;
mod webhook;

use std::sync::Arc;

use cameleer_runtime_agent::{Options, Serving};
use tokio_util::task::AbortOnDropHandle;

use self::desktop::Desktop;
use self::slack::{Slack, SlackConfig};
use self::webhook::{Webhook, WebhookConfig};

/// The `camel.ai.notify.*` properties.
pub struct NotifyConfig {
    slack: Option<SlackConfig>,
    webhook: Option<WebhookConfig>,
    has_desktop: bool,
}

/// Dropping it ends the connection over which Slack's users decide calls.
pub struct Notifying {
    _clicks: Option<AbortOnDropHandle<()>>,
}

impl NotifyConfig {
    /// Takes its properties out of `options`, and leaves its faults there. An integration that a client on this machine has
    /// started `is_local`, and tells the desktop unless that is turned off.
    pub fn read(is_local: bool, options: &mut Options) -> Self {
        Self {
            slack: SlackConfig::read(options),
            webhook: WebhookConfig::read(options),
            has_desktop: options.flag("camel.ai.notify.desktop").unwrap_or(is_local),
        }
    }

    /// Tells people of the calls that wait in `serving`, until it stops.
    pub fn start(self, serving: &mut Serving) -> anyhow::Result<Notifying> {
        let integration = serving.registry().name().to_owned();
        if self.has_desktop {
            serving.tell(Arc::new(Desktop::default()));
        }
        if let Some(config) = self.webhook {
            serving.tell(Arc::new(Webhook { config, client: http::client()?, integration }));
        }
        let Some(config) = self.slack else { return Ok(Notifying { _clicks: None }) };
        let slack = Arc::new(Slack::new(config, http::client()?, serving));
        serving.tell(slack.clone());
        Ok(Notifying { _clicks: Some(AbortOnDropHandle::new(tokio::spawn(slack.listen()))) })
    }
}
