//! Serves a Cameleer registry over the Model Context Protocol, in both of its eras, and imports other servers'
//! tools into it. Either way a call reaches a tool only through the envelope.

mod auth;
mod config;
mod gateway;
mod server;
mod wire;

pub use config::{McpConfig, Transport};
pub use gateway::{Gateway, GatewayConfig};
pub use server::McpServer;
