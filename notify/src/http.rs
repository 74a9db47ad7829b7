//! What Slack's API and a webhook have in common.

use std::time::Duration;

use cameleer_runtime_agent::{Options, Undelivered};
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, redirect};

pub(crate) fn client() -> reqwest::Result<Client> {
    // A redirect would turn a POST into a GET, which then seems to have been delivered.
    let builder = Client::builder().redirect(redirect::Policy::none());
    builder.http1_only().connect_timeout(Duration::from_secs(10)).build()
}

pub(crate) fn address(property: &'static str, options: &mut Options) -> Option<Url> {
    let setting = options.filled(property)?;
    let url = Url::parse(setting.value.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    // The address may hold a secret, so the fault does not quote it.
    options.faults().keep(url.ok_or_else(|| setting.fault("expected an http or https address")))
}

/// The response, if it is a success. A failure does not name the address.
pub(crate) async fn send(request: RequestBuilder) -> Result<Response, Undelivered> {
    let response = request.send().await.map_err(describe)?;
    if response.status().is_success() {
        return Ok(response);
    }
    let seconds = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.trim().parse().ok());
    Err(Undelivered {
        why: format!("it answered {}", response.status()),
        retry_after: seconds.map(Duration::from_secs),
        is_about_bulletin: response.status().is_client_error()
            && response.status() != StatusCode::TOO_MANY_REQUESTS,
    })
}

pub(crate) fn describe(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::from(error.without_url()))
}
