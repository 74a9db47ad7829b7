//! The definitions of imported tools: as they were first seen or last accepted, and as operators have been shown them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::reply::Change;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Pin, PinBook, Standing, standing};
use crate::digest;
use crate::store::{Store, StoreError, Tx};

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

/// A source gives no version.
pub(super) const VERSION: &str = "";

type Result<T> = std::result::Result<T, StoreError>;

impl PinBook for Tx<'_> {
    type Error = StoreError;

    fn pinned_hash(&self, tool: &str, version: &str) -> Result<Option<String>> {
        Tx::pinned_hash(self, tool, version)
    }
}

/// Pins the first list that comes under `list_key`. Of any later one, it records and returns the tools that are not as pinned.
pub(crate) async fn offer(
    store: &Store,
    list_key: String,
    tools: Vec<(String, Value)>,
) -> Result<HashMap<String, Unpinned>> {
    let offer = Arc::new((list_key, tools));
    let compare = |may_write: bool| {
        let offer = Arc::clone(&offer);
        move |tx: &mut Tx<'_>| compare(tx, &offer.0, &offer.1, may_write)
    };
    match store.read(compare(false)).await? {
        Some(unpinned) => Ok(unpinned),
        None => Ok(store.sync(compare(true)).await?.unwrap_or_default()),
    }
}

pub(crate) fn definitions(tx: &Tx<'_>, tools: &[String]) -> Result<HashMap<String, Value>> {
    let mut pinned = HashMap::new();
    for tool in tools {
        pinned.extend(tx.pinned_definition(tool, VERSION)?.map(|definition| (tool.clone(), definition)));
    }
    Ok(pinned)
}

pub(crate) fn note_shown(tx: &Tx<'_>, change: &Change, operator: &str) -> Result<()> {
    let mut review = review(tx, &change.name)?;
    review.shown.insert(operator.into(), change.hash.clone());
    tx.set_meta(&review_key(&change.name), &review)
}

/// The hashes of `tool` that `operator` may have read: the one that they were shown, or else those that others were.
pub(crate) fn shown(tx: &Tx<'_>, tool: &str, operator: &str) -> Result<Vec<String>> {
    let mut shown = review(tx, tool)?.shown;
    Ok(shown.remove(operator).map_or_else(|| shown.into_values().collect(), |own| vec![own]))
}

pub(crate) fn accept(tx: &mut Tx<'_>, change: &Change, operator: &str) -> Result<()> {
    let Change { name, hash, offered, .. } = change;
    let note = match tx.pinned_hash(name, VERSION)? {
        Some(before) => format!("definition {before:.12} is now {hash:.12}"),
        None => format!("the new tool has the definition {hash:.12}"),
    };
    tx.set_pin(name, VERSION, hash, offered)?;
    tx.set_meta(&review_key(name), &Review::default())?;
    tx.append(&Entry {
        tool: Some(name.clone()),
        operator: Some(operator.into()),
        note: Some(note),
        decision: Decision::DefinitionAccepted,
        ..Entry::default()
    });
    Ok(())
}

/// Nothing, if something would have to be written and may not.
fn compare(
    tx: &mut Tx<'_>,
    list_key: &str,
    tools: &[(String, Value)],
    may_write: bool,
) -> Result<Option<HashMap<String, Unpinned>>> {
    let judge = |(tool, given): &(String, Value)| {
        let hash = digest::hash(given);
        Ok((standing(tx, Pin { tool, version: VERSION, hash: &hash })?, hash))
    };
    let standings: Vec<_> = tools.iter().map(judge).collect::<Result<_>>()?;
    let mut is_first_list = false;
    if tx.meta::<bool>(list_key)?.is_none() {
        if !may_write {
            return Ok(None);
        }
        tx.set_meta(list_key, &true)?;
        is_first_list = standings.iter().all(|(standing, _)| *standing == Standing::New);
    }

    let mut unpinned = HashMap::new();
    for ((name, given), (standing, hash)) in tools.iter().zip(standings) {
        let (why, note) = match standing {
            Standing::Pinned => continue,
            Standing::New if is_first_list => {
                tx.set_pin(name, VERSION, &hash, given)?;
                continue;
            }
            Standing::New => (Unpinned::New, "it is new, and asks until it is accepted"),
            Standing::Changed(_) => {
                let pinned = tx.pinned_definition(name, VERSION)?.unwrap_or_default();
                (Unpinned::Changed(pinned), "it has changed, and is withdrawn until it is accepted")
            }
        };
        if review(tx, name)?.recorded != hash {
            if !may_write {
                return Ok(None);
            }
            record_offer(tx, name, hash, note)?;
        }
        unpinned.insert(name.clone(), why);
    }
    Ok(Some(unpinned))
}

pub(super) fn record_offer(tx: &mut Tx<'_>, tool: &str, hash: String, note: &str) -> Result<()> {
    tx.append(&Entry {
        tool: Some(tool.into()),
        note: Some(format!("definition {hash:.12}: {note}")),
        decision: Decision::DefinitionOffered,
        ..Entry::default()
    });
    tx.set_meta(&review_key(tool), &Review { recorded: hash, ..review(tx, tool)? })
}

fn review(tx: &Tx<'_>, tool: &str) -> Result<Review> {
    Ok(tx.meta(&review_key(tool))?.unwrap_or_default())
}

fn review_key(tool: &str) -> String {
    format!("review:{tool}")
}
