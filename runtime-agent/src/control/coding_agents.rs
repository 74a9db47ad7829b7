//! A coding agent has a shell under its user's account, and could give the commands that let its own calls through.
//!
//! So those commands are refused to every process that descends from an agent which has connected. That stops an eager
//! agent. A determined one can leave its parent, and only another account stops that.

use cameleer_control_proto::platform::ProcessId;
use cameleer_control_proto::{Command, Error, ErrorCode};

use crate::host::AiRegistry;
use crate::store::CodingAgent;

/// How the names start that such clients give in MCP, in lower case and with `-` for a space.
const NAMES: [&str; 16] = [
    "claude-code",
    "codex",
    "gemini-cli",
    "qwen-code",
    "copilot",
    "github-copilot",
    "visual-studio-code",
    "cursor",
    "windsurf",
    "zed",
    "cline",
    "roo-code",
    "kilo",
    "opencode",
    "goose",
    "amp-",
];

impl AiRegistry {
    /// Says that the client on this process's standard input calls itself `name`. If that is a coding agent, whatever it
    /// starts can no longer approve a call or lift a switch.
    pub async fn note_stdio_client(&self, name: &str) -> Result<(), Error> {
        let plain = name.to_lowercase().replace([' ', '_'], "-");
        let known = NAMES.iter().find(|known| plain.starts_with(*known));
        let Some((name, process)) = known.zip(ProcessId::behind_stdin()) else { return Ok(()) };
        Ok(self
            .0
            .store
            .add_coding_agent(CodingAgent { name: name.trim_end_matches('-').into(), process })
            .await?)
    }
}

/// Refuses a command that would let calls through, if the process `pid` descends from a coding agent.
pub(super) async fn check(registry: &AiRegistry, command: &Command, pid: u32) -> Result<(), Error> {
    let action = match command {
        Command::Approve(_) => "approve a call",
        Command::Enable(_) => "lift a switch",
        Command::Accept(_) => "accept a tool",
        Command::Console => "read the console's token",
        _ => return Ok(()),
    };
    let agents = registry.0.store.coding_agents().await?;
    let agent_of = |ancestor| agents.iter().find(|agent| agent.process == ancestor);
    let Some(agent) = ProcessId::lineage(pid).find_map(agent_of) else { return Ok(()) };
    let name = &agent.name;
    tracing::warn!("a command that {name} started tried to {action}, and was refused");
    let message = format!("this command was started by the coding agent {name}, which may not {action}");
    Err(Error::new(ErrorCode::NotAuthorized, message)
        .hint("that is for a person to do, from a terminal of their own"))
}
