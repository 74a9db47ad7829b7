//! The definitions of imported tools, as they were first seen or last accepted.

use std::collections::HashMap;
use std::sync::Arc;

use cameleer_control_proto::audit::{Decision, Entry};
use serde_json::Value;

use super::{Need, Result, Store, Tx};
use crate::digest;

impl Store {
    /// Pins the tools that have no pin, and returns the pins of those that differ from theirs.
    pub(crate) async fn pin(&self, tools: Vec<(String, Value)>) -> Result<HashMap<String, Value>> {
        let tools = Arc::new(tools);
        let compare = |may_write: bool| {
            let tools = Arc::clone(&tools);
            move |tx: &mut Tx<'_>| {
                let mut others = HashMap::new();
                for (name, given) in tools.iter() {
                    match tx.meta::<Value>(&key(name))? {
                        Some(pinned) => others.extend(
                            (digest::hash(&pinned) != digest::hash(given)).then(|| (name.clone(), pinned)),
                        ),
                        None if may_write => tx.set_meta(&key(name), given)?,
                        None => return Ok(None),
                    }
                }
                Ok(Some(others))
            }
        };
        match self.writer.run(Need::Read, compare(false)).await? {
            Some(others) => Ok(others),
            None => Ok(self.writer.run(Need::Sync, compare(true)).await?.unwrap_or_default()),
        }
    }

    pub(crate) async fn repin(&self, tool: String, given: Value, operator: String) -> Result<()> {
        let repin = move |tx: &mut Tx<'_>| {
            let before = tx.meta::<Value>(&key(&tool))?.unwrap_or_default();
            tx.set_meta(&key(&tool), &given)?;
            let note =
                Some(format!("definition {:.12} is now {:.12}", digest::hash(&before), digest::hash(&given)));
            let (tool, operator) = (Some(tool.clone()), Some(operator.clone()));
            tx.append(&Entry {
                tool,
                operator,
                note,
                decision: Decision::DefinitionAccepted,
                ..Entry::default()
            })
        };
        self.writer.run(Need::Sync, repin).await
    }
}

fn key(tool: &str) -> String {
    format!("pin:{tool}")
}
