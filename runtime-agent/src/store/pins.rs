//! The definitions of imported tools: as they were first seen or last accepted, and as operators have been shown them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cameleer_control_proto::audit::{Decision, Entry};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::database::Tx;
use super::writer::Need;
use super::{Result, Store};
use crate::digest;

/// Why a definition that is offered is not the pinned one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Unpinned {
    /// The tool came after its source's first list.
    New,
    /// This is pinned.
    Changed(Value),
}

/// A definition that waits to be accepted.
#[derive(Default, Serialize, Deserialize)]
struct Review {
    /// The hash that the chain last recorded as offered.
    recorded: String,
    /// The hash that each operator was last shown.
    shown: BTreeMap<String, String>,
}

impl Store {
    /// Pins the first list of `source`. Of any later one, it records and returns the tools that are not as pinned.
    pub(crate) async fn pin(
        &self,
        source: &str,
        tools: Vec<(String, Value)>,
    ) -> Result<HashMap<String, Unpinned>> {
        let offer = Arc::new((format!("source:{source}"), tools));
        let compare = |may_write: bool| {
            let offer = Arc::clone(&offer);
            move |tx: &mut Tx<'_>| compare(tx, &offer.0, &offer.1, may_write)
        };
        match self.writer.run(Need::Read, compare(false)).await? {
            Some(unpinned) => Ok(unpinned),
            None => Ok(self.writer.run(Need::Sync, compare(true)).await?.unwrap_or_default()),
        }
    }

    pub(crate) async fn note_shown(&self, tool: String, hash: String, operator: String) -> Result<()> {
        let note = move |tx: &mut Tx<'_>| {
            let mut review: Review = tx.meta(&review_key(&tool))?.unwrap_or_default();
            review.shown.insert(operator.clone(), hash.clone());
            tx.set_meta(&review_key(&tool), &review)
        };
        self.writer.run(Need::Commit, note).await
    }

    /// The hashes of `tool` that `operator` may have read: the one that they were shown, or else those that others were.
    pub(crate) async fn shown(&self, tool: String, operator: &str) -> Result<Vec<String>> {
        let review = self.writer.run(Need::Read, move |tx| tx.meta::<Review>(&review_key(&tool))).await?;
        let mut shown = review.unwrap_or_default().shown;
        Ok(shown.remove(operator).map_or_else(|| shown.into_values().collect(), |own| vec![own]))
    }

    pub(crate) async fn repin(&self, tool: String, given: Value, operator: String) -> Result<()> {
        let repin = move |tx: &mut Tx<'_>| {
            let hash = digest::hash(&given);
            let note = match tx.meta::<Value>(&pin_key(&tool))? {
                Some(before) => format!("definition {:.12} is now {hash:.12}", digest::hash(&before)),
                None => format!("the new tool has the definition {hash:.12}"),
            };
            tx.set_meta(&pin_key(&tool), &given)?;
            tx.set_meta(&review_key(&tool), &Review::default())?;
            tx.append(&Entry {
                tool: Some(tool.clone()),
                operator: Some(operator.clone()),
                note: Some(note),
                decision: Decision::DefinitionAccepted,
                ..Entry::default()
            })
        };
        self.writer.run(Need::Sync, repin).await
    }
}

/// Nothing, if something would have to be written and may not.
fn compare(
    tx: &mut Tx<'_>,
    source_key: &str,
    tools: &[(String, Value)],
    may_write: bool,
) -> Result<Option<HashMap<String, Unpinned>>> {
    let pins: Vec<Option<Value>> =
        tools.iter().map(|(name, _)| tx.meta(&pin_key(name))).collect::<Result<_>>()?;
    let mut is_first_list = false;
    if !tools.is_empty() && tx.meta::<bool>(source_key)?.is_none() {
        if !may_write {
            return Ok(None);
        }
        tx.set_meta(source_key, &true)?;
        is_first_list = pins.iter().all(Option::is_none);
    }

    let mut unpinned = HashMap::new();
    for ((name, given), pinned) in tools.iter().zip(pins) {
        let hash = digest::hash(given);
        let (why, note) = match pinned {
            None if is_first_list => {
                tx.set_meta(&pin_key(name), given)?;
                continue;
            }
            None => (Unpinned::New, "it is new, and asks until it is accepted"),
            Some(pinned) if digest::hash(&pinned) == hash => continue,
            Some(pinned) => {
                (Unpinned::Changed(pinned), "it has changed, and is withdrawn until it is accepted")
            }
        };
        let review: Review = tx.meta(&review_key(name))?.unwrap_or_default();
        if review.recorded != hash {
            if !may_write {
                return Ok(None);
            }
            tx.append(&Entry {
                tool: Some(name.clone()),
                note: Some(format!("definition {hash:.12}: {note}")),
                decision: Decision::DefinitionOffered,
                ..Entry::default()
            })?;
            tx.set_meta(&review_key(name), &Review { recorded: hash, ..review })?;
        }
        unpinned.insert(name.clone(), why);
    }
    Ok(Some(unpinned))
}

fn pin_key(tool: &str) -> String {
    format!("pin:{tool}")
}

fn review_key(tool: &str) -> String {
    format!("review:{tool}")
}
