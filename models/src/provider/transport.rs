//! The HTTP exchange with a provider.

use std::sync::OnceLock;
use std::time::Duration;

use cameleer_runtime_agent::Options;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::Failure;

pub(super) struct Transport {
    timeout: Duration,
    client: OnceLock<reqwest::Client>,
}

impl Transport {
    pub(super) fn read(options: &mut Options) -> Self {
        let timeout = options.period("requestTimeout").unwrap_or(Duration::from_mins(5));
        Self { timeout, client: OnceLock::new() }
    }

    /// It is made at the first request, since that reads the system's certificates.
    fn client(&self) -> Result<&reqwest::Client, Failure> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = reqwest::Client::builder()
            // A redirect would take the key along.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(self.timeout)
            .build()
            .map_err(Failure::lasting)?;
        Ok(self.client.get_or_init(|| client))
    }

    /// The answer, still unread, if its status is one of success.
    pub(super) async fn send(&self, request: http::Request<String>) -> Result<reqwest::Response, Failure> {
        let request = request.try_into().map_err(Failure::lasting)?;
        let answer = self.client()?.execute(request).await.map_err(Failure::in_transit)?;
        let status = answer.status();
        if status.is_success() {
            return Ok(answer);
        }
        let headers = answer.headers().clone();
        let body = answer.text().await.map_err(Failure::in_transit)?;
        Err(Failure::refused(status.as_u16(), &headers, &body))
    }
}

/// A JSON request.
pub(super) fn post(
    url: &str,
    headers: impl IntoIterator<Item = (&'static str, String)>,
    body: &Value,
) -> Result<http::Request<String>, Failure> {
    let mut request = http::Request::post(url).header("content-type", "application/json");
    for (name, value) in headers {
        request = request.header(name, value);
    }
    request.body(body.to_string()).map_err(Failure::lasting)
}

/// The whole body of an answer.
pub(super) async fn whole(answer: reqwest::Response) -> Result<Value, Failure> {
    parse(&answer.bytes().await.map_err(Failure::in_transit)?)
}

/// An answer or an event, unless it reports an error.
pub(super) fn parse(bytes: &[u8]) -> Result<Value, Failure> {
    let value = serde_json::from_slice(bytes)
        .map_err(|error| Failure::lasting(format!("the answer is not JSON: {error}")))?;
    Failure::check(&value)?;
    Ok(value)
}

/// A model's name as one segment of a path. A header can give the name, and must not choose another path.
pub(super) fn path_segment(model: &str) -> Result<String, Failure> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    if model.chars().all(|c| c == '.') {
        return Err(Failure::lasting("that is not a model's name"));
    }
    Ok(utf8_percent_encode(model, RESERVED).to_string())
}
