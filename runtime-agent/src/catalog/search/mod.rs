//! Tool search. One index serves MCP, the command line and the agent loop, and keeps nothing for any client.
//!
//! Whoever publishes tools builds the next index and swaps it in, so a search never waits. Switches and roles are
//! asked at each search, so they need no rebuild.

pub mod discovery;
mod index;
mod terms;

use std::sync::Arc;

pub(crate) use self::index::{Document, Index};
use super::tool::Tool;
use crate::host::AiRegistry;

impl AiRegistry {
    /// The searchable tools that fit `query`, best first, among those that are `visible`. An exact name ranks first.
    pub fn search(&self, query: &str, limit: usize, visible: impl Fn(&Tool) -> bool) -> Vec<Arc<Tool>> {
        self.0.index.load().search(query, limit, visible)
    }
}
