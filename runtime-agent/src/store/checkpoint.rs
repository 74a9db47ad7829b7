//! SQLite copies its log into the file, and syncs that, during a commit, and every call would wait for it. Under load
//! another thread keeps ahead, and leaves it little to do. Nothing is lost if that fails.

use std::fs::File;
use std::path::PathBuf;
use std::thread::JoinHandle;

use super::{Result, sqlite_file};

/// How many rows may change from one checkpoint to the next.
const ROWS: u64 = 5000;

pub(super) struct Checkpoints {
    path: PathBuf,
    /// It is never closed, because that would drop every lock that this process's connections hold on the file.
    file: Option<&'static File>,
    last: Option<JoinHandle<Result<()>>>,
    /// How many rows had been changed when that began.
    changes: u64,
}

impl Checkpoints {
    pub(super) fn of(path: PathBuf) -> Self {
        Self { path, file: None, last: None, changes: 0 }
    }

    /// `changes` is how many rows have been changed by now.
    pub(super) fn keep_ahead(&mut self, changes: u64) {
        if changes - self.changes < ROWS || self.last.as_ref().is_some_and(|last| !last.is_finished()) {
            return;
        }
        self.file = self.file.or_else(|| Some(Box::leak(Box::new(File::open(&self.path).ok()?))));
        let path = self.path.clone();
        let file = self.file;
        let copy = move || {
            sqlite_file::open(&path)?.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
            // SQLite syncs the file only if nothing was committed meanwhile.
            Ok(file.map_or(Ok(()), File::sync_data)?)
        };
        (self.last, self.changes) = (std::thread::Builder::new().spawn(copy).ok(), changes);
    }
}

/// Whoever has closed a store may go on to move its file, so no connection outlasts that.
impl Drop for Checkpoints {
    fn drop(&mut self) {
        let _ = self.last.take().map(JoinHandle::join);
    }
}
