//! Posts JSON that is signed as Standard Webhooks specifies.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cameleer_control_proto::text;
use cameleer_runtime_agent::{Bulletin, Messenger, Options, Origin, PendingCall, Undelivered};
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, Url};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::http;

const URL: &str = "camel.ai.notify.webhook.url";
const SECRET: &str = "camel.ai.notify.webhook.secret";
/// In bytes, as that specification asks.
const SHORTEST_SECRET: usize = 24;

pub(crate) struct WebhookConfig {
    url: Url,
    secret: Vec<u8>,
}

pub(crate) struct Webhook {
    pub(crate) config: WebhookConfig,
    pub(crate) client: Client,
    pub(crate) integration: String,
}

impl WebhookConfig {
    pub(crate) fn read(options: &mut Options) -> Option<Self> {
        let url = http::address(URL, options);
        let make_one = "make one with `openssl rand -base64 32`";
        let Some(setting) = options.filled(SECRET) else {
            let fault = Origin::Code.fault(format!("{URL} needs {SECRET}")).hint(make_one);
            url.iter().for_each(|_| options.faults().push(fault.clone()));
            return None;
        };
        let written = setting.value.trim();
        let secret = BASE64_STANDARD.decode(written.strip_prefix("whsec_").unwrap_or(written)).ok();
        let checked = match (url, secret.filter(|secret| secret.len() >= SHORTEST_SECRET)) {
            (Some(url), Some(secret)) => Ok(Self { url, secret }),
            (_, None) => Err(setting
                .fault(format!("expected {SHORTEST_SECRET} bytes or more in base64"))
                .hint(make_one)),
            (None, _) => Err(setting.fault(format!("it needs an address in {URL}"))),
        };
        options.faults().keep(checked)
    }
}

#[async_trait]
impl Messenger for Webhook {
    fn name(&self) -> &'static str {
        "webhook"
    }

    fn gathers_floods(&self) -> bool {
        false
    }

    async fn deliver(&self, bulletin: Bulletin<'_>, _: &Value) -> Result<Value, Undelivered> {
        let (kind, handle, data) = match bulletin {
            Bulletin::Requested(pending) => ("requested", pending.call.handle.as_str(), describe(pending)),
            Bulletin::Reminder(pending) => ("reminder", pending.call.handle.as_str(), describe(pending)),
            Bulletin::Decided { handle, tool, verdict, outcome, is_running: false } => {
                let integration = &self.integration;
                let data = json!({"integration": integration, "handle": handle, "tool": tool, "verdict": verdict, "outcome": outcome});
                ("ended", handle, data)
            }
            Bulletin::Decided { .. } | Bulletin::Counted(_) | Bulletin::Flood(_) => return Ok(Value::Null),
        };
        let now = Utc::now();
        // The same for each try, so that the receiver can drop a second copy.
        let id = format!("{handle}-{kind}");
        let body = text::json(&json!({"type": format!("approval.{kind}"), "timestamp": now, "data": data}));
        let mac =
            Hmac::<Sha256>::new_from_slice(&self.config.secret).expect("HMAC takes a key of any length");
        let signature = mac.chain_update(format!("{id}.{}.{body}", now.timestamp())).finalize().into_bytes();
        let request = self
            .client
            .post(self.config.url.clone())
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now.timestamp())
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        http::send(request.body(body)).await.map(|_| Value::Null)
    }
}

fn describe(PendingCall { call, url, command }: &PendingCall) -> Value {
    let mut data = json!(call);
    data["url"] = json!(url);
    data["command"] = json!(command);
    data
}
