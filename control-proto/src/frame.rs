//! The control socket's framing: one JSON document a line.
//!
//! The runtime sends a [`Reply`](crate::reply::Reply) with its [`Hello`](crate::reply::Hello), the client
//! sends one [`Request`](crate::command::Request), and the runtime answers it and hangs up. While it
//! works it sends an empty line every [`HEARTBEAT`], so a slow tool can be told from a frozen process.

use std::io;
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// How often a runtime that is still working says so.
pub const HEARTBEAT: Duration = Duration::from_secs(1);

/// How long silence may last. It is just under five seconds so that a command gives up within five.
pub const PATIENCE: Duration = Duration::from_millis(4700);

/// Why no frame could be read.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// The line did not end within the limit.
    #[error("the frame is longer than {0} bytes")]
    TooLong(u64),
    /// The other side hung up first.
    #[error("the connection was closed")]
    Closed,
    /// The connection broke.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads one line of at most `limit` bytes, without its ending. A heartbeat is an empty one.
pub async fn read(from: &mut (impl AsyncBufRead + Unpin), limit: u64) -> Result<Vec<u8>, FrameError> {
    let mut line = Vec::new();
    from.take(limit.saturating_add(1)).read_until(b'\n', &mut line).await?;
    match line.pop() {
        Some(b'\n') => Ok(line),
        _ if line.len() as u64 >= limit => Err(FrameError::TooLong(limit)),
        _ => Err(FrameError::Closed),
    }
}

/// Writes `message` as one line.
pub async fn write(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line).await
}
