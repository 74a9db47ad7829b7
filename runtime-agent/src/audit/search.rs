//! Finds records in a long chain.
//!
//! An index on every record would cost each call more than its record does. So the chain is cut into blocks, and each
//! full block gets one row with short hashes of the values in it. A search reads only the blocks that may match.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cameleer_control_proto::audit::Record;
use cameleer_control_proto::reply::AuditPage;
use cameleer_control_proto::text;
use chrono::{DateTime, Utc};
use memchr::memmem::Finder;
use sha2::{Digest, Sha256};

use super::chain::Chain;
use crate::pattern;
use crate::store::{BLOCK, StoreError, Tx};

/// These and their hashes are a part of the stored format.
const FIELDS: [&str; 4] = [r#","tool":"#, r#","principal":"#, r#","argumentsDigest":"#, r#","decision":"#];

/// A block is indexed in parts of this many records, with a pause between them unless more blocks wait. A call that needs the
/// same core would otherwise stand still for milliseconds.
const PART: u64 = BLOCK / 8;
const BETWEEN_PARTS: Duration = Duration::from_millis(1);

/// What a record must say.
pub(crate) struct Wanted {
    /// For each of the `FIELDS`, as JSON.
    values: [Option<String>; 4],
    tool_pattern: Option<String>,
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
        Self { values, tool_pattern: tool_pattern.map(String::from) }
    }

    /// What a block must have, or else nothing, for each field.
    fn hashes(&self) -> [String; 4] {
        let mut hashes: [_; 4] = std::array::from_fn(|at| Some(hash(FIELDS[at], self.values[at].as_ref()?)));
        if let Some(pattern) = &self.tool_pattern {
            hashes[0] = start_hashes(pattern::literal_start(pattern)).last();
        }
        hashes.map(|hash| hash.map(|hash| format!("{hash:08x}")).unwrap_or_default())
    }

    fn matches(&self, line: &str) -> bool {
        let is_tool = |pattern: &str| {
            value(line, 0).is_some_and(|tool| pattern::matches(pattern, tool.trim_matches('"')))
        };
        self.values
            .iter()
            .enumerate()
            .all(|(at, wanted)| wanted.is_none() || value(line, at) == wanted.as_deref())
            && self.tool_pattern.as_deref().is_none_or(is_tool)
    }
}

/// The string of the field `FIELDS[at]`, with its quotes. Inside a string a quote is escaped, so no value can pose as a field.
fn value(line: &str, at: usize) -> Option<&str> {
    static FINDERS: LazyLock<[Finder<'_>; 4]> = LazyLock::new(|| FIELDS.map(Finder::new));
    let rest = &line[FINDERS[at].find(line.as_bytes())? + FIELDS[at].len()..];
    Some(
        serde_json::Deserializer::from_str(rest)
            .into_iter::<&serde_json::value::RawValue>()
            .next()?
            .ok()?
            .get(),
    )
}

/// 32 bits. A block that merely seems to hold a value costs a read.
fn hash(field: &str, value: &str) -> u32 {
    let [a, b, c, d, ..]: [u8; 32] = Sha256::new().chain_update(field).chain_update(value).finalize().into();
    u32::from_be_bytes([a, b, c, d])
}

/// One for each of the first few beginnings of a tool's name, by which a pattern finds it.
fn start_hashes(name: &str) -> impl Iterator<Item = u32> {
    (1..=16).filter_map(|length| Some(hash("start", name.get(..length)?)))
}

type Result<T> = std::result::Result<T, StoreError>;

impl Chain {
    /// The first matches among the records from `after` through `through`.
    pub(crate) async fn find_records(
        &self,
        wanted: Wanted,
        mut after: u64,
        through: u64,
    ) -> Result<AuditPage> {
        let wanted = Arc::new(wanted);
        let mut lines = Vec::new();
        while lines.is_empty() && after < through {
            let Some((block, found)) = self.search(&wanted, after, through, false).await? else { break };
            (after, lines) =
                (through.min((block + 1) * BLOCK), found.into_iter().map(|(_, line)| line).collect());
        }
        Ok(AuditPage { next: if lines.is_empty() { through.max(after) } else { after }, lines })
    }

    /// The last `most` matches in that range, the newest first.
    pub(crate) async fn last_records(
        &self,
        wanted: Wanted,
        after: u64,
        mut through: u64,
        most: usize,
    ) -> Result<Vec<(u64, String)>> {
        let wanted = Arc::new(wanted);
        let mut last = Vec::new();
        while last.len() < most {
            let Some((block, found)) = self.search(&wanted, after, through, true).await? else { break };
            through = block * BLOCK;
            last.extend(found.into_iter().rev().take(most - last.len()));
        }
        Ok(last)
    }

    /// The first or last block in the range that may hold a match, and its matches.
    async fn search(
        &self,
        wanted: &Arc<Wanted>,
        after: u64,
        through: u64,
        is_last: bool,
    ) -> Result<Option<(u64, Vec<(u64, String)>)>> {
        let wanted = Arc::clone(wanted);
        let search = move |tx: &mut Tx<'_>| {
            let after = after.max(tx.totals.pruned);
            let indexed = tx.totals.indexed_blocks;
            if after >= through {
                return Ok(None);
            }
            let first = after / BLOCK;
            let last = (through - 1) / BLOCK;
            let hashes = wanted.hashes();
            let nearest = if is_last { last } else { first };
            let block = if nearest >= indexed {
                Some(nearest)
            } else {
                tx.indexed_block(first, last, &hashes, is_last)?.or((last >= indexed).then_some(indexed))
            };
            let Some(block) = block else { return Ok(None) };
            let mut lines =
                tx.audit_lines(after.max(block * BLOCK), through.min((block + 1) * BLOCK), BLOCK)?;
            lines.retain(|(_, line)| wanted.matches(line));
            Ok(Some((block, lines)))
        };
        self.store.read_aside(search).await
    }

    /// The `seq` of the last record from before `time`, or else of the last that was pruned.
    pub(crate) async fn last_before(&self, time: DateTime<Utc>) -> Result<u64> {
        let bisect = move |tx: &mut Tx<'_>| {
            let mut before = tx.totals.pruned;
            let mut last = tx.totals.head.seq;
            while before < last {
                let middle = before.midpoint(last) + 1;
                let line = tx.audit_lines(middle - 1, last, 1)?.pop().unwrap_or_default().1;
                if serde_json::from_str::<Record>(&line)?.time < time {
                    before = middle
                } else {
                    last = middle - 1
                }
            }
            Ok(before)
        };
        self.store.read_aside(bisect).await
    }

    /// Indexes the next block, and says whether there was a full one.
    pub(crate) async fn index_block(&self) -> Result<bool> {
        let progress = |tx: &mut Tx<'_>| Ok((tx.totals.indexed_blocks, tx.totals.synced / BLOCK));
        let (block, full_blocks) = self.store.read_aside(progress).await?;
        if block >= full_blocks {
            return Ok(false);
        }
        let mut hashes = Vec::new();
        for after in (block * BLOCK..(block + 1) * BLOCK).step_by(PART as usize) {
            let read = move |tx: &mut Tx<'_>| Ok(hashes_in(&tx.audit_lines(after, after + PART, PART)?));
            hashes.extend(self.store.read_aside(read).await?);
            if block + 1 == full_blocks {
                tokio::time::sleep(BETWEEN_PARTS).await;
            }
        }
        hashes.sort_unstable();
        hashes.dedup();
        let hashes = const_hex::encode(hashes.iter().flat_map(|hash| hash.to_be_bytes()).collect::<Vec<_>>());
        let write = move |tx: &mut Tx<'_>| {
            if tx.totals.indexed_blocks == block { tx.add_indexed_block(&hashes) } else { Ok(()) }
        };
        self.store.commit(write).await.map(|()| true)
    }
}

/// Those of every value in `lines`, some of them more than once.
fn hashes_in(lines: &[(u64, String)]) -> Vec<u32> {
    let mut hashes = Vec::new();
    for (at, field) in FIELDS.iter().enumerate() {
        let mut values: Vec<_> = lines.iter().filter_map(|(_, line)| value(line, at)).collect();
        values.dedup();
        if at == 0 {
            values.sort_unstable();
            values.dedup();
            hashes.extend(values.iter().flat_map(|tool| start_hashes(tool.trim_matches('"'))));
        }
        hashes.extend(values.into_iter().map(|value| hash(field, value)));
    }
    hashes
}

#[cfg(test)]
mod tests {
    use cameleer_control_proto::audit::Entry;

    use super::*;
    use crate::store::{Store, StoreAddress};

    #[tokio::test]
    async fn the_index_finds_what_a_scan_does() {
        let folder = tempfile::tempdir().unwrap();
        let chain = Chain::new(Store::for_test(StoreAddress::for_test(folder.path())).await.into());
        let last = 4 * BLOCK + 9;
        let rare = [1, BLOCK, 3 * BLOCK + 1, last];
        let fill = move |tx: &mut Tx<'_>| {
            // The others only quote it.
            let principal =
                |seq| Some(if rare.contains(&seq) { "rare" } else { r#"x","principal":"rare"# }.into());
            (1..=last).try_for_each(|seq| {
                tx.append(&Entry {
                    tool: Some("refund".into()),
                    principal: principal(seq),
                    ..Entry::default()
                })
            })
        };
        chain.store.sync(fill).await.unwrap();
        let wanted = || Wanted::new(Some("ref*"), Some("rare"), None, Some("allowed"));
        for indexed in 0..=4 {
            let backwards = chain.last_records(wanted(), 0, last, 9).await.unwrap();
            assert_eq!(backwards.iter().rev().map(|(seq, _)| *seq).collect::<Vec<_>>(), rare);
            let mut forwards = Vec::new();
            let mut after = 0;
            while after < last {
                let page = chain.find_records(wanted(), after, last).await.unwrap();
                after = page.next;
                forwards.extend(page.lines);
            }
            assert!(forwards.iter().eq(backwards.iter().rev().map(|(_, line)| line)));
            assert_eq!(chain.index_block().await.unwrap(), indexed < 4);
        }
    }
}
