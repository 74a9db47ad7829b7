//! An endpoint that embeds texts, in OpenAI's format or in Ollama's.

use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::{Embedder, Faults, Options, Setting};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::endpoint::{PRESETS, Service};
use super::transport::{self, Transport};
use super::{Failure, items};

/// What `camel.ai.search.embeddings` names.
pub struct Embeddings {
    model: String,
    url: String,
    key: Option<String>,
    patience: Duration,
    transport: Transport,
}

impl Embeddings {
    /// Reads `openai:embeddings?model=M&baseUrl=URL`, or `ollama:embeddings?model=M`.
    pub fn parse(setting: &Setting) -> Result<Self, Faults> {
        let (head, query) = setting.value.trim().split_once('?').unwrap_or((setting.value.trim(), ""));
        let pairs = query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let option = |(key, value): (&str, &str)| Setting {
            key: key.into(),
            value: percent_decode_str(value).decode_utf8_lossy().into(),
            origin: setting.origin.clone(),
        };
        let mut options: Options = pairs.map(option).collect();
        let (service, url) = match head {
            "openai:embeddings" => {
                let (usual, variable) = options.choice("provider", &PRESETS).unwrap_or(PRESETS[0].1);
                let service = Service::read(usual, variable, &mut options);
                let url = format!("{}/embeddings", service.base);
                (service, url)
            }
            "ollama:embeddings" => {
                let service = Service::read("http://localhost:11434", "", &mut options);
                let url =
                    format!("{}/api/embed", service.base.trim_end_matches("/v1").trim_end_matches("/api"));
                (service, url)
            }
            _ => {
                return Err(setting
                    .fault("expected `openai:embeddings?model=M` or `ollama:embeddings?model=M`")
                    .into());
            }
        };
        let lacks_key =
            service.lacks.map(|variable| setting.fault(format!("it needs an `apiKey`, or {variable}")));
        let embeddings = Self {
            model: options.text("model").ok_or_else(|| setting.fault("it needs a `model`"))?,
            patience: options.period("timeout").unwrap_or(Duration::from_secs(1)),
            transport: Transport::read(&mut options),
            key: service.key,
            url,
        };
        lacks_key.into_iter().for_each(|fault| options.faults().push(fault));
        options.finish("option of camel.ai.search.embeddings").map(|()| embeddings)
    }

    async fn ask(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, Failure> {
        let count = texts.len();
        let headers = self.key.iter().map(|key| ("authorization", format!("Bearer {key}")));
        let request = transport::post(&self.url, headers, &json!({"model": self.model, "input": texts}))?;
        let answer = transport::whole(self.transport.send(request).await?).await?;

        let mut numbered: Vec<_> = items(&answer["data"]).iter().collect();
        numbered.sort_by_key(|item| item["index"].as_u64());
        let lists = numbered.into_iter().map(|item| &item["embedding"]).chain(items(&answer["embeddings"]));
        let vector = |list: &Value| {
            items(list).iter().map(|part| Some(part.as_f64()? as f32)).collect::<Option<Vec<_>>>()
        };
        let vectors: Option<Vec<_>> =
            lists.map(|list| vector(list).filter(|vector| !vector.is_empty())).collect();
        vectors
            .filter(|vectors| vectors.len() == count)
            .ok_or_else(|| Failure::lasting("its answer lacks a vector for some text"))
    }
}

#[async_trait]
impl Embedder for Embeddings {
    fn model(&self) -> &str {
        &self.model
    }

    fn patience(&self) -> Duration {
        self.patience
    }

    async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, String> {
        self.ask(texts).await.map_err(|failure| failure.without(self.key.as_deref()).message)
    }
}
