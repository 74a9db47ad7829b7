//! The index of a long chain.
//!
//! An index on every record would cost each call more than its record does. So the chain is cut into blocks, and each
//! full block gets short hashes of the values in it. A search reads only the blocks that may match. The digests of arguments
//! have a row of their own, since nearly every record adds one, and most searches need only the few names.

use std::sync::LazyLock;
use std::time::Duration;

use memchr::memmem::Finder;
use sha2::{Digest, Sha256};

use super::Result;
use super::chain::Chain;
use crate::store::{BLOCK, Tx};

/// These and their hashes are a part of the stored format.
pub(super) const FIELDS: [&str; 4] =
    [r#","tool":"#, r#","principal":"#, r#","argumentsDigest":"#, r#","decision":"#];
/// Its place among the `FIELDS`.
pub(super) const DIGEST: usize = 2;

/// A block is indexed in parts of this many records, with a pause between them unless more blocks wait. A call that needs the
/// same core would otherwise stand still for milliseconds.
const PART: u64 = BLOCK / 8;
pub(super) const BETWEEN_PARTS: Duration = Duration::from_millis(1);

/// The string of the field `FIELDS[at]`, with its quotes. Inside a string a quote is escaped, so no value can pose as a field.
pub(super) fn value(line: &str, at: usize) -> Option<&str> {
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
pub(super) fn hash(field: &str, value: &str) -> u32 {
    let [a, b, c, d, ..]: [u8; 32] = Sha256::new().chain_update(field).chain_update(value).finalize().into();
    u32::from_be_bytes([a, b, c, d])
}

/// One for each of the first few beginnings of a tool's name, by which a pattern finds it.
pub(super) fn start_hashes(name: &str) -> impl Iterator<Item = u32> {
    (1..=16).filter_map(|length| Some(hash("start", name.get(..length)?)))
}

impl Chain {
    /// Indexes the next block, and says whether there was a full one.
    pub(crate) async fn index_block(&self) -> Result<bool> {
        let progress = |tx: &mut Tx<'_>| Ok((tx.totals.indexed_blocks, tx.totals.synced / BLOCK));
        let (block, full_blocks) = self.store.read_aside(progress).await?;
        if block >= full_blocks {
            return Ok(false);
        }
        let (mut names, mut digests) = (Vec::new(), Vec::new());
        for after in (block * BLOCK..(block + 1) * BLOCK).step_by(PART as usize) {
            let read = move |tx: &mut Tx<'_>| Ok(hashes_in(&tx.audit_lines(after, after + PART, PART)?));
            let part = self.store.read_aside(read).await?;
            names.extend(part.names);
            digests.extend(part.digests);
            if block + 1 == full_blocks {
                tokio::time::sleep(BETWEEN_PARTS).await;
            }
        }
        let (names, digests) = (as_stored(names), as_stored(digests));
        let write = move |tx: &mut Tx<'_>| {
            if tx.totals.indexed_blocks == block { tx.add_indexed_block(&names, &digests) } else { Ok(()) }
        };
        self.store.commit(write).await.map(|()| true)
    }
}

/// Those of every value in some lines, some of them more than once.
#[derive(Default)]
struct Hashes {
    names: Vec<u32>,
    digests: Vec<u32>,
}

fn hashes_in(lines: &[(u64, String)]) -> Hashes {
    let mut hashes = Hashes::default();
    for (at, field) in FIELDS.iter().enumerate() {
        let mut values: Vec<_> = lines.iter().filter_map(|(_, line)| value(line, at)).collect();
        values.dedup();
        if at == 0 {
            values.sort_unstable();
            values.dedup();
            hashes.names.extend(values.iter().flat_map(|tool| start_hashes(tool.trim_matches('"'))));
        }
        let kind = if at == DIGEST { &mut hashes.digests } else { &mut hashes.names };
        kind.extend(values.into_iter().map(|value| hash(field, value)));
    }
    hashes
}

fn as_stored(mut hashes: Vec<u32>) -> String {
    hashes.sort_unstable();
    hashes.dedup();
    const_hex::encode(hashes.iter().flat_map(|hash| hash.to_be_bytes()).collect::<Vec<_>>())
}
