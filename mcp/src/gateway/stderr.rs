//! Copies a server's stderr to our log, but never so much that it would push our own lines out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cameleer_control_proto::text::cut;
use futures_util::StreamExt;
use tokio::process::ChildStderr;
use tokio::time::{Instant, timeout_at};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::lock;

/// What one server may add to the log in a period. The log keeps 16 MiB or more, so days of that.
const BYTES: usize = 256 << 10;
const PERIOD: Duration = Duration::from_hours(1);

/// What a line takes in the log besides its text.
const TIME_AND_LEVEL: usize = 40;

/// One server's share of the log. Its processes share it, since one that keeps crashing floods too.
pub(super) struct StderrLog {
    server: String,
    /// How many bytes are left, and until when.
    left: Mutex<(usize, Instant)>,
}

impl StderrLog {
    pub(super) fn new(server: &str) -> Arc<Self> {
        Arc::new(Self { server: server.into(), left: Mutex::new((0, Instant::now())) })
    }

    /// Reads `stderr` to its end, so that the server never blocks on a full pipe. Returns its last complaint.
    pub(super) async fn relay(self: Arc<Self>, mut stderr: ChildStderr, is_muted: Arc<AtomicBool>) -> String {
        let mut complaint = String::new();
        loop {
            let silent_until = self.copy_lines(&mut stderr, &is_muted, &mut complaint).await;
            let discarded =
                timeout_at(silent_until, tokio::io::copy(&mut stderr, &mut tokio::io::sink())).await;
            if discarded.is_ok() {
                return complaint;
            }
        }
    }

    /// Copies lines while it may, and says when it may again.
    async fn copy_lines(
        &self,
        stderr: &mut ChildStderr,
        is_muted: &AtomicBool,
        complaint: &mut String,
    ) -> Instant {
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), 1 << 16);
        let mut lines = FramedRead::new(stderr, codec);
        while let Some(Ok(line)) = lines.next().await {
            let line = String::from_utf8_lossy(&line);
            let line = cut(line.trim_end(), 2000);
            if is_muted.load(Ordering::Relaxed) {
                continue;
            }
            // A stack trace ends in lines that say less than the one that names the error.
            if !line.is_empty() && (names_an_error(&line) || !names_an_error(complaint)) {
                *complaint = cut(line.trim(), 300).into_owned();
            }
            match self.spend(line.len() + self.server.len() + TIME_AND_LEVEL) {
                Ok(()) => tracing::info!("[{}] {line}", self.server),
                Err(renewed_at) => return renewed_at,
            }
        }
        // The pipe has closed, or a line was too long.
        Instant::now() + Duration::from_secs(1)
    }

    fn spend(&self, bytes: usize) -> Result<(), Instant> {
        let (left, until) = &mut *lock(&self.left);
        if *until <= Instant::now() {
            *left = BYTES;
            *until = Instant::now() + PERIOD;
        }
        if *left == 0 {
            return Err(*until);
        }
        *left = left.saturating_sub(bytes);
        if *left == 0 {
            tracing::warn!(
                "the MCP server `{}` floods its stderr, which is left out for up to an hour",
                self.server
            );
        }
        Ok(())
    }
}

fn names_an_error(line: &str) -> bool {
    !line.starts_with(char::is_whitespace) && line.to_ascii_lowercase().contains("error")
}
