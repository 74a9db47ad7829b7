//! A subscription to one resource of a server. The clients of a link share it, and it is made again on each new connection.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::client::Failure;
use super::link::{Connection, Link};
use super::upstream::Upstream;
use crate::lock;

/// How long a server may take to confirm that it begins or ends.
const CONFIRMS_WITHIN: Duration = Duration::from_secs(10);

/// Dropping the last one ends the subscription.
pub(crate) struct Watch {
    end: DropGuard,
    task: JoinHandle<()>,
}

type Confirm = Option<oneshot::Sender<Result<(), Failure>>>;

impl Watch {
    pub(super) async fn of(upstream: &Upstream, link: &Arc<Link>, uri: &str) -> Result<Arc<Self>, Failure> {
        let (confirm, confirmed) = oneshot::channel();
        let watch = {
            let mut watches = lock(&link.watches);
            watches.retain(|_, watch| watch.strong_count() > 0);
            if let Some(watch) = watches.get(uri).and_then(std::sync::Weak::upgrade) {
                return Ok(watch);
            }
            let end = link.end.child_token();
            let task = upstream.setup.runtime.spawn(keep(
                Arc::clone(link),
                uri.to_owned(),
                end.clone(),
                Some(confirm),
            ));
            let watch = Arc::new(Self { end: end.drop_guard(), task });
            watches.insert(uri.to_owned(), Arc::downgrade(&watch));
            watch
        };
        match timeout(CONFIRMS_WITHIN, confirmed).await {
            Ok(Ok(Err(refusal))) => Err(refusal),
            _ => Ok(watch),
        }
    }

    /// Like dropping it, but waits until the server knows.
    pub(crate) async fn end(self: Arc<Self>) {
        if let Some(Self { end, task }) = Arc::into_inner(self) {
            drop(end);
            let _ = task.await;
        }
    }
}

async fn keep(link: Arc<Link>, uri: String, end: CancellationToken, mut confirm: Confirm) {
    let renew = async {
        loop {
            let connection = link.next_connection().await;
            connection.given_up.run_until_cancelled(subscribe(&connection, &uri, &mut confirm)).await;
        }
    };
    end.run_until_cancelled(renew).await;
    if let Some(connection) = link.current().filter(|it| !it.client.has_rounds() && !link.end.is_cancelled())
    {
        let _ = timeout(CONFIRMS_WITHIN, connection.client.ask("resources/unsubscribe", json!({"uri": uri})))
            .await;
    }
}

/// Never completes.
async fn subscribe(connection: &Connection, uri: &str, confirm: &mut Confirm) {
    let client = &connection.client;
    let mut tell = |outcome| confirm.take().map(|confirm| confirm.send(outcome));
    if !client.has_rounds() {
        tell(client.ask("resources/subscribe", json!({"uri": uri})).await.map(drop));
        return std::future::pending().await;
    }
    loop {
        let acknowledged = connection.acknowledged.notified();
        let params = json!({"notifications": {"resourceSubscriptions": [uri]}});
        let mut listening = std::pin::pin!(client.ask("subscriptions/listen", params));
        tokio::select! {
            ended = &mut listening => drop(tell(ended.map(drop))),
            () = acknowledged => {
                tell(Ok(()));
                let _ = listening.await;
            }
        }
        sleep(Duration::from_secs(1)).await;
    }
}
