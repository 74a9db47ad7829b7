//! What a Cameleer host embeds: tools, the envelope that every call goes through, the store that keeps
//! its promises across crashes, and the control plane that the `cameleer` command talks to.
//!
//! There are two doors. A call enters by [`AiRegistry::call`], and an operator's command by
//! [`Control::execute`]. [`Agent`] opens both:
//!
//! ```no_run
#![doc = include_str!("../examples/billing.rs")]
//! ```

pub mod audit;
mod call;
mod catalog;
mod client;
mod control;
mod digest;
mod effect;
mod envelope;
mod fault;
mod host;
mod lifecycle;
pub mod limits;
mod number;
mod operator;
mod options;
mod pattern;
mod policy;
#[cfg(feature = "postgres")]
pub mod postgres;
mod receipt;
mod store;
mod trace;
pub mod yaml;

pub use audit::AuditFileError;
pub use call::{Arguments, Begin, Caller, Leased, ToolCall, ToolResult};
pub use cameleer_control_proto::reply::Status;
pub use cameleer_control_proto::{Error, ErrorCode};
pub use catalog::{
    CallContext, CallsConfig, Catalog, Definition, Embedder, EntryKind, Hints, Imported, Listing, Provider,
    TaskUse, Tool, ToolBuilder, ToolError, ToolHandler, ToolOutput, check_tools, discovery, is_reserved_name,
};
pub use client::{Client, Notice, Question, Unanswered};
pub use control::{Control, ImportedServers, Tokens};
pub use effect::{Effect, Evidence};
pub use envelope::{
    Bulletin, CallOutcome, Conversation, Delivery, Endpoints, Flood, Hold, Lapse, Messenger, PausedTask,
    PendingCall, Recalled, Report, Task, TaskState, Undelivered,
};
pub use fault::{Fault, Faults, Origin};
pub use host::{
    Agent, AiRegistry, AuditLog, Config, Mount, Moved, OverLimit, Provenance, RequestBody, Restored, Seat,
    ServerConfig, Serving, StartError, StoreLocation, Visit, WeakRegistry,
};
pub use operator::Operator;
pub use options::{Options, Setting, parse_duration, parse_json, read_named_file, read_text, squash};
pub use pattern::{is_pattern, may_start_with};
pub use policy::{Policy, Rule, RuleCompiler, RuleScope, ToolAuthorizationPolicy};
pub use receipt::{Receipt, Receipts, Session};
pub use store::StoreError;
pub use trace::{Span, SpanAttributes, SpanEnd, SpanKind, TraceContext, Tracer};

/// Our locks guard data that is whole between any two statements, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
