//! Tells people of the calls that wait: in Slack, where they can also decide them, by a webhook, and on the desktop.
//! It also tells a witness of each checkpoint.
//!
//! The agent keeps track of who has been told what. A messenger here only words one bulletin, and sends it.

mod desktop;
mod http;
mod slack;
mod webhook;
mod witness;

use std::sync::Arc;

use cameleer_runtime_agent::{Options, Serving};
use tokio_util::task::AbortOnDropHandle;

use self::desktop::Desktop;
use self::slack::{Slack, SlackConfig};
use self::webhook::{Webhook, WebhookConfig};
use self::witness::Witness;

/// The `camel.ai.notify.*` properties.
pub struct NotifyConfig {
    slack: Option<SlackConfig>,
    webhook: Option<WebhookConfig>,
    has_desktop: bool,
    witness: Option<Witness>,
}

/// Dropping it ends the connection over which Slack's users decide calls, and that to the witness.
pub struct Notifying {
    _tasks: Vec<AbortOnDropHandle<()>>,
}

impl NotifyConfig {
    /// Takes its properties out of `options`, and leaves its faults there. An integration that a client on this machine has
    /// started `is_local`, and tells the desktop unless that is turned off.
    pub fn read(is_local: bool, options: &mut Options) -> Self {
        Self {
            slack: SlackConfig::read(options),
            webhook: WebhookConfig::read(options),
            witness: Witness::read(options),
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
        let mut tasks = Vec::new();
        if let Some(config) = self.slack {
            let slack = Arc::new(Slack::new(config, http::client()?, serving));
            serving.tell(slack.clone());
            tasks.push(tokio::spawn(slack.listen()));
        }
        if let Some(witness) = self.witness {
            tasks.push(tokio::spawn(witness.follow(serving.registry().clone(), http::client()?)));
        }
        Ok(Notifying { _tasks: tasks.into_iter().map(AbortOnDropHandle::new).collect() })
    }
}
