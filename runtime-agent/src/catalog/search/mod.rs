//! Tool search. One index serves MCP, the command line and the agent loop, and keeps nothing for any client.
//!
//! Whoever publishes tools builds the next index and swaps it in, so a search never waits. Switches and roles are
//! asked at each search, so they need no rebuild.

pub mod discovery;
mod index;
mod meaning;
mod terms;

pub(crate) use self::index::{Document, Index};
pub use self::meaning::Embedder;
pub(crate) use self::meaning::Meanings;
