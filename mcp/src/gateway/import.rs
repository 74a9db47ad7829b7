//! Merges what a server's links are offered, and publishes that.
//!
//! Where two links differ, the later change counts. A caller can use an entry only while its own link has it as published.

use std::collections::BTreeMap;
use std::sync::Arc;

use cameleer_control_proto::reply::LeftOut;
use cameleer_control_proto::text::visible;
use cameleer_runtime_agent::{EntryKind, Faults, StoreError, WeakRegistry};
use serde_json::Value;

use super::entries::Built;
use super::link::{Connection, Link};
use super::offer::{Entry, Key, Offer, is_same};
use super::upstream::Upstream;
use crate::channel::News;
use crate::lock;

/// What is published. Nothing, before the first import.
#[derive(Default)]
pub(super) struct Merged(Option<BTreeMap<Key, Arc<Entry>>>);

/// What the last import came to.
#[derive(Default)]
pub(super) struct Summary {
    /// By their names in the catalog.
    pub(super) imported: Vec<(EntryKind, String)>,
    pub(super) left_out: Vec<LeftOut>,
    pub(super) warnings: Vec<String>,
    /// The configuration names tools that the server does not have, so none is published.
    pub(super) misnamed: Option<Faults>,
    pub(super) revision: Option<String>,
    /// What the server calls itself.
    pub(super) identity: Value,
}

impl Upstream {
    /// Takes in what `link` is offered now, and marks it as up.
    pub(super) async fn adopt(
        self: &Arc<Self>,
        link: &Link,
        connection: &Arc<Connection>,
        mut offer: Offer,
    ) -> Result<(), StoreError> {
        let mut merged = self.merged.lock().await;
        let before = link.offer().unwrap_or_default();
        let mut entries = merged.0.clone().unwrap_or_default();
        let has_changed = self.merge(link, &before, &mut offer, &mut entries);
        self.note_greeting(connection);
        if merged.0.is_none() && !self.has_named_tools(&entries) {
            link.set_up(connection, Arc::default());
            return Ok(());
        }
        if has_changed || merged.0.is_none() {
            self.publish(&entries, offer.left_out.clone()).await?;
            merged.0 = Some(entries);
        }

        // What changes for this link alone is no change of the catalog.
        let is_in_one = |key: &&Key| before.entries.contains_key(*key) != offer.entries.contains_key(*key);
        let mut changed: Vec<_> =
            before.entries.keys().chain(offer.entries.keys()).filter(is_in_one).map(|key| key.0).collect();
        changed.sort();
        changed.dedup();
        let has_been_listed = link.offer().is_some() || link.opened.elapsed() >= self.server.start_timeout;
        link.set_up(connection, offer.into());
        changed
            .into_iter()
            .filter(|_| has_been_listed)
            .for_each(|kind| link.tell_guests(&News::ListChanged(kind)));
        Ok(())
    }

    /// Brings `entries` up to date, and says whether that has changed them. Equal entries are shared from then on.
    fn merge(
        &self,
        link: &Link,
        before: &Offer,
        offer: &mut Offer,
        entries: &mut BTreeMap<Key, Arc<Entry>>,
    ) -> bool {
        let mut has_changed = false;
        for (key, entry) in &mut offer.entries {
            let is_news = |known: &Entry| match before.entries.get(key) {
                Some(last) => !is_same(&last.listed, &entry.listed),
                None => !is_same(&known.pinned, &entry.pinned),
            };
            match entries.get(key) {
                Some(known) if is_same(&known.listed, &entry.listed) => *entry = Arc::clone(known),
                Some(known) if !is_news(known) => {}
                _ => {
                    entries.insert(key.clone(), Arc::clone(entry));
                    has_changed = true;
                }
            }
        }
        for gone in before.entries.keys().filter(|key| !offer.entries.contains_key(key)) {
            let has_it = |other: &Arc<Link>| {
                !std::ptr::eq(&**other, link) && other.offer().is_some_and(|it| it.entries.contains_key(gone))
            };
            has_changed |= !self.links().iter().any(has_it) && entries.remove(gone).is_some();
        }
        has_changed
    }

    fn note_greeting(&self, connection: &Connection) {
        let greeting = &connection.client.greeting;
        let mut summary = lock(&self.summary);
        summary.revision = Some(connection.client.revision.to_string());
        summary.identity = greeting
            .get("serverInfo")
            .unwrap_or(&greeting["_meta"]["io.modelcontextprotocol/serverInfo"])
            .clone();
    }

    /// A guard on a misspelt tool would guard nothing.
    fn has_named_tools(&self, entries: &BTreeMap<Key, Arc<Entry>>) -> bool {
        let misnamed = self.server.check_names(entries).err();
        let mut summary = lock(&self.summary);
        if let (Some(faults), None, Some(_)) = (&misnamed, &summary.misnamed, &self.setup.registry) {
            tracing::error!("no tool of the MCP server `{}` is published: {faults}", self.name());
        }
        summary.misnamed = misnamed;
        summary.misnamed.is_none()
    }

    async fn publish(
        self: &Arc<Self>,
        entries: &BTreeMap<Key, Arc<Entry>>,
        malformed: Vec<LeftOut>,
    ) -> Result<(), StoreError> {
        let registry = self.setup.registry.as_ref().and_then(WeakRegistry::upgrade);
        let Built { imported, mut left_out, warnings } = self.build(entries, registry.as_ref()).await?;
        let mut names: Vec<_> =
            imported.iter().map(|it| (it.tool.definition().kind(), it.tool.name().to_owned())).collect();
        left_out.extend(malformed);
        if let Some(registry) = registry {
            self.log_import(&imported, &left_out, &warnings);
            registry.import(&self.server.source(), imported).await?;
            let is_anothers = |(kind, name): &mut (EntryKind, String)| {
                registry
                    .entry(*kind, name)
                    .is_some_and(|it| it.definition().provider().is_none_or(|it| it.server != self.name()))
            };
            let taken = names.extract_if(.., is_anothers);
            left_out.extend(taken.map(|(_, name)| LeftOut { name, reason: "its name is taken".into() }));
        }
        let mut summary = lock(&self.summary);
        summary.imported = names;
        summary.left_out = left_out;
        summary.warnings = warnings;
        Ok(())
    }

    fn log_import(
        &self,
        imported: &[cameleer_runtime_agent::Imported],
        left_out: &[LeftOut],
        warnings: &[String],
    ) {
        let server = self.name();
        let tools =
            || imported.iter().map(|it| &it.tool).filter(|tool| tool.definition().kind() == EntryKind::Tool);
        tracing::info!("the MCP server `{server}` has {} tool(s)", tools().count());
        let asking: Vec<_> =
            tools().filter(|tool| tool.may_need_approval()).map(|tool| tool.name()).collect();
        if let [first, ..] = asking[..] {
            let how = format!("camel.ai.mcp.{server}.tools.{first}.approval=never");
            tracing::info!("these will need approval: {} (to change that for one: {how})", asking.join(", "));
        }
        for LeftOut { name, reason } in left_out.iter().filter(|it| it.reason != Built::NOT_CHOSEN) {
            tracing::warn!("skipping `{}` of the MCP server `{server}`: {}", visible(name), visible(reason));
        }
        warnings.iter().for_each(|warning| tracing::warn!("the MCP server `{server}`: {}", visible(warning)));
    }
}
