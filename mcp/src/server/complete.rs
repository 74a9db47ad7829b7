//! `completion/complete`: a server suggests values for an argument of its prompt or template. A route suggests none.

use cameleer_runtime_agent::EntryKind;
use rmcp::ErrorData;
use serde_json::Value;

use super::Server;
use super::resources::Located;
use crate::auth::Identity;
use crate::gateway::{Visitor, in_catalog};

impl Server {
    /// The server's result, if there is one.
    pub(super) async fn complete(
        &self,
        mut params: Value,
        identity: &Identity,
        visitor: &Visitor<'_>,
    ) -> Result<Option<Value>, ErrorData> {
        let reference = &mut params["ref"];
        let entry = if let Some(uri) = reference["uri"].as_str() {
            let Located { reader, mut arguments } = self.locate(uri, identity, visitor).await?;
            reference["uri"] = arguments.shift_remove("uri").unwrap_or_default();
            reader
        } else {
            let name = in_catalog(EntryKind::Prompt, reference["name"].as_str().unwrap_or_default());
            let prompt =
                self.exposed(EntryKind::Prompt, &name).filter(|prompt| self.admits(prompt, identity));
            let prompt = prompt.ok_or_else(|| ErrorData::invalid_params("There is no such prompt.", None))?;
            reference["name"] = prompt.definition().provider().map(|provider| provider.name.as_str()).into();
            prompt
        };
        // This is no call, so nothing would ask a person or a rule.
        let is_open = self.offers(&entry, identity) && !self.registry.may_hold_back(&entry);
        match self.servers().filter(|_| is_open && entry.definition().provider().is_some()) {
            Some(servers) => servers.complete(&entry, params, visitor).await,
            None => Ok(None),
        }
    }
}
