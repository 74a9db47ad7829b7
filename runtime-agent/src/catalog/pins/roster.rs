//! Which pins are those of callers' tools. No process is told of these at its start, so each reads them here.

use std::collections::BTreeMap;

use serde_json::Value;

use super::stored::{VERSION, record_offer};
use crate::digest;
use crate::limits::{Quota, QuotaFull};
use crate::store::{StoreError, Tx};

/// Each tool, with the principal that declared it.
const ROSTER: &str = "callers-tools";
const REVISION: &str = "callers-tools-revision";

type Result<T> = std::result::Result<T, StoreError>;

/// A caller's tool, as the store has it.
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) pinned: Value,
    /// The last other definition that has been sent.
    pub(crate) offered: Option<Value>,
}

pub(crate) struct Declaration {
    pub(crate) name: String,
    pub(crate) definition: Value,
    pub(crate) principal: String,
    /// We have written it ourselves, so it needs no operator to change.
    pub(crate) is_ours: bool,
    pub(crate) most_tools: u64,
}

/// Why a declaration is not the pinned one.
pub(crate) enum Unlisted {
    Changed,
    /// The name is pinned for an imported tool.
    Taken,
    Full(QuotaFull),
}

pub(crate) fn revision(tx: &Tx<'_>) -> Result<u64> {
    Ok(tx.meta(REVISION)?.unwrap_or(0))
}

pub(crate) fn note_change(tx: &Tx<'_>) -> Result<()> {
    tx.set_meta(REVISION, &(revision(tx)? + 1))
}

pub(crate) fn all(tx: &Tx<'_>) -> Result<Vec<Listed>> {
    let listed = |name: String| {
        let pinned = tx.pinned_definition(&name, VERSION)?.unwrap_or_default();
        let offered = tx.meta(&offer_key(&name))?.filter(|offered| *offered != pinned);
        Ok(Listed { name, pinned, offered })
    };
    roster(tx)?.into_keys().map(listed).collect()
}

/// Pins the first definition that comes under a name.
pub(crate) fn declare(tx: &mut Tx<'_>, declaration: &Declaration) -> Result<Option<Unlisted>> {
    let Declaration { name, definition, principal, is_ours, most_tools } = declaration;
    let mut roster = roster(tx)?;
    let hash = digest::hash(definition);
    match tx.pinned_definition(name, VERSION)? {
        Some(_) if !roster.contains_key(name) => return Ok(Some(Unlisted::Taken)),
        Some(pinned) if pinned == *definition => return Ok(None),
        Some(_) if *is_ours => {}
        Some(_) => {
            if tx.meta::<Value>(&offer_key(name))?.as_ref() != Some(definition) {
                tx.set_meta(&offer_key(name), definition)?;
                record_offer(
                    tx,
                    name,
                    hash,
                    "it has changed, and its calls are refused until it is accepted",
                )?;
                note_change(tx)?;
            }
            return Ok(Some(Unlisted::Changed));
        }
        None => {
            let own = roster.values().filter(|whose| *whose == principal).count();
            if let Err(full) = Quota::check(*most_tools, roster.len() as u64, own as u64, 1) {
                return Ok(Some(Unlisted::Full(full)));
            }
            roster.insert(name.clone(), principal.clone());
            tx.set_meta(ROSTER, &roster)?;
        }
    }
    tx.set_pin(name, VERSION, &hash, definition)?;
    note_change(tx).map(|()| None)
}

fn roster(tx: &Tx<'_>) -> Result<BTreeMap<String, String>> {
    Ok(tx.meta(ROSTER)?.unwrap_or_default())
}

fn offer_key(tool: &str) -> String {
    format!("offered:{tool}")
}
