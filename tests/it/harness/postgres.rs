//! PostgreSQL servers for tests, and a network that fails at the worst moment.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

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
    sought: Arc<Mutex<Option<&'static str>>>,
}

impl Proxy {
    pub(crate) fn to(cluster: &Cluster) -> Self {
        let (listener, server) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            cluster.address.split(['@', '/']).nth(3).unwrap().to_owned(),
        );
        let proxy = Self {
            address: cluster.address.replace(&server, &listener.local_addr().unwrap().to_string()),
            sought: Arc::default(),
        };
        let sought = Arc::clone(&proxy.sought);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&server) else { continue };
                [&client, &server].iter().for_each(|stream| drop(stream.set_nodelay(true)));
                let (mut answers, mut back, sought) =
                    (server.try_clone().unwrap(), client.try_clone().unwrap(), Arc::clone(&sought));
                std::thread::spawn(move || {
                    drop((std::io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Both)))
                });
                std::thread::spawn(move || forward(client, server, &sought));
            }
        });
        proxy
    }

    /// The next transaction that sends `words` has its COMMIT delivered, and hears no answer.
    pub(crate) fn cut_the_commit_after(&self, words: &'static str) {
        *self.sought.lock().unwrap() = Some(words);
    }
}

fn forward(mut client: TcpStream, mut server: TcpStream, sought: &Mutex<Option<&str>>) {
    let (mut buffer, mut is_doomed) = (vec![0; 1 << 16], false);
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let text = String::from_utf8_lossy(&buffer[..length]);
        is_doomed |= sought.lock().unwrap().take_if(|words| text.contains(*words)).is_some();
        if is_doomed && text.contains("COMMIT\0") {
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
