//! Serves a Cameleer registry over the Model Context Protocol, in both of its eras, and imports other servers into it.
//! Either way a call reaches a tool only through the envelope.

mod auth;
mod channel;
mod config;
mod gateway;
mod outline;
mod server;
mod wire;

pub use config::{McpConfig, Transport};
pub use gateway::{ClientFile, Gateway, GatewayConfig, ServerEntry, wrapped};
pub use server::{McpServer, StdioClient};

/// Our locks guard data that is whole between any two statements, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
