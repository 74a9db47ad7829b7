//! Why one attempt gave no response, and whether another may.

use std::time::Duration;

use cameleer_control_proto::text::cut;
use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::text;

pub(crate) struct Failure {
    pub(crate) message: String,
    pub(crate) status: Option<u16>,
    pub(crate) retry_after: Option<Duration>,
    /// Whether the same request may succeed later.
    pub(crate) is_passing: bool,
}

impl Failure {
    pub(super) fn lasting(message: impl ToString) -> Self {
        Self { message: message.to_string(), status: None, retry_after: None, is_passing: false }
    }

    pub(super) fn passing(message: impl ToString) -> Self {
        Self { is_passing: true, ..Self::lasting(message) }
    }

    pub(super) fn not_a_response() -> Self {
        Self::lasting("the answer is not a model's response")
    }

    pub(super) fn broken_stream() -> Self {
        Self::passing("its stream broke off")
    }

    pub(super) fn in_transit(error: reqwest::Error) -> Self {
        // The outer errors name the address.
        let mut root: &dyn std::error::Error = &error.without_url();
        while let Some(cause) = root.source() {
            root = cause;
        }
        Self::passing(root)
    }

    /// An answer with a status other than success.
    pub(super) fn refused(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let places = [&json["error"]["message"], &json["error"], &json["message"]];
        let words = places.into_iter().find_map(Value::as_str).unwrap_or(body);
        Self { retry_after: retry_after(headers), ..Self::with_status(status, words) }
    }

    /// Fails if `holder` has an `error`. Once a provider has begun to answer, the status is 200 whatever follows.
    pub(super) fn check(holder: &Value) -> Result<(), Self> {
        match &holder["error"] {
            Value::String(words) if !words.is_empty() => Err(Self::passing(words)),
            Value::Object(fields) if !fields.is_empty() => Err(Self::reported(&holder["error"])),
            _ => Ok(()),
        }
    }

    /// An error object inside an answer. OpenRouter's `code` is the status that it would have had.
    pub(super) fn reported(error: &Value) -> Self {
        let words = error["message"].as_str().map_or_else(|| error.to_string(), String::from);
        let code = error["code"].to_string();
        match code.trim_matches('"').parse() {
            Ok(status @ 400..600) => Self::with_status(status, &words),
            _ if ["code", "type"].iter().any(|field| text(&error[field]).starts_with("invalid")) => {
                Self::lasting(words)
            }
            _ => Self::passing(words),
        }
    }

    fn with_status(status: u16, words: &str) -> Self {
        Self {
            message: format!("status {status}: {}", words.trim()),
            status: Some(status),
            retry_after: None,
            is_passing: matches!(status, 408 | 409 | 429 | 500..600),
        }
    }

    /// Servers quote what they were sent.
    pub(super) fn without<'a>(self, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let message = secrets
            .into_iter()
            .filter(|secret| secret.len() > 3)
            .fold(self.message, |message, secret| message.replace(secret, "***"));
        Self { message: cut(&message, 600).into_owned(), ..self }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let number = |name| header(name)?.trim().parse::<f64>().ok();
    let until_date = || {
        let date = DateTime::parse_from_rfc2822(header("retry-after")?).ok()?;
        Some((date.to_utc() - Utc::now()).as_seconds_f64().max(0.0))
    };
    let exact = number("retry-after-ms").map(|millis| millis / 1000.0);
    let seconds = exact.or_else(|| number("retry-after")).or_else(until_date)?;
    Duration::try_from_secs_f64(seconds).ok()
}
