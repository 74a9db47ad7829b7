//! The control socket. It admits its owner and root, by peer credentials, and gives each connection one command.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::frame::{self, FrameError, HEARTBEAT};
use cameleer_control_proto::platform::{self, SocketPath};
use cameleer_control_proto::reply::Reply;
use interprocess::local_socket::tokio::prelude::*;
use interprocess::local_socket::tokio::{Listener, Stream};
use interprocess::local_socket::{GenericFilePath, ListenerOptions};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::{Control, Operator};
use crate::{Error, ErrorCode};

/// More than all operators and their scripts use together. Further clients wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 256;
/// How long a client may take to send its command, or to take its reply.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct ControlSocket(Listener);

impl ControlSocket {
    pub(crate) fn bind(path: &Path) -> io::Result<Self> {
        let path = SocketPath::new(path)?;
        let name = path.path().to_fs_name::<GenericFilePath>()?;
        // The instance's record removes the file, by its real path.
        ListenerOptions::new().name(name).reclaim_name(false).create_tokio().map(Self)
    }

    /// Serves until it is dropped. Commands that are being answered are in `answering`.
    pub(crate) async fn serve(self, control: Control, answering: TaskTracker) {
        let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        loop {
            let slot = Arc::clone(&slots).acquire_owned().await;
            match self.0.accept().await {
                Ok(stream) => {
                    let (control, answering) = (control.clone(), answering.clone());
                    tokio::spawn(async move {
                        // A client that goes away harms nobody but itself.
                        let _ = converse(&control, &stream, &answering).await;
                        drop(slot);
                    });
                }
                Err(error) => {
                    // Most likely no descriptor is free, and trying again at once would only spin.
                    tracing::warn!("the control socket cannot accept: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

async fn converse(control: &Control, mut stream: &Stream, answering: &TaskTracker) -> io::Result<()> {
    let uid = stream.peer_creds()?.euid().filter(|uid| [0, platform::own_uid()].contains(uid));
    let Some(uid) = uid else {
        let message = format!("`{}` admits only the user that it runs as, and root", control.registry.name());
        return frame::write(&mut stream, &Reply::<()>::Error(Error::new(ErrorCode::NoPermission, message)))
            .await;
    };
    frame::write(&mut stream, &Reply::Ok(&control.hello)).await?;

    let limit = control.registry.0.config.server.max_body_size as u64;
    let request = timeout(CLIENT_TIMEOUT, frame::read(&mut BufReader::new(stream), limit)).await?;
    let _answering = answering.token();
    let reply = match request {
        Ok(request) => {
            let (control, operator) = (control.clone(), Operator::Unix(platform::user_name(uid)));
            // On its own task, so that a command is carried out whole even if its sender hangs up.
            let mut work = tokio::spawn(async move { control.handle(&request, &operator).await });
            loop {
                match timeout(HEARTBEAT, &mut work).await {
                    Ok(done) => break done?,
                    Err(_) => stream.write_all(b"\n").await?,
                }
            }
        }
        Err(FrameError::TooLong(limit)) => Err(super::too_large(limit)),
        Err(FrameError::Closed | FrameError::Io(_)) => return Ok(()),
    };
    timeout(CLIENT_TIMEOUT, frame::write(&mut stream, &Reply::from(reply))).await?
}
