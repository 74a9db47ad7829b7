//! Search by meaning: a vector for each tool, and one for each query, from an [`Embedder`].
//!
//! Nothing waits for the tools' vectors, and a search waits only briefly for its own. Without either, it goes by words alone.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::time::Instant;
use wide::{i8x16, i16x16, i32x8};

use super::index::describe;
use super::terms;
use crate::catalog::Catalog;
use crate::catalog::tool::{Definition, Tool};
use crate::store::Tx;
use crate::{digest, lock};

const AT_ONCE: usize = 32;
/// In characters. Small models read no further.
const LONGEST_TEXT: usize = 1000;
/// After a failure, searches do not wait for the endpoint for this long.
const REST: Duration = Duration::from_secs(10);
/// So many vectors stay in the store besides those of today's tools, as for the other half of a rolling deploy.
const SPARE: usize = 2000;

/// Turns texts into vectors, such that like meanings lie close.
#[async_trait]
pub trait Embedder: Send + Sync {
    /// Vectors are cached under this name, so it must change with the model.
    fn model(&self) -> &str;

    /// How long a search waits for its query's vector.
    fn patience(&self) -> Duration;

    /// One vector for each text, or why there are none.
    async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, String>;
}

/// A vector in a byte for each dimension, which ranks as well and is compared four times as fast.
pub(crate) struct Vector {
    /// The last one is filled up with zeros.
    pieces: Box<[i8x16]>,
    length: f32,
}

/// A vector in the form in which it is compared with many others.
pub(crate) struct Query {
    pieces: Vec<i16x16>,
    length: f32,
}

pub(crate) struct Meanings {
    embedder: Arc<dyn Embedder>,
    failed_at: Mutex<Option<Instant>>,
}

impl Vector {
    fn of(exact: &[f32]) -> Self {
        let largest = exact.iter().fold(f32::MIN_POSITIVE, |largest, part| largest.max(part.abs()));
        Self::of_parts(exact.iter().map(|part| (part / largest * 127.0).round() as i8).collect())
    }

    fn of_parts(mut parts: Vec<i8>) -> Self {
        parts.resize(parts.len().next_multiple_of(16), 0);
        let squares: f32 = parts.iter().map(|part| f32::from(*part).powi(2)).sum();
        let pieces = parts.as_chunks().0.iter().copied().map(i8x16::from_array).collect();
        Self { pieces, length: squares.sqrt().max(1.0) }
    }

    fn to_query(&self) -> Query {
        Query { pieces: self.pieces.iter().copied().map(i16x16::from_i8x16).collect(), length: self.length }
    }

    /// The cosine. Nothing, if they are from different models.
    pub(super) fn likeness(&self, query: &Query) -> Option<f32> {
        if self.pieces.len() != query.pieces.len() {
            return None;
        }
        let mut sums = i32x8::ZERO;
        for (own, other) in self.pieces.iter().zip(&query.pieces) {
            sums += i16x16::from_i8x16(*own).dot(*other);
        }
        Some(sums.reduce_add() as f32 / (self.length * query.length))
    }

    fn to_text(&self) -> String {
        let parts = self.pieces.iter().flat_map(|piece| piece.to_array());
        BASE64_STANDARD.encode(Vec::from_iter(parts.map(i8::cast_unsigned)))
    }

    fn from_text(text: &str) -> Option<Self> {
        Some(Self::of_parts(BASE64_STANDARD.decode(text).ok()?.into_iter().map(u8::cast_signed).collect()))
    }
}

/// What is embedded of a tool.
fn text_of(tool: &Definition) -> String {
    let mut name = Vec::new();
    terms::words(&tool.name, |word, is_compound| name.extend((!is_compound).then(|| word.to_owned())));
    let mut parameters = Vec::new();
    describe(tool.input_schema(), &mut parameters);
    let text = format!("{}: {} {}", name.join(" "), tool.description, parameters.join(" "));
    text.chars().take(LONGEST_TEXT).collect()
}

impl Catalog {
    /// Like [`search`](Self::search), and by meaning too if that can be had.
    pub(crate) async fn search_by_meaning(
        &self,
        query: &str,
        limit: usize,
        visible: impl Fn(&Tool) -> bool,
    ) -> Vec<Arc<Tool>> {
        let meaning = match self.meanings.get() {
            Some(meanings) if !query.trim().is_empty() => meanings.of_query(query).await,
            _ => None,
        };
        self.index.load().search(query, meaning.as_ref(), limit, visible)
    }

    /// Gives each tool its vector, now and whenever the tools change, until it is dropped.
    pub(crate) async fn keep_meanings(self: Arc<Self>, embedder: Arc<dyn Embedder>) {
        let meanings = self.meanings.get_or_init(|| Meanings { embedder, failed_at: Mutex::default() });
        let mut changes = self.store.switches().changed.subscribe();
        let mut has_complained = false;
        loop {
            match self.embed_tools(&*meanings.embedder).await {
                Ok(()) => {
                    has_complained = false;
                    let _ = changes.changed().await;
                }
                Err(why) => {
                    if !std::mem::replace(&mut has_complained, true) {
                        tracing::warn!("tools are searched by their words until they can be embedded: {why}");
                    }
                    tokio::time::sleep(REST).await;
                }
            }
        }
    }

    async fn embed_tools(&self, embedder: &dyn Embedder) -> Result<(), String> {
        let index = self.index.load_full();
        if index.vectors().all(|(_, slot)| slot.get().is_some()) {
            return Ok(());
        }
        let key = |tool: &Tool| digest::hash(&[embedder.model(), &text_of(&tool.definition)].into());
        let keyed: Vec<_> = index.vectors().map(|(tool, slot)| (key(tool), tool, slot)).collect();
        let stored: HashMap<_, _> =
            self.store.read_aside(|tx| tx.vectors()).await.map_err(|error| error.to_string())?;
        for (key, _, slot) in &keyed {
            if let Some(vector) = stored.get(key).and_then(|text| Vector::from_text(text)) {
                slot.get_or_init(|| vector);
            }
        }
        if stored.len() > keyed.len() + SPARE {
            let wanted: HashSet<_> = keyed.iter().map(|(key, ..)| key).collect();
            let unwanted: Vec<_> = stored.into_keys().filter(|key| !wanted.contains(key)).collect();
            drop(self.store.commit(move |tx| unwanted.iter().try_for_each(|key| tx.remove_vector(key))));
        }

        let lacking: Vec<_> = keyed.iter().filter(|(.., slot)| slot.get().is_none()).collect();
        for some in lacking.chunks(AT_ONCE) {
            let texts = some.iter().map(|(_, tool, _)| text_of(&tool.definition)).collect();
            let mut rows = Vec::new();
            for ((key, _, slot), exact) in some.iter().zip(embedder.embed(texts).await?) {
                rows.push((key.clone(), slot.get_or_init(|| Vector::of(&exact)).to_text()));
            }
            // One that is not stored is only embedded again at the next start.
            let _ = self
                .store
                .commit(move |tx: &mut Tx<'_>| rows.iter().try_for_each(|(key, it)| tx.add_vector(key, it)))
                .await;
        }
        tracing::info!(
            "{} tool(s) can be found by meaning, and {} of them were embedded now",
            keyed.len(),
            lacking.len()
        );
        Ok(())
    }
}

impl Meanings {
    async fn of_query(&self, query: &str) -> Option<Query> {
        if lock(&self.failed_at).is_some_and(|at| at.elapsed() < REST) {
            return None;
        }
        let embedding = self.embedder.embed(vec![query.trim().chars().take(LONGEST_TEXT).collect()]);
        match tokio::time::timeout(self.embedder.patience(), embedding)
            .await
            .unwrap_or(Err("it is too slow".into()))
        {
            Ok(vectors) => vectors.first().map(|exact| Vector::of(exact).to_query()),
            Err(why) => {
                tracing::warn!("searches go by words for a while, since a query was not embedded: {why}");
                *lock(&self.failed_at) = Some(Instant::now());
                None
            }
        }
    }
}
