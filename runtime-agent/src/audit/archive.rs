//! Old records move out of the store into files, one for each block. They stay a part of the chain, and are read from there.
//!
//! A file is on the disk, and has been read back, before the store lets go of its records. It holds nothing of the journal.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cameleer_control_proto::audit::{Record, Verifier};
use cameleer_control_proto::platform;
use chrono::{DateTime, Utc};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::chain::Chain;
use super::{Result, blocking};
use crate::store::{BLOCK, StoreError, Tx};

const BLOCKS_IN_A_FOLDER: u64 = 1000;

/// The folder of those files, if there is one.
#[derive(Clone)]
pub(super) struct Archive(Option<Arc<Path>>);

impl Archive {
    pub(super) fn at(folder: Option<PathBuf>) -> Self {
        Self(folder.map(Arc::from))
    }

    /// The next lines after `after`, from wherever they are. There are none if their file is missing.
    pub(super) fn lines(
        &self,
        tx: &Tx<'_>,
        after: u64,
        through: u64,
        most: u64,
    ) -> Result<Vec<(u64, String)>> {
        let after = after.max(tx.totals.pruned);
        if after >= tx.totals.archived {
            return tx.audit_lines(after, through, most);
        }
        let Some(path) = self.path(after / BLOCK).filter(|path| path.exists()) else { return Ok(Vec::new()) };
        let unreadable =
            |error| StoreError::Damaged(format!("the archive {} cannot be read: {error}", path.display()));
        let text = read(&path).map_err(unreadable)?;
        // The first file may lack the start of its block.
        let end = (after / BLOCK + 1) * BLOCK;
        let numbered = (end.saturating_sub(text.lines().count() as u64) + 1..).zip(text.lines());
        let wanted = numbered.filter(|(seq, _)| (after + 1..=through).contains(seq)).take(most as usize);
        Ok(wanted.map(|(seq, line)| (seq, line.into())).collect())
    }

    pub(super) fn has(&self, block: u64) -> bool {
        self.path(block).is_some_and(|path| path.exists())
    }

    pub(super) fn remove(&self, blocks: Range<u64>) -> io::Result<()> {
        blocks.filter_map(|block| self.path(block)).filter(|path| path.exists()).try_for_each(fs::remove_file)
    }

    /// By name, the files are in the order of the chain.
    fn path(&self, block: u64) -> Option<PathBuf> {
        let folder = self.0.as_ref()?.join(format!("{:06}", block / BLOCKS_IN_A_FOLDER));
        Some(folder.join(format!("{:012}-{:012}.jsonl.gz", block * BLOCK + 1, (block + 1) * BLOCK)))
    }
}

impl Chain {
    /// Moves the archives after the record `archived` to a folder beside theirs, and names that if there were any. After a
    /// restore, they are another history.
    pub(crate) fn set_later_archives_aside(&self, archived: u64) -> io::Result<Option<PathBuf>> {
        let Some(folder) = &self.archive.0 else { return Ok(None) };
        let aside =
            folder.with_added_extension(self.store.now().format("replaced-%Y%m%dT%H%M%S%.3f").to_string());
        for path in
            (archived / BLOCK..).map_while(|block| self.archive.path(block).filter(|path| path.exists()))
        {
            platform::create_private_dir(&aside)?;
            fs::rename(&path, aside.join(path.file_name().unwrap_or_default()))?;
        }
        Ok(aside.exists().then_some(aside))
    }

    /// Archives the oldest block in the store, if it is from `before` or the store has more than `most` records without it.
    /// It says whether it has.
    pub(crate) async fn archive_block(&self, before: DateTime<Utc>, most: u64, at_most: u64) -> Result<bool> {
        let due = move |tx: &mut Tx<'_>| {
            let block = tx.totals.gone() / BLOCK;
            let end = (block + 1) * BLOCK;
            let Some((_, last)) = tx.audit_lines(end - 1, end, 1)?.pop() else { return Ok(None) };
            let is_old = serde_json::from_str::<Record>(&last)?.time < before;
            let is_ready = block < tx.totals.indexed_blocks && end <= at_most;
            Ok((is_ready && (is_old || tx.totals.head.seq - end >= most)).then_some(block))
        };
        let Some(block) = self.store.read_aside(due).await? else { return Ok(false) };
        let Some(path) = self.archive.path(block) else { return Ok(false) };
        let end = (block + 1) * BLOCK;

        let read = move |tx: &mut Tx<'_>| Ok((tx.totals.gone(), tx.audit_lines(block * BLOCK, end, BLOCK)?));
        let (gone, lines) = self.store.read_aside(read).await?;
        if gone >= end {
            return Ok(true);
        }
        let text: String = lines.iter().flat_map(|(_, line)| [line.as_str(), "\n"]).collect();
        let verified = Verifier::default().starting_anywhere().read(text.as_bytes())?;
        if verified.problem.is_some() || (verified.from, verified.head.seq) != (gone + 1, end) {
            let problem =
                format!("the records {} to {end} do not verify, so they are not archived", gone + 1);
            return Err(StoreError::Damaged(problem));
        }
        blocking(move || write(&path, &text)).await?;

        let let_go = move |tx: &mut Tx<'_>| {
            tx.totals.archived = tx.totals.archived.max(end);
            Ok(())
        };
        self.expire_journal(end, "the store holds too many records").await?;
        self.store.sync(let_go).await.map(|()| true)
    }
}

fn read(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    GzDecoder::new(File::open(path)?).read_to_string(&mut text).map(|_| text)
}

/// A file that is there already is never replaced: after a restore, it may be the only copy of other records.
fn write(path: &Path, text: &str) -> io::Result<()> {
    let mut compressed = GzEncoder::new(Vec::new(), Compression::new(3));
    compressed.write_all(text.as_bytes())?;
    let named = |error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
    platform::create_file_once(path, &compressed.finish()?).map_err(named)?;
    if read(path).map_err(named)?.ends_with(text) {
        return Ok(());
    }
    Err(named(io::Error::other("it holds other records than the store does; move it away")))
}
