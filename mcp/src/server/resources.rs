//! Resources, of routes and of imported servers: listing them, and finding the entry that reads one.

use std::sync::Arc;

use cameleer_runtime_agent::{EntryKind, Tool};
use percent_encoding::percent_decode_str;
use regex::Regex;
use rmcp::ErrorData;
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::Server;
use super::list::read_cursor;
use crate::auth::Identity;
use crate::gateway::{Claims, Resources, Visitor, in_catalog};

/// One of MCP's two lists of resources.
#[derive(Clone, Copy)]
pub(super) enum ResourceList {
    Resources,
    Templates,
}

/// Where a URI leads.
pub(super) struct Located {
    pub(super) reader: Arc<Tool>,
    /// What that is called with. For a server, it is the `uri` that the server knows.
    pub(super) arguments: JsonObject,
}

impl ResourceList {
    fn field_and_key(self) -> (&'static str, &'static str) {
        match self {
            Self::Resources => ("resources", "uri"),
            Self::Templates => ("resourceTemplates", "uriTemplate"),
        }
    }
}

impl Server {
    pub(super) async fn list_resources(
        &self,
        list: ResourceList,
        cursor: Option<&str>,
        identity: &Identity,
        visitor: &Visitor<'_>,
    ) -> Result<JsonObject, ErrorData> {
        let (field, key) = list.field_and_key();
        let resources = self.resources(identity, visitor, true).await;
        let offered = self.offered(EntryKind::Resource, identity);
        let of_routes = offered.iter().filter(|reader| reader.definition().provider().is_none());
        let mut items: Vec<_> = of_routes.map(|reader| reader.definition().to_mcp()).collect();

        for (server, claims) in resources.imported() {
            if offered
                .iter()
                .any(|reader| reader.definition().provider().is_some_and(|it| it.server == server))
            {
                let theirs = match list {
                    ResourceList::Resources => &claims.resources,
                    ResourceList::Templates => &claims.templates,
                };
                for item in theirs {
                    resources.publish(server, &mut items.push_mut(item.clone())[key]);
                }
            }
        }
        Ok(self.page(field, key, items, &read_cursor(cursor)?))
    }

    /// It finds what a switch holds too, so that the envelope refuses and records the read.
    pub(super) async fn locate(
        &self,
        uri: &str,
        identity: &Identity,
        visitor: &Visitor<'_>,
    ) -> Result<Located, ErrorData> {
        let mut of_routes = self.readers(identity);
        of_routes.retain(|reader| reader.definition().provider().is_none());
        // A resource goes before a template that would match it too.
        of_routes.sort_by_key(|reader| reader.definition().to_mcp().get("uri").is_none());
        for reader in of_routes {
            if let Some(arguments) = arguments_in(uri, &reader.definition().to_mcp()) {
                return Ok(Located { reader, arguments });
            }
        }
        let not_found = |why: String| ErrorData::resource_not_found(why, Some(json!({"uri": uri})));
        let resources = self.resources(identity, visitor, false).await;
        let (server, inner) = resources.locate(uri).map_err(not_found)?;
        let reader = self.exposed(EntryKind::Resource, &in_catalog(EntryKind::Resource, server));
        let reader = reader.ok_or_else(|| not_found("Resource not found".into()))?;
        Ok(Located { reader, arguments: JsonObject::from_iter([("uri".into(), inner.into())]) })
    }

    /// Makes the URIs in what an imported `entry` has answered lead back to its server.
    pub(super) async fn publish_links(
        &self,
        entry: &Tool,
        content: &mut [Value],
        identity: &Identity,
        visitor: &Visitor<'_>,
    ) {
        let Some(provider) = entry.definition().provider() else { return };
        let uris: Vec<_> = content.iter_mut().filter_map(uri_in).collect();
        if !uris.is_empty() {
            let resources = self.resources(identity, visitor, false).await;
            uris.into_iter().for_each(|uri| resources.publish(&provider.server, uri));
        }
    }

    fn readers(&self, identity: &Identity) -> Vec<Arc<Tool>> {
        let mut readers = self.registry.entries(EntryKind::Resource);
        readers.retain(|reader| self.admits(reader, identity));
        readers
    }

    async fn resources(&self, identity: &Identity, visitor: &Visitor<'_>, is_listing: bool) -> Resources {
        let (imported, of_routes): (Vec<_>, Vec<_>) =
            self.readers(identity).into_iter().partition(|reader| reader.definition().provider().is_some());
        let listed: Vec<_> = of_routes.iter().map(|reader| reader.definition().to_mcp()).collect();
        let own = Claims::new(listed.clone(), listed);
        match self.servers() {
            Some(servers) => servers.resources(own, &imported, visitor, is_listing).await,
            None => Resources::of_routes(own),
        }
    }
}

/// That of a resource's contents, of a link, or of a resource that is embedded in a block or in a prompt's message.
fn uri_in(block: &mut Value) -> Option<&mut Value> {
    let field = ["uri", "resource", "content"].into_iter().find(|field| block.get(field).is_some())?;
    let inner = &mut block[field];
    if field == "uri" { Some(inner) } else { uri_in(inner) }
}

/// The values that `uri` gives the variables of a route's resource, if it is one of that.
fn arguments_in(uri: &str, listed: &Value) -> Option<JsonObject> {
    let Some(template) = listed["uriTemplate"].as_str() else {
        return (listed["uri"] == uri).then(JsonObject::new);
    };
    let mut pattern = String::from("^");
    let mut names = Vec::new();
    for (index, part) in template.split(['{', '}']).enumerate() {
        if index % 2 == 0 {
            pattern.push_str(&regex::escape(part));
        } else {
            pattern.push_str(if part.starts_with('+') { "(.+)" } else { "([^/?#]+)" });
            names.push(part.trim_start_matches('+'));
        }
    }
    let found = Regex::new(&format!("{pattern}$")).ok()?.captures(uri)?;
    let values = found
        .iter()
        .skip(1)
        .flatten()
        .map(|value| percent_decode_str(value.as_str()).decode_utf8_lossy().into());
    Some(names.into_iter().map(String::from).zip(values).collect())
}
