//! The Streamable HTTP transport: each message is a POST, whose response has the answer.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use axum::body::Bytes;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::Value;

use super::failure::REFUSALS;
use super::lines::Text;
use super::{Failure, Inbox, Outgoing, STATELESS, headers};
use crate::gateway::oauth::Bearer;
use crate::lock;

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const REVISION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const MOST_REDIRECTS: usize = 5;
/// How much is read of a response that says why a request was refused.
const LONGEST_REFUSAL: usize = 16 << 10;

pub(in crate::gateway) struct Http {
    pool: reqwest::Client,
    /// Where the server has last redirected us, or else where it was configured.
    url: Mutex<Url>,
    headers: HeaderMap,
    bearer: Option<Bearer>,
    session: OnceLock<HeaderValue>,
    pub(super) inbox: Arc<Inbox>,
}

/// The connections to one server. It never sends a request twice by itself.
pub(in crate::gateway) fn pool() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .user_agent(concat!("cameleer/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(Duration::from_secs(10))
        // A request that meets a connection which the server has just closed has an unknown outcome.
        .pool_idle_timeout(Duration::from_secs(2))
        .build()
}

impl Http {
    pub(in crate::gateway) fn new(
        pool: reqwest::Client,
        url: Url,
        headers: HeaderMap,
        bearer: Option<Bearer>,
        inbox: &Arc<Inbox>,
    ) -> Arc<Self> {
        for value in headers.values().filter(|value| value.is_sensitive()) {
            let text = value.to_str().unwrap_or_default();
            inbox.hide(text.rsplit(' ').next().unwrap_or(text));
        }
        let inbox = Arc::clone(inbox);
        Arc::new(Self { pool, url: url.into(), headers, bearer, session: OnceLock::new(), inbox })
    }

    pub(super) fn has_session(&self) -> bool {
        self.session.get().is_some()
    }

    /// For a request, this returns once its answer is in the inbox.
    pub(super) async fn send(&self, message: Outgoing<'_>) -> Result<(), Failure> {
        let mut headers = self.headers(message.revision, "application/json, text/event-stream");
        if let Some(request) = message.request.filter(|_| message.revision >= STATELESS) {
            headers::repeat(request, &mut headers);
        }
        let response = self.exchange(Method::POST, None, headers, Some(message.json.into())).await?;
        let Some(request) = message.request else { return Ok(()) };
        if let Some(session) = response.headers().get(SESSION).filter(|_| request.method == "initialize") {
            self.session.get_or_init(|| session.clone());
        }
        if is_event_stream(&response) {
            return Box::pin(self.follow(response, request.id, message.revision)).await;
        }
        if response.status() == StatusCode::ACCEPTED && self.has_session() {
            // The answer comes on the session's own stream.
            return Ok(());
        }
        let most = self.inbox.limits.bytes;
        match read(response, most).await? {
            body if body.len() > most => {
                return Err(Failure::Withheld(format!(
                    "its answer is larger than {most} bytes (camel.ai.max-result-size)"
                )));
            }
            body => self.inbox.take(Text::Whole(body), Some(request.id)),
        }
        if self.inbox.awaits(request.id) {
            Err(Failure::Lost("its response holds no answer".into()))
        } else {
            Ok(())
        }
    }

    pub(super) async fn end_session(&self, revision: &str) {
        if self.has_session() {
            let _ = self.exchange(Method::DELETE, None, self.headers(revision, "*/*"), None).await;
        }
    }

    pub(super) fn headers(&self, revision: &str, accept: &'static str) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 8);
        headers.extend(self.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        headers.extend(self.session.get().map(|session| (SESSION, session.clone())));
        headers.extend(
            HeaderValue::from_str(revision).ok().filter(|it| !it.is_empty()).map(|it| (REVISION, it)),
        );
        headers
    }

    /// Makes a request, with our credential and through redirects. Its status is one of success.
    pub(super) async fn exchange(
        &self,
        method: Method,
        elsewhere: Option<&Url>,
        mut headers: HeaderMap,
        json: Option<Bytes>,
    ) -> Result<Response, Failure> {
        headers.extend(
            json.as_ref().map(|_| (header::CONTENT_TYPE, HeaderValue::from_static("application/json"))),
        );
        let mut url = elsewhere.cloned().unwrap_or_else(|| lock(&self.url).clone());
        let mut rejected_token = None;
        for _ in 0..=MOST_REDIRECTS {
            let mut request = self.pool.request(method.clone(), url.clone()).headers(headers.clone());
            let mut token = None;
            if let Some(bearer) = &self.bearer {
                let token = token.insert(Box::pin(bearer.token(rejected_token.as_deref())).await?);
                self.inbox.hide(token);
                request = request.bearer_auth(token);
            }
            if let Some(json) = &json {
                request = request.body(json.clone());
            }
            let response = request.send().await?;
            match response.status() {
                status if status.is_success() => return Ok(response),
                StatusCode::UNAUTHORIZED if token.is_some() && rejected_token.is_none() => {
                    rejected_token = token
                }
                StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {
                    url = redirected(&url, &response)?;
                    if elsewhere.is_none() {
                        *lock(&self.url) = url.clone();
                    }
                }
                _ => return Err(Box::pin(self.refusal(response)).await),
            }
        }
        Err(Failure::NotSent("it redirects without end".into()))
    }

    async fn refusal(&self, response: Response) -> Failure {
        let status = response.status().as_u16();
        let wait = response.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok());
        let wait = wait.map(|wait| format!(" (Retry-After: {wait})")).unwrap_or_default();
        let body = read(response, LONGEST_REFUSAL).await.unwrap_or_default();
        let body = self.inbox.without_secrets(&body);
        let error =
            serde_json::from_slice::<Value>(&body).ok().and_then(|mut it| Some(it.get_mut("error")?.take()));
        let error = error.unwrap_or_default();
        let words = error["message"].as_str().map_or_else(|| String::from_utf8_lossy(&body), Into::into);
        let code = error["code"].as_i64().unwrap_or_default();

        // The specification asks for 404, and servers that follow the TypeScript SDK's examples answer 400.
        let speaks_of_session = code == -32000 || words.to_ascii_lowercase().contains("session");
        match status {
            401 if self.headers.contains_key(header::AUTHORIZATION) => {
                Failure::Unauthorized("it refuses the credential in its configuration (HTTP 401)".into())
            }
            401 => Failure::Unauthorized(Bearer::NEEDS_LOGIN.into()),
            404 if self.has_session() => Failure::SessionLost,
            400 if self.has_session() && speaks_of_session => Failure::SessionLost,
            400 | 404 if matches!(code, -32602 | -32601) || REFUSALS.contains(&code) => {
                Failure::Rpc(error.clone())
            }
            _ => Failure::Status(status, format!("{}{wait}", words.trim())),
        }
    }
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE);
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

/// Our headers hold credentials, so they go to no other origin.
fn redirected(from: &Url, response: &Response) -> Result<Url, Failure> {
    let location = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
    match location.and_then(|location| from.join(location).ok()) {
        Some(to) if to.origin() == from.origin() => Ok(to),
        Some(to) => Err(Failure::NotSent(format!(
            "it redirects to {}, which is not followed; give that address if it is meant",
            to.origin().ascii_serialization()
        ))),
        None => Err(Failure::NotSent("it redirects, and does not say where".into())),
    }
}

/// The body, or a start of it that is longer than `most`.
async fn read(mut response: Response, most: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while body.len() <= most
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
