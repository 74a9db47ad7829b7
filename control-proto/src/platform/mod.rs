//! Everything that is particular to Unix, Linux or macOS: file modes, socket addresses, users and signals.

mod desktop;
mod file_state;
mod lineage;
mod socket_path;
mod whole_file;

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::process::Stdio;

use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

pub use self::desktop::notify_desktop;
pub use self::file_state::FileState;
pub use self::lineage::ProcessId;
pub use self::socket_path::SocketPath;
pub use self::whole_file::{create_file_once, replace_file};

/// Creates `path` and its missing parents, for their owner alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that create a file for its owner alone.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Whether this process may run the file.
pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// The user, group and process at the other end of a socket. macOS, too, names all three.
pub fn peer_of(socket: &UnixStream) -> io::Result<(u32, u32, Option<u32>)> {
    let peer = socket.peer_cred()?;
    Ok((peer.uid(), peer.gid(), peer.pid().and_then(|pid| pid.try_into().ok())))
}

/// The user that this process runs as.
pub fn own_uid() -> u32 {
    process::geteuid().as_raw()
}

/// The process that started this one.
pub fn parent_pid() -> u32 {
    std::os::unix::process::parent_id()
}

/// The name of a user, or the number if it has none.
pub fn user_name(uid: u32) -> String {
    uzers::get_user_by_uid(uid).map_or_else(|| uid.to_string(), |user| user.name().to_string_lossy().into())
}

/// The number of the group with this name or number.
pub fn group_id(name: &str) -> Option<u32> {
    uzers::get_group_by_name(name).map(|group| group.gid()).or_else(|| name.parse().ok())
}

/// Whether the system's list of users puts `uid` in the group `gid`.
pub fn is_in_group(uid: u32, gid: u32) -> bool {
    let groups = uzers::get_user_by_uid(uid).and_then(|user| user.groups());
    groups.is_some_and(|groups| groups.iter().any(|group| group.gid() == gid))
}

/// The name of this machine.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Lets this process open as many descriptors as the system allows it, and says how many that is.
pub fn raise_descriptor_limit() -> usize {
    // Some programs that we start visit every descriptor up to the limit, which may be a billion.
    // macOS refuses more than its OPEN_MAX.
    const ENOUGH: u64 = if cfg!(target_os = "macos") { 10_240 } else { 1 << 16 };

    let before = process::getrlimit(Resource::Nofile);
    let wanted = before.maximum.map_or(ENOUGH, |most| most.min(ENOUGH));
    if before.current.is_some_and(|current| current < wanted) {
        // If it is refused, the limit stays as it is.
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..before });
    }
    process::getrlimit(Resource::Nofile).current.unwrap_or(ENOUGH) as usize
}

/// Gives `file` the owner and the mode that another has.
pub fn copy_access(other: &Metadata, file: &File) -> io::Result<()> {
    std::os::unix::fs::fchown(file, Some(other.uid()), Some(other.gid()))?;
    file.set_permissions(other.permissions())
}

/// Gives `path` exactly this mode, whatever the umask.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

/// Catches SIGTERM and SIGINT from now on, and completes at the first.
pub fn termination() -> io::Result<impl Future<Output = ()> + Send + Sync + use<>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Leaves the terminal's session, so that closing it does not end this process.
pub fn detach() -> io::Result<()> {
    process::setsid()?;
    Ok(())
}

/// Lets go of the standard output and error that this process was started with, and writes both to `file`.
pub fn redirect_output(file: &File) -> io::Result<()> {
    rustix::stdio::dup2_stdout(file)?;
    Ok(rustix::stdio::dup2_stderr(file)?)
}

/// Sends SIGKILL to a process.
pub fn kill(pid: u32) -> io::Result<()> {
    Ok(process::kill_process(to_pid(pid)?, Signal::KILL)?)
}

/// A command for a program of someone else's. Of our variables, which may hold keys and passwords, it gets only those that
/// say where things are and how to reach the network.
pub fn child(program: &Path) -> Command {
    let mut command = Command::new(program);
    let harmless = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_harmless_variable));
    command.env_clear().envs(harmless);
    command
}

fn is_harmless_variable(name: &str) -> bool {
    const PLACES: [&str; 10] = [
        "PATH",
        "HOME",
        "TMPDIR",
        "USER",
        "LOGNAME",
        "SHELL",
        "TERM",
        "JAVA_HOME",
        "CAMELEER_HOME",
        "CAMELEER_UPSTREAMS",
    ];
    const LOCALE: [&str; 3] = ["LANG", "LANGUAGE", "TZ"];
    const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
    const CERTIFICATES: [&str; 5] =
        ["SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];

    PLACES.iter().chain(&LOCALE).chain(&CERTIFICATES).any(|known| name == *known)
        || PROXIES.iter().any(|known| name.eq_ignore_ascii_case(known))
        || name.starts_with("LC_")
        || name.starts_with("XDG_")
}

/// A process group that ends when this is dropped, and also when this process is killed.
#[derive(Debug)]
pub struct TiedGroup {
    _group: ProcessGroup,
    _watcher: Child,
}

impl TiedGroup {
    /// Starts `command` in a new group, whose leader waits for a pipe from us to close.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let mut watcher = Command::new("/bin/sh");
        watcher
            .args(["-c", "read line; kill -s KILL 0"])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let (watcher, group) = ProcessGroup::spawn(&mut watcher)?;
        let child = command.process_group(Pid::as_raw(group.0)).spawn()?;
        Ok((child, Self { _group: group, _watcher: watcher }))
    }
}

/// Ends a child's process group when dropped, so that what the child started does not outlive it.
#[derive(Debug)]
pub struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    /// Starts `command` as the leader of a new group.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let leader = child.id().map(to_pid).transpose()?;
        Ok((child, Self(leader)))
    }

    /// Leaves the group's processes alone.
    pub fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // It fails only if the group is gone already.
        let _ = self.0.map(|leader| process::kill_process_group(leader, Signal::KILL));
    }
}

fn to_pid(pid: u32) -> io::Result<Pid> {
    i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or_else(|| io::ErrorKind::InvalidInput.into())
}
