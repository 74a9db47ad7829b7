//! The model that YAML and the Rust DSL both build: a tree in which every node knows where it was written.

use cameleer_runtime_agent::Origin;
use serde_json::Value;

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub(crate) origin: Origin,
    pub(crate) kind: Kind,
}

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    /// A key with nothing after it.
    Empty,
    /// A scalar as it was spelt, and whether it was without quotes. `007` and `1.10` keep their zeros.
    Text(String, bool),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) key: String,
    /// Where the key stands.
    pub(crate) origin: Origin,
    pub(crate) node: Node,
}

impl Node {
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Empty => Some(""),
            Kind::Text(text, _) => Some(text),
            Kind::List(_) | Kind::Map(_) => None,
        }
    }

    /// The tree as data, where a scalar without quotes is a number or a boolean if it spells one.
    pub(crate) fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Empty => Value::Null,
            Kind::Text(text, is_plain) => {
                let typed = is_plain.then(|| serde_json::from_str(text).ok()).flatten();
                typed.filter(|it: &Value| !it.is_string()).unwrap_or_else(|| text.as_str().into())
            }
            Kind::List(items) => items.iter().map(Self::to_value).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (entry.key.as_str(), entry.node.to_value())).collect()
            }
        }
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        let entry = |(key, value): (String, Value)| Entry { key, origin: Origin::Code, node: value.into() };
        let kind = match value {
            Value::Null => Kind::Empty,
            Value::String(text) => Kind::Text(text, false),
            Value::Array(items) => Kind::List(items.into_iter().map(Self::from).collect()),
            Value::Object(fields) => Kind::Map(fields.into_iter().map(entry).collect()),
            scalar => Kind::Text(scalar.to_string(), true),
        };
        Self { origin: Origin::Code, kind }
    }
}
