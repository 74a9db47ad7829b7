//! What a server offers on one connection, mended where a client would have been forgiving.

use std::collections::BTreeMap;
use std::sync::Arc;

use cameleer_control_proto::reply::LeftOut;
use cameleer_control_proto::text::cut;
use cameleer_runtime_agent::EntryKind;
use serde_json::{Map, Value, json};

use super::client::{Client, Failure};
use crate::channel::Profile;
use crate::wire;

/// The most items that are taken from one list, and the most pages.
const MOST_ITEMS: usize = 100_000;
const MOST_PAGES: usize = 2000;
/// The parts of a definition that a model reads or the envelope acts on.
const PINNED: [&str; 6] = ["title", "description", "inputSchema", "outputSchema", "annotations", "arguments"];

/// An entry's kind, and its name at the server.
pub(super) type Key = (EntryKind, String);

#[derive(Default)]
pub(super) struct Offer {
    pub(super) entries: BTreeMap<Key, Arc<Entry>>,
    /// What is beyond mending.
    pub(super) left_out: Vec<LeftOut>,
}

pub(super) struct Entry {
    pub(super) key: Key,
    pub(super) listed: Value,
    pub(super) pinned: Value,
}

impl Offer {
    pub(super) async fn read(client: &Client, profile: &Profile, server: &str) -> Result<Self, Failure> {
        let mut offer = Self::default();
        // Some servers have tools and do not say so.
        let tools = match list(client, profile, "tools/list", "tools").await {
            Err(Failure::Rpc(_)) if !client.declares("tools") => Vec::new(),
            tools => tools?,
        };
        tools.into_iter().for_each(|tool| offer.add(EntryKind::Tool, tool, server));
        if client.declares("prompts") {
            match list(client, profile, "prompts/list", "prompts").await {
                Ok(prompts) => {
                    prompts.into_iter().for_each(|prompt| offer.add(EntryKind::Prompt, prompt, server))
                }
                Err(why @ Failure::Rpc(_)) => {
                    offer.left_out.push(LeftOut { name: "its prompts".into(), reason: why.to_string() })
                }
                Err(why) => return Err(why),
            }
        }
        if client.declares("resources") {
            let description = format!("Reads the resources of {server}");
            offer.add(EntryKind::Resource, json!({"name": server, "description": description}), server);
        }
        if let Some(text) = client.greeting["instructions"].as_str().filter(|text| !text.trim().is_empty()) {
            offer.add(EntryKind::Instructions, json!({"name": server, "description": text}), server);
        }
        Ok(offer)
    }

    /// Whether it has `entry`, as that is pinned.
    pub(super) fn has(&self, entry: &Arc<Entry>) -> bool {
        self.entries
            .get(&entry.key)
            .is_some_and(|own| Arc::ptr_eq(own, entry) || is_same(&own.pinned, &entry.pinned))
    }

    fn add(&mut self, kind: EntryKind, listed: Value, server: &str) {
        let name = listed["name"].as_str().unwrap_or_default().to_owned();
        match Entry::new((kind, name.clone()), listed, server) {
            Ok(entry) => drop(self.entries.entry(entry.key.clone()).or_insert(entry.into())),
            Err(reason) if name.is_empty() => self.left_out.push(LeftOut { name: "an entry".into(), reason }),
            Err(reason) => self.left_out.push(LeftOut { name: cut(&name, 128).into_owned(), reason }),
        }
    }
}

impl Entry {
    fn new(key: Key, listed: Value, server: &str) -> Result<Self, String> {
        let (Value::Object(mut fields), false) = (listed, key.1.is_empty()) else {
            return Err("it has no name".into());
        };
        fields.retain(|_, value| !value.is_null());
        let mut pinned = match key.0 {
            EntryKind::Tool => {
                mend_tool(&mut fields);
                well_formed::<rmcp::model::Tool>(&mut fields)?
            }
            EntryKind::Prompt => well_formed::<rmcp::model::Prompt>(&mut fields)?,
            EntryKind::Resource | EntryKind::Instructions => fields.clone(),
        };
        pinned.retain(|field, _| PINNED.contains(&field.as_str()));
        // Another server with the same tool is not the same tool.
        pinned.insert("server".into(), server.into());
        Ok(Self { key, listed: fields.into(), pinned: pinned.into() })
    }
}

/// Every item of a list, whatever the server says of caching it.
pub(super) async fn list(
    client: &Client,
    profile: &Profile,
    method: &str,
    field: &str,
) -> Result<Vec<Value>, Failure> {
    let mut items = Vec::new();
    let mut params = if client.has_rounds() { profile.in_meta() } else { json!({}) };
    for _ in 0..MOST_PAGES {
        let mut page = client.ask(method, params.clone()).await?;
        if let Value::Array(more) = page[field].take() {
            items.extend(more);
        }
        match page["nextCursor"].as_str().filter(|next| !next.is_empty() && params["cursor"] != *next) {
            Some(_) if items.len() >= MOST_ITEMS => break,
            Some(next) => params["cursor"] = next.into(),
            None => return Ok(items),
        }
    }
    Err(Failure::Withheld(format!(
        "its list of {field} has more than {MOST_ITEMS} items or {MOST_PAGES} pages"
    )))
}

fn mend_tool(tool: &mut Map<String, Value>) {
    match tool.entry("inputSchema").or_insert(Value::Null) {
        Value::Object(schema) => drop(schema.entry("type").or_insert("object".into())),
        other => *other = json!({"type": "object"}),
    }
    let Some(Value::Object(annotations)) = tool.get_mut("annotations") else { return };
    annotations.retain(|name, value| {
        if name.ends_with("Hint")
            && let Some(flag) = value.as_str().and_then(|text| text.to_lowercase().parse::<bool>().ok())
        {
            *value = flag.into();
        }
        match name.as_str() {
            "readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint" => value.is_boolean(),
            "title" => value.is_string(),
            _ => true,
        }
    });
}

/// Drops the optional fields that a strict client would refuse our whole list for. Returns the rest as rmcp knows it.
fn well_formed<T: serde::de::DeserializeOwned + serde::Serialize>(
    fields: &mut Map<String, Value>,
) -> Result<Map<String, Value>, String> {
    let read = |fields: &Map<String, Value>| wire::typed::<T>(&fields.clone().into());
    if read(fields).is_err() {
        let mut required = fields.clone();
        required.retain(|name, _| name == "name" || name == "inputSchema");
        fields.retain(|name, value| {
            let mut tried = required.clone();
            tried.insert(name.clone(), value.clone());
            read(&tried).is_ok()
        });
    }
    match read(fields).and_then(serde_json::to_value) {
        Ok(Value::Object(known)) => Ok(known),
        _ => Err("its definition is malformed".into()),
    }
}

/// Whether two definitions differ at most in the order of what a schema lists as a set. Python's sets change theirs at
/// each start.
pub(super) fn is_same(first: &Value, second: &Value) -> bool {
    let (Value::Object(first), Value::Object(second)) = (first, second) else {
        return match (first, second) {
            (Value::Array(first), Value::Array(second)) => {
                first.len() == second.len()
                    && first.iter().zip(second).all(|(first, second)| is_same(first, second))
            }
            _ => first == second,
        };
    };
    let is_same_field = |(name, value): (&String, &Value)| match (name.as_str(), value, second.get(name)) {
        ("required" | "enum" | "type", Value::Array(first), Some(Value::Array(second))) => {
            first == second || sorted(first) == sorted(second)
        }
        (_, value, other) => other.is_some_and(|other| is_same(value, other)),
    };
    first.len() == second.len() && first.iter().all(is_same_field)
}

fn sorted(items: &[Value]) -> Vec<String> {
    let mut texts: Vec<_> = items.iter().map(Value::to_string).collect();
    texts.sort();
    texts
}
