//! The calls that wait, a page at a time. Large arguments are cut without being parsed, so a page is small whatever waits.

use std::collections::BTreeMap;

use cameleer_control_proto::text;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::database::Tx;
use super::model::{Approval, Terms};
use super::writer::Need;
use super::{Result, Store};
use crate::call::Arguments;

const ROWS: u64 = 1000;
/// A page ends early once this much has been read for it.
const BYTES_READ: usize = 16 << 20;

/// Arguments of up to this many bytes are listed whole.
const WHOLE: usize = 4096;
/// Of longer ones, so many are listed, with so many characters of each.
const ARGUMENTS_SHOWN: usize = 16;
const CHARACTERS_SHOWN: usize = 200;

/// A place in the list: when a call began to wait, and its id.
pub(crate) type Cursor = (i64, i64);

pub(crate) struct WaitingPage {
    pub(crate) calls: Vec<(Approval, Outline)>,
    pub(crate) next: Option<Cursor>,
}

/// What a list says of a call.
pub(crate) struct Outline {
    pub(crate) arguments: Arguments,
    pub(crate) is_cut: bool,
    pub(crate) call_id: Option<String>,
    pub(crate) conversation: Option<String>,
    pub(crate) approvers: Option<u32>,
}

#[derive(Deserialize)]
struct StoredIntent<'a> {
    #[serde(borrow)]
    arguments: &'a RawValue,
    caller: StoredCaller,
    terms: Terms,
}

#[derive(Deserialize)]
struct StoredCaller {
    call_id: Option<String>,
    conversation: Option<String>,
    session: Option<String>,
}

impl Store {
    /// The oldest first.
    pub(crate) async fn waiting_page(&self, after: Option<Cursor>) -> Result<WaitingPage> {
        let read = move |tx: &mut Tx<'_>| {
            let mut page = WaitingPage { calls: Vec::new(), next: None };
            let mut bytes_read = 0;
            for approval in tx.waiting_approvals(after, ROWS)? {
                let stored = tx.call_text(approval.call)?;
                let place = (approval.requested_at.timestamp_millis(), approval.call);
                page.calls.push((approval, outline(&stored)?));
                bytes_read += stored.len();
                if bytes_read > BYTES_READ || page.calls.len() as u64 == ROWS {
                    page.next = Some(place);
                    break;
                }
            }
            Ok(page)
        };
        self.reader().run(Need::Read, read).await
    }
}

fn outline(stored: &str) -> Result<Outline> {
    let StoredIntent { arguments, caller, terms } = serde_json::from_str(stored)?;
    let is_cut = arguments.get().len() > WHOLE;
    Ok(Outline {
        arguments: if is_cut { cut(arguments.get())? } else { serde_json::from_str(arguments.get())? },
        is_cut,
        call_id: caller.call_id,
        conversation: caller.conversation.or(caller.session),
        approvers: terms.approvers,
    })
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
