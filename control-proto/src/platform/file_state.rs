//! Which file a path leads to, for whoever asks before each write to it.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A file's identity and its size.
#[derive(Debug, Clone, Copy)]
pub struct FileState {
    /// Its device and its inode.
    id: (u64, u64),
    /// In bytes.
    pub size: u64,
}

impl FileState {
    /// On Linux it does not ask for the file's times. Once they have been read, the next write is stamped afresh, and the sync
    /// after that has to write the inode too.
    pub fn of(path: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};

            // Old kernels and some sandboxes lack this call.
            if let Ok(file) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE) {
                let device = makedev(file.stx_dev_major, file.stx_dev_minor);
                return Ok(Self { id: (device, file.stx_ino), size: file.stx_size });
            }
        }
        path.metadata().map(Self::from)
    }

    /// Whether both are of one file.
    pub fn is_same_file(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl From<Metadata> for FileState {
    fn from(file: Metadata) -> Self {
        Self { id: (file.dev(), file.ino()), size: file.len() }
    }
}
