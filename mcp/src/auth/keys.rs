//! The keys that an issuer publishes. They are fetched by a task of their own, and no lock is held meanwhile, so a token
//! whose key is known never waits for one whose key is not.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use reqwest::Url;
use serde_json::Value;
use tokio::sync::{OnceCell, watch};
use tokio::time::Instant;

/// How long published keys are trusted before they are fetched again, so that a withdrawn one stops working.
const FRESH: Duration = Duration::from_mins(5);
/// From this age they are fetched ahead of need, so that a server in use never waits for that.
const AGEING: Duration = Duration::from_mins(4);
/// The least time between two fetches, so that made-up key ids cannot be turned on the issuer.
const PAUSE: Duration = Duration::from_secs(1);
/// How long keys are still used while their server is down.
const STALE: Duration = Duration::from_hours(1);

type KeySet = Vec<(Option<String>, Arc<DecodingKey>)>;

pub(super) struct PublishedKeys {
    url: Url,
    client: OnceCell<reqwest::Client>,
    known: watch::Sender<Known>,
}

#[derive(Default)]
struct Known {
    keys: KeySet,
    fetched: Option<Instant>,
    tried: Option<Instant>,
    has_failed: bool,
    is_fetching: bool,
}

fn is_within(then: Option<Instant>, time: Duration) -> bool {
    then.is_some_and(|then| then.elapsed() < time)
}

impl PublishedKeys {
    pub(super) fn new(url: Url) -> Arc<Self> {
        Arc::new(Self { url, client: OnceCell::new(), known: watch::Sender::default() })
    }

    /// The keys that a token with this key id may be signed with, unless that cannot be known now.
    pub(super) async fn find(self: &Arc<Self>, id: Option<&str>) -> Option<Vec<Arc<DecodingKey>>> {
        let (keys, is_ageing) = {
            let known = self.known.borrow();
            let trusted_for = if known.has_failed { STALE } else { FRESH };
            let keys = known.fitting(id, trusted_for).filter(|keys| !keys.is_empty());
            (keys, !is_within(known.fetched, AGEING))
        };
        if keys.is_none() || is_ageing {
            self.start_fetch();
        }
        if keys.is_some() {
            return keys;
        }
        self.known.subscribe().wait_for(|known| !known.is_fetching).await.ok()?.fitting(id, STALE)
    }

    fn start_fetch(self: &Arc<Self>) {
        let is_started = self.known.send_if_modified(|known| {
            let is_due = !known.is_fetching && !is_within(known.tried, PAUSE);
            known.is_fetching |= is_due;
            is_due
        });
        if is_started {
            let this = Arc::clone(self);
            tokio::spawn(async move {
                let keys = this.fetch().await;
                this.known.send_modify(|known| known.learn(keys));
            });
        }
    }

    async fn fetch(&self) -> Result<KeySet, String> {
        let client = self.client.get_or_try_init(|| self.build_client()).await?;
        let download = async { client.get(self.url.clone()).send().await?.error_for_status()?.json().await };
        let set: Value = download.await.map_err(|error| error.without_url().to_string())?;
        let usable = |key: &Value| {
            let jwk: Jwk = serde_json::from_value(key.clone()).ok().filter(|_| key["use"] != "enc")?;
            // A secret that is published is none.
            let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
            Some((jwk.common.key_id, Arc::new(key)))
        };
        Ok(set["keys"].as_array().into_iter().flatten().filter_map(usable).collect())
    }

    async fn build_client(&self) -> Result<reqwest::Client, String> {
        let builder = reqwest::Client::builder()
            .timeout(Duration::from_secs(5))
            .pool_max_idle_per_host(0)
            .https_only(self.url.scheme() == "https");
        // It reads the system's certificates, which would hold up the listener.
        let built = tokio::task::spawn_blocking(|| builder.build()).await;
        built.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }
}

impl Known {
    fn fitting(&self, id: Option<&str>, trusted_for: Duration) -> Option<Vec<Arc<DecodingKey>>> {
        let fitting = self.keys.iter().filter(|(own, _)| id.is_none() || own.as_deref() == id);
        is_within(self.fetched, trusted_for).then(|| fitting.map(|(_, key)| Arc::clone(key)).collect())
    }

    fn learn(&mut self, keys: Result<KeySet, String>) {
        self.is_fetching = false;
        self.tried = Some(Instant::now());
        self.has_failed = keys.is_err();
        match keys {
            Ok(keys) => {
                self.keys = keys;
                self.fetched = self.tried;
            }
            Err(error) => tracing::warn!("cannot fetch camel.server.mcp-jwt-jwks-url: {error}"),
        }
    }
}
