//! The folder where integrations announce themselves and keep their logs and state.
//!
//! A process is alive while it holds the lock on its record. A pid proves nothing: it may have been
//! given to another process since.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::platform;
use crate::reply::{Hello, LogPage};

/// `CAMELEER_HOME`.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    /// The folder in `CAMELEER_HOME`, or else `cameleer` under the user's state directory.
    pub fn from_env() -> io::Result<Self> {
        let chosen = std::env::var_os("CAMELEER_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = chosen
            .or_else(|| dirs::state_dir().or_else(dirs::data_local_dir).map(|dir| dir.join("cameleer")))
            .ok_or_else(|| io::Error::other("this user has no home directory: set CAMELEER_HOME"))?;
        Ok(Self(std::path::absolute(path)?))
    }

    /// The home at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The folder of instance records and sockets.
    pub fn run_dir(&self) -> PathBuf {
        self.0.join("run")
    }

    /// The folder of the store of the integration `name`.
    pub fn state_dir(&self, name: &str) -> PathBuf {
        self.0.join("state").join(name)
    }

    /// The log of the integration `name`.
    pub fn log(&self, name: &str) -> PathBuf {
        self.0.join("logs").join(format!("{name}.log"))
    }

    /// The control socket of `instance`.
    pub fn socket(&self, instance: &str) -> PathBuf {
        self.record(instance).with_extension("sock")
    }

    fn record(&self, instance: &str) -> PathBuf {
        self.run_dir().join(format!("{instance}.json"))
    }

    /// Starts the record of `instance`. It is not listed before [`Announcement::publish`].
    pub fn announce(&self, instance: &str) -> io::Result<Announcement> {
        platform::create_private_dir(&self.run_dir())?;
        let path = self.record(instance);
        // It gets its name only once it is locked, or a reader could clear it away as a dead one's.
        let draft = path.with_extension("new");
        let file = platform::private_file().write(true).create_new(true).open(&draft)?;
        file.lock()?;
        fs::rename(draft, &path)?;
        Ok(Announcement { file, path })
    }

    /// The processes that are alive, by name and then by age. What dead ones left behind is removed.
    pub fn instances(&self) -> io::Result<Vec<Hello>> {
        let entries = match fs::read_dir(self.run_dir()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut alive = Vec::new();
        for entry in entries {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            if !is_held(&path)? {
                clear(&path);
            } else if let Some(hello) = fs::read(&path).ok().and_then(|it| serde_json::from_slice(&it).ok()) {
                alive.push(hello);
            }
        }
        alive.sort_by(|a: &Hello, b| (&a.name, a.started_at).cmp(&(&b.name, b.started_at)));
        Ok(alive)
    }

    /// Whether the process of `instance` still runs.
    pub fn is_alive(&self, instance: &str) -> io::Result<bool> {
        is_held(&self.record(instance))
    }
}

/// The locked record of this process. Dropping it removes the record and the socket.
#[derive(Debug)]
pub struct Announcement {
    file: File,
    path: PathBuf,
}

impl Announcement {
    /// Lists the process as one that serves.
    pub fn publish(&self, hello: &Hello) -> io::Result<()> {
        (&self.file).write_all(&serde_json::to_vec(hello)?)
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        clear(&self.path);
    }
}

/// Whether a living process holds the lock on `path`. The system releases it however the process ends.
pub fn is_held(path: &Path) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    // Shared, so that two readers do not take each other for the owner.
    match file.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Reads whole lines of a log, starting over if the file was replaced by a shorter one.
pub fn read_log(path: &Path, from: Option<u64>) -> io::Result<LogPage> {
    const PAGE: u64 = 1 << 20;
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let start = file.seek(SeekFrom::Start(from.filter(|from| *from <= length).unwrap_or(0)))?;
    let mut bytes = Vec::new();
    file.take(PAGE).read_to_end(&mut bytes)?;
    match bytes.iter().rposition(|byte| *byte == b'\n') {
        Some(last) => bytes.truncate(last + 1),
        None if (bytes.len() as u64) < PAGE => bytes.clear(),
        None => {}
    }
    let lines = String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect();
    Ok(LogPage { lines, next: start + bytes.len() as u64 })
}

fn clear(record: &Path) {
    // Another reader may be clearing the same files, and a failure only leaves them for the next.
    let _ = fs::remove_file(record.with_extension("sock"));
    let _ = fs::remove_file(record);
}
