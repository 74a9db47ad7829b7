//! The control socket of one process.

use std::io;

use cameleer_control_proto::frame::{self, PATIENCE};
use cameleer_control_proto::home::Home;
use cameleer_control_proto::platform::SocketPath;
use cameleer_control_proto::reply::{Hello, Reply};
use cameleer_control_proto::{Error, ErrorCode};
use interprocess::local_socket::GenericFilePath;
use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::tokio::prelude::*;
use serde::Serialize;
use tokio::io::BufReader;
use tokio::time::timeout;

use crate::exit::Result;

/// A connection whose other end has proved that it is alive, and is the process meant.
pub(super) struct Connection(BufReader<Stream>);

pub(super) async fn connect(home: &Home, process: &Hello) -> Result<Connection> {
    let who = format!("`{}` (pid {})", process.name, process.pid);
    let greeted = timeout(PATIENCE, greet(home, process)).await.map_err(|_| {
        Error::new(ErrorCode::NoAnswer, format!("{who} did not answer within 5 s"))
            .hint("it may be frozen; `cameleer stop --force` ends it")
    })?;
    let (connection, hello) = greeted.map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => {
            Error::new(ErrorCode::NoPermission, format!("no permission to reach {who}"))
        }
        _ => Error::new(ErrorCode::NoAnswer, format!("{who} did not answer: {error}")),
    })?;
    if super::check(Result::from(hello)?)?.instance != process.instance {
        return Err(Error::new(
            ErrorCode::NoAnswer,
            format!("another process answers in the place of {who}"),
        ));
    }
    Ok(connection)
}

async fn greet(home: &Home, process: &Hello) -> io::Result<(Connection, Reply<Hello>)> {
    let path = SocketPath::new(&home.socket(&process.instance))?;
    let mut stream = BufReader::new(Stream::connect(path.path().to_fs_name::<GenericFilePath>()?).await?);
    let hello = frame::read(&mut stream, 1 << 16).await.map_err(io::Error::other)?;
    Ok((Connection(stream), serde_json::from_slice(&hello)?))
}

impl Connection {
    pub(super) async fn send(mut self, request: &impl Serialize) -> std::result::Result<Vec<u8>, String> {
        // A request that is too large is answered before all of it is written, so a failed write is not the last word.
        let _ = timeout(PATIENCE, frame::write(self.0.get_mut(), request))
            .await
            .map_err(|_| "it stopped reading")?;
        super::next_reply(&mut self.0).await
    }
}
