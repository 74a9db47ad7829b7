//! Serves a Cameleer registry over the Model Context Protocol, in both of its eras.

mod config;
mod http;
mod server;
mod wire;

pub use config::{McpConfig, Transport};
pub use server::McpServer;
