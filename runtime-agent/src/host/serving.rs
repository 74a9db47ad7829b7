//! An integration that serves, and its stop.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::home::Announcement;
use cameleer_control_proto::platform;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::registry::AiRegistry;
use crate::catalog::Embedder;
use crate::control::{Control, Integration};
use crate::envelope::Messenger;

/// How long answers that are ready get to reach their callers at a stop.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

/// An integration that serves. Dropping it is a crash as far as the store can tell: call [`stop`](Self::stop).
pub struct Serving {
    pub(super) registry: AiRegistry,
    pub(super) control: Control,
    pub(super) termination: Pin<Box<dyn Future<Output = ()> + Send + Sync>>,
    pub(super) closing: CancellationToken,
    pub(super) chores: JoinSet<()>,
    pub(super) answering: TaskTracker,
    pub(super) announcements: Vec<Announcement>,
}

impl Serving {
    /// Where tools are published and called.
    pub fn registry(&self) -> &AiRegistry {
        &self.registry
    }

    /// The door for operators' commands.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Has `messenger` told of every call that waits, from now until the stop.
    pub fn tell(&mut self, messenger: Arc<dyn Messenger>) {
        self.chores.spawn(Arc::clone(&self.registry.parts().envelope).keep_telling(messenger));
    }

    /// Lets tools be found by meaning too, from now until the stop.
    pub fn embed_with(&mut self, embedder: Arc<dyn Embedder>) {
        self.chores.spawn(Arc::clone(&self.registry.parts().catalog).keep_meanings(embedder));
    }

    /// The base address of the listener, if there is one.
    pub fn url(&self) -> Option<&str> {
        self.control.hello().url.as_deref()
    }

    /// Completes at SIGTERM, at SIGINT, or when an operator asks for a stop. The signals no longer end the
    /// process by themselves, so a host must wait for this.
    pub async fn stop_requested(&mut self) {
        let stop = self.control.stop.clone();
        if !stop.is_cancelled() {
            stop.run_until_cancelled(&mut self.termination).await;
            stop.cancel();
        }
    }

    /// Serves until a stop is [requested](Self::stop_requested), and then stops.
    pub async fn until_stopped(mut self) {
        self.stop_requested().await;
        self.stop().await;
    }

    /// Refuses new calls, lets the running ones finish, and closes the store. A second signal cuts that short.
    pub async fn stop(self) {
        self.stop_after(async {}).await;
    }

    /// Like [`stop`](Self::stop), and gives `other_work` the same time to finish.
    pub async fn stop_after(mut self, other_work: impl Future<Output = ()>) {
        let Integration { store, mirror, chain, switchboard, envelope, .. } = &**self.registry.parts();
        let tasks = &envelope.tasks;
        let patience = self.registry.config().shutdown_timeout;
        tasks.close();
        if !tasks.is_empty() {
            tracing::info!(
                "stopping: {} running call(s) get {} to finish",
                tasks.len(),
                humantime::format_duration(patience)
            );
        }
        let impatience = async {
            match platform::termination() {
                Ok(signal) => signal.await,
                Err(_) => std::future::pending().await,
            }
        };
        tokio::select! {
            _ = timeout(patience, futures_util::future::join(tasks.wait(), other_work)) => {}
            () = impatience => {}
        }
        if !tasks.is_empty() {
            tracing::warn!("{} call(s) are cut short: their outcome will be unknown", tasks.len());
        }
        self.closing.cancel();
        self.answering.close();
        let _ = timeout(LAST_ANSWERS, self.answering.wait()).await;
        self.chores.shutdown().await;

        let recorded = async {
            switchboard.record(store).await?;
            chain.head().await
        };
        let recorded = recorded.await;
        mirror.catch_up().await;
        if recorded.is_ok() {
            super::evidence::sign_off(self.registry.parts()).await;
        }
        let signed_off = envelope.sign_off().await;
        store.close().await;
        if let Err(error) = signed_off.and(recorded) {
            tracing::error!("the store was not closed cleanly: {error}");
        }
        tracing::info!("stopped");
        drop(self.announcements);
    }
}
