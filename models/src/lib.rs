//! Model providers, and the one loop in which a model calls a registry's tools.
//!
//! A [`Model`] turns a conversation into its next [`Response`], with retries, a cache and recordings around the
//! provider. A [`ToolLoop`] runs the calls in each response through the envelope, and can pause for a person.

mod ending;
mod message;
mod model;
mod provider;
mod settings;
mod tool_loop;

pub use message::{Message, Part, Response, Role, ToolUse, Usage};
pub use model::{Model, ModelError, SCHEMES};
pub use provider::Embeddings;
pub use settings::Settings;
pub use tool_loop::{Finish, LoopError, Observer, Requester, StopReason, ToolLoop, Waiting};
