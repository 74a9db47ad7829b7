//! The folder of locks beside a store's file. On one machine a process lives while it holds its lock, which dies with it.
//!
//! A process also writes into its lock how far it has synced. A clean stop removes that, so after a crash it shows whether
//! the store has lost its log.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::{fs, io};

use cameleer_control_proto::{home, platform};

use super::Result;
use super::error::StoreError;
use super::rows::Totals;

pub(super) struct Locks {
    folder: PathBuf,
    own: Option<(PathBuf, File)>,
}

/// A number that goes up with every claim and every record.
fn progress(totals: &Totals) -> u64 {
    totals.head.seq + totals.last_id.unsigned_abs()
}

impl Locks {
    pub(super) fn new(folder: PathBuf, own: Option<&str>) -> io::Result<Self> {
        let take = |id: &str| {
            platform::create_private_dir(&folder)?;
            let file = platform::private_file().write(true).create_new(true).open(folder.join(id))?;
            file.lock().map(|()| (folder.join(id), file))
        };
        Ok(Self { own: own.map(take).transpose()?, folder })
    }

    /// In doubt it lives, since its calls may still be running.
    pub(super) fn has_died(&self, id: &str) -> bool {
        matches!(home::is_held(&self.folder.join(id)), Ok(false))
    }

    /// A file that stays behind does no harm, unless the store goes back in time.
    pub(super) fn remove(&self, id: &str) {
        let _ = fs::remove_file(self.folder.join(id));
    }

    pub(super) fn release(&self) {
        self.own.iter().for_each(|(path, _)| drop(fs::remove_file(path)));
    }

    /// A mark that is missing or behind only fails to show a loss.
    pub(super) fn mark(&self, synced: &Totals) {
        if let Some(mut file) = self.own.as_ref().map(|(_, file)| file) {
            let _ = file.rewind().and_then(|()| file.write_all(progress(synced).to_string().as_bytes()));
        }
    }

    /// Each lock that has a mark, with that. They must be read before the totals that they are compared with.
    pub(super) fn marks(&self) -> Vec<(PathBuf, u64)> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        files
            .filter_map(|path| fs::read_to_string(&path).ok()?.parse().ok().map(|mark| (path, mark)))
            .collect()
    }
}

/// Refuses a store that is behind one of `marks`.
pub(super) fn check_marks(marks: &[(PathBuf, u64)], totals: &Totals) -> Result<()> {
    match marks.iter().find(|(_, mark)| *mark > progress(totals)) {
        Some((path, _)) => Err(StoreError::Behind(path.clone())),
        None => Ok(()),
    }
}
