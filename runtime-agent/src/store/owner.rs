//! Tells whether the process that claimed a call is still alive, by a lock that dies with it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use cameleer_control_proto::{home, platform};

use crate::digest;

pub(super) struct Owner {
    pub(super) id: String,
    /// The folder of locks and this process's own. A store in memory has no other process.
    lock: Option<(PathBuf, File)>,
}

impl Owner {
    pub(super) fn new(store_folder: Option<&Path>) -> io::Result<Self> {
        let id = digest::random_id(12);
        let lock = |store_folder: &Path| {
            let folder = store_folder.join("owners");
            platform::create_private_dir(&folder)?;
            let file = platform::private_file().write(true).create_new(true).open(folder.join(&id))?;
            file.lock()?;
            Ok::<_, io::Error>((folder, file))
        };
        Ok(Self { lock: store_folder.map(lock).transpose()?, id })
    }

    /// Whether `other` has certainly died. In doubt it has not, since its calls may still be running.
    pub(super) fn has_outlived(&self, other: &str) -> bool {
        let is_free = |(folder, _): &(PathBuf, File)| matches!(home::is_held(&folder.join(other)), Ok(false));
        other != self.id && self.lock.as_ref().is_some_and(is_free)
    }

    pub(super) fn remove_lock_of(&self, owner: &str) {
        if let Some((folder, _)) = &self.lock {
            // An empty file that stays behind does no harm.
            let _ = fs::remove_file(folder.join(owner));
        }
    }

    pub(super) fn release(&self) {
        self.remove_lock_of(&self.id);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.release();
    }
}
