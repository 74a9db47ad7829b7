//! A folder and a `CAMELEER_HOME` for each test, and the processes that it starts there.

mod backend;
mod client;
pub(crate) mod hook;
pub(crate) mod model;
pub(crate) mod office;
pub(crate) mod postgres;
pub(crate) mod upstream;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) use self::backend::{Backend, Reply, Request};
pub(crate) use self::client::{Mcp, Session, StdioClient, http, messages};

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Asks again until there is an answer. Only a broken product meets the deadline.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_mins(1);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "this never happened: {what}");
        pause(Duration::from_millis(10));
    }
}

#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

#[expect(clippy::disallowed_methods, reason = "other processes can only be polled")]
pub(crate) fn pause(time: Duration) {
    std::thread::sleep(time);
}

/// The YAML of one tool. `options` and `steps` are in flow style.
pub(crate) fn tool(name: &str, options: &str, steps: &str) -> String {
    format!("- from:\n    uri: ai-tool:{name}\n    parameters: {{{options}}}\n    steps: [{steps}]\n")
}

/// A destructive `refund` that posts to `backend`, and a read-only `lookup`.
pub(crate) fn orders(backend: &Backend, options: &str) -> String {
    let pay = format!(
        r#"toD: "{}/orders/${{header.id}}/refund?httpMethod=POST", setBody: {{simple: "Refunded ${{header.id}}"}}"#,
        backend.url
    );
    tool("refund", &format!("parameter.id: string, destructiveHint: true, {options}"), &pay)
        + &tool(
            "lookup",
            "parameter.id: string, readOnlyHint: true",
            r#"setBody: {simple: "Order ${header.id}"}"#,
        )
}

pub(crate) struct World {
    folder: TempDir,
    pub(crate) home: PathBuf,
    pub(crate) variables: Vec<(String, String)>,
    children: Mutex<Vec<Child>>,
}

/// A process that serves.
#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) url: String,
    stderr: PathBuf,
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl World {
    /// Beside a server of `tests/with-postgres`, its integrations keep their state there.
    pub(crate) fn new() -> Self {
        let mut world = Self::on_sqlite();
        world.variables.extend(postgres::fresh_database().into_iter().flat_map(|address| {
            [("CAMEL_AI_STORE".into(), address), ("CAMEL_AI_LEASE".into(), "3s".into())]
        }));
        world
    }

    pub(crate) fn on_sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { home: folder.path().join("home"), folder, variables: Vec::new(), children: Mutex::default() }
    }

    /// A world in which `routes` run as `app`.
    pub(crate) fn running(routes: &str, flags: &str) -> (Self, Process) {
        let world = Self::new();
        world.write("app.camel.yaml", routes);
        let process = world.start(&format!("app.camel.yaml {flags}"));
        (world, process)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).with_file_name("")).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let folder = Path::new(env!("CARGO_BIN_EXE_cameleer")).parent().unwrap();
        command.env_clear().env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        command
            .env("CAMELEER_HOME", &self.home)
            .env("CAMEL_CONTROL_DIR", self.path("shared"))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("DBUS_SESSION_BUS_ADDRESS", "disabled:")
            .envs(self.variables.iter().cloned());
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_cameleer"));
        command.args(shlex::split(line).unwrap());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, 0, "{line}: {ran:?}");
        ran.out
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).json()
    }

    /// Calls a tool. `words` are its name and any flags.
    #[track_caller]
    pub(crate) fn call(&self, words: &str, arguments: Value) -> Value {
        Ran::from(
            self.command(&format!("tool call {words} --json --args"))
                .arg(arguments.to_string())
                .output()
                .unwrap(),
        )
        .json()
    }

    /// The text of a call that must complete.
    #[track_caller]
    pub(crate) fn text(&self, words: &str, arguments: Value) -> String {
        let reply = self.call(words, arguments);
        assert_eq!(reply["status"], "completed", "{reply}");
        reply["text"].as_str().unwrap().into()
    }

    /// The handle of a call that must wait.
    #[track_caller]
    pub(crate) fn park(&self, words: &str, arguments: Value) -> String {
        let reply = self.call(words, arguments);
        assert_eq!(reply["status"], "approval-required", "{reply}");
        reply["handle"].as_str().unwrap().into()
    }

    pub(crate) fn waiting(&self) -> Vec<Value> {
        self.json("tool approvals")["approvals"].as_array().cloned().unwrap_or_default()
    }

    /// The handle of the one call that waits, once there is one.
    #[track_caller]
    pub(crate) fn next_handle(&self) -> String {
        eventually("one call waits", || match &self.waiting()[..] {
            [call] => call["handle"].as_str().map(String::from),
            _ => None,
        })
    }

    pub(crate) fn records(&self) -> Vec<Value> {
        self.ok("audit export").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The address of its database, if that is not SQLite.
    pub(crate) fn postgres(&self) -> Option<&str> {
        self.variables.iter().find(|(name, _)| name == "CAMEL_AI_STORE").map(|(_, address)| address.as_str())
    }

    /// Runs statements on the store of `app`.
    pub(crate) fn sql(&self, statements: &str) {
        match self.postgres() {
            Some(address) => drop(postgres::psql(
                address,
                &["-c", &format!("SET search_path = cameleer_app; {statements}")],
            )),
            None => self.store().execute_batch(&format!("BEGIN IMMEDIATE; {statements}; COMMIT")).unwrap(),
        }
    }

    /// The one number that `query` selects from that store.
    pub(crate) fn number(&self, query: &str) -> i64 {
        let Some(address) = self.postgres() else {
            return self.store().query_row(query, [], |row| row.get(0)).unwrap();
        };
        let selected =
            postgres::psql(address, &["-At", "-c", &format!("SET search_path = cameleer_app; {query}")]);
        selected.lines().last().unwrap().parse().unwrap()
    }

    pub(crate) fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.join("state/app/store.db")).unwrap()
    }

    /// Each record as `decision` or `decision/outcome`.
    pub(crate) fn decisions(&self) -> Vec<String> {
        let words = |record: &Value| {
            ["decision", "outcome"]
                .iter()
                .filter_map(|key| record[key].as_str())
                .collect::<Vec<_>>()
                .join("/")
        };
        self.records().iter().map(words).collect()
    }

    /// Commands with their output and status, with what changes from run to run replaced.
    pub(crate) fn transcript(&self, lines: &[&str]) -> String {
        let show = |line: &&str| {
            let Ran { code, out, err } = self.run(line);
            format!(
                "$ cameleer {line}\n{out}{err}{}",
                if code == 0 { String::new() } else { format!("[exit {code}]\n") }
            )
        };
        let user = cameleer_control_proto::platform::user_name(cameleer_control_proto::platform::own_uid());
        let changing = [
            (regex::escape(&self.folder.path().to_string_lossy()), "DIR"),
            (r"\d{4}-\d\d-\d\dT[\d:.]+Z".into(), "TIME"),
            (r"\b[0-9a-f]{64}\b".into(), "HASH"),
            (r"\b[0-9a-hjkmnp-tv-z]{16}\b".into(), "HANDLE__________"),
            (r"_{10}-\d+".into(), "__________-1"),
            (r"pid \d+".into(), "pid PID"),
            (r"postgres://\S+, schema \w+|DIR/home/state/\w+/store.db".into(), "STORE"),
            (format!(r"{}:\d+", regex::escape(&cameleer_control_proto::platform::host_name())), "HOST:PID"),
            (format!(r"\b{user}\b"), "USER"),
        ];
        let replace = |text: String, (pattern, name): &(String, &str)| {
            regex::Regex::new(pattern).unwrap().replace_all(&text, *name).into_owned()
        };
        changing.iter().fold(lines.iter().map(show).collect(), replace)
    }

    /// Starts `cameleer run` on a free port, and waits until it serves.
    #[track_caller]
    pub(crate) fn start(&self, flags: &str) -> Process {
        self.spawn(&mut self.command(&format!("run --port 0 {flags}")))
    }

    #[track_caller]
    pub(crate) fn spawn(&self, command: &mut Command) -> Process {
        let (file, stderr) = tempfile::NamedTempFile::new_in(self.folder.path()).unwrap().keep().unwrap();
        let child = command.stderr::<File>(file).spawn().unwrap();
        let (pid, mut home) = (child.id(), cameleer_control_proto::home::Home::at(&self.home));
        home.shared_dir = self.path("shared");
        self.children.lock().unwrap().push(child);
        let mut process = Process { pid, url: String::new(), stderr };
        let hello = eventually("the integration serves", || {
            assert!(self.exit_code(&process).is_none(), "it ended at its start:\n{}", process.log());
            home.instances().unwrap().into_iter().find(|hello| hello.pid == pid)
        });
        process.url = hello.url.unwrap_or_default();
        process
    }

    fn exit_code(&self, process: &Process) -> Option<i32> {
        let mut children = self.children.lock().unwrap();
        let child = children.iter_mut().rfind(|child| child.id() == process.pid).unwrap();
        child.try_wait().unwrap().map(|status| status.code().unwrap_or(-1))
    }

    pub(crate) fn wait(&self, process: &Process) -> i32 {
        eventually("the process ends", || self.exit_code(process))
    }

    /// Freezes a process at a moment when it does not hold the store's write lock.
    pub(crate) fn freeze(&self, process: &Process) {
        self.ok(&format!("audit head {}", process.pid));
        process.suspend();
    }

    pub(crate) fn kill(&self, process: &Process) {
        process.signal("KILL");
        self.wait(process);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for child in self.children.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner) {
            let _ = (child.kill(), child.wait());
        }
        // Those started with --background.
        let _ = self.command("stop '*' --force").output();
    }
}

impl Process {
    pub(crate) fn signal(&self, name: &str) {
        let sent = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid)]).status().unwrap();
        assert!(sent.success());
    }

    /// Returns once every thread stands still. One of them takes the signal, and the others run until it has.
    pub(crate) fn suspend(&self) {
        self.signal("STOP");
        let pid = Pid::from_raw(self.pid.try_into().unwrap()).unwrap();
        let changes = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        assert!(
            waitid(WaitId::Pid(pid), changes).unwrap().unwrap().stopped(),
            "it has ended:\n{}",
            self.log()
        );
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|_| panic!("stdout is not one JSON document: {self:?}"))
    }

    /// Asserts the status, and that stderr holds `words`.
    #[track_caller]
    pub(crate) fn fails(&self, code: i32, words: &str) {
        assert!(self.code == code && self.err.contains(words), "expected {code} and {words:?}: {self:?}");
    }
}

/// Asserts that a JSON string, or a text, holds `words`.
#[track_caller]
pub(crate) fn says(text: impl Into<Value>, words: &str) {
    let text = text.into();
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "expected {words:?} in {text:#}");
}
