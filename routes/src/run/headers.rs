//! A message's headers. Names ignore case and keep their spelling, and each header remembers where it came from.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue};
use cameleer_runtime_agent::is_reserved_name;
use serde_json::{Map, Value};

use crate::run::exits::{EXIT_VALUE, Exits};

/// The headers of an [`Exchange`](crate::Exchange).
#[derive(Debug, Clone, Default)]
pub struct Headers {
    list: Vec<Header>,
    /// The programs that failed, and whether a step has since read `CamelExecExitValue`.
    pub(crate) exits: Exits,
}

#[derive(Debug, Clone)]
struct Header {
    name: Cow<'static, str>,
    /// Its [`key`], if that is not its name.
    key: Option<String>,
    value: Value,
    source: Source,
    /// The server that the first request took it to.
    sent_to: Option<Arc<str>>,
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
        if name.eq_ignore_ascii_case(EXIT_VALUE) {
            self.exits.notice();
        }
        self.find(name).map(|header| &header.value)
    }

    /// Sets a header as a step does.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.insert(name.to_owned().into(), value.into(), Source::Step);
    }

    /// Removes a header.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.position(name).map(|at| self.list.remove(at).value)
    }

    /// Every header, in the order in which they were first set.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.list.iter().map(|header| (&*header.name, &header.value))
    }

    /// Sets a header that steps can read, and that nothing obeys or sends on.
    pub(crate) fn report(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Value>) {
        let name = name.into();
        match value.into() {
            Value::Null => drop(self.remove(&name)),
            value => self.insert(name, value, Source::Data),
        }
    }

    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { list: Vec::with_capacity(capacity), exits: Exits::default() }
    }

    /// Takes in pairs from outside, which can pose neither as a `Camel*` header nor as one that the route has.
    pub(crate) fn receive(&mut self, pairs: impl Iterator<Item = (String, Value)>, source: Source) {
        let lower = |header: &Header| header.key().to_ascii_lowercase();
        let mut places = None;
        for (name, value) in pairs.filter(|(name, _)| !is_reserved_name(name)) {
            let header = Header::new(name.into(), value, source);
            let end = self.list.len();
            // Their sender chooses how many there are, so only a few are searched one by one.
            let place = if end < 32 {
                self.position(&header.name).unwrap_or(end)
            } else {
                let places: &mut HashMap<_, _> =
                    places.get_or_insert_with(|| self.list.iter().map(lower).zip(0..).collect());
                *places.entry(lower(&header)).or_insert(end)
            };
            match self.list.get_mut(place) {
                None => self.list.push(header),
                Some(held) if held.source == Source::Response => *held = header,
                Some(_) => {}
            }
        }
    }

    pub(crate) fn receive_http(&mut self, headers: &HeaderMap, source: Source) {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into();
        self.receive(headers.iter().map(|(name, value)| (name.to_string(), text(value))), source);
    }

    fn insert(&mut self, name: Cow<'static, str>, value: Value, source: Source) {
        let header = Header::new(name, value, source);
        match self.list.iter_mut().find(|held| held.key().eq_ignore_ascii_case(header.key())) {
            Some(held) => *held = header,
            None => self.list.push(header),
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        let key = key(name);
        self.list.iter().position(|header| header.key().eq_ignore_ascii_case(key.as_deref().unwrap_or(name)))
    }

    fn find(&self, name: &str) -> Option<&Header> {
        self.position(name).map(|at| &self.list[at])
    }

    /// The header `name`, if one of `sources` set it to something.
    pub(crate) fn set_by(&self, name: &str, sources: &[Source]) -> Option<&Value> {
        let header = self.find(name).filter(|header| sources.contains(&header.source));
        header.map(|header| &header.value).filter(|value| !value.is_null())
    }

    /// The header `name` as text, if a step set it.
    pub(crate) fn order(&self, name: &str) -> Option<Cow<'_, str>> {
        self.set_by(name, &[Source::Step, Source::Sent]).map(crate::run::value::text)
    }

    /// The headers of `sources` that may go into an HTTP message.
    pub(crate) fn outgoing<'a>(
        &'a self,
        sources: &'a [Source],
    ) -> impl Iterator<Item = (&'a str, &'a Value)> {
        const FRAMING: [&str; 6] =
            ["connection", "content-length", "content-type", "keep-alive", "transfer-encoding", "upgrade"];
        let goes = |header: &&Header| {
            sources.contains(&header.source)
                && !header.value.is_null()
                && !is_reserved_name(&header.name)
                && !FRAMING.iter().any(|name| name.eq_ignore_ascii_case(header.key()))
        };
        self.list.iter().filter(goes).map(|header| (&*header.name, &header.value))
    }

    /// Notes that what steps have set was meant for a request. It takes that to `server`, unless it skips headers.
    pub(crate) fn mark_sent(&mut self, server: Option<&str>) {
        for header in
            self.list.iter_mut().filter(|header| matches!(header.source, Source::Step | Source::Sent))
        {
            header.source = Source::Sent;
            if header.sent_to.is_none() {
                header.sent_to = server.map(Arc::from);
            }
        }
    }

    /// Whether `name` is a secret that was set for another server than this one.
    pub(crate) fn is_secret_from(&self, name: &str, server: &str) -> bool {
        let meant_for = self.find(name).and_then(|header| header.sent_to.as_deref());
        meant_for.is_some_and(|meant| meant != server) && is_secret_name(name)
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.list.retain(|header| keep(&header.name));
    }

    pub(crate) fn to_map(&self) -> Map<String, Value> {
        self.iter().map(|(name, value)| (name.to_owned(), value.clone())).collect()
    }
}

impl Header {
    fn new(name: Cow<'static, str>, value: Value, source: Source) -> Self {
        Self { key: key(&name), name, value, source, sent_to: None }
    }

    fn key(&self) -> &str {
        self.key.as_deref().unwrap_or(&self.name)
    }
}

/// Whether a header of this name is likely to hold a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    const WORDS: [&str; 8] =
        ["authorization", "cookie", "token", "secret", "password", "key", "credential", "signature"];
    let name = name.to_lowercase();
    WORDS.iter().any(|word| name.contains(word)) && !name.contains("idempotency")
}

/// What stands for `name` when names are compared without regard to ASCII's case, if not the name itself.
fn key(name: &str) -> Option<String> {
    const TWINS: [(&str, &str); 2] = [
        ("CamelAiConversationId", "CamelAiToolConversationId"),
        ("CamelAiApprovalHandle", "CamelAiToolApprovalHandle"),
    ];
    let twin = TWINS.iter().find(|(short, _)| short.eq_ignore_ascii_case(name));
    twin.map(|(_, long)| (*long).to_owned()).or_else(|| (!name.is_ascii()).then(|| name.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_ignore_case_and_what_comes_in_replaces_only_a_response() {
        for others in [0, 30, 100] {
            let mut headers = Headers::default();
            let pairs =
                |names: [&str; 4], value: u8| names.map(|name| (name.to_owned(), value.into())).into_iter();
            (0..others).for_each(|number| headers.set(&format!("x{number}"), 0));
            headers.set("Über", 0);
            headers.set("CamelAiConversationId", 0);
            headers.receive(pairs(["üBER", "a", "b", "camelX"], 1), Source::Response);
            headers.receive(pairs(["A", "c", "C", "über"], 2), Source::Data);
            headers.retain(|name| !name.starts_with('x'));
            assert_eq!(headers.remove("camelaitoolconversationid"), Some(json!(0)));
            assert_eq!(json!(headers.to_map()).to_string(), r#"{"Über":0,"A":2,"b":1,"c":2}"#);
            assert_eq!(headers.get("ÜBER"), Some(&json!(0)));
        }
    }
}
