//! `redact`: replaces secrets and personal data in a result before anyone sees or digests it.
//!
//! JSON is redacted as a tree wherever it is found, which keeps it valid and shows each field's name. Other text is searched
//! as it stands, and as it reads once it is decoded. The time that takes is in proportion to the text.

mod decode;
mod named;
mod personal;
mod secret;
#[cfg(test)]
mod tests;
mod text;
mod tree;

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use tokio::sync::Semaphore;

use self::tree::Redactor;
use crate::call::ToolResult;
use crate::fault::Fault;
use crate::limits::JsonLimits;
use crate::options::Setting;

/// `text` as whoever gets it would read it: without escapes, colour codes and invisible characters.
pub(super) fn as_read(text: &str) -> std::borrow::Cow<'_, str> {
    decode::Decoded::of(text).map_or(text.into(), |decoded| decoded.text.into())
}

/// The kinds that a tool redacts, in the order in which they are applied. Clones share them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Redaction(Arc<[Kind]>);

#[derive(Debug)]
struct Kind {
    name: String,
    search: Search,
}

#[derive(Debug)]
enum Search {
    BuiltIn(Find),
    Pattern(Regex),
}

type Find = fn(&str) -> Vec<Range<usize>>;

const SECRET: &str = "secret";

/// In this order, so that a card number is not also taken for a phone number.
const BUILT_IN: [(&str, Find); 7] = [
    (SECRET, secret::secrets),
    ("email", personal::emails),
    ("creditCard", personal::cards),
    ("iban", personal::ibans),
    ("ssn", personal::social_security_numbers),
    ("ipv4", personal::ip_addresses),
    ("phone", personal::phones),
];

impl Redaction {
    pub(crate) fn parse(setting: &Setting) -> Result<Self, Fault> {
        let items = setting.items();
        let names = || BUILT_IN.iter().map(|(name, _)| *name).chain(["all"]);
        let mut kinds = Vec::new();
        for item in &items {
            if let Some((name, pattern)) =
                item.strip_prefix("regex:").and_then(|custom| custom.split_once('='))
            {
                let pattern =
                    Regex::new(pattern).map_err(|error| setting.fault(format!("`{item}`: {error}")))?;
                kinds.push(Kind { name: name.to_owned(), search: Search::Pattern(pattern) });
            } else if !names().any(|name| name.eq_ignore_ascii_case(item)) {
                let fault = setting.fault(format!("`{item}` is not a kind of data"));
                return Err(fault
                    .hint("a pattern is written regex:NAME=PATTERN, without commas")
                    .suggest(item, names()));
            }
        }
        for (name, find) in BUILT_IN {
            if items.iter().any(|item| item.eq_ignore_ascii_case(name) || item.eq_ignore_ascii_case("all")) {
                kinds.push(Kind { name: name.into(), search: Search::BuiltIn(find) });
            }
        }
        Ok(Self(kinds.into()))
    }

    pub(crate) fn secrets() -> Self {
        Self([Kind { name: SECRET.into(), search: Search::BuiltIn(secret::secrets) }].into())
    }

    pub(crate) fn names(&self) -> String {
        self.0.iter().map(|kind| kind.name.as_str()).collect::<Vec<_>>().join(",")
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Redacts every form of `result`, and says how many values it replaced.
    pub(crate) async fn result(&self, result: ToolResult, limits: JsonLimits) -> (ToolResult, usize) {
        self.aside(result, limits, |redactor, result| redactor.result(result)).await
    }

    pub(crate) async fn value(&self, value: serde_json::Value, limits: JsonLimits) -> serde_json::Value {
        self.aside(value, limits, |redactor, value| redactor.tree(value)).await.0
    }

    pub(crate) async fn text(&self, text: String, limits: JsonLimits) -> String {
        self.aside(text, limits, |redactor, text| redactor.string(text)).await.0
    }

    /// Redacts secrets and these kinds in a value that is small, on this thread, and says how many there were.
    pub(crate) fn with_secrets(&self, value: &mut serde_json::Value, limits: JsonLimits) -> usize {
        static SECRETS: LazyLock<Redaction> = LazyLock::new(Redaction::secrets);
        let redact = |kinds: &Self| {
            let mut redactor = Redactor::new(&kinds.0, limits);
            redactor.tree(value);
            redactor.count
        };
        [&SECRETS, self].into_iter().filter(|kinds| !kinds.is_empty()).map(redact).sum()
    }

    /// Whether [`with_secrets`](Self::with_secrets) could find anything in `text`. That is told far more quickly.
    pub(crate) fn may_find_in(&self, text: &str) -> bool {
        !self.is_empty() || secret::may_be_in(text)
    }

    /// Works on a thread of its own, so that a large result holds up no other caller.
    async fn aside<T: Send + 'static>(
        &self,
        mut subject: T,
        limits: JsonLimits,
        redact: fn(&mut Redactor<'_>, &mut T),
    ) -> (T, usize) {
        // Each takes several times its text in memory. Twice the cores, so that small ones pass the large.
        static AT_ONCE: LazyLock<Semaphore> =
            LazyLock::new(|| Semaphore::new(2 * std::thread::available_parallelism().map_or(1, usize::from)));

        if self.is_empty() {
            return (subject, 0);
        }
        let kinds = Arc::clone(&self.0);
        let turn = AT_ONCE.acquire().await;
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let mut redactor = Redactor::new(&kinds, limits);
            redact(&mut redactor, &mut subject);
            (subject, redactor.count)
        });
        match work.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and drops this task next.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("our own patterns are valid")
}

fn matches<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    pattern.find_iter(text).map(|found| found.range())
}
