//! The lists of tools and prompts, in order of name. A cursor is the last name, so a change between pages skips and
//! repeats nothing.

use std::collections::HashSet;

use cameleer_runtime_agent::{EntryKind, Tool, discovery};
use rmcp::ErrorData;
use rmcp::model::JsonObject;
use serde_json::Value;

use super::Server;
use crate::auth::Identity;
use crate::gateway::{View, Visitor};

impl Server {
    pub(super) async fn list_tools(
        &self,
        cursor: Option<&str>,
        identity: &Identity,
        visitor: &Visitor<'_>,
    ) -> Result<JsonObject, ErrorData> {
        let view = self.visit(identity, visitor).await;
        let after = read_cursor(cursor)?;
        let has_discovery = self.config.has_discovery;
        let own =
            has_discovery.then(|| discovery::definitions(&self.registry, self.offer_to(identity))).flatten();
        let is_listed = |tool: &Tool| !(has_discovery && tool.definition().searchable) && view.has(tool);

        let offered = self.offered(EntryKind::Tool, identity);
        let rest = offered.iter().filter(|tool| tool.name() > after.as_str() && is_listed(tool));
        let rest = rest.take(self.config.page_size.saturating_add(1)).map(|tool| tool.definition().to_mcp());
        let mut tools: Vec<_> = rest.chain(own.into_iter().flatten()).collect();
        // The older era has only objects as structured results.
        if visitor.profile.as_ref().is_some_and(|profile| !profile.has_rounds) {
            for tool in tools.iter_mut().filter_map(Value::as_object_mut) {
                tool.retain(|field, schema| field != "outputSchema" || schema["type"] == "object");
            }
        }
        Ok(self.page("tools", "name", tools, &after))
    }

    pub(super) async fn list_prompts(
        &self,
        cursor: Option<&str>,
        identity: &Identity,
        visitor: &Visitor<'_>,
    ) -> Result<JsonObject, ErrorData> {
        let view = self.visit(identity, visitor).await;
        let offered = self.offered(EntryKind::Prompt, identity);
        let prompts =
            offered.iter().filter(|prompt| view.has(prompt)).map(|prompt| prompt.definition().to_mcp());
        Ok(self.page("prompts", "name", prompts.collect(), &read_cursor(cursor)?))
    }

    /// Has the servers that this caller may use meet it.
    pub(super) async fn visit(&self, identity: &Identity, visitor: &Visitor<'_>) -> View {
        let Some(servers) = self.servers() else { return View::default() };
        let kinds = [EntryKind::Tool, EntryKind::Prompt, EntryKind::Resource];
        let offered = kinds.map(|kind| self.offered(kind, identity));
        let providers = offered.iter().flatten().filter_map(|entry| entry.definition().provider());
        let usable: HashSet<_> = providers.map(|provider| provider.server.as_str()).collect();
        servers.visit(visitor, |server| usable.contains(server)).await
    }

    /// The result whose `field` has those of `items` whose `key` comes `after` a cursor, as far as they fit in a page.
    pub(super) fn page(&self, field: &str, key: &str, mut items: Vec<Value>, after: &str) -> JsonObject {
        items.retain(|item| item[key].as_str() > Some(after));
        items.sort_by(|a, b| a[key].as_str().cmp(&b[key].as_str()));
        let has_more = items.drain(self.config.page_size.min(items.len())..).len() > 0;
        let cursor =
            items.last().filter(|_| has_more).and_then(|last| last[key].as_str()).map(const_hex::encode);
        let cursor = cursor.map(|cursor| ("nextCursor".to_owned(), cursor.into()));
        [(field.to_owned(), items.into())].into_iter().chain(cursor).collect()
    }
}

pub(super) fn read_cursor(cursor: Option<&str>) -> Result<String, ErrorData> {
    let decode = |cursor| const_hex::decode(cursor).ok().and_then(|name| String::from_utf8(name).ok());
    cursor
        .map_or(Some(String::new()), decode)
        .ok_or_else(|| ErrorData::invalid_params("this is not a cursor of ours", None))
}
