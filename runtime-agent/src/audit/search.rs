//! Finds records, a few at a time, in the blocks that the index leaves.

use std::sync::Arc;

use cameleer_control_proto::audit::{Entry, JournalEntry, Record};
use cameleer_control_proto::text;
use chrono::{DateTime, Utc};
use regex::{Regex, RegexBuilder};

use super::Result;
use super::chain::Chain;
use super::index::{DIGEST, FIELDS, hash, start_hashes, value};
use crate::pattern;
use crate::store::{BLOCK, RecordRow, Tx};

/// The most rows in one read. Each may have a large entry in the journal.
const ROWS: u64 = 256;

/// What a record must say.
#[derive(Default)]
pub(crate) struct Wanted {
    /// For each of the `FIELDS`, as JSON.
    values: [Option<String>; 4],
    tool_pattern: Option<String>,
    /// Another field, with the start of its value, as a line spells them.
    field: Option<String>,
    grep: Option<Regex>,
}

/// A search in progress, of the records after `after` through `through`.
pub(crate) struct Search {
    wanted: Arc<Wanted>,
    pub(crate) after: u64,
    pub(crate) through: u64,
    is_backwards: bool,
    /// How many records it has passed over because their archives are missing.
    pub(crate) missing: u64,
}

impl Wanted {
    pub(crate) fn new(
        tool: Option<&str>,
        principal: Option<&str>,
        digest: Option<&str>,
        decision: Option<&str>,
    ) -> Self {
        let tool_pattern = tool.filter(|tool| pattern::is_pattern(tool));
        let values = [tool.filter(|_| tool_pattern.is_none()), principal, digest, decision]
            .map(|value| value.map(|it| text::json(&it)));
        Self { values, tool_pattern: tool_pattern.map(String::from), ..Self::default() }
    }

    /// Only those whose field `name` starts with `start`.
    pub(crate) fn with_field(self, name: &str, start: &str) -> Self {
        let spelt = text::json(&start);
        Self { field: Some(format!(r#","{name}":{}"#, &spelt[..spelt.len() - 1])), ..self }
    }

    /// Only those that hold `text`, in any case, as it is or as JSON spells it.
    pub(crate) fn with_text(self, text: Option<&str>) -> Self {
        let pattern = |text: &str| {
            let spelt = serde_json::Value::from(text).to_string();
            let either = format!("{}|{}", regex::escape(text), regex::escape(&spelt[1..spelt.len() - 1]));
            RegexBuilder::new(&either).case_insensitive(true).build().expect("a short text is a pattern")
        };
        Self { grep: text.map(pattern), ..self }
    }

    /// Whether its text, if it has one, is in the arguments or the result of `row`.
    pub(super) fn is_in_journal(&self, row: &RecordRow) -> bool {
        let Some(grep) = &self.grep else { return true };
        let holds = |JournalEntry { arguments, result, .. }| {
            arguments.is_some_and(|it| grep.is_match(it.get())) || result.is_some_and(|it| grep.is_match(&it))
        };
        grep.is_match(&row.journal) && serde_json::from_str(&row.journal).is_ok_and(holds)
    }

    /// What a block must have, or else nothing, for each field.
    fn hashes(&self) -> [String; 4] {
        let mut hashes: [_; 4] = std::array::from_fn(|at| Some(hash(FIELDS[at], self.values[at].as_ref()?)));
        if let Some(pattern) = &self.tool_pattern {
            hashes[0] = start_hashes(pattern::literal_start(pattern)).last();
        }
        hashes.map(|hash| hash.map(|hash| format!("{hash:08x}")).unwrap_or_default())
    }

    /// A text that every match has, and few other lines do.
    fn needle(&self) -> String {
        let whole = [DIGEST, 1, 0, 3]
            .into_iter()
            .find_map(|at| Some(format!("{}{}", FIELDS[at], self.values[at].as_ref()?)));
        self.field.clone().or(whole).unwrap_or_default()
    }

    fn matches(&self, row: &RecordRow) -> bool {
        let line = &row.line;
        let is_tool = |pattern: &str| {
            value(line, 0).is_some_and(|tool| pattern::matches(pattern, tool.trim_matches('"')))
        };
        let has_value =
            |(at, wanted): (usize, &Option<String>)| wanted.is_none() || value(line, at) == wanted.as_deref();
        self.values.iter().enumerate().all(has_value)
            && self.tool_pattern.as_deref().is_none_or(is_tool)
            && self.field.iter().all(|field| line.contains(field))
            && (self.is_in_journal(row) || self.is_in_words(line))
    }

    /// A digest holds any short number by chance, so only the other fields count.
    fn is_in_words(&self, line: &str) -> bool {
        let Some(grep) = self.grep.as_ref().filter(|grep| grep.is_match(line)) else { return false };
        let Ok(Record { entry, .. }) = serde_json::from_str(line) else { return false };
        let Entry { tool, principal, call_id, conversation_id, rule, approver, operator, note, .. } = entry;
        let is_whole = |id: &String| grep.find(id).is_some_and(|found| found.len() == id.len());
        [tool, principal, rule, approver, operator, note].iter().flatten().any(|words| grep.is_match(words))
            || [call_id, conversation_id, entry.call, entry.handle, entry.trace_id]
                .iter()
                .flatten()
                .any(is_whole)
    }
}

impl Search {
    pub(crate) fn new(wanted: Wanted, after: u64, through: u64, is_backwards: bool) -> Self {
        Self { wanted: wanted.into(), after, through, is_backwards, missing: 0 }
    }

    pub(super) fn wanted(&self) -> &Wanted {
        &self.wanted
    }

    /// Up to `most` more matches, which may be none. Nothing, at the end.
    pub(crate) async fn next(&mut self, chain: &Chain, most: usize) -> Result<Option<Vec<RecordRow>>> {
        let Self { after, through, is_backwards, .. } = *self;
        let wanted = Arc::clone(&self.wanted);
        let archive = chain.archive.clone();
        let search = move |tx: &mut Tx<'_>| {
            let (after, through) = (after.max(tx.totals.pruned), through.min(tx.totals.head.seq));
            let Some(block) = nearest_block(tx, &wanted, after, through, is_backwards)? else {
                return Ok(None);
            };
            let mut searched = (after.max(block * BLOCK), through.min((block + 1) * BLOCK));
            let mut missing = 0;
            let mut rows;
            if searched.0 < tx.totals.archived {
                let lines = archive.lines(tx, searched.0, searched.1, BLOCK)?.into_iter();
                rows =
                    Vec::from_iter(lines.map(|(seq, line)| RecordRow { seq, line, journal: String::new() }));
                missing = searched.1 - searched.0 - rows.len() as u64;
                if is_backwards {
                    rows.reverse();
                }
            } else {
                if is_backwards && searched.1.is_multiple_of(BLOCK) {
                    tx.warm_records(searched)?;
                }
                rows = tx.audit_rows(searched, &wanted.needle(), is_backwards, ROWS)?;
                rows.get(ROWS as usize - 1).into_iter().for_each(|last| searched = (last.seq - 1, last.seq));
            }
            rows.retain(|row| wanted.matches(row));
            if rows.len() > most {
                rows.truncate(most);
                rows.last().into_iter().for_each(|last| searched = (last.seq - 1, last.seq));
            }
            Ok(Some((rows, searched, missing)))
        };
        let Some((rows, searched, missing)) = chain.store.read_aside(search).await? else {
            self.after = self.through;
            return Ok(None);
        };
        if is_backwards {
            self.through = searched.0
        } else {
            self.after = searched.1
        }
        self.missing += missing;
        Ok(Some(rows))
    }

    /// The next `most` matches, or all that there are.
    pub(crate) async fn take(&mut self, chain: &Chain, most: usize) -> Result<Vec<RecordRow>> {
        let mut found = Vec::new();
        while found.len() < most {
            let Some(more) = self.next(chain, most - found.len()).await? else { break };
            found.extend(more);
        }
        Ok(found)
    }
}

/// The first or last block in the range that may hold a match.
fn nearest_block(
    tx: &Tx<'_>,
    wanted: &Wanted,
    after: u64,
    through: u64,
    is_last: bool,
) -> Result<Option<u64>> {
    if after >= through {
        return Ok(None);
    }
    let indexed = tx.totals.indexed_blocks;
    let (first, last) = (after / BLOCK, (through - 1) / BLOCK);
    let nearest = if is_last { last } else { first };
    let hashes = wanted.hashes();
    if nearest >= indexed || hashes.iter().all(String::is_empty) {
        return Ok(Some(nearest));
    }
    Ok(tx.indexed_block((first, last), &hashes, is_last)?.or((last >= indexed).then_some(indexed)))
}

impl Chain {
    /// The last `most` matches, the newest first.
    pub(crate) async fn last_records(&self, wanted: Wanted, most: usize) -> Result<Vec<RecordRow>> {
        Search::new(wanted, 0, self.last_seq().await?, true).take(self, most).await
    }

    /// The `seq` of the last record from before `time`, or else of the last that was pruned.
    pub(crate) async fn last_before(&self, time: DateTime<Utc>) -> Result<u64> {
        let archive = self.archive.clone();
        let bisect = move |tx: &mut Tx<'_>| {
            // One whose archive is missing counts as old.
            let is_before = |seq: u64| match archive.lines(tx, seq - 1, seq, 1)?.pop() {
                Some((_, line)) => Result::Ok(serde_json::from_str::<Record>(&line)?.time < time),
                None => Ok(true),
            };
            let mut before = tx.totals.pruned;
            let mut last = tx.totals.head.seq;
            if before < last && is_before(last)? {
                return Ok(last);
            }
            while before < last {
                let middle = before.midpoint(last) + 1;
                if is_before(middle)? { before = middle } else { last = middle - 1 }
            }
            Ok(before)
        };
        self.store.read_aside(bisect).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Store, StoreAddress};

    #[tokio::test]
    async fn the_index_and_the_archives_find_what_a_scan_does() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::for_test(StoreAddress::for_test(folder.path())).await;
        let chain = Chain::new(store.into(), "test", Some(folder.path().join("archive")));
        let last = 4 * BLOCK + 9;
        let rare = [1, BLOCK, 3 * BLOCK + 1, last];
        let fill = move |tx: &mut Tx<'_>| {
            // The others only quote it.
            let principal =
                |seq| Some(if rare.contains(&seq) { "rare" } else { r#"x","principal":"rare"# }.into());
            for seq in 1..=last {
                tx.append(&Entry {
                    tool: Some("refund".into()),
                    principal: principal(seq),
                    arguments_digest: Some(format!("digest {seq}")),
                    ..Entry::default()
                });
            }
            Ok(())
        };
        chain.store.sync(fill).await.unwrap();
        let found = async |principal, is_backwards, most| {
            let wanted = Wanted::new(Some("ref*"), principal, None, Some("allowed"));
            let mut search = Search::new(wanted, 0, last, is_backwards);
            let rows =
                [search.take(&chain, 1).await.unwrap(), search.take(&chain, most).await.unwrap()].concat();
            let mut seqs: Vec<_> = rows.iter().map(|row| row.seq).collect();
            if is_backwards {
                seqs.reverse();
            }
            seqs
        };
        for indexed in 0..=4 {
            for is_backwards in [false, true] {
                assert_eq!(found(Some("rare"), is_backwards, 9).await, rare);
                assert!(found(None, is_backwards, usize::MAX).await.into_iter().eq(1..=last));
            }
            let by_digest = format!("digest {}", 2 * BLOCK + 5);
            let others = [
                (Wanted::new(Some("refund"), None, Some(&by_digest), None), 1),
                (Wanted::new(None, Some("rare"), Some(&by_digest), None), 0),
                (Wanted::new(Some("*e?und"), None, None, None), 9),
                (Wanted::new(Some("*allowed"), None, None, None), 0),
            ];
            for (wanted, count) in others {
                assert_eq!(chain.last_records(wanted, 9).await.unwrap().len(), count);
            }
            assert_eq!(chain.archive_block(Utc::now(), u64::MAX, u64::MAX).await.unwrap(), indexed > 0);
            assert_eq!(chain.index_block().await.unwrap(), indexed < 4);
        }
    }
}
