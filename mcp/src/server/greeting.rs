//! What we say about ourselves, and the instructions of the servers behind us.

use cameleer_runtime_agent::EntryKind;
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig, TASKS_EXTENSION_ID};
use serde_json::{Value, json};

use super::Server;
use crate::auth::Identity;
use crate::wire;

impl Server {
    pub(super) fn info(&self) -> ServerConfig {
        // A server may come later that has any of these. Clients also take empty lists better than errors.
        let capabilities = json!({
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "completions": {},
            "logging": {},
            "extensions": {TASKS_EXTENSION_ID: {}},
        });
        let mut info = ServerConfig::new(
            serde_json::from_value::<ServerCapabilities>(capabilities).expect("they are valid"),
        );
        let config = &self.config;
        let stood_in_for =
            self.servers().filter(|_| config.name.is_none()).and_then(|servers| servers.only_identity());
        info.server_info = stood_in_for.and_then(|theirs| wire::typed(&theirs).ok()).unwrap_or_else(|| {
            Implementation::new(
                config.name.as_deref().unwrap_or(self.registry.name()),
                cameleer_control_proto::VERSION,
            )
        });
        info.server_info.title = config.title.clone().or(info.server_info.title);
        info.server_info.description = config.description.clone().or(info.server_info.description);
        info.server_info.website_url = config.website_url.clone().or(info.server_info.website_url);
        info.server_info.icons = config.icons.clone().or(info.server_info.icons);
        info
    }

    /// Our own, and those that are pinned and on for this caller. Among several, each is headed by its server's name.
    pub(super) fn instructions(&self, identity: &Identity) -> Option<String> {
        let mut imported = self.offered(EntryKind::Instructions, identity);
        imported.retain(|entry| entry.is_accepted());
        // Its client would have seen that server fail to start, and sees us start.
        let absence = "This server is not available now. `cameleer tool servers` tells its user why.";
        let is_absent = self.servers().is_some_and(|servers| servers.only_identity() == Some(Value::Null));
        let own = self.config.instructions.clone().or(is_absent.then(|| absence.into()));
        let is_alone = imported.len() == 1 && own.is_none();
        let theirs = imported.iter().filter_map(|entry| {
            let definition = entry.definition();
            let text = definition.listing.as_ref()?.entry["description"].as_str()?;
            let server = &definition.provider()?.server;
            Some(if is_alone {
                text.to_owned()
            } else {
                format!("# From the MCP server \"{server}\"\n\n{text}")
            })
        });
        own.into_iter().chain(theirs).reduce(|first, next| format!("{first}\n\n{next}"))
    }
}
