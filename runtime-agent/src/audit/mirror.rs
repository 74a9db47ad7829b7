//! `camel.ai.audit.file`: a copy of the chain's synced records, which processes write in turns.
//!
//! The file's own last line says how far it is, so it catches up after any crash.

use std::fs::{File, TryLockError};
use std::io;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cameleer_control_proto::audit::{Head, Problem, Record, Verifier};
use cameleer_control_proto::platform;

use super::blocking;
use super::chain::Chain;
use crate::store::StoreError;

/// How long to wait for another process's turn.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// More than two of the longest lines.
const TAIL: u64 = 64 << 10;

/// Why the audit file cannot be continued.
#[derive(Debug, thiserror::Error)]
pub enum AuditFileError {
    /// The file does not verify.
    #[error("it does not verify: {0}")]
    Broken(Problem),
    /// The file and the store are different chains.
    #[error("it disagrees with the store at record {0}; if the store was restored, move the file aside")]
    Disagrees(u64),
    /// The file cannot be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The store cannot be read.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The file, if there is one.
pub(crate) struct Mirror {
    path: Option<PathBuf>,
    chain: Chain,
    progress: tokio::sync::Mutex<Progress>,
}

/// How far this process knows the file to be, and its last complaint.
#[derive(Default)]
struct Progress {
    seq: u64,
    complaint: Option<String>,
}

impl Mirror {
    pub(crate) fn new(path: Option<PathBuf>, chain: Chain) -> Self {
        Self { path, chain, progress: Default::default() }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The last record that may leave the store.
    pub(crate) async fn has_through(&self) -> u64 {
        if self.path.is_some() { self.progress.lock().await.seq } else { u64::MAX }
    }

    /// Verifies the whole file, lets a new store continue it, and brings it up to date.
    pub(crate) async fn open(&self) -> Result<(), AuditFileError> {
        let Some(path) = &self.path else { return Ok(()) };
        // Verifying takes long, and needs no turn: a line that is being written reads as a torn one.
        let reader = open_file(path)?;
        let verified = blocking(move || Verifier::default().read(reader)).await?;
        if let Some(problem) = verified.problem.filter(|problem| *problem != Problem::Torn) {
            return Err(AuditFileError::Broken(problem));
        }
        self.chain.continue_from(verified.head).await?;
        let synced = self.chain.head().await?.seq;
        extend(path, &self.chain, synced).await
    }

    /// Appends what the file lacks. A failure is logged and tried again: the store has every record.
    pub(crate) async fn catch_up(&self) {
        let Some(path) = &self.path else { return };
        let mut progress = self.progress.lock().await;
        let Some(synced) = self.chain.synced().await.ok().filter(|synced| *synced > progress.seq) else {
            return;
        };
        match extend(path, &self.chain, synced).await {
            Ok(()) => *progress = Progress { seq: synced, complaint: None },
            Err(error) => {
                let complaint = format!("the audit file {} is behind: {error}", path.display());
                if progress.complaint.as_ref() != Some(&complaint) {
                    tracing::error!("{complaint}");
                }
                progress.complaint = Some(complaint);
            }
        }
    }
}

fn open_file(path: &Path) -> io::Result<File> {
    path.parent().into_iter().try_for_each(platform::create_private_dir)?;
    platform::private_file().read(true).append(true).create(true).open(path)
}

async fn take_turn(path: &Path) -> io::Result<File> {
    let file = open_file(path)?;
    let deadline = tokio::time::Instant::now() + LONGEST_WAIT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if tokio::time::Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another process keeps it locked")),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

async fn extend(path: &Path, chain: &Chain, through: u64) -> Result<(), AuditFileError> {
    let file = take_turn(path).await?;
    let (mut file, head, whole) =
        blocking(move || tail(&file).map(|(head, whole)| (file, head, whole))).await?;
    // The store must have the file's last record or, if that was pruned, the one that follows it.
    let next = chain.audit_page(head.seq.saturating_sub(1), head.seq + 1).await?.lines.into_iter().next();
    let next: Option<Record> =
        next.map(|line| serde_json::from_str(&line)).transpose().map_err(StoreError::from)?;
    if head.seq > 0 && next.is_none_or(|it| head.hash != if it.seq == head.seq { it.hash } else { it.prev }) {
        return Err(AuditFileError::Disagrees(head.seq));
    }
    // What follows the last line break is torn, and comes again whole from the store.
    file.set_len(whole)?;
    let mut after = head.seq;
    loop {
        let page = chain.audit_page(after, through).await?;
        if page.lines.is_empty() {
            return Ok(blocking(move || file.sync_data()).await?);
        }
        after = page.next;
        file = blocking(move || file.write_all((page.lines.join("\n") + "\n").as_bytes()).map(|()| file))
            .await?;
    }
}

/// The last whole record of the file, and the length of the file through it.
fn tail(mut file: &File) -> io::Result<(Head, u64)> {
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    // Blank lines at the end are cut off with a torn one.
    let content = bytes.trim_ascii_end().len();
    bytes.truncate(
        bytes[content..].iter().position(|byte| *byte == b'\n').map_or(content, |at| content + at + 1),
    );
    let mut pieces = bytes.rsplit(|byte| *byte == b'\n');
    let torn = pieces.next().unwrap_or_default();
    let head = |line| serde_json::from_slice(line).map(|Record { seq, hash, .. }| Head { seq, hash });
    if let Ok(head) = head(torn) {
        // Only its line break is missing, and the record may be one that the store does not have.
        file.write_all(b"\n")?;
        return Ok((head, start + bytes.len() as u64 + 1));
    }
    match pieces.next() {
        Some(line) => Ok((head(line)?, start + (bytes.len() - torn.len()) as u64)),
        None if start == 0 => Ok((Head::default(), 0)),
        None => Err(io::Error::other("it does not end in a record")),
    }
}
