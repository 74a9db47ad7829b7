//! A process's life: its configuration, start and stop, the listener, and upkeep.

mod agent;
mod config;
mod http;
mod registry;
mod store_location;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod upkeep;

pub use self::agent::{Agent, Serving, StartError};
pub(crate) use self::config::Limits;
pub use self::config::{Config, Provenance};
pub use self::http::{OverLimit, RequestBody, Seat, ServerConfig, Visit};
pub use self::registry::{AiRegistry, AuditLog, WeakRegistry, check_tools};
pub use self::store_location::Whereabouts;
