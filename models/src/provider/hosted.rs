//! A provider that takes a key or a token in a header. The address and the key are the endpoint's, so that a model's
//! name never chooses another service.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use gcp_auth::{CustomServiceAccount, TokenProvider};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::endpoint::Service;
use super::events::Events;
use super::transport::{self, Transport};
use super::{Chunks, Failure, Provider, Request, Turn};
use crate::Response;

/// How one API spells a request and an answer.
#[async_trait]
pub(super) trait Format: Send + Sync {
    /// What each request carries beside the key.
    fn headers(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Why it cannot be streamed, unless it can.
    fn cannot_stream(&self) -> Option<&'static str> {
        Some("only OpenAI's and Anthropic's formats are streamed")
    }

    fn body(&self, model: &str, request: &Request<'_>) -> Value;

    /// A refused `body` in another spelling, if the refusal asks for one.
    fn respelt(&self, _body: Value, _refusal: &Failure) -> Option<Value> {
        None
    }

    fn turn(&self, answer: &Value) -> Result<Turn, Failure>;

    /// Passes a stream's text on, and returns the answer that its events add up to.
    async fn gather(&self, _events: Events, _chunks: &Chunks) -> Result<Value, Failure> {
        Err(Failure::not_a_response())
    }
}

/// A format, where it is spoken, and by whose leave.
pub(super) struct Api {
    pub(super) format: Box<dyn Format>,
    /// With `{model}` where the model's name goes.
    pub(super) url: String,
    pub(super) credential: Credential,
}

pub(super) struct Hosted {
    pub(super) api: Api,
    pub(super) transport: Transport,
}

pub(super) enum Credential {
    Bearer(Service),
    /// The header that takes the bare key.
    Header(&'static str, Service),
    Google(Google),
}

/// A service account's key file, or else Google's default chain.
pub(super) struct Google {
    account: Option<PathBuf>,
    provider: OnceCell<Arc<dyn TokenProvider>>,
}

#[async_trait]
impl Provider for Hosted {
    async fn respond(
        &self,
        model: &str,
        request: &Request<'_>,
        chunks: &Chunks,
    ) -> Result<Response, Failure> {
        let key = self.api.credential.key().await?;
        let response = self.ask(model, request, key.as_deref(), chunks).await;
        response.map_err(|failure| failure.without(key.as_deref()))
    }
}

impl Hosted {
    async fn ask(
        &self,
        model: &str,
        request: &Request<'_>,
        key: Option<&str>,
        chunks: &Chunks,
    ) -> Result<Response, Failure> {
        let Api { format, url, credential } = &self.api;
        let streams = request.settings.is_streamed();
        if let Some(cause) = format.cannot_stream().filter(|_| streams) {
            return Err(Failure::lasting(cause));
        }
        let url = url.replace("{model}", &transport::path_segment(model)?);
        let mut headers = format.headers();
        headers.extend(key.map(|key| credential.header(key)));
        let post = |body: &Value| transport::post(&url, headers.clone(), body);
        let body = format.body(model, request);
        let answer = match self.transport.send(post(&body)?).await {
            Ok(answer) => answer,
            Err(refusal) => {
                let body = format.respelt(body, &refusal).ok_or(refusal)?;
                self.transport.send(post(&body)?).await?
            }
        };

        // A server that was asked for a stream may still answer in one piece, above all with an error.
        let kind = answer.headers().get("content-type");
        let is_whole = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        if streams && !is_whole {
            return format.turn(&format.gather(Events::new(answer), chunks).await?)?.judged();
        }
        let response = format.turn(&transport::whole(answer).await?)?.judged()?;
        if streams {
            chunks.pass_on(&response.message.text());
        }
        Ok(response)
    }
}

impl Credential {
    async fn key(&self) -> Result<Option<String>, Failure> {
        match self {
            Self::Bearer(service) | Self::Header(_, service) => match service.lacks {
                Some(name) => Err(Failure::lasting(format!("there is no key: set `apiKey`, or {name}"))),
                None => Ok(service.key.clone()),
            },
            Self::Google(google) => match google.token().await {
                Ok(token) => Ok(Some(token)),
                Err(error) => Err(Failure::lasting(format!("there are no Google credentials: {error}"))),
            },
        }
    }

    fn header(&self, key: &str) -> (&'static str, String) {
        match self {
            Self::Header(name, _) => (name, key.into()),
            Self::Bearer(_) | Self::Google(_) => ("authorization", format!("Bearer {key}")),
        }
    }
}

impl Google {
    pub(super) fn new(account: Option<PathBuf>) -> Self {
        Self { account, provider: OnceCell::new() }
    }

    async fn token(&self) -> Result<String, gcp_auth::Error> {
        let provider = self.provider.get_or_try_init(async || match &self.account {
            Some(file) => CustomServiceAccount::from_file(file).map(|account| Arc::new(account) as _),
            None => gcp_auth::provider().await,
        });
        let token = provider.await?.token(&["https://www.googleapis.com/auth/cloud-platform"]).await?;
        Ok(token.as_str().to_owned())
    }
}
