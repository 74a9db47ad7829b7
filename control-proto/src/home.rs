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
pub struct Home {
    path: PathBuf,
    /// Where integrations that admit a group announce themselves as well, for operators with other homes.
    pub shared_dir: PathBuf,
}

impl Home {
    /// The folder in `CAMELEER_HOME`, or else `cameleer` under the user's state directory.
    pub fn from_env() -> io::Result<Self> {
        let chosen = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = chosen("CAMELEER_HOME")
            .or_else(|| dirs::state_dir().or_else(dirs::data_local_dir).map(|dir| dir.join("cameleer")))
            .ok_or_else(|| io::Error::other("this user has no home directory: set CAMELEER_HOME"))?;
        let usual = Self::at(std::path::absolute(path)?);
        Ok(Self { shared_dir: chosen("CAMEL_CONTROL_DIR").unwrap_or(usual.shared_dir), ..usual })
    }

    /// The home at `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), shared_dir: "/run/cameleer".into() }
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder of instance records and sockets.
    pub fn run_dir(&self) -> PathBuf {
        self.path.join("run")
    }

    /// The folder of the store of the integration `name`.
    pub fn state_dir(&self, name: &str) -> PathBuf {
        self.path.join("state").join(name)
    }

    /// The folder of the keys that sign checkpoints. It is apart from the stores, so that their backups hold none.
    pub fn keys_dir(&self) -> PathBuf {
        self.path.join("keys")
    }

    /// The integrations that have state here, in order.
    pub fn known_names(&self) -> Vec<String> {
        let folders = fs::read_dir(self.path.join("state")).into_iter().flatten().flatten();
        let mut names: Vec<_> = folders.filter_map(|it| it.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// The log of the integration `name`.
    pub fn log(&self, name: &str) -> PathBuf {
        self.path.join("logs").join(format!("{name}.log"))
    }

    /// The integrations that have a log here, in order. One that could not start may have nothing else.
    pub fn logged_names(&self) -> Vec<String> {
        let files = fs::read_dir(self.path.join("logs")).into_iter().flatten().flatten();
        let name = |file: fs::DirEntry| Some(file.file_name().to_str()?.strip_suffix(".log")?.to_owned());
        let mut names: Vec<_> = files.filter_map(name).collect();
        names.sort();
        names
    }

    /// The control socket of `instance`.
    pub fn socket(&self, instance: &str) -> PathBuf {
        self.record(instance).with_extension("sock")
    }

    fn record(&self, instance: &str) -> PathBuf {
        if self.is_own(instance) { self.run_dir() } else { self.shared_dir.clone() }
            .join(format!("{instance}.json"))
    }

    /// Whether `instance` runs from this home.
    pub fn is_own(&self, instance: &str) -> bool {
        self.run_dir().join(format!("{instance}.json")).exists()
    }

    /// Starts the record of `instance`. It is not listed before [`Announcement::publish`].
    pub fn announce(&self, instance: &str) -> io::Result<Announcement> {
        platform::create_private_dir(&self.run_dir())?;
        Announcement::new(&self.run_dir(), instance, 0o600)
    }

    /// Like [`announce`](Self::announce), in the shared folder. Anyone may read the record: the socket decides who gets in.
    pub fn announce_shared(&self, instance: &str) -> io::Result<Announcement> {
        if !self.shared_dir.exists() {
            fs::create_dir_all(&self.shared_dir)?;
            platform::set_mode(&self.shared_dir, 0o755)?;
        }
        Announcement::new(&self.shared_dir, instance, 0o644)
    }

    /// The processes that are alive, by name and then by age. What dead ones left behind is removed.
    pub fn instances(&self) -> io::Result<Vec<Hello>> {
        let mut alive = match alive_in(&self.run_dir()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            own => own?,
        };
        // An administrator may have closed that folder to us, which must not hide our own.
        alive.extend(alive_in(&self.shared_dir).unwrap_or_default());
        alive.sort_by(|a, b| (&a.name, a.started_at, &a.instance).cmp(&(&b.name, b.started_at, &b.instance)));
        alive.dedup_by(|a, b| a.instance == b.instance);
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
    fn new(folder: &Path, instance: &str, mode: u32) -> io::Result<Self> {
        let path = folder.join(format!("{instance}.json"));
        // It gets its name only once it is locked, or a reader could clear it away as a dead one's.
        let draft = path.with_extension("new");
        let file = platform::private_file().write(true).create_new(true).open(&draft)?;
        file.lock()?;
        platform::set_mode(&draft, mode)?;
        fs::rename(draft, &path)?;
        Ok(Self { file, path })
    }

    /// Where its socket goes.
    pub fn socket(&self) -> PathBuf {
        self.path.with_extension("sock")
    }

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

fn alive_in(folder: &Path) -> io::Result<Vec<Hello>> {
    let mut alive = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        if is_held(&path)? {
            alive.extend(fs::read(&path).ok().and_then(|it| serde_json::from_slice::<Hello>(&it).ok()));
        } else {
            clear(&path);
        }
    }
    Ok(alive)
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
