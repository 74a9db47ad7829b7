//! The dev console, for `--url`.

use cameleer_control_proto::frame::PATIENCE;
use cameleer_control_proto::reply::{Hello, Reply};
use cameleer_control_proto::{Error, ErrorCode};
use futures_util::TryStreamExt;
use reqwest::{Client, RequestBuilder, Response, Url};
use serde::Serialize;
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use crate::exit::{self, Result};

#[derive(Clone)]
pub(super) struct Console {
    client: Client,
    /// The address of `/q/dev`.
    base: String,
    token: Option<String>,
}

impl Console {
    /// `url` may be the listener's address or the page's.
    pub(super) fn new(url: &Url) -> Result<Self> {
        if !["http", "https"].contains(&url.scheme()) {
            return Err(Error::new(ErrorCode::Usage, "--url must start with http:// or https://"));
        }
        let client = Client::builder().redirect(reqwest::redirect::Policy::none());
        // Loading the system's certificates takes longer than the whole command.
        let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
        let path = url.path().trim_end_matches('/').trim_end_matches("/q/dev");
        Ok(Self {
            client: client.build().map_err(|error| exit::failed("cannot make an HTTP client", error))?,
            base: format!("{}{path}/q/dev", url.origin().ascii_serialization()),
            token: std::env::var("CAMELEER_TOKEN")
                .ok()
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty()),
        })
    }

    pub(super) async fn hello(&self) -> Result<Hello> {
        let no_answer =
            |why: String| Error::new(ErrorCode::NoAnswer, format!("{} did not answer: {why}", self.base));
        let response = self
            .start(self.client.get(format!("{}/hello", self.base)).timeout(PATIENCE))
            .await
            .map_err(no_answer)?;
        let status = response.status();
        response.json::<Reply<Hello>>().await.map(Result::from).unwrap_or_else(|_| {
            let error = Error::new(
                ErrorCode::NoIntegration,
                format!("there is no dev console at {} ({status})", self.base),
            );
            Err(error.hint("start the integration with --console"))
        })
    }

    /// The reply, or why it was lost.
    pub(super) async fn send(
        &self,
        request: &impl Serialize,
    ) -> Result<std::result::Result<Vec<u8>, String>> {
        Ok(match self.start(self.client.post(format!("{}/command", self.base)).json(request)).await {
            Ok(response) if response.status().is_success() => {
                super::next_reply(&mut StreamReader::new(
                    response.bytes_stream().map_err(std::io::Error::other),
                ))
                .await
            }
            Ok(response) => {
                match (response.status(), timeout(PATIENCE, response.json::<Reply<()>>()).await) {
                    (_, Ok(Ok(Reply::Error(error)))) => return Err(error),
                    (status, _) => Err(format!("the answer was {status}")),
                }
            }
            Err(why) => Err(why),
        })
    }

    async fn start(&self, request: RequestBuilder) -> std::result::Result<Response, String> {
        let request = self.token.iter().fold(request, RequestBuilder::bearer_auth);
        match timeout(PATIENCE, request.send()).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) if !error.is_timeout() => Err(anyhow::Error::from(error).root_cause().to_string()),
            _ => Err("it has been silent for 5 s".into()),
        }
    }
}
