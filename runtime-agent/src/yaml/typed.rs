//! Reads other YAML files, such as tests, into Rust types. Their values mean what they do in a route file: a number
//! keeps every digit, and `007` and `no` are text.

use std::fmt;
use std::path::Path;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use super::Limits;
use super::tree::{Entry, Kind, Node};
use crate::fault::{Fault, Origin};

/// The line that a value starts on, and the value. Only [`read_yaml`] can fill it in.
#[derive(Debug, Deserialize)]
pub struct Located<T>(pub usize, pub T);

/// The documents of a YAML file, each as a `T`. A key that a struct does not have is a fault.
pub fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Fault> {
    let documents = super::read(path, Limits::default())?;
    let read = |node| T::deserialize(Reader { key: "the file", node }).map_err(|Problem(fault)| fault);
    documents.iter().map(read).collect()
}

/// A node, and the key that it stands under.
#[derive(Clone, Copy)]
struct Reader<'a> {
    key: &'a str,
    node: &'a Node,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Problem(Fault);

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Origin::Code.fault(message.to_string()))
    }
}

impl<'a> Reader<'a> {
    fn expected(self, what: &str) -> Problem {
        Problem(self.node.origin.fault(format!("`{}` must be {what}", self.key)))
    }

    /// Gives a problem this node's place, unless it has a more exact one.
    fn place(self, Problem(mut fault): Problem) -> Problem {
        if fault.origin == Origin::Code {
            fault.origin = self.node.origin.clone();
        }
        Problem(fault)
    }

    fn entries(self) -> Result<&'a [Entry], Problem> {
        match &self.node.kind {
            Kind::Empty => Ok(&[]),
            Kind::Map(entries) => Ok(entries),
            Kind::Text(..) | Kind::List(_) => Err(self.expected("a map of keys")),
        }
    }

    fn scalar<T: std::str::FromStr>(self, what: &str) -> Result<T, Problem> {
        self.node.text().and_then(|text| text.to_lowercase().parse().ok()).ok_or_else(|| self.expected(what))
    }
}

impl IntoDeserializer<'_, Problem> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Problem;

    /// By way of JSON text: straight from a `Value`, 0.00000001 would arrive as 1e-8.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let json = self.node.to_value().to_string();
        let read = serde_json::Deserializer::from_reader(json.as_bytes()).deserialize_any(visitor);
        read.map_err(|error| self.place(de::Error::custom(error)))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_bool(self.scalar("`true` or `false`")?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_u64(self.scalar("a whole number")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_str(self.node.text().ok_or_else(|| self.expected("text"))?)
    }

    /// A key with nothing after it is there all the same.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.node.kind {
            Kind::Text(text, true) if text == "null" => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let items = match &self.node.kind {
            Kind::Empty => &[],
            Kind::List(items) => items.as_slice(),
            Kind::Text(..) | Kind::Map(_) => return Err(self.expected("a list")),
        };
        visitor.visit_seq(SeqDeserializer::new(items.iter().map(|node| Reader { key: self.key, node })))
    }

    /// The only tuple struct is [`Located`].
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let line = if let Origin::File(_, line) = self.node.origin { line } else { 0 };
        let line = Node::from(serde_json::Value::from(line));
        visitor.visit_seq(SeqDeserializer::new([Reader { key: self.key, node: &line }, self].into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let pairs =
            self.entries()?.iter().map(|Entry { key, node, .. }| (key.as_str(), Reader { key, node }));
        visitor.visit_map(MapDeserializer::new(pairs)).map_err(|problem| self.place(problem))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        if let Some(entry) = self.entries()?.iter().find(|entry| !fields.contains(&entry.key.as_str())) {
            let fault = entry.origin.fault(format!("unknown field `{}`", entry.key));
            let fault = fault.hint(format!("the fields are {}", fields.join(", ")));
            return Err(Problem(fault.suggest(&entry.key, fields.iter().copied())));
        }
        self.deserialize_map(visitor)
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple enum identifier
        ignored_any
    }
}
