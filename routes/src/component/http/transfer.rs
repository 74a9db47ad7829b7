//! Sends a request and follows its redirects. Each hop is judged by itself, so none can hide what an earlier one did.

use std::time::Duration;

use cameleer_runtime_agent::{Evidence, Span, ToolError};
use reqwest::header::{HeaderMap, HeaderName, LOCATION, RETRY_AFTER};
use reqwest::{Response, StatusCode};

use super::request::{Access, Request};
use super::{Http, HttpClients, is_in};
use crate::run::exception::{Interrupt, causes};
use crate::run::{Exception, Exchange, descriptors};

/// The longest `Retry-After` of a 429 that is waited for.
const LONGEST_RETRY: Duration = Duration::from_secs(10);
const MOST_REDIRECTS: usize = 10;

/// The last response.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

pub(super) struct Transfer<'a> {
    endpoint: &'a Http,
    exchange: &'a Exchange,
    /// The hop that it is at.
    request: Request,
    /// Of what the hops that write have shown, that which leaves the most doubt.
    evidence: Evidence,
}

impl<'a> Transfer<'a> {
    pub(super) async fn run(
        endpoint: &'a Http,
        request: Request,
        exchange: &'a Exchange,
    ) -> Result<Answer, Interrupt> {
        let mut transfer = Self { endpoint, exchange, request, evidence: Evidence::NotSent };
        // With this header, the route's author says that the server takes a repeat for the same request.
        let is_keyed = endpoint.sends_headers && exchange.headers.order("Idempotency-Key").is_some();
        match transfer.follow().await {
            Err(Interrupt::Thrown(exception)) if !is_keyed => Err(exception.after(transfer.evidence).into()),
            answer => answer,
        }
    }

    async fn follow(&mut self) -> Result<Answer, Interrupt> {
        let mut redirects = 0;
        let mut may_retry = self.endpoint.retries;
        loop {
            let descriptor = descriptors::take(1, self.exchange).await?;
            let response = self.send().await?;
            let is_repeatable = redirects == 0 || self.request.access != Access::Writes;
            if let Some(wait) = retry_after(&response).filter(|_| may_retry && is_repeatable) {
                drop((response, descriptor));
                may_retry = false;
                self.pause(wait).await?;
            } else if let Some(next) = self.redirect(&response).filter(|_| redirects < MOST_REDIRECTS) {
                redirects += 1;
                self.request = next;
            } else {
                return Ok(self.read(response).await?);
            }
        }
    }

    async fn send(&mut self) -> Result<Response, Exception> {
        let client = self
            .exchange
            .program()
            .shared::<HttpClients>()
            .get(&self.request.url, self.endpoint.connect_timeout);
        let client = client.map_err(|error| Exception::new("java.io.IOException", causes(&error)))?;
        let request = self.request.prepare(&client, self.endpoint, self.exchange);
        let span =
            self.exchange.call().and_then(|call| call.trace_request(|| self.request.method.to_string()));
        let request = span.iter().fold(request, |request, span| request.headers(trace_headers(span)));
        let sent = request.timeout(self.endpoint.timeout).send().await;
        span.into_iter().for_each(|span| self.describe(&span, sent.as_ref().ok()));
        self.saw(match &sent {
            Ok(response) if is_in(&self.endpoint.refusals, response.status().as_u16()) => {
                Evidence::NamedRefusal
            }
            Ok(response) => Evidence::HttpStatus(response.status().as_u16()),
            Err(error) if error.is_builder() || error.is_connect() => Evidence::NotSent,
            Err(_) => Evidence::NoAnswer,
        });
        sent.map_err(|error| self.failure(error))
    }

    /// Without the path and the query, which hold arguments.
    fn describe(&self, span: &Span, response: Option<&Response>) {
        let url = &self.request.url;
        span.set("http.request.method", self.request.method.as_str());
        span.set("server.address", url.host_str().unwrap_or_default());
        span.set("server.port", url.port_or_known_default());
        let Some(status) = response.map(Response::status) else { return span.set("error.type", "_OTHER") };
        span.set("http.response.status_code", status.as_u16());
        if status.is_client_error() || status.is_server_error() {
            span.set("error.type", status.as_str());
        }
    }

    fn saw(&mut self, evidence: Evidence) {
        let is_answer_lost = matches!(evidence, Evidence::NoAnswer | Evidence::HttpStatus(502 | 504));
        match self.request.access {
            Access::Writes => {
                self.exchange.saw(evidence);
                self.evidence = std::cmp::max_by_key(self.evidence, evidence, |it| it.effect());
            }
            // Nothing but the answer could have shown that it only read.
            Access::ProbablyReads if is_answer_lost => self.exchange.saw(evidence),
            Access::ProbablyReads | Access::Reads => {}
        }
    }

    fn redirect(&self, response: &Response) -> Option<Request> {
        let location = response.headers().get(LOCATION).filter(|_| self.endpoint.follows_redirects)?;
        self.request.redirected(response.status(), str::from_utf8(location.as_bytes()).ok()?)
    }

    async fn pause(&self, wait: Duration) -> Result<(), Interrupt> {
        let Some(call) = self.exchange.call() else {
            tokio::time::sleep(wait).await;
            return Ok(());
        };
        let _ = tokio::time::timeout(wait, call.cancelled()).await;
        if call.is_cancelled() {
            // A failure and no cancellation, since the server has refused this request.
            let cause = format!("it was stopped while it waited after a 429 from {}", self.request.server());
            return Err(Interrupt::Abort(ToolError::Failed(cause)));
        }
        Ok(())
    }

    async fn read(&self, mut response: Response) -> Result<Answer, Exception> {
        let status = response.status();
        let headers = response.headers().clone();
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failure(error))? {
            self.exchange.program().check_size("the response", bytes.len() + chunk.len())?;
            self.exchange.make_room((bytes.len() + chunk.len()) as u64).await;
            bytes.extend_from_slice(&chunk);
        }
        // The library decodes it by the charset in its headers.
        let mut whole = axum::http::Response::new(bytes);
        *whole.headers_mut() = std::mem::take(response.headers_mut());
        let body = Response::from(whole).text().await.map_err(|error| self.failure(error))?;

        self.exchange.make_room_for(&body).await;
        let code = status.as_u16();
        if self.endpoint.accepted.as_ref().is_some_and(|accepted| !is_in(accepted, code)) {
            let message =
                format!("HTTP operation failed invoking {} with statusCode: {code}", self.request.server());
            return Err(Exception::new("org.apache.camel.http.base.HttpOperationFailedException", message)
                .with("statusCode", code)
                .with("statusText", status.canonical_reason().unwrap_or_default())
                .with("responseBody", body));
        }
        Ok(Answer { status, headers, body })
    }

    fn failure(&self, error: reqwest::Error) -> Exception {
        let (class, what) = match &error {
            error if error.is_builder() => {
                ("java.lang.IllegalArgumentException", "cannot be sent this request")
            }
            error if error.is_connect() => ("java.net.ConnectException", "cannot be reached"),
            error if error.is_timeout() => ("java.net.SocketTimeoutException", "gave no answer"),
            _ => ("java.net.SocketException", "gave no answer"),
        };
        Exception::new(class, format!("{} {what}: {}", self.request.server(), causes(&error.without_url())))
    }
}

fn trace_headers(span: &Span) -> HeaderMap {
    let fields = span.context().fields();
    fields.filter_map(|(name, value)| Some((HeaderName::from_static(name), value.parse().ok()?))).collect()
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    Some(Duration::from_secs(seconds))
        .filter(|wait| response.status() == StatusCode::TOO_MANY_REQUESTS && *wait <= LONGEST_RETRY)
}
