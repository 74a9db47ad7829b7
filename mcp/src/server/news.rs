//! What a client is told between its requests: that a list or a resource has changed, and what its servers log.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use cameleer_runtime_agent::{EntryKind, Tool};
use rmcp::ErrorData;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::Server;
use super::resources::Located;
use crate::auth::Identity;
use crate::channel::News;
use crate::gateway::{Visitor, Watch};
use crate::lock;

/// How many resources one client may subscribe to.
const MOST_SUBSCRIPTIONS: usize = 256;

/// One client's, by the URIs that it knows.
#[derive(Clone, Default)]
pub(super) struct Subscriptions(Arc<Mutex<HashMap<String, Subscription>>>);

struct Subscription {
    reader: Arc<Tool>,
    /// The URI that its server knows.
    inner: String,
    watch: Arc<Watch>,
}

/// The notifications for one client, in turn.
pub(super) struct Notifications {
    server: Arc<Server>,
    identity: Arc<Identity>,
    subscriptions: Subscriptions,
    changes: watch::Receiver<()>,
    news: mpsc::Receiver<News>,
    /// Digests of the prompts and the readers of resources that it was last offered.
    offered: [(EntryKind, u64); 2],
}

impl Subscriptions {
    pub(super) async fn add(
        &self,
        uri: &str,
        server: &Server,
        identity: &Identity,
        visitor: &Visitor<'_>,
    ) -> Result<(), ErrorData> {
        let Located { reader, arguments } = server.locate(uri, identity, visitor).await?;
        if !server.offers(&reader, identity) {
            return Err(ErrorData::invalid_params("This resource is disabled.", None));
        }
        // A route's resource announces no change.
        let Some(servers) = server.servers().filter(|_| reader.definition().provider().is_some()) else {
            return Ok(());
        };
        let inner = arguments["uri"].as_str().unwrap_or_default().to_owned();
        let watch = servers.watch(&reader, &inner, visitor).await?;
        let mut all = lock(&self.0);
        if all.len() >= MOST_SUBSCRIPTIONS && !all.contains_key(uri) {
            return Err(ErrorData::invalid_params(
                format!("A client can subscribe to {MOST_SUBSCRIPTIONS} resources."),
                None,
            ));
        }
        all.insert(uri.to_owned(), Subscription { reader, inner, watch });
        Ok(())
    }

    /// Lets an update of a part name the resource that was subscribed to. rmcp sends a stateless client no other.
    pub(super) fn name_the_whole(&self, message: &mut Value) {
        let Some(Value::String(part)) = message.pointer_mut("/params/uri") else { return };
        let all = lock(&self.0);
        if let Some(whole) = all.keys().filter(|uri| part.starts_with(*uri)).max_by_key(|uri| uri.len()) {
            part.clone_from(whole);
        }
    }

    pub(super) async fn remove(&self, uri: &str) {
        let removed = lock(&self.0).remove(uri);
        if let Some(subscription) = removed {
            subscription.watch.end().await;
        }
    }
}

impl Notifications {
    pub(super) fn new(
        server: &Arc<Server>,
        identity: Arc<Identity>,
        subscriptions: Subscriptions,
        news: mpsc::Receiver<News>,
    ) -> Self {
        Self {
            changes: server.registry.changes(),
            offered: [EntryKind::Prompt, EntryKind::Resource]
                .map(|kind| (kind, listed(server, kind, &identity))),
            server: Arc::clone(server),
            identity,
            subscriptions,
            news,
        }
    }

    /// Each has a `method`, and perhaps `params`. Nothing, once the client or the registry is gone.
    pub(super) async fn next(&mut self) -> Option<Vec<Value>> {
        tokio::select! {
            changed = self.changes.changed() => changed.ok().map(|()| self.changed_lists()),
            news = self.news.recv() => Some(match news? {
                News::ListChanged(kind) => Vec::from_iter(list_changed(kind)),
                News::Updated(server, params) => Vec::from_iter(self.updated(&server, &params)),
                News::Message(message) => vec![message],
            }),
        }
    }

    /// The tools are not compared, since there may be thousands, for each of thousands of clients.
    fn changed_lists(&mut self) -> Vec<Value> {
        let mut changed = vec![EntryKind::Tool];
        for (kind, before) in &mut self.offered {
            let now = listed(&self.server, *kind, &self.identity);
            changed.extend((std::mem::replace(before, now) != *before).then_some(*kind));
        }
        changed.into_iter().filter_map(list_changed).collect()
    }

    /// A server may also name a part of the resource that was subscribed to.
    fn updated(&self, server: &str, params: &Value) -> Option<Value> {
        let changed = params["uri"].as_str()?;
        let subscriptions = lock(&self.subscriptions.0);
        let of_server = subscriptions
            .iter()
            .filter(|(_, it)| it.reader.definition().provider().is_some_and(|it| it.server == server));
        let mut published = of_server.filter_map(|(uri, subscription)| {
            let rest = changed.strip_prefix(&subscription.inner)?;
            let is_part =
                rest.is_empty() || rest.starts_with(['/', '#', '?']) || subscription.inner.ends_with('/');
            (is_part && self.server.offers(&subscription.reader, &self.identity))
                .then(|| format!("{uri}{rest}"))
        });
        Some(json!({"method": "notifications/resources/updated", "params": {"uri": published.next()?}}))
    }
}

fn listed(server: &Server, kind: EntryKind, identity: &Identity) -> u64 {
    let mut digest = DefaultHasher::new();
    server.offered(kind, identity).iter().for_each(|entry| entry.definition().to_mcp().hash(&mut digest));
    digest.finish()
}

fn list_changed(kind: EntryKind) -> Option<Value> {
    let list = match kind {
        EntryKind::Tool => "tools",
        EntryKind::Prompt => "prompts",
        EntryKind::Resource => "resources",
        EntryKind::Instructions => return None,
    };
    Some(json!({"method": format!("notifications/{list}/list_changed")}))
}
