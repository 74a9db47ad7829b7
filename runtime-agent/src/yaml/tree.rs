//! The model that YAML and the Rust DSL both build: a tree in which every node knows where it was written.

use serde_json::Value;

use crate::fault::Origin;

/// A value.
#[derive(Debug, Clone)]
pub struct Node {
    /// Where it starts.
    pub origin: Origin,
    /// What it is.
    pub kind: Kind,
}

/// The forms of a value.
#[derive(Debug, Clone)]
pub enum Kind {
    /// A key with nothing after it.
    Empty,
    /// A scalar as it was spelt, and whether it was without quotes. `007` and `1.10` keep their zeros.
    Text(String, bool),
    /// A sequence.
    List(Vec<Node>),
    /// A mapping, in its order.
    Map(Vec<Entry>),
}

/// One key of a map.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The key.
    pub key: String,
    /// Where the key stands.
    pub origin: Origin,
    /// Its value.
    pub node: Node,
}

impl Node {
    /// Its text, if it is a scalar.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Empty => Some(""),
            Kind::Text(text, _) => Some(text),
            Kind::List(_) | Kind::Map(_) => None,
        }
    }

    /// The tree as data, where a scalar without quotes is a number or a boolean if it spells one.
    pub fn to_value(&self) -> Value {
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
