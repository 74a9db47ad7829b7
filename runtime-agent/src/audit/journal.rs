//! Reads, checks and erases the entries of the journal. Erasing never touches a line, so it breaks no chain.

use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry, JournalEntry, Record};
use cameleer_control_proto::reply::{AuditRow, Erased, JournalState};
use serde_json::Value;

use super::Result;
use super::chain::Chain;
use super::search::{Search, Wanted};
use crate::store::{RecordRow, Tx};

/// How long other connections get to let go of the log.
const WAIT_FOR_THE_LOG: Duration = Duration::from_secs(5);

impl Chain {
    /// The entry of `row`, which has this record, and how far it can be believed.
    pub(crate) fn entry_of(&self, row: &RecordRow, record: &Entry) -> (Option<JournalState>, JournalEntry) {
        if !row.has_entry() {
            return (row.is_erased().then_some(JournalState::Erased), JournalEntry::default());
        }
        let entry: JournalEntry = serde_json::from_str(&row.journal).unwrap_or_default();
        let is_as_written = match &record.journal_digest {
            Some(digest) => *digest == JournalEntry::digest(&row.journal),
            None => {
                let digest = arguments_of(&entry).map(|arguments| self.store.digests().value(&arguments));
                entry.is_only_arguments() && digest.is_some() && digest == record.arguments_digest
            }
        };
        let state = match (is_as_written, entry.partial) {
            (false, _) => JournalState::Altered,
            (true, true) => JournalState::Partial,
            (true, false) => JournalState::Whole,
        };
        (Some(state), entry)
    }

    pub(crate) fn with_journal(&self, row: RecordRow) -> AuditRow {
        let record = serde_json::from_str(&row.line).map(|it: Record| it.entry).unwrap_or_default();
        let (journal, entry) = self.entry_of(&row, &record);
        AuditRow {
            seq: row.seq,
            line: row.line,
            journal,
            arguments: arguments_of(&entry),
            result: entry.result,
            folder: entry.workplace.map(|workplace| workplace.folder),
        }
    }

    /// Erases the entries that are `wanted`. `record` goes with the first, so that no crash leaves an erasure without one.
    pub(crate) async fn erase(&self, wanted: Wanted, record: Entry) -> Result<Erased> {
        let principal = record.principal.clone();
        let record = Entry { decision: Decision::JournalErased, ..record };
        let range =
            |tx: &mut Tx<'_>| Ok((tx.totals.journal_erased.max(tx.totals.gone()), tx.totals.head.seq));
        let (after, through) = self.store.read(range).await?;
        let erased = self.erase_found(Search::new(wanted, after, through, false), Some(record)).await?;

        let empty_the_log = |tx: &mut Tx<'_>| {
            tx.empty_log_soon();
            Ok(())
        };
        self.store.sync(empty_the_log).await?;
        let emptied = async {
            while self.store.read(|tx| Ok(tx.is_log_to_be_emptied())).await? {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            Result::Ok(())
        };
        let warning = match tokio::time::timeout(WAIT_FOR_THE_LOG, emptied).await {
            Ok(emptied) if self.store.address().is_server() => emptied.map(|()| {
                Some("PostgreSQL keeps old rows in its files until it vacuums them, and in its log")
            })?,
            Ok(emptied) => emptied.map(|()| None)?,
            Err(_) => Some("the store's log is in use, and holds the entries until it is next emptied"),
        };
        let stored = move |tx: &mut Tx<'_>| match &principal {
            Some(principal) => Ok(tx.holding(principal)?.calls),
            None => Ok(tx.totals.calls),
        };
        let stored = Some(self.store.read(stored).await?).filter(|calls| *calls > 0).map(|calls| {
            format!(
                "{calls} stored call(s) were not searched: each keeps its own arguments or result, unredacted, while it waits or can be repeated or undone"
            )
        });
        let warning =
            warning.map(String::from).into_iter().chain(stored).reduce(|all, next| format!("{all}; {next}"));
        Ok(Erased { erased, warning })
    }

    /// Erases what is older than `window`, once some of it is a little older still. That keeps the records of it few.
    pub(crate) async fn apply_journal_window(&self, window: Duration) -> Result<()> {
        const LONGEST_DELAY: Duration = Duration::from_hours(1);
        let delay = if window.is_zero() { LONGEST_DELAY } else { LONGEST_DELAY.min(window / 10) };
        let oldest = |tx: &mut Tx<'_>| Ok(tx.audit_lines(tx.totals.journal_erased, u64::MAX, 1)?.pop());
        let Some((_, oldest)) = self.store.read_aside(oldest).await? else { return Ok(()) };
        let end = self.store.now() - window;
        if serde_json::from_str::<Record>(&oldest)?.time >= end - delay {
            return Ok(());
        }
        self.expire_journal(self.last_before(end).await?, "their window has ended").await
    }

    /// Erases every entry through the record `through`, because of `why`.
    pub(super) async fn expire_journal(&self, through: u64, why: &str) -> Result<()> {
        let after = self.store.read(|tx| Ok(tx.totals.journal_erased.max(tx.totals.gone()))).await?;
        if after >= through {
            return Ok(());
        }
        let note = Some(format!("the entries through record {through}: {why}"));
        let record = Entry { decision: Decision::JournalErased, note, ..Entry::default() };
        self.erase_found(Search::new(Wanted::default(), after, through, false), Some(record)).await?;
        let note_progress = move |tx: &mut Tx<'_>| {
            tx.totals.journal_erased = tx.totals.journal_erased.max(through);
            Ok(())
        };
        self.store.commit(note_progress).await
    }

    /// It says how many there were. `record` goes with the first of them.
    async fn erase_found(&self, mut search: Search, mut record: Option<Entry>) -> Result<u64> {
        let mut erased = 0;
        while let Some(rows) = search.next(self, usize::MAX).await? {
            let rows = rows.iter().filter(|row| row.has_entry() && search.wanted().is_in_journal(row));
            let entries: Vec<_> = rows.map(|row| (row.seq, row.journal.len())).collect();
            if entries.is_empty() {
                continue;
            }
            erased += entries.len() as u64;
            let record = record.take();
            let erase = move |tx: &mut Tx<'_>| {
                record.iter().for_each(|record| tx.append(record));
                entries.iter().try_for_each(|(seq, bytes)| tx.erase_entry(*seq, *bytes))
            };
            self.store.commit(erase).await?;
        }
        Ok(erased)
    }
}

fn arguments_of(entry: &JournalEntry) -> Option<Value> {
    serde_json::from_str(entry.arguments.as_ref()?.get()).ok()
}
