//! What an integration answers about the MCP servers that it imports.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The imported servers.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Servers {
    /// In order of name.
    pub servers: Vec<ServerRow>,
}

/// One imported server, as an operator sees it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerRow {
    /// The integration that imports it.
    pub integration: String,
    /// Its name.
    pub name: String,
    /// How it is doing.
    pub status: ServerStatus,
    /// Why it is not up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Its program or its host, without what may be a secret.
    pub address: String,
    /// The revision of MCP that it was last spoken to in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<String>,
    /// How many sessions or processes of it are open.
    pub sessions: usize,
    /// How many of its tools are imported.
    pub tools: usize,
    /// How many of its prompts are.
    pub prompts: usize,
    /// Whether its resources are.
    pub resources: bool,
    /// What it offers that is not imported.
    pub left_out: Vec<LeftOut>,
    /// What is imported, and may cause trouble.
    pub warnings: Vec<String>,
}

/// How an imported server is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServerStatus {
    /// It answers.
    Up,
    /// It has not answered yet.
    #[default]
    Starting,
    /// Its sessions have ended, and the next call opens one.
    Idle,
    /// It cannot be used.
    Down,
    /// The configuration leaves it out.
    Off,
}

/// A tool or a prompt that is not imported.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    /// Its name at the server.
    pub name: String,
    /// Why.
    pub reason: String,
}

impl fmt::Display for ServerStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
