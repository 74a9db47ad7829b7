//! A model endpoint, with what stands around its provider. All of it happens before any tool is called, so none of it
//! can repeat a call.

mod recording;

use std::sync::Arc;
use std::time::Duration;

use cameleer_runtime_agent::{Options, Origin};
use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use self::recording::{Recorder, Replay};
pub use crate::provider::SCHEMES;
use crate::provider::{self, Chunks, Failure, Provider, Request};
use crate::{Response, Settings, Usage};

/// A `Retry-After` beyond this is not waited for.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// A model, and how to reach it.
pub struct Model {
    provider: Box<dyn Provider>,
    name: String,
    fallbacks: Vec<String>,
    pub(crate) settings: Settings,
    retries: u32,
    retry_delay: Duration,
    /// Holds responses for `cache_ttl`, and lets equal requests wait for one answer.
    cache: Option<Cache<[u8; 32], Cached>>,
    cache_ttl: Option<Duration>,
    recorder: Option<Recorder>,
    replay: Option<Replay>,
}

/// A response, and when it came.
type Cached = Arc<(Instant, Response)>;

/// Why a model gave no response. It holds no key.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct ModelError(String);

impl Model {
    /// Reads the endpoint `scheme:path`. It takes its options out of `options`, and leaves its faults there.
    pub fn read(scheme: &str, path: &str, origin: &Origin, options: &mut Options) -> Option<Self> {
        let mut settings = Settings::read(options);
        let found = provider::read(scheme, path, origin, options, &mut settings);
        let is_cached = options
            .choice("responseCache", &[("exact", true), ("none", false), ("false", false)])
            .unwrap_or(false);
        let ttl = options.period("responseCacheTtl");
        let size = options.number::<u32>("responseCacheSize").unwrap_or(1000);
        let coalesces = options.flag("coalesce").unwrap_or(false);
        let recorder = options.filled("record");
        let fallbacks = options.list("fallbackModels");
        let retries = options.number("maxRetries").unwrap_or(2);
        let retry_delay = options.duration("retryDelay");
        let replay = options.filled("replay");
        let replay = replay.and_then(|setting| options.faults().keep(Replay::load(&setting)));
        let (provider, name) = found?;
        Some(Self {
            provider,
            name,
            fallbacks,
            settings,
            retries,
            retry_delay: retry_delay.unwrap_or(Duration::from_millis(500)),
            cache: (is_cached || coalesces).then(|| Cache::new(size.max(1) as usize)),
            cache_ttl: is_cached.then(|| ttl.unwrap_or(Duration::from_mins(10))),
            recorder: recorder.map(|setting| Recorder::new(&setting)),
            replay,
        })
    }

    pub(crate) async fn respond(
        &self,
        request: &Request<'_>,
        chunks: &Chunks,
    ) -> Result<Response, ModelError> {
        let response = match &self.replay {
            Some(replay) => replay.next()?,
            None => self.cached(request, chunks).await?,
        };
        self.recorder.iter().try_for_each(|recorder| recorder.append(&response))?;
        Ok(response.mended())
    }

    async fn cached(&self, request: &Request<'_>, chunks: &Chunks) -> Result<Response, ModelError> {
        let Some(cache) = &self.cache else { return self.ask(request, chunks).await };
        let key: [u8; 32] = Sha256::digest(serde_json::json!(request).to_string()).into();
        cache.remove_if(&key, |kept| self.cache_ttl.is_none_or(|ttl| kept.0.elapsed() > ttl));
        match cache.get_value_or_guard_async(&key).await {
            Ok(kept) => Ok(Response { usage: Usage::default(), ..kept.1.clone() }),
            Err(turn) => {
                let response = self.ask(request, chunks).await?;
                let _ = turn.insert(Arc::new((Instant::now(), response.clone())));
                // Those who waited have it now.
                cache.remove_if(&key, |_| self.cache_ttl.is_none());
                Ok(response)
            }
        }
    }

    async fn ask(&self, request: &Request<'_>, chunks: &Chunks) -> Result<Response, ModelError> {
        let mut last = String::new();
        let first = request.settings.model.as_ref().unwrap_or(&self.name);
        for name in [first].into_iter().chain(&self.fallbacks) {
            for attempt in 0.. {
                let Failure { message, status, retry_after, is_passing } =
                    match self.provider.respond(name, request, chunks).await {
                        Ok(response) => return Ok(response),
                        Err(failure) => failure,
                    };
                last = format!("the model {name} gave no response: {message}");
                // Another model will not mend a wrong request or key, only the lack of this one.
                let is_final = !is_passing && status != Some(404);
                if is_final || chunks.has_spoken() {
                    return Err(ModelError(last));
                }
                tracing::warn!("{last}");
                let delay = retry_after
                    .unwrap_or(self.retry_delay.saturating_mul(1 << attempt.min(16)).min(LONGEST_WAIT));
                if !is_passing || attempt >= self.retries || delay > LONGEST_WAIT {
                    break;
                }
                tokio::time::sleep(delay).await;
            }
        }
        Err(ModelError(last))
    }
}
