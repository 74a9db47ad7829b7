//! `cacheTtl`: results for the same arguments and principal, in this process's memory.

use std::hash::RandomState;
use std::sync::Arc;

use cameleer_control_proto::audit::{Decision, Entry, Outcome};
use quick_cache::Weighter;
use quick_cache::sync::DefaultLifecycle;
use tokio::time::Instant;

use super::answer::Answer;
use crate::call::ToolResult;
use crate::catalog::Tool;
use crate::lifecycle::{Ending, Intent};

/// Bounded by the bytes that it holds. It may evict anything: a miss only costs a call.
pub(crate) struct Cache(quick_cache::sync::Cache<String, Arc<Cached>, ByBytes, RandomState>);

struct Cached {
    result: ToolResult,
    digest: Option<String>,
    until: Instant,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, Arc<Cached>> for ByBytes {
    fn weight(&self, key: &String, cached: &Arc<Cached>) -> u64 {
        (key.len() + size_of::<Cached>() + cached.bytes) as u64
    }
}

impl Cache {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(quick_cache::sync::Cache::with(
            256,
            bytes as u64,
            ByBytes,
            RandomState::new(),
            DefaultLifecycle::default(),
        ))
    }

    pub(super) fn answer(&self, tool: &Tool, intent: &Intent) -> Option<Answer> {
        tool.guards.cache_ttl?;
        let key = key(tool, intent);
        let cached = self.0.get(&key)?;
        if cached.until <= Instant::now() {
            self.0.remove(&key);
            return None;
        }
        let record =
            Entry { decision: Decision::Cached, result_digest: cached.digest.clone(), ..Entry::default() };
        Some(Answer::new(cached.result.clone(), record))
    }

    pub(super) fn keep(&self, tool: &Tool, intent: &Intent, ending: &Ending) {
        // Any process may undo it, and no cache would hear of that.
        let may_be_undone = intent.terms.compensation.is_some() && intent.caller.conversation_id().is_some();
        if let (Some(ttl), Outcome::Completed, false) = (tool.guards.cache_ttl, ending.outcome, may_be_undone)
        {
            let result = ToolResult::clone(&ending.result);
            let digest = ending.result_digest.clone();
            // A structured result is held as text and as a tree, which is the larger.
            let bytes = result.bytes() * if result.structured.is_some() { 4 } else { 1 };
            self.0.insert(
                key(tool, intent),
                Arc::new(Cached { result, digest, until: Instant::now() + ttl, bytes }),
            );
        }
    }
}

/// A tool that is published again may have other guards, and finds nothing of its predecessor's.
fn key(tool: &Tool, intent: &Intent) -> String {
    format!("{} {} {}", tool.serial, intent.arguments_digest, intent.caller.principal)
}
