//! Sends each checkpoint to a C2SP witness, which cosigns it only if it follows from the last one that it has seen.

use std::time::Duration;

use anyhow::{Context, bail};
use cameleer_control_proto::audit::{Checkpoint, WitnessKey};
use cameleer_runtime_agent::{AiRegistry, Options};
use reqwest::{Client, StatusCode, Url};

use crate::http;

const PATIENCE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_mins(5);
/// Room for a few post-quantum signatures.
const LARGEST_ANSWER: usize = 64 << 10;

pub(crate) struct Witness {
    url: Url,
    /// Without it, the witness still guards the log, and its cosignatures are not kept.
    key: Option<WitnessKey>,
    /// The size that it is believed to have seen last.
    size: u64,
}

impl Witness {
    pub(crate) fn read(options: &mut Options) -> Option<Self> {
        let mut url = http::address("camel.ai.audit.witness.url", options)?;
        url.set_path(&format!("{}/add-checkpoint", url.path().trim_end_matches('/')));
        let key =
            options.read("camel.ai.audit.witness.key", |it| it.value.parse().map_err(|why| it.fault(why)));
        Some(Self { url, key, size: 0 })
    }

    /// Until it is dropped. No call waits for it.
    pub(crate) async fn follow(mut self, registry: AiRegistry, client: Client) {
        let mut signings = registry.audit().signings();
        while signings.changed().await.is_ok() {
            let mut rest = RETRY;
            while let Err(error) = self.submit(&registry, &client).await {
                if rest == RETRY {
                    tracing::warn!("the witness has not cosigned the checkpoint: {error:#}");
                }
                tokio::time::sleep(rest).await;
                rest = LONGEST_RETRY.min(2 * rest);
            }
            // Submitting may have signed one itself.
            signings.mark_unchanged();
        }
    }

    async fn submit(&mut self, registry: &AiRegistry, client: &Client) -> anyhow::Result<()> {
        // It says which size it has, if that is another: after a start, or when a replica has been quicker.
        for _ in 0..3 {
            let note = registry.audit().checkpoint().await?;
            let size = Checkpoint::read(&note)?.size;
            if self.size > size {
                bail!("it has seen {} records, and the store has {size}: that was set back", self.size);
            }
            let proof = registry.audit().consistency(self.size, size).await?;
            let proof: String = proof.iter().flat_map(|hash| [hash, "\n"]).collect();
            let (status, answer) = self.post(client, format!("old {}\n{proof}\n{note}", self.size)).await?;
            match status {
                StatusCode::OK => self.size = size,
                StatusCode::CONFLICT => {
                    self.size = answer.trim().parse().context("it answered 409 without a size")?;
                    continue;
                }
                StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => {
                    bail!("it answered {status}: give its operator what `cameleer audit key` prints")
                }
                StatusCode::UNPROCESSABLE_ENTITY => bail!("it has seen other records than the store has"),
                _ => bail!("it answered {status}"),
            }
            if let Some(key) = self.key.as_ref().filter(|key| key.cosignature(&note).is_none()) {
                let line =
                    key.cosignature(&format!("{note}{answer}")).context("it has not signed with that key")?;
                registry.audit().add_cosignature(&note, &line).await?;
            }
            return Ok(());
        }
        bail!("its size keeps changing")
    }

    async fn post(&self, client: &Client, body: String) -> anyhow::Result<(StatusCode, String)> {
        let request = client.post(self.url.clone()).timeout(PATIENCE).body(body);
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        let mut answer = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            answer.extend(chunk);
            if answer.len() > LARGEST_ANSWER {
                bail!("its answer is too long");
            }
        }
        Ok((response.status(), String::from_utf8_lossy(&answer).into()))
    }
}
