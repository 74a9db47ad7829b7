//! Socket Mode: a WebSocket that we open, and over which Slack sends each click in an envelope.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures_util::{SinkExt, StreamExt};
use reqwest_websocket::{Message, Upgrade, WebSocket};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::Slack;
use crate::http;

/// After so long a silence we ping, and after as long again the connection is taken for dead.
const SILENCE: Duration = Duration::from_secs(15);
const FIRST_REST: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(30);

impl Slack {
    /// Keeps a connection open, until it is dropped.
    pub(crate) async fn listen(self: Arc<Self>) {
        let mut rest = FIRST_REST;
        loop {
            let began = Instant::now();
            let ended = match timeout(2 * SILENCE, self.connect()).await {
                Ok(Ok(socket)) => self.receive(socket).await,
                Ok(Err(error)) => Err(error),
                Err(_) => Err(anyhow!("connecting took too long")),
            };
            rest = if began.elapsed() > 2 * LONGEST_REST { FIRST_REST } else { (rest * 2).min(LONGEST_REST) };
            if let Err(error) = ended {
                tracing::warn!(
                    "clicks in Slack do not arrive, and the connection is opened again: {error:#}"
                );
            }
            sleep(rest).await;
        }
    }

    async fn connect(&self) -> anyhow::Result<WebSocket> {
        let opened = self.ask("apps.connections.open", &self.config.app_token, &json!({})).await;
        let opened = opened.map_err(|undelivered| anyhow!(undelivered.why))?;
        let url = opened["url"].as_str().context("Slack named no address")?;
        // That address holds a ticket, which must stay out of the log.
        let hide_address = |error| match error {
            reqwest_websocket::Error::Reqwest(error) => anyhow!(http::describe(error)),
            other => other.into(),
        };
        self.client
            .get(url)
            .upgrade()
            .send()
            .await
            .map_err(hide_address)?
            .into_websocket()
            .await
            .map_err(hide_address)
    }

    /// It returns without an error when Slack asks for a new connection, which it does every few hours.
    async fn receive(self: &Arc<Self>, mut socket: WebSocket) -> anyhow::Result<()> {
        let mut has_pinged = false;
        loop {
            let message = match timeout(SILENCE, socket.next()).await {
                Ok(message) => message.context("Slack has closed the connection")??,
                Err(_) if has_pinged => bail!("Slack has gone silent"),
                Err(_) => {
                    has_pinged = true;
                    socket.send(Message::Ping(Default::default())).await?;
                    continue;
                }
            };
            has_pinged = false;
            let Message::Text(text) = message else { continue };
            let mut envelope: Value = serde_json::from_str(&text).unwrap_or_default();
            // Slack wants this within 3 s, and so before the tool runs.
            if let Some(id) = envelope["envelope_id"].as_str() {
                socket.send(Message::Text(json!({"envelope_id": id}).to_string())).await?;
            }
            match envelope["type"].as_str() {
                Some("hello") => tracing::info!("connected to Slack"),
                Some("disconnect") => return Ok(()),
                Some("interactive") => {
                    let (slack, payload) = (Arc::clone(self), envelope["payload"].take());
                    tokio::spawn(async move { slack.click(&payload).await });
                }
                _ => {}
            }
        }
    }
}
