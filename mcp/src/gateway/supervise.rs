//! Keeps one link connected, and what it is offered imported, until it ends.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::client::{Aside, Failure, Inbox};
use super::link::{Connection, Link};
use super::offer::Offer;
use super::upstream::Upstream;

/// How long a server may take to start. `npx` may have to download it first.
const CONNECT: Duration = Duration::from_mins(2);
/// How often the lists are read again, for servers that do not announce a change.
const RELIST: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

impl Upstream {
    /// Connects `link`, once the one that makes way for it has ended.
    pub(super) fn keep_open(self: &Arc<Self>, link: &Arc<Link>, predecessor: Option<Arc<Link>>) {
        let (upstream, link) = (Arc::clone(self), Arc::clone(link));
        let task = async move {
            let _ending = link.has_ended.clone().drop_guard();
            if let Some(predecessor) = predecessor {
                predecessor.end.cancel();
                predecessor.has_ended.cancelled().await;
            }
            tokio::select! {
                () = link.end.cancelled() => {}
                () = upstream.end_when_idle(&link) => {}
                () = upstream.supervise(&link) => {}
            }
            let connection = link.current();
            link.set_down(Failure::NotSent("its session has ended".into()));
            if let Some(connection) = connection {
                connection.client.close().await;
            }
        };
        self.setup.tasks.spawn_on(task, &self.setup.runtime);
    }

    async fn supervise(self: &Arc<Self>, link: &Arc<Link>) {
        let mut pause = Duration::ZERO;
        loop {
            let since = Instant::now();
            let before = link.complaint();
            let (unasked, asides) = mpsc::channel(Inbox::BACKLOG);
            let why = match timeout(CONNECT, self.connect(link, &unasked)).await {
                Ok(Ok(client)) => self.follow(link, &Connection::new(client), asides).await,
                Ok(Err(why)) => Some(why),
                Err(_) => Some(Failure::Lost("it did not answer".into())),
            };
            let was_up = link.current().is_some();
            if let Some(why) = why {
                if (was_up || before != Some(why.to_string())) && self.setup.registry.is_some() {
                    tracing::warn!(
                        "the MCP server `{}` is down, and will be tried again: {}",
                        self.name(),
                        visible(&why)
                    );
                }
                link.set_down(why);
                pause = if since.elapsed() > RELIST {
                    Duration::ZERO
                } else {
                    (pause * 2).clamp(SHORTEST_PAUSE, RELIST)
                };
                // A call cuts the pause short, but not to nothing.
                let _ = tokio::join!(sleep(pause.min(SHORTEST_PAUSE)), timeout(pause, link.nudge.notified()));
            }
            link.set_connecting();
        }
    }

    /// Serves `connection` until it fails, and says why it did. Nothing, if a caller has given it up and waits for the next.
    async fn follow(
        self: &Arc<Self>,
        link: &Arc<Link>,
        connection: &Arc<Connection>,
        asides: mpsc::Receiver<Aside>,
    ) -> Option<Failure> {
        let _given_up = connection.given_up.clone().drop_guard();
        let client = &connection.client;
        let listen = async {
            tokio::join!(
                client.listen(),
                listen_for_changes(link, connection),
                self.serve_unasked(link, connection, asides)
            );
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = connection.given_up.cancelled() => None,
            why = client.inbox.closed() => Some(Failure::NotSent(why)),
            never = listen => never,
            why = self.relist(link, connection) => Some(why),
        }
    }

    /// Imports the lists whenever they may have changed.
    async fn relist(self: &Arc<Self>, link: &Link, connection: &Arc<Connection>) -> Failure {
        loop {
            let listed = timeout(RELIST, Offer::read(&connection.client, &link.profile, self.name())).await;
            let is_up = link.current().is_some();
            match listed.unwrap_or_else(|_| Err(Failure::Lost("it does not answer".into()))) {
                Ok(offer) => {
                    if let Err(error) = self.adopt(link, connection, offer).await {
                        return Failure::NotSent(format!("its tools cannot be pinned: {error}"));
                    }
                }
                Err(Failure::Rpc(_) | Failure::Status(429, _)) if is_up => {}
                // A server that does one thing at a time is only busy.
                Err(Failure::Lost(_)) if is_up && !link.calls.is_empty() => {}
                Err(why) => return why,
            }
            let _ = timeout(RELIST, link.nudge.notified()).await;
        }
    }
}

/// In the stateless era, changes of the lists are told only to who asks.
async fn listen_for_changes(link: &Link, connection: &Connection) {
    let client = &connection.client;
    let lists = ["tools", "prompts", "resources"]
        .into_iter()
        .filter(|list| client.declares(&format!("{list}/listChanged")));
    let wanted: serde_json::Map<_, _> =
        lists.map(|list| (format!("{list}ListChanged"), true.into())).collect();
    let mut pause = SHORTEST_PAUSE;
    while client.has_rounds() && !wanted.is_empty() {
        let since = Instant::now();
        if let Err(Failure::Rpc(_)) =
            client.ask("subscriptions/listen", json!({"notifications": wanted})).await
        {
            return;
        }
        // It may have restarted with other tools.
        link.nudge.notify_one();
        pause = if since.elapsed() > RELIST { SHORTEST_PAUSE } else { (pause * 2).min(RELIST) };
        sleep(pause).await;
    }
}

fn visible(why: &Failure) -> String {
    cameleer_control_proto::text::visible(&why.to_string()).into_owned()
}
