//! The control socket. It admits its owner, root and a chosen group, by peer credentials, and gives each connection one command.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::frame::{FrameError, HEARTBEAT};
use cameleer_control_proto::home::Announcement;
use cameleer_control_proto::platform::SocketPath;
use cameleer_control_proto::reply::Reply;
use cameleer_control_proto::{Error, ErrorCode, frame, platform};
use interprocess::local_socket::tokio::{Listener, Stream};
use interprocess::local_socket::{GenericFilePath, ListenerOptions};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::Control;
use crate::operator::Operator;
use interprocess::local_socket::tokio::prelude::*;

/// More than all operators and their scripts use together, and within the descriptors that are kept back. Further
/// clients wait in the kernel's queue.
pub(super) const MOST_CONNECTIONS: usize = 128;
/// How long a client may take to send its command, or to take its reply.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct ControlSocket {
    listener: Listener,
    group: Option<u32>,
}

impl ControlSocket {
    pub(crate) fn bind(record: Announcement, group: Option<u32>) -> io::Result<(Announcement, Self)> {
        let path = SocketPath::new(&record.socket())?;
        let name = path.path().to_fs_name::<GenericFilePath>()?;
        // The instance's record removes the file, by its real path.
        let listener = ListenerOptions::new().name(name).reclaim_name(false).create_tokio()?;
        // Giving the file to the group would need us to be in it. Whoever connects is asked for credentials anyway.
        group.iter().try_for_each(|_| platform::set_mode(path.path(), 0o666))?;
        Ok((record, Self { listener, group }))
    }

    /// Serves until it is dropped. Commands that are being answered are in `answering`.
    pub(crate) async fn serve(self, control: Control, answering: TaskTracker) {
        let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        loop {
            let slot = Arc::clone(&slots).acquire_owned().await;
            match self.listener.accept().await {
                Ok(stream) => {
                    let control = control.clone();
                    let answering = answering.clone();
                    let group = self.group;
                    tokio::spawn(async move {
                        // A client that goes away harms nobody but itself.
                        let _ = converse(&control, group, &stream, &answering).await;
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

async fn converse(
    control: &Control,
    group: Option<u32>,
    mut stream: &Stream,
    answering: &TaskTracker,
) -> io::Result<()> {
    let Stream::UdSocket(socket) = stream;
    let (uid, peers_group, pid) = platform::peer_of(socket.inner())?;
    let is_member = |gid| peers_group == gid || platform::is_in_group(uid, gid);
    if ![0, platform::own_uid()].contains(&uid) && !group.is_some_and(is_member) {
        let others = if group.is_some() { "root, and the group in camel.control.group" } else { "and root" };
        let message =
            format!("`{}` admits only the user that it runs as, {others}", control.integration.name);
        return frame::write(&mut stream, &Reply::<()>::Error(Error::new(ErrorCode::NoPermission, message)))
            .await;
    }
    frame::write(&mut stream, &Reply::Ok(&control.hello)).await?;

    let limit = control.settings.max_body_size as u64;
    let request = timeout(CLIENT_TIMEOUT, frame::read(&mut BufReader::new(stream), limit)).await?;
    let _answering = answering.token();
    let reply = match request {
        Ok(request) => {
            let control = control.clone();
            let operator = Operator::Unix(platform::user_name(uid));
            // On its own task, so that a command is carried out whole even if its sender hangs up.
            let mut work = tokio::spawn(async move { control.handle(&request, &operator, pid).await });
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
    let (reply, receipt) = super::split_reply(reply);
    timeout(CLIENT_TIMEOUT, frame::write(&mut stream, &reply)).await??;
    receipt.confirm();
    Ok(())
}
