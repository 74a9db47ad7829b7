//! Records that are written out, and have yet to get their time and their place in the chain.

use std::borrow::Cow;

use cameleer_control_proto::audit::{Entry, JournalEntry};

use super::database::Process;

/// 80 bits.
const SALT_LENGTH: usize = 16;

/// They share one buffer, which another core reads much sooner than it would gather their entries.
pub(super) struct Unsealed {
    text: Vec<u8>,
    /// Where the fields of each end, and then its entry in the journal.
    ends: Vec<(usize, usize)>,
}

impl Unsealed {
    /// With room for about so many `records`.
    pub(super) fn with_room_for(records: usize) -> Self {
        Self { text: Vec::with_capacity(512 * records), ends: Vec::with_capacity(records) }
    }

    pub(super) fn count(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len()
    }

    pub(super) fn add(&mut self, entry: &Entry, process: &Process) {
        let salted = salted_journal(entry, process);
        let mut entry = Cow::Borrowed(entry);
        if let Some(salted) = &salted {
            entry.to_mut().journal_digest = Some(JournalEntry::digest(salted));
        }
        entry.write_unsealed(&process.instance, &mut self.text);
        let fields_end = self.text.len();
        if let Some(salted) = salted {
            self.text.extend(salted.as_bytes());
        } else if let Some(journal) = &entry.journal {
            serde_json::to_writer(&mut self.text, journal).expect("an entry has string keys");
        }
        self.ends.push((fields_end, self.text.len()));
    }

    /// The fields of each, and its entry in the journal or else nothing.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let text = str::from_utf8(&self.text).expect("JSON is UTF-8");
        let mut start = 0;
        self.ends.iter().map(move |&(fields_end, end)| {
            let record = (&text[start..fields_end], &text[fields_end..end]);
            start = end;
            record
        })
    }
}

/// The record's entry in the journal, unless the digest of its arguments vouches for all that is in that.
fn salted_journal(entry: &Entry, process: &Process) -> Option<String> {
    let journal = entry.journal.as_deref()?;
    if journal.is_only_arguments() && entry.arguments_digest.is_some() {
        return None;
    }
    let salted = JournalEntry { salt: Some(process.random_id(SALT_LENGTH)), ..journal.clone() };
    Some(serde_json::to_string(&salted).expect("an entry has string keys"))
}
