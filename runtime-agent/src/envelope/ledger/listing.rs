//! The calls that wait, a page at a time. Large arguments are cut without being parsed, so a page is small whatever waits.

use std::collections::BTreeMap;

use cameleer_control_proto::text;
use serde_json::value::RawValue;

use super::Result;
use super::decide::{WaitingCall, waiting_in};
use crate::call::Arguments;
use crate::store::{Cursor, RequestRow, Tx};

const ROWS: u64 = 1000;
/// A page ends early once this much has been read for it.
const BYTES_READ: usize = 16 << 20;

/// Arguments of up to this many bytes are listed whole.
const WHOLE: usize = 4096;
/// Of longer ones, so many are listed, with so many characters of each.
const ARGUMENTS_SHOWN: usize = 16;
const CHARACTERS_SHOWN: usize = 200;

pub(crate) struct WaitingPage {
    /// Each with whether its arguments are cut.
    pub(crate) calls: Vec<(WaitingCall, bool)>,
    pub(crate) next: Option<Cursor>,
}

/// What it takes to count and order a waiting call.
pub(crate) struct WaitingBrief {
    pub(crate) handle: String,
    pub(crate) tool: String,
    pub(crate) principal: String,
    pub(crate) votes: u32,
    pub(crate) is_unknown: bool,
}

/// All of them, the oldest first.
pub(crate) fn waiting_in_brief(tx: &Tx<'_>) -> Result<Vec<WaitingBrief>> {
    let brief = |RequestRow { handle, call, tool, votes, counted_for, .. }| {
        let is_unknown = counted_for.is_none();
        let principal = match counted_for {
            Some(principal) => principal,
            None => waiting_in(tx, call, &handle)?.0.intent.caller.principal.clone(),
        };
        Ok(WaitingBrief { handle, tool, principal, votes, is_unknown })
    };
    tx.waiting_requests(None, u64::MAX)?.into_iter().map(brief).collect()
}

/// The oldest first.
pub(crate) fn waiting_page(tx: &Tx<'_>, after: Option<Cursor>) -> Result<WaitingPage> {
    let mut page = WaitingPage { calls: Vec::new(), next: None };
    let mut bytes_read = 0;
    for row in tx.waiting_requests(after, ROWS)? {
        let (call, request) = waiting_in(tx, row.call, &row.handle)?;
        let stored = tx.arguments(row.call)?;
        let is_cut = stored.len() > WHOLE;
        let arguments = if is_cut { cut(&stored)? } else { serde_json::from_str(&stored)? };
        let place = (request.since.timestamp_millis(), row.call);
        bytes_read += call.bytes() as usize;
        page.calls.push((WaitingCall { call, request, arguments: arguments.into() }, is_cut));
        if bytes_read > BYTES_READ || page.calls.len() as u64 == ROWS {
            page.next = Some(place);
            break;
        }
    }
    Ok(page)
}

/// The shortest arguments first, so that a long one cannot hide an amount.
fn cut(arguments: &str) -> Result<Arguments> {
    let mut all: Vec<_> =
        serde_json::from_str::<BTreeMap<String, &RawValue>>(arguments)?.into_iter().collect();
    all.sort_by_key(|(_, value)| value.get().len());
    let shown = |(name, value): (String, &RawValue)| {
        let value = match value.get() {
            short if short.len() <= CHARACTERS_SHOWN => serde_json::from_str(short)?,
            long => text::cut(long.trim_matches('"'), CHARACTERS_SHOWN).into(),
        };
        Ok((text::cut(&name, CHARACTERS_SHOWN).into_owned(), value))
    };
    all.into_iter().take(ARGUMENTS_SHOWN).map(shown).collect()
}
