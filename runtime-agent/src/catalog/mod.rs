//! The tools: their definitions, their handlers, what pins them, and search.

mod handler;
mod imports;
mod search;
mod tool;

pub(crate) use self::handler::Cut;
pub use self::handler::{CallContext, ToolError, ToolHandler, ToolOutput};
pub use self::imports::Imported;
pub(crate) use self::imports::Imports;
pub(crate) use self::search::Index;
pub use self::search::discovery;
pub(crate) use self::tool::{ApprovalRule, Idempotency, NamedRule, Pins, Prepared, Schema};
pub use self::tool::{Definition, Hints, Tool, ToolBuilder, is_reserved_name};
