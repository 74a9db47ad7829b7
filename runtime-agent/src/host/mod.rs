//! A process's life: its configuration, start and stop, the listener, and upkeep.

mod agent;
mod assembly;
mod config;
mod evidence;
mod http;
mod policy;
mod registry;
mod serving;
mod start_error;
mod store_location;
#[cfg(test)]
mod tests;
mod transfer;
mod upkeep;

pub use self::agent::Agent;
pub use self::config::{Config, Provenance};
pub use self::http::{Mount, OverLimit, RequestBody, Seat, ServerConfig, Visit};
pub use self::registry::{AiRegistry, AuditLog, WeakRegistry};
pub use self::serving::Serving;
pub use self::start_error::StartError;
pub use self::store_location::StoreLocation;
pub use self::transfer::{Moved, Restored};
