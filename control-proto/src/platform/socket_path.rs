//! A socket's address holds about a hundred bytes, and a home folder may be deeper than that.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// A path to a socket that fits a socket address, however deep its folder is.
#[derive(Debug)]
pub struct SocketPath {
    path: PathBuf,
    _folder: Option<File>,
    link: Option<PathBuf>,
}

impl SocketPath {
    /// Reaches `socket` by a shorter way if its own path is too long.
    pub fn new(socket: &Path) -> io::Result<Self> {
        // The shortest `sun_path` in use has 104 bytes.
        match socket.parent().zip(socket.file_name()).filter(|_| socket.as_os_str().len() >= 100) {
            Some((folder, name)) if cfg!(target_os = "linux") => Self::by_descriptor(folder, name.as_ref()),
            Some((folder, name)) => Self::by_link(folder, name.as_ref()),
            None => Ok(Self { path: socket.to_owned(), _folder: None, link: None }),
        }
    }

    /// The path to bind or connect to, good while `self` lives.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn by_descriptor(folder: &Path, name: &Path) -> io::Result<Self> {
        let folder = File::open(folder)?;
        let path = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name);
        Ok(Self { path, _folder: Some(folder), link: None })
    }

    /// No other user can replace a link in `/tmp`. The user's own temporary folder is too deep on a Mac.
    fn by_link(folder: &Path, name: &Path) -> io::Result<Self> {
        let link = PathBuf::from(format!("/tmp/cameleer-{:x}", RandomState::new().hash_one(folder)));
        std::os::unix::fs::symlink(std::path::absolute(folder)?, &link)?;
        Ok(Self { path: link.join(name), _folder: None, link: Some(link) })
    }
}

impl Drop for SocketPath {
    fn drop(&mut self) {
        let _ = self.link.as_ref().map(fs::remove_file);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    #[test]
    fn a_link_reaches_a_deep_socket_and_is_removed() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("deep".repeat(40));
        fs::create_dir(&folder).unwrap();
        let linked = || SocketPath::by_link(&folder, "a.sock".as_ref()).unwrap();
        let _listener = UnixListener::bind(linked().path()).unwrap();

        let way = linked();
        UnixStream::connect(way.path()).unwrap();
        let link = way.link.clone().unwrap();
        drop(way);
        assert!(!link.is_symlink() && folder.join("a.sock").exists());
    }
}
