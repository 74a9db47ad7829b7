//! The coding agents that have connected, which every process of the integration must know.

use cameleer_control_proto::platform::ProcessId;
use serde::{Deserialize, Serialize};

use super::database::Tx;
use super::writer::Need;
use super::{Result, Store};

const KEY: &str = "coding-agents";
/// Those on other machines are not known to have ended, so the oldest go.
const MOST: usize = 256;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct CodingAgent {
    pub(crate) name: String,
    pub(crate) process: ProcessId,
}

impl Store {
    pub(crate) async fn add_coding_agent(&self, agent: CodingAgent) -> Result<()> {
        let add = move |tx: &mut Tx<'_>| {
            let mut agents: Vec<CodingAgent> = tx.meta(KEY)?.unwrap_or_default();
            agents.retain(|other| *other != agent && !other.process.has_ended());
            agents.insert(0, agent.clone());
            agents.truncate(MOST);
            tx.set_meta(KEY, &agents)
        };
        self.writer.run(Need::Commit, add).await
    }

    pub(crate) async fn coding_agents(&self) -> Result<Vec<CodingAgent>> {
        self.writer.run(Need::Read, |tx| Ok(tx.meta(KEY)?.unwrap_or_default())).await
    }
}
