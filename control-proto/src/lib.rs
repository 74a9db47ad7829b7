//! What the `cameleer` command line and a running integration agree on.
//!
//! - [`command`], [`reply`] and [`error`]: the messages.
//! - [`frame`]: how they travel over the control socket.
//! - [`hook`]: what a coding agent's hook sends.
//! - [`home`]: where integrations announce themselves.
//! - [`audit`]: the audit record and the verification of a chain.
//! - [`text`]: how a caller's text is shown to a person.
//! - [`platform`]: everything that is particular to Unix.

pub mod audit;
pub mod command;
pub mod error;
mod evidence;
pub mod frame;
pub mod home;
pub mod hook;
pub mod platform;
mod policy;
pub mod reply;
mod servers;
pub mod text;

pub use command::Command;
pub use error::{Error, ErrorCode};

/// The version of the control protocol. It changes only when an existing message changes its meaning:
/// a new command, or a new optional field, is refused by name by a runtime that lacks it.
pub const PROTOCOL: u32 = 1;

/// The release that this crate belongs to.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
