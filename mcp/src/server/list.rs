//! `tools/list`, in order of name. A cursor is the last name, so a change between pages skips and repeats nothing.

use cameleer_runtime_agent::{Tool, discovery};
use rmcp::ErrorData;
use rmcp::model::ListToolsResult;

use super::Server;
use crate::auth::Identity;
use crate::wire;

impl Server {
    pub(super) fn list(
        &self,
        cursor: Option<&str>,
        identity: &Identity,
    ) -> Result<ListToolsResult, ErrorData> {
        let decode = |cursor| const_hex::decode(cursor).ok().and_then(|name| String::from_utf8(name).ok());
        let after = cursor
            .map_or(Some(String::new()), decode)
            .ok_or_else(|| ErrorData::invalid_params("this is not a cursor of ours", None))?;
        let tools = self.registry.tools();
        let has_discovery = self.config.has_discovery;
        let is_listed =
            |tool: &Tool| !(has_discovery && tool.definition().searchable) && self.offers(tool, identity);
        let own = has_discovery
            .then(|| discovery::definitions(&self.registry, |tool| self.offers(tool, identity)))
            .flatten();
        let rest = tools
            .iter()
            .filter(|tool| tool.name() > after.as_str() && is_listed(tool))
            .take(self.config.page_size.saturating_add(1));
        let rest = rest.map(|tool| tool.definition().to_mcp()).chain(own.into_iter().flatten());
        let mut tools: Vec<_> = rest.map(wire::tool).filter(|tool| *tool.name > *after).collect();
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        let has_more = tools.drain(self.config.page_size.min(tools.len())..).len() > 0;
        let mut page = ListToolsResult::with_all_items(tools);
        page.next_cursor =
            page.tools.last().filter(|_| has_more).map(|last| const_hex::encode(last.name.as_bytes()));
        Ok(page)
    }

    /// Whether this caller may know of `tool`.
    pub(super) fn offers(&self, tool: &Tool, identity: &Identity) -> bool {
        self.exposes(tool)
            && tool.admits_roles(&identity.roles)
            && self.registry.is_enabled(tool, &identity.principal)
    }
}
