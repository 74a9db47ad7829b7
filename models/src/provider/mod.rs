//! The wire formats. genai speaks those that it speaks as we need them; the others are here.

mod bedrock;
mod endpoint;
mod ollama;
mod salvage;
mod via_genai;

use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_control_proto::text::cut;
use cameleer_runtime_agent::Options;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::Serialize;
use serde_json::Value;

pub use self::endpoint::SCHEMES;
pub(crate) use self::endpoint::read;
use crate::{Message, Response};

/// Takes a response's text as it streams in.
pub(crate) type Chunks = tokio::sync::mpsc::UnboundedSender<String>;

#[async_trait]
pub(crate) trait Provider: Send + Sync {
    async fn respond(&self, model: &str, request: &Request<'_>, chunks: &Chunks)
    -> Result<Response, Failure>;
}

#[derive(Serialize)]
pub(crate) struct Request<'a> {
    pub(crate) system: Option<&'a str>,
    pub(crate) messages: &'a [Message],
    pub(crate) tools: &'a [Offer],
}

/// A tool, under a name and a schema that every provider takes.
#[derive(Serialize)]
pub(crate) struct Offer {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) schema: Value,
}

pub(crate) struct Failure {
    pub(crate) message: String,
    pub(crate) status: Option<u16>,
    pub(crate) retry_after: Option<Duration>,
    /// Whether the same request may succeed later.
    pub(crate) is_passing: bool,
}

impl Failure {
    fn lasting(message: impl ToString) -> Self {
        Self { message: message.to_string(), status: None, retry_after: None, is_passing: false }
    }

    fn in_transit(error: &(dyn std::error::Error + 'static)) -> Self {
        // The outer errors name the address.
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self { is_passing: true, ..Self::lasting(root) }
    }

    fn refused(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let header = |name| headers.get(name)?.to_str().ok();
        let seconds = |text: &str| {
            let at_date = || {
                Some(
                    (chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc() - chrono::Utc::now())
                        .as_seconds_f64()
                        .max(0.0),
                )
            };
            text.trim().parse().ok().or_else(at_date)
        };
        let wait = header("retry-after-ms")
            .and_then(seconds)
            .map(|millis| millis / 1000.0)
            .or_else(|| seconds(header("retry-after")?));
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let words = [&json["error"]["message"], &json["error"], &json["message"]]
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or(body);
        Self {
            message: format!("status {}: {}", status.as_u16(), words.trim()),
            status: Some(status.as_u16()),
            retry_after: wait.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            is_passing: status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429),
        }
    }

    /// Servers quote what they were sent.
    fn without<'a>(self, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let message = secrets
            .into_iter()
            .filter(|secret| secret.len() > 3)
            .fold(self.message, |message, secret| message.replace(secret, "***"));
        Self { message: cut(&message, 600).into_owned(), ..self }
    }
}

/// The options that every provider takes.
struct Settings {
    temperature: Option<f64>,
    top_p: Option<f64>,
    max_tokens: Option<u32>,
    timeout: Duration,
    client: OnceLock<reqwest::Client>,
}

impl Settings {
    fn read(options: &mut Options) -> Self {
        let mut decimal =
            |name| options.read(name, |it| it.value.trim().parse().map_err(|_| it.expected("a number")));
        Self {
            temperature: decimal("temperature"),
            top_p: decimal("topP"),
            max_tokens: options.number("maxTokens"),
            timeout: options.period("requestTimeout").unwrap_or(Duration::from_mins(5)),
            client: OnceLock::new(),
        }
    }

    /// It is made at the first request, since that reads the system's certificates.
    fn client(&self) -> Result<reqwest::Client, Failure> {
        if let Some(client) = self.client.get() {
            return Ok(client.clone());
        }
        // A redirect would take the key along.
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = builder
            .connect_timeout(Duration::from_secs(10))
            .timeout(self.timeout)
            .build()
            .map_err(Failure::lasting)?;
        Ok(self.client.get_or_init(|| client).clone())
    }

    async fn send(&self, request: http::Request<String>) -> Result<Value, Failure> {
        let response = self
            .client()?
            .execute(request.try_into().map_err(Failure::lasting)?)
            .await
            .map_err(|error| Failure::in_transit(&error))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = response.text().await.map_err(|error| Failure::in_transit(&error))?;
        if !status.is_success() {
            return Err(Failure::refused(status, &headers, &body));
        }
        serde_json::from_str(&body)
            .map_err(|error| Failure::lasting(format!("the answer is not JSON: {error}")))
    }
}

/// A JSON request, with a bearer token if there is one.
fn post(url: &str, token: Option<&str>, body: &Value) -> Result<http::Request<String>, Failure> {
    let request = http::Request::post(url).header("content-type", "application/json");
    token
        .iter()
        .fold(request, |request, token| request.header("authorization", format!("Bearer {token}")))
        .body(body.to_string())
        .map_err(Failure::lasting)
}

/// An object of the fields that have something to say.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let says_nothing = |value: &Value| {
        value.is_null()
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(|it| it.is_empty())
    };
    fields.into_iter().filter(|(_, value)| !says_nothing(value)).collect()
}

fn count(tokens: &Value) -> u64 {
    tokens.as_u64().unwrap_or(0)
}
