//! Carries a command to an integration, and its reply back. Silence ends the wait; a slow tool does not.

mod console;
mod socket;

use cameleer_control_proto::command::Request;
use cameleer_control_proto::frame::{self, PATIENCE};
use cameleer_control_proto::home::Home;
use cameleer_control_proto::reply::{Hello, Reply};
use cameleer_control_proto::{Command, Error, ErrorCode, PROTOCOL, VERSION};
use cameleer_runtime_agent::{Control, Operator, StoreLocation};
use futures_util::future::{join_all, select_ok};
use serde::de::DeserializeOwned;
use tokio::io::AsyncBufRead;
use tokio::time::timeout;

use self::console::Console;
use crate::exit::Result;

/// The processes with one name and store. Any of them answers for all.
pub(crate) struct Integration {
    pub(crate) processes: Vec<Hello>,
    carrier: Carrier,
}

#[derive(Clone)]
enum Carrier {
    Socket(Home),
    Console(Console),
    /// No process answers, so this one opens the door on the store.
    Store(Result<Control>),
}

impl Integration {
    pub(crate) fn local(home: &Home, processes: Vec<Hello>) -> Self {
        Self { processes, carrier: Carrier::Socket(home.clone()) }
    }

    pub(crate) async fn at(url: &reqwest::Url) -> Result<Self> {
        let console = Console::new(url)?;
        Ok(Self { processes: vec![check(console.hello().await?)?], carrier: Carrier::Console(console) })
    }

    /// The stores that `name` has run with, each in place of its processes. One that cannot be opened says so when it is asked.
    pub(crate) async fn stopped(home: &Home, name: &str) -> Vec<Self> {
        let open = async |store: &StoreLocation| Self {
            processes: vec![Hello {
                name: name.into(),
                store: store.location(home, name),
                ..Hello::default()
            }],
            carrier: Carrier::Store(Box::pin(store.open(home, name)).await),
        };
        join_all(StoreLocation::of(home, name).iter().map(open)).await
    }

    /// Its store, in place of its processes.
    pub(crate) async fn store(&self) -> Result<Self> {
        let Hello { name, instance, store, .. } = &self.processes[0];
        let beyond = |why: &str| Error::new(ErrorCode::NoAnswer, format!("its store is {why}"));
        if store.starts_with("memory") {
            return Err(beyond("in its memory"));
        }
        let stores = Self::stopped(
            self.home().filter(|home| home.is_own(instance)).ok_or_else(|| beyond("another user's"))?,
            name,
        )
        .await;
        stores
            .into_iter()
            .find(|it| it.processes[0].store == *store)
            .ok_or_else(|| beyond("not the one in CAMEL_AI_STORE"))
    }

    /// Its name, with what tells it from another of that name.
    pub(crate) fn describe(&self) -> String {
        let Hello { name, pid, store, .. } = &self.processes[0];
        if matches!(self.carrier, Carrier::Store(_)) {
            format!("{name} ({store})")
        } else {
            format!("{name} (pid {pid})")
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.processes[0].name
    }

    /// Its processes, each to be asked for itself.
    pub(crate) fn each_process(&self) -> impl Iterator<Item = Self> + use<> {
        let carrier = self.carrier.clone();
        self.processes
            .clone()
            .into_iter()
            .map(move |process| Self { processes: vec![process], carrier: carrier.clone() })
    }

    /// Where its records are, if it runs on this machine.
    pub(crate) fn home(&self) -> Option<&Home> {
        if let Carrier::Socket(home) = &self.carrier { Some(home) } else { None }
    }

    /// Whether it answers the handshake.
    pub(crate) async fn greet(&self) -> Result<()> {
        match &self.carrier {
            Carrier::Socket(home) => self.connect(home).await.map(drop),
            Carrier::Console(console) => console.hello().await.map(drop),
            Carrier::Store(opened) => opened.clone().map(drop),
        }
    }

    pub(crate) async fn send<T: DeserializeOwned>(&self, command: &Command) -> Result<T> {
        let request = Request { protocol: PROTOCOL, command };
        let unreadable = |error| {
            Error::new(
                ErrorCode::VersionMismatch,
                format!("the reply of `{}` cannot be read: {error}", self.name()),
            )
        };
        let reply = match &self.carrier {
            Carrier::Store(control) => {
                return serde_json::from_value(
                    Box::pin(control.clone()?.execute_for(
                        std::process::id(),
                        command.clone(),
                        &Operator::this_process(),
                    ))
                    .await?,
                )
                .map_err(unreadable);
            }
            Carrier::Socket(home) => self.connect(home).await?.send(&request).await,
            Carrier::Console(console) => console.send(&request).await?,
        };
        let reply = reply.map_err(|why| self.lost(command, &why))?;
        serde_json::from_slice::<Reply<T>>(&reply).map_err(unreadable)?.into()
    }

    /// To whichever process answers first.
    async fn connect(&self, home: &Home) -> Result<socket::Connection> {
        Ok(select_ok(self.processes.iter().map(|process| Box::pin(socket::connect(home, process)))).await?.0)
    }

    fn lost(&self, command: &Command, why: &str) -> Error {
        let name = self.name();
        if command.only_reads() {
            return Error::new(ErrorCode::NoAnswer, format!("`{name}` did not answer: {why}"));
        }
        Error::new(
            ErrorCode::OutcomeUnknown,
            format!("the command was sent to `{name}`, but its outcome is not known: {why}"),
        )
        .hint("once it answers again, `cameleer tool list` and `cameleer tool approvals` show what happened")
    }
}

/// The next line that is no heartbeat, or why there is none.
async fn next_reply(from: &mut (impl AsyncBufRead + Unpin)) -> std::result::Result<Vec<u8>, String> {
    loop {
        match timeout(PATIENCE, frame::read(from, u64::MAX)).await {
            Ok(Ok(line)) if line.is_empty() => {}
            Ok(line) => return line.map_err(|error| error.to_string()),
            Err(_) => return Err("it has been silent for 5 s".into()),
        }
    }
}

fn check(hello: Hello) -> Result<Hello> {
    if hello.protocol == PROTOCOL {
        return Ok(hello);
    }
    let Hello { name, version, protocol, .. } = hello;
    let message = format!(
        "`{name}` runs Cameleer version {version} (protocol {protocol}), and this is version {VERSION} (protocol {PROTOCOL})"
    );
    Err(Error::new(ErrorCode::VersionMismatch, message)
        .hint("use the `cameleer` command of the same version"))
}
