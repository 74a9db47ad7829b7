//! A client's file on the disk, and the copy from which it is restored byte for byte.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cameleer_control_proto::home::Home;
use cameleer_control_proto::platform;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A file as it was before it was guarded, and as we left it. It may hold the client's secrets, and is private.
#[derive(Serialize, Deserialize)]
pub(super) struct Backup {
    pub(super) path: PathBuf,
    pub(super) original: String,
    pub(super) guarded: String,
}

impl Backup {
    pub(super) fn of(home: &Home, path: &Path) -> Option<Self> {
        Self::read(&Self::place(home, path))
    }

    pub(super) fn all(home: &Home) -> Vec<Self> {
        let files = fs::read_dir(Self::folder(home)).into_iter().flatten().flatten();
        files.filter_map(|file| Self::read(&file.path())).collect()
    }

    pub(super) fn save(&self, home: &Home) -> io::Result<()> {
        platform::create_private_dir(&Self::folder(home))?;
        write_whole(&Self::place(home, &self.path), &serde_json::to_vec(self)?, |_| Ok(()))
    }

    pub(super) fn discard(home: &Home, path: &Path) {
        // One that stays is used only for the very text that it was made with.
        let _ = fs::remove_file(Self::place(home, path));
    }

    fn read(place: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(place).ok()?).ok()
    }

    fn folder(home: &Home) -> PathBuf {
        home.path().join("guard").join("backups")
    }

    fn place(home: &Home, path: &Path) -> PathBuf {
        // A file that we create is first known by a path whose links are not followed yet.
        let real = path
            .ancestors()
            .skip(1)
            .find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
        let digest = Sha256::digest(real.as_deref().unwrap_or(path).as_os_str().as_encoded_bytes());
        Self::folder(home).join(format!("{}.json", const_hex::encode(&digest[..16])))
    }
}

/// Where `path` leads, and what is there. A file that is missing is empty.
pub(super) fn read(path: &Path) -> io::Result<(PathBuf, String)> {
    if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Ok((path.into(), String::new()));
    }
    let real = path.canonicalize()?;
    fs::read_to_string(&real).map(|text| (real, text))
}

/// Replaces the file, unless it no longer holds `before`. It keeps its owner and its mode.
pub(super) fn replace(path: &Path, before: &str, after: &str) -> io::Result<()> {
    if before.is_empty() && !path.exists() {
        platform::create_private_dir(&path.with_file_name(""))?;
        return write_whole(path, after.as_bytes(), |_| Ok(()));
    }
    if after.is_empty() && fs::read(path)? == before.as_bytes() {
        return fs::remove_file(path);
    }
    let old = fs::metadata(path)?;
    if old.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    write_whole(path, after.as_bytes(), |draft| {
        platform::copy_access(&old, draft)?;
        if fs::read(path)? == before.as_bytes() {
            Ok(())
        } else {
            Err(io::Error::other("it has changed meanwhile; close its client, and try again"))
        }
    })
}

/// A reader, or a crash, finds either all of the old file or all of the new one.
fn write_whole(
    path: &Path,
    content: &[u8],
    last_step: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let draft = path.with_added_extension(format!("cameleer-{}", std::process::id()));
    let write = || {
        let mut file = platform::private_file().write(true).create_new(true).open(&draft)?;
        file.write_all(content)?;
        file.sync_all()?;
        last_step(&file)?;
        fs::rename(&draft, path)?;
        path.parent().into_iter().try_for_each(|folder| File::open(folder)?.sync_all())
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}
