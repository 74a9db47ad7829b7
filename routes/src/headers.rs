//! A message's headers. Names ignore case and keep their spelling, and each header remembers where it came from.

use std::borrow::Cow;

use cameleer_runtime_agent::is_reserved_name;
use indexmap::IndexMap;
use serde_json::{Map, Value};

/// The headers of an [`Exchange`](crate::Exchange).
#[derive(Debug, Clone, Default)]
pub struct Headers(IndexMap<String, Header>);

#[derive(Debug, Clone)]
struct Header {
    name: String,
    value: Value,
    source: Source,
}

/// Only what a step set is obeyed or sent on. Everything else can be read, and is data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// An argument, a part of an incoming request, or what the runtime or a component reports.
    Data,
    /// An HTTP response.
    Response,
    /// A step, a test or the Rust host.
    Step,
    /// A step, and a request has since taken it along. It was meant for that service, not for our own caller.
    Sent,
}

impl Headers {
    /// The value of the header `name`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(&*key(name)).map(|header| &header.value)
    }

    /// Sets a header as a step does.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.insert(name, value.into(), Source::Step);
    }

    /// Removes a header.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.0.shift_remove(&*key(name)).map(|header| header.value)
    }

    /// Every header, in the order in which they were first set.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.values().map(|header| (header.name.as_str(), &header.value))
    }

    /// Sets a header that steps can read, and that nothing obeys or sends on.
    pub(crate) fn report(&mut self, name: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.remove(name)),
            value => self.insert(name, value, Source::Data),
        }
    }

    /// Takes in a pair from outside, which can pose neither as a `Camel*` header nor as one that the route has.
    pub(crate) fn receive(&mut self, name: &str, value: Value, source: Source) {
        let is_free = self.0.get(&*key(name)).is_none_or(|held| held.source == Source::Response);
        if is_free && !is_reserved_name(name) {
            self.insert(name, value, source);
        }
    }

    pub(crate) fn reserve(&mut self, more: usize) {
        self.0.reserve(more);
    }

    pub(crate) fn insert(&mut self, name: &str, value: Value, source: Source) {
        self.0.insert(key(name).into_owned(), Header { name: name.to_owned(), value, source });
    }

    /// The header `name`, if one of `sources` set it to something.
    pub(crate) fn set_by(&self, name: &str, sources: &[Source]) -> Option<&Value> {
        let header = self.0.get(&*key(name)).filter(|header| sources.contains(&header.source));
        header.map(|header| &header.value).filter(|value| !value.is_null())
    }

    /// The header `name` as text, if a step set it.
    pub(crate) fn order(&self, name: &str) -> Option<Cow<'_, str>> {
        self.set_by(name, &[Source::Step, Source::Sent]).map(crate::value::text)
    }

    /// The headers of `sources` that may go into an HTTP message.
    pub(crate) fn outgoing<'a>(
        &'a self,
        sources: &'a [Source],
    ) -> impl Iterator<Item = (&'a str, &'a Value)> {
        const FRAMING: [&str; 6] =
            ["connection", "content-length", "content-type", "keep-alive", "transfer-encoding", "upgrade"];
        let goes = |(key, header): &(&String, &Header)| {
            sources.contains(&header.source)
                && !header.value.is_null()
                && !is_reserved_name(key)
                && !FRAMING.contains(&key.as_str())
        };
        self.0.iter().filter(goes).map(|(_, header)| (header.name.as_str(), &header.value))
    }

    pub(crate) fn mark_sent(&mut self) {
        self.0
            .values_mut()
            .filter(|header| header.source == Source::Step)
            .for_each(|header| header.source = Source::Sent);
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|_, header| keep(&header.name));
    }

    pub(crate) fn to_map(&self) -> Map<String, Value> {
        self.iter().map(|(name, value)| (name.to_owned(), value.clone())).collect()
    }
}

fn key(name: &str) -> Cow<'static, str> {
    let lower = if name.is_ascii() { name.to_ascii_lowercase() } else { name.to_lowercase() };
    match lower.as_str() {
        "camelaiconversationid" => "camelaitoolconversationid".into(),
        "camelaiapprovalhandle" => "camelaitoolapprovalhandle".into(),
        _ => lower.into(),
    }
}
