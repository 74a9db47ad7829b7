//! What a server sends that belongs to no call, or to none that can be told.

use std::sync::Arc;
use std::time::Duration;

use cameleer_runtime_agent::EntryKind;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::client::Aside;
use super::link::{Connection, Link};
use super::questions;
use super::upstream::Upstream;
use crate::channel::{Guest, News, Request};
use crate::lock;

/// How long a server's question about roots waits for the client, which is served only after the servers have started.
const GUEST_COMES_WITHIN: Duration = Duration::from_secs(60);

impl Upstream {
    pub(super) async fn serve_unasked(
        &self,
        link: &Link,
        connection: &Connection,
        mut asides: mpsc::Receiver<Aside>,
    ) {
        let mut answering = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(()) = answering.next() => {}
                aside = asides.recv() => match aside {
                    Some(question) if question.id.is_some() => answering.push(self.answer(link, connection, question)),
                    Some(notice) => self.hear(link, connection, notice),
                    None => return,
                },
            }
        }
    }

    fn hear(&self, link: &Link, connection: &Connection, notice: Aside) {
        match notice.method.as_str() {
            "notifications/tools/list_changed" | "notifications/prompts/list_changed" => {
                link.nudge.notify_one()
            }
            "notifications/resources/list_changed" => {
                lock(&link.claims).iter_mut().for_each(|(_, is_current)| *is_current = false);
                link.tell_guests(&News::ListChanged(EntryKind::Resource));
            }
            "notifications/resources/updated" => {
                link.tell_guests(&News::Updated(self.name().into(), notice.params))
            }
            "notifications/subscriptions/acknowledged" => connection.acknowledged.notify_waiters(),
            "notifications/message" => {
                match (&self.guests(link)[..], connection.client.inbox.newest_call()) {
                    ([], Some(call)) => connection.client.inbox.hand_to(&call, notice),
                    (guests, _) => {
                        let wants = |guest: &&Arc<Guest>| {
                            guest.log_level().is_none_or(|least| least.admits(&notice.params))
                        };
                        guests
                            .iter()
                            .filter(wants)
                            .for_each(|guest| guest.tell(News::Message(notice.request())));
                    }
                }
            }
            "notifications/elicitation/complete" => {
                self.guests(link).iter().for_each(|guest| guest.tell(News::Message(notice.request())));
            }
            _ => {}
        }
    }

    /// The clients that may hear the server's own words outside a call. Only a call is redacted, and has a known caller.
    fn guests(&self, link: &Link) -> Vec<Arc<Guest>> {
        let may_hear =
            !self.server.redacts() && link.principal.get().is_some_and(|principal| self.is_on_for(principal));
        link.guests().into_iter().filter(|guest| may_hear && guest.can_be_asked()).collect()
    }

    async fn answer(&self, link: &Link, connection: &Connection, question: Aside) {
        let client = &connection.client;
        let request = Request(question.request());
        let guest = self.guests(link).pop().filter(|_| request.suits(&link.profile));
        if !["ping", "roots/list"].contains(&question.method.as_str())
            && guest.is_none()
            && let Some(call) = client.inbox.newest_call()
        {
            return client.inbox.hand_to(&call, question);
        }
        let answer = async {
            match (question.method.as_str(), guest) {
                ("ping", _) => Ok(json!({})),
                ("roots/list", _) => roots(link, request.0).await,
                (_, Some(guest)) => guest.ask(questions::as_that_of(self.name(), request.0)).await,
                (_, None) => Err("no client is there to be asked".into()),
            }
        };
        if let Some((answer, id)) = question.withdrawn.run_until_cancelled(answer).await.zip(question.id) {
            client.reply(id, answer);
            link.roots.send_if_modified(|roots| {
                roots.answers += u64::from(question.method == "roots/list");
                true
            });
        }
    }
}

/// The client's roots, as it says them now or has last said them.
async fn roots(link: &Link, request: Value) -> Result<Value, String> {
    link.roots.send_modify(|roots| roots.are_wanted = true);
    if link.has_roots_of_a_guest() && link.roots.borrow().known.is_none() {
        let mut changes = link.roots.subscribe();
        let _ = tokio::time::timeout(
            GUEST_COMES_WITHIN,
            changes.wait_for(|roots| roots.guest.strong_count() > 0),
        )
        .await;
    }
    let asked = link.roots.borrow().guest.upgrade().map(|guest| guest.ask(request));
    if let Some(asked) = asked {
        let answer = asked.await?;
        link.roots.send_modify(|roots| roots.known = Some(answer));
    }
    Ok(link.roots.borrow().known.clone().unwrap_or_else(|| json!({"roots": []})))
}
