//! `tools/list`, in order of name. A cursor is the last name, so a change between pages skips and repeats nothing.

use cameleer_runtime_agent::Tool;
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
        let mut listed =
            tools.iter().filter(|tool| tool.name() > after.as_str() && self.offers(tool, identity));
        let mut page = ListToolsResult::with_all_items(
            listed.by_ref().take(self.config.page_size).map(|tool| wire::tool(tool.definition())).collect(),
        );
        page.next_cursor =
            listed.next().and(page.tools.last()).map(|last| const_hex::encode(last.name.as_bytes()));
        Ok(page)
    }

    /// Whether this caller may know of `tool`.
    pub(super) fn offers(&self, tool: &Tool, identity: &Identity) -> bool {
        self.config.exposes(tool.definition())
            && tool.admits_roles(&identity.roles)
            && self.registry.is_enabled(tool.name(), &identity.principal)
    }
}
