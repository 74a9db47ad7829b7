//! Reads requests' bodies, and bounds the memory that they take while they are read and served.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use futures_util::StreamExt;

use super::config::ServerConfig;
use super::refusal::OverLimit;
use super::visit::Visit;
use crate::limits::{JsonSize, Quota, Share};

/// A body up to this weight is not counted, since its connection takes as much anyway. So an ordinary call and an
/// operator's command get in, whatever others hold.
const LIGHT: u64 = 16 << 10;

/// A whole body, which has been measured and not parsed. It counts against its principal until the last clone is dropped.
#[derive(Clone, Default)]
pub struct RequestBody {
    /// What was sent. Taking it out leaves the body counted.
    pub bytes: Bytes,
    /// Its size as JSON. Whoever parses it must refuse more than `camel.ai.max-json-values`.
    pub size: JsonSize,
    _share: Option<Arc<Share>>,
}

pub(super) struct BodyLimits {
    max_size: usize,
    max_values: usize,
    memory: Quota,
}

/// What one body holds of the memory.
struct Charge<'a> {
    memory: &'a Quota,
    principal: &'a str,
    share: Option<Share>,
    weight: u64,
}

impl Visit {
    /// Reads a request's body on `principal`'s account.
    pub async fn read_body(&self, body: Body, principal: &str) -> Result<RequestBody, OverLimit> {
        self.idle_during(self.shared().bodies.read(body, principal)).await
    }
}

impl BodyLimits {
    pub(super) fn new(config: &ServerConfig, max_values: usize) -> Self {
        Self { max_size: config.max_body_size, max_values, memory: Quota::new(config.max_body_memory as u64) }
    }

    async fn read(&self, body: Body, principal: &str) -> Result<RequestBody, OverLimit> {
        let mut charge = Charge { memory: &self.memory, principal, share: None, weight: 0 };
        let bytes = self.collect(body, &mut charge).await?;
        let size = JsonSize::of_text(&bytes);
        // One with more values is never parsed.
        if size.values <= self.max_values {
            charge.raise_to(size.weight())?;
        }
        Ok(RequestBody { bytes, size, _share: charge.share.map(Arc::new) })
    }

    /// Bytes are charged as they come, so a length that is only declared holds nothing.
    async fn collect(&self, body: Body, charge: &mut Charge<'_>) -> Result<Bytes, OverLimit> {
        let mut chunks = body.into_data_stream();
        let mut kept = Ok(Vec::new());
        let mut length = 0;
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| OverLimit::BrokenOff)?;
            length += chunk.len();
            if length > self.max_size {
                return Err(OverLimit::BodySize(self.max_size));
            }
            if length == chunk.len() && chunks.is_end_stream() {
                return charge.raise_to(length as u64).map(|()| chunk);
            }
            // A refused body is read to its end, or its client would see a reset and not the reason.
            kept = kept.and_then(|mut bytes| {
                charge.raise_to(length as u64)?;
                bytes.extend_from_slice(&chunk);
                Ok(bytes)
            });
        }
        kept.map(Bytes::from)
    }
}

impl Charge<'_> {
    /// If there is no room for `weight`, it gives back all that it holds.
    fn raise_to(&mut self, weight: u64) -> Result<(), OverLimit> {
        // A request that the other limits allow must get in when it is alone.
        let weight = weight.min(self.memory.limit() * 3 / 4);
        if weight <= LIGHT.max(self.weight) {
            return Ok(());
        }
        let more = weight - self.weight;
        let share = match self.share.take() {
            Some(mut share) => share.grow(more).map(|()| share),
            None => self.memory.take(self.principal, more),
        };
        self.share = Some(share.map_err(|_| OverLimit::BodyMemory(self.memory.limit()))?);
        self.weight = weight;
        Ok(())
    }
}
