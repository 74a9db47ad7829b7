//! The stdio transport: a process of our own, which ends with its group when this is dropped.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cameleer_control_proto::platform::TiedGroup;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Failure, Inbox, lines};
use crate::gateway::stderr::StderrLog;

/// How long the rest may take, once a process has either exited or closed its output.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// How many lines wait to be written, which they then are together.
const QUEUE: usize = 64;

pub(in crate::gateway) struct Process {
    /// A task writes them, so that a caller who leaves cannot cut one in half.
    lines: mpsc::Sender<Vec<u8>>,
    end_of_input: CancellationToken,
    is_muted: Arc<AtomicBool>,
    inbox: Arc<Inbox>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Process {
    pub(in crate::gateway) fn start(
        mut command: Command,
        log: &Arc<StderrLog>,
        inbox: &Arc<Inbox>,
    ) -> Result<Self, Failure> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = TiedGroup::spawn(&mut command).map_err(|error| {
            Failure::NotSent(format!("cannot start {}: {error}", command.as_std().get_program().display()))
        })?;
        let stdin = child.stdin.take().expect("it is piped");
        let stdout = child.stdout.take().expect("it is piped");
        let stderr = child.stderr.take().expect("it is piped");

        let is_muted = Arc::new(AtomicBool::new(false));
        let last_line =
            AbortOnDropHandle::new(tokio::spawn(Arc::clone(log).relay(stderr, Arc::clone(&is_muted))));
        let (lines, unwritten) = mpsc::channel(QUEUE);
        let end_of_input = CancellationToken::new();
        let writing = tokio::spawn(write(stdin, unwritten, end_of_input.clone()));
        let told = Arc::clone(inbox);
        let reading = tokio::spawn(async move {
            let ended = read(stdout, &mut child, &told).await;
            drop(group);
            match timeout(LAST_WORDS, last_line).await {
                Ok(Ok(line)) if !line.is_empty() => told.close(&format!("{ended}, after it wrote: {line}")),
                _ => told.close(&ended),
            }
        });
        let _tasks = [writing, reading].map(AbortOnDropHandle::new);
        Ok(Self { lines, end_of_input, is_muted, inbox: Arc::clone(inbox), _tasks })
    }

    pub(super) async fn send(&self, mut json: Vec<u8>) -> Result<(), Failure> {
        json.push(b'\n');
        self.lines.send(json).await.map_err(|_| Failure::NotSent("its process no longer reads".into()))
    }

    pub(super) fn mute(&self, is_muted: bool) {
        self.is_muted.store(is_muted, Ordering::Relaxed);
    }

    pub(super) async fn close(&self) {
        self.end_of_input.cancel();
        self.inbox.closed().await;
    }
}

async fn write(mut stdin: ChildStdin, mut lines: mpsc::Receiver<Vec<u8>>, end: CancellationToken) {
    let mut queued = Vec::new();
    while let Some(1..) = end.run_until_cancelled(lines.recv_many(&mut queued, QUEUE)).await {
        if stdin.write_all(&std::mem::take(&mut queued).concat()).await.is_err() {
            return;
        }
    }
}

/// Reads until the process is of no more use, and says why it is not.
async fn read(stdout: ChildStdout, child: &mut Child, inbox: &Inbox) -> String {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    let mut reading = std::pin::pin!(async {
        while let Ok(Some(line)) = lines::next(&mut stdout, inbox.limits.bytes).await {
            inbox.take(line, None);
        }
    });
    // Something that it started may keep its output open.
    let status = tokio::select! {
        () = &mut reading => timeout(LAST_WORDS, child.wait()).await.ok(),
        status = child.wait() => {
            let _ = timeout(LAST_WORDS, reading).await;
            Some(status)
        }
    };
    match status {
        Some(Ok(status)) => format!("its process ended ({status})"),
        _ => "its process closed its output".into(),
    }
}
