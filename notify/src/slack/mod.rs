//! One Slack message for each call that waits, whose buttons decide it. Clicks come over Socket Mode, so Slack needs no
//! address of ours.

mod click;
mod config;
mod message;
mod socket;

use async_trait::async_trait;
use cameleer_runtime_agent::{AiRegistry, Bulletin, Control, Messenger, Serving, Undelivered};
use reqwest::Client;
use serde_json::{Value, json};

pub(crate) use self::config::SlackConfig;
use crate::http;

/// What Slack answers if a message has been deleted, or can no longer be changed.
const GONE: [&str; 4] =
    ["message_not_found", "cant_update_message", "edit_window_closed", "thread_not_found"];

pub(crate) struct Slack {
    config: SlackConfig,
    client: Client,
    registry: AiRegistry,
    control: Control,
}

impl Slack {
    pub(crate) fn new(config: SlackConfig, client: Client, serving: &Serving) -> Self {
        Self { config, client, registry: serving.registry().clone(), control: serving.control().clone() }
    }

    /// Calls a method of the Web API.
    async fn ask(&self, method: &str, token: &str, body: &Value) -> Result<Value, Undelivered> {
        let url = format!("{}/{method}", self.config.api.as_str().trim_end_matches('/'));
        let request = self
            .client
            .post(url)
            .bearer_auth(token)
            .header("content-type", "application/json; charset=utf-8");
        let answer: Value =
            http::send(request.body(body.to_string())).await?.json().await.map_err(http::describe)?;
        match answer["error"].as_str() {
            _ if answer["ok"] == true => Ok(answer),
            error => Err(format!("{method} failed: {}", error.unwrap_or("Slack gave no reason")).into()),
        }
    }

    /// It returns where the message is.
    async fn post(&self, mut message: Value) -> Result<Value, Undelivered> {
        message["channel"] = self.config.channel.as_str().into();
        // A link in an argument must not be fetched, or be shown as a preview.
        message["unfurl_links"] = false.into();
        message["unfurl_media"] = false.into();
        let posted = self.ask("chat.postMessage", &self.config.bot_token, &message).await?;
        Ok(json!({"channel": posted["channel"], "ts": posted["ts"]}))
    }

    /// Replaces the message at `place`, and says whether that was still there.
    async fn update(&self, place: &Value, mut message: Value) -> Result<bool, Undelivered> {
        message["channel"] = place["channel"].clone();
        message["ts"] = place["ts"].clone();
        was_there(self.ask("chat.update", &self.config.bot_token, &message).await)
    }

    async fn update_or_post(&self, place: &Value, message: Value) -> Result<Value, Undelivered> {
        if !place.is_null() && self.update(place, message.clone()).await? {
            return Ok(place.clone());
        }
        self.post(message).await
    }
}

fn was_there(answer: Result<Value, Undelivered>) -> Result<bool, Undelivered> {
    match answer {
        Err(Undelivered { why, .. }) if GONE.iter().any(|error| why.ends_with(error)) => Ok(false),
        answer => answer.map(|_| true),
    }
}

#[async_trait]
impl Messenger for Slack {
    fn name(&self) -> &'static str {
        "slack"
    }

    fn gathers_floods(&self) -> bool {
        true
    }

    /// It keeps where a message is, and what that says of its call: the arguments leave the store with the decision.
    async fn deliver(&self, bulletin: Bulletin<'_>, earlier: &Value) -> Result<Value, Undelivered> {
        match bulletin {
            Bulletin::Requested(pending) | Bulletin::Counted(pending) => {
                let (message, about) = message::request(pending);
                let mut place = self.update_or_post(earlier, message).await?;
                place["about"] = about;
                Ok(place)
            }
            Bulletin::Reminder(pending) => {
                let mut reply = message::reminder(pending);
                reply["thread_ts"] = earlier["ts"].clone();
                reply["reply_broadcast"] = true.into();
                was_there(self.post(reply).await).map(|_| earlier.clone())
            }
            Bulletin::Decided { tool, outcome, .. } => {
                let message = message::decided(tool, outcome, &earlier["about"]);
                self.update(earlier, message).await.map(|_| earlier.clone())
            }
            Bulletin::Flood(flood) => self.update_or_post(earlier, message::flood(flood)).await,
        }
    }
}
