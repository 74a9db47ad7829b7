//! PostgreSQL servers for tests, and a network that fails at the worst moment.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

/// Runs `psql`, and returns what it prints.
pub(crate) fn psql(address: &str, flags: &[&str]) -> String {
    let ran = Command::new("psql").args(["-Xq", "-vON_ERROR_STOP=1", address]).args(flags).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

/// A new database on the server of `tests/with-postgres`, if the tests run beside one.
pub(crate) fn fresh_database() -> Option<String> {
    let (server, name) =
        (std::env::var("CAMELEER_TEST_POSTGRES").ok()?, format!("test_{}", fastrand::u64(..)));
    psql(&server, &["-c", &format!("CREATE DATABASE {name}")]);
    Some(format!("{}/{name}", server.rsplit_once('/')?.0))
}

/// A server of one test's own.
pub(crate) struct Cluster {
    pub(crate) address: String,
    pub(crate) folder: String,
    script: Child,
}

impl Cluster {
    pub(crate) fn start() -> Self {
        let mut script = Command::new(super::repository().join("tests/with-postgres"));
        script.args(["sh", "-c", "echo $CAMELEER_TEST_POSTGRES $CAMELEER_TEST_POSTGRES_DIR; cat"]);
        let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(script.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (address, folder) = line.split_once(' ').unwrap();
        Self { address: address.into(), folder: folder.into(), script }
    }

    /// Runs `pg_ctl`.
    pub(crate) fn control(&self, words: &str) {
        assert!(
            Command::new("sh")
                .arg(format!("{}/control", self.folder))
                .args(words.split(' '))
                .status()
                .unwrap()
                .success()
        );
    }

    pub(crate) fn sql(&self, statements: &str) {
        psql(&self.address, &["-c", statements]);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // That closes its input, and it then stops the server.
        let _ = self.script.wait();
    }
}

pub(crate) struct Proxy {
    pub(crate) address: String,
    mishap: Arc<Mishap>,
}

#[derive(Default)]
struct Mishap {
    sought: Mutex<Option<&'static str>>,
    /// If it is set, the commit is held until its sender is dropped, and is not cut.
    gate: Mutex<Option<mpsc::Receiver<()>>>,
    is_holding: AtomicBool,
}

impl Proxy {
    pub(crate) fn to(cluster: &Cluster) -> Self {
        let (listener, server) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            cluster.address.split(['@', '/']).nth(3).unwrap().to_owned(),
        );
        let proxy = Self {
            address: cluster.address.replace(&server, &listener.local_addr().unwrap().to_string()),
            mishap: Arc::default(),
        };
        let mishap = Arc::clone(&proxy.mishap);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&server) else { continue };
                [&client, &server].iter().for_each(|stream| drop(stream.set_nodelay(true)));
                let (mut answers, mut back, mishap) =
                    (server.try_clone().unwrap(), client.try_clone().unwrap(), Arc::clone(&mishap));
                std::thread::spawn(move || {
                    drop((std::io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Both)))
                });
                std::thread::spawn(move || forward(client, server, &mishap));
            }
        });
        proxy
    }

    /// The next transaction that sends `words` has its COMMIT delivered, and hears no answer.
    pub(crate) fn cut_the_commit_after(&self, words: &'static str) {
        *self.mishap.sought.lock().unwrap() = Some(words);
    }

    /// The next transaction that sends `words` stalls before its commit, until what this returns is dropped.
    pub(crate) fn hold_the_commit_after(&self, words: &'static str) -> mpsc::Sender<()> {
        let (sender, gate) = mpsc::channel();
        *self.mishap.gate.lock().unwrap() = Some(gate);
        self.cut_the_commit_after(words);
        sender
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.mishap.is_holding.load(Ordering::Relaxed)
    }
}

fn forward(mut client: TcpStream, mut server: TcpStream, mishap: &Mishap) {
    let (mut buffer, mut is_doomed) = (vec![0; 1 << 16], false);
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let text = String::from_utf8_lossy(&buffer[..length]);
        is_doomed |= mishap.sought.lock().unwrap().take_if(|words| text.contains(*words)).is_some();
        let is_due = is_doomed && text.contains("COMMIT\0");
        let gate = mishap.gate.lock().unwrap().take_if(|_| is_due);
        if let Some(gate) = gate {
            // Its statements arrive, and the message that commits them does not: a tag, a length and the text.
            let at = buffer[..length].windows(18).position(|it| it == b"SELECT close_batch").unwrap() - 5;
            server.write_all(&buffer[..at]).unwrap();
            mishap.is_holding.store(true, Ordering::Relaxed);
            let _ = gate.recv();
            server.write_all(&buffer[at..length]).unwrap();
            is_doomed = false;
            continue;
        }
        if is_due {
            let _ = (client.shutdown(Shutdown::Both), server.write_all(&buffer[..length]));
            // A reset would keep the server from reading it.
            return super::pause(std::time::Duration::from_millis(100));
        }
        if server.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = server.shutdown(Shutdown::Both);
}
