//! What a Cameleer host embeds: tools, the envelope that every call goes through, the store that keeps
//! its promises across crashes, and the control plane that the `cameleer` command talks to.
//!
//! There are two doors. A call enters by [`AiRegistry::call`], and an operator's command by
//! [`Control::execute`]. [`Agent`] opens both:
//!
//! ```no_run
#![doc = include_str!("../examples/billing.rs")]
//! ```

mod agent;
mod audit_file;
mod call;
mod client;
mod config;
mod control;
mod conversation;
mod digest;
mod effect;
mod envelope;
mod fault;
mod handler;
mod http;
mod import;
pub mod limits;
mod number;
mod options;
#[cfg(feature = "postgres")]
pub mod postgres;
mod registry;
mod running;
mod seams;
mod search;
mod stats;
mod store;
mod switch;
mod tool;
mod upkeep;

pub use agent::{Agent, Serving, StartError};
pub use audit_file::AuditFileError;
pub use call::{Arguments, Caller, ToolCall, ToolResult};
pub use cameleer_control_proto::reply::Status;
pub use cameleer_control_proto::{Error, ErrorCode, audit};
pub use client::{Client, Notice, Question, Unanswered};
pub use config::{Config, Provenance};
pub use control::{Control, Operator, Tokens, Whereabouts};
pub use conversation::{Conversation, Fate};
pub use effect::{Effect, Evidence};
pub use envelope::Recalled;
pub use fault::{Fault, Faults, Origin};
pub use handler::{CallContext, ToolError, ToolHandler, ToolOutput};
pub use http::{OverLimit, RequestBody, Seat, ServerConfig, Visit};
pub use import::Imported;
pub use options::{Options, Setting, parse_duration, parse_json, read_named_file, read_text, squash};
pub use registry::{AiRegistry, AuditLog, WeakRegistry, check_tools};
pub use seams::{Delivery, Endpoints, Rule, RuleCompiler, ToolAuthorizationPolicy};
pub use search::discovery;
pub use store::StoreError;
pub use switch::may_start_with;
pub use tool::{Definition, Hints, Tool, ToolBuilder, is_reserved_name};

/// Our locks guard data that is whole between any two statements, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
