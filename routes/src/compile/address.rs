//! An endpoint's URI and `parameters:`, taken apart at start.
//!
//! The URI is split as it was written, before placeholders are filled in, so `&` and `+` in a secret stay what
//! they are. `parameters:` are never joined into it.

use cameleer_runtime_agent::yaml::Kind;
use cameleer_runtime_agent::{Fault, Options, Origin, Setting, squash};
use percent_encoding::percent_decode_str;

use crate::compile::compiler::Compiler;
use crate::compile::component::{self, Component};
use crate::compile::fields::Fields;
use crate::parse::braces::{closing, has_function};

pub(crate) struct Address {
    pub(crate) component: &'static Component,
    pub(crate) scheme: String,
    /// What stands between the scheme and the options.
    pub(crate) path: String,
    /// The component's defaults from `camel.component.SCHEME.*`, and then the endpoint's own.
    pub(crate) options: Options,
    pub(crate) origin: Origin,
}

impl Address {
    /// Reads `uri` and `parameters`. With `is_dynamic`, functions may stand where the component takes values.
    pub(crate) fn read(fields: &mut Fields, is_dynamic: bool, compiler: &mut Compiler) -> Option<Self> {
        let uri = fields.require("uri", compiler);
        let parameters = fields.take("parameters");
        let mut settings = Vec::new();
        match parameters.map(|entry| (entry.node.kind, entry.origin)) {
            None | Some((Kind::Empty, _)) => {}
            Some((Kind::Map(entries), _)) => {
                entries.into_iter().for_each(|entry| compiler.parameter(entry, &mut settings))
            }
            Some((_, origin)) => compiler.fault(origin.fault("`parameters` must be a map of keys")),
        }
        let uri = uri?;
        let text =
            compiler.faults.keep(uri.node.text().ok_or_else(|| uri.origin.fault("`uri` must be text")))?;
        Self::parse(text, &uri.origin, settings, is_dynamic, compiler)
    }

    pub(crate) fn parse(
        uri: &str,
        origin: &Origin,
        parameters: Vec<Setting>,
        is_dynamic: bool,
        compiler: &mut Compiler,
    ) -> Option<Self> {
        let (head, query) = split_query(uri.trim());
        if let Some((scheme, _)) = head.split_once(':').filter(|(scheme, _)| !scheme.contains("{{")) {
            // First, so that a placeholder that is not set does not hide it.
            compiler.faults.keep(component::named(compiler.components, scheme, origin))?;
        }
        let head = compiler.fill(head, origin)?;
        // A placeholder may stand for a whole URI.
        let (head, filled_query) = split_query(&head);
        let (scheme, path) = head.split_once(':').unwrap_or((head, ""));
        let component = compiler.faults.keep(component::named(compiler.components, scheme, origin))?;

        let mut settings: Vec<_> = pairs(filled_query).map(|pair| option(pair, origin)).collect();
        for pair in pairs(query) {
            if pair.starts_with("{{") && closing(pair) == Some(pair.len()) {
                settings.extend(
                    pairs(&compiler.fill(pair, origin).unwrap_or_default()).map(|pair| option(pair, origin)),
                );
            } else {
                let setting = option(pair, origin);
                settings
                    .extend(compiler.fill(&setting.value, origin).map(|value| Setting { value, ..setting }));
            }
        }
        settings.extend(parameters);
        let mut path = path.strip_prefix("//").unwrap_or(path).trim().to_owned();
        if path.is_empty() {
            let is_path = |setting: &mut Setting| {
                component.path_options.iter().any(|name| squash(name) == squash(&setting.key))
            };
            path = settings
                .extract_if(.., is_path)
                .map(|setting| setting.value.trim().to_owned())
                .next()
                .unwrap_or_default();
            let (bare, query) = if scheme == "sql" { (path.as_str(), "") } else { split_query(&path) };
            settings.splice(..0, pairs(query).map(|pair| option(pair, origin)));
            path.truncate(bare.len());
        }

        let places =
            settings.iter().map(|it| (it.key.as_str(), &it.value, &it.origin)).chain([("", &path, origin)]);
        let misplaced = places.filter(|(key, value, _)| {
            (has_function(value) && !compiler.literals.contains(*value)) || has_function(key)
        });
        let faults: Vec<_> = misplaced
            .filter_map(|(key, _, origin)| component.refuses_value(key, is_dynamic, origin))
            .collect();
        if !faults.is_empty() {
            faults.into_iter().for_each(|fault| compiler.fault(fault));
            return None;
        }
        let options = compiler.component_defaults(scheme).into_iter().chain(settings).collect();
        Some(Self { component, scheme: scheme.to_owned(), path, options, origin: origin.clone() })
    }

    /// A fault in the endpoint. It does not quote the URI, which may hold a secret.
    pub(crate) fn fault(&self, problem: impl std::fmt::Display) -> Fault {
        self.origin.fault(format!("`{}:` {problem}", self.scheme))
    }

    /// The path, which must not be empty.
    pub(crate) fn name(&self) -> Result<String, Fault> {
        let missing = || {
            self.fault(format!(
                "needs a `{}` after the colon, or in `parameters`",
                self.component.path_options[0]
            ))
        };
        Some(self.path.clone()).filter(|path| !path.is_empty()).ok_or_else(missing)
    }
}

/// The value inside `RAW(...)` or `RAW{...}`.
pub(crate) fn raw(value: &str) -> Option<&str> {
    let inside = |open, close| value.strip_prefix(open)?.strip_suffix(close);
    inside("RAW(", ')').or_else(|| inside("RAW{", '}'))
}

/// The places in `text` that are outside functions, placeholders and `RAW()`.
fn outside(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut skip_to = 0;
    text.char_indices().filter(move |(at, _)| {
        if *at < skip_to {
            return false;
        }
        let rest = &text[*at..];
        let raw_end = |open, close: &str| {
            let ends = rest.strip_prefix(open).map(|_| rest.match_indices(close).map(|(at, _)| at + 1));
            ends?.find(|end| rest[*end..].is_empty() || rest[*end..].starts_with('&'))
        };
        skip_to =
            at + closing(rest).or_else(|| raw_end("RAW(", ")")).or_else(|| raw_end("RAW{", "}")).unwrap_or(0);
        skip_to == *at
    })
}

fn split_query(uri: &str) -> (&str, &str) {
    // A statement may hold a `?` of its own.
    let starts_options = |rest: &str| {
        !uri.starts_with("sql:")
            || rest.split_once('=').is_some_and(|(name, _)| {
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '-')
            })
    };
    let mark = outside(uri).find(|(at, c)| *c == '?' && starts_options(&uri[at + 1..]));
    mark.map_or((uri, ""), |(at, _)| (&uri[..at], &uri[at + 1..]))
}

fn pairs(query: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = outside(query).filter(|(_, c)| *c == '&').map(|(at, _)| at).chain([query.len()]);
    // A folded YAML scalar leaves a space at each line break.
    ends.map(move |end| query[std::mem::replace(&mut start, end + 1)..end].trim())
        .filter(|pair| !pair.is_empty())
}

fn option(pair: &str, origin: &Origin) -> Setting {
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    Setting {
        key: decode(key),
        value: raw(value).map_or_else(|| decode(value), str::to_owned),
        origin: origin.clone(),
    }
}

fn decode(text: &str) -> String {
    let mut protected = String::new();
    let mut done = 0;
    for (at, c) in outside(text).chain([(text.len(), '\0')]) {
        protected.push_str(&text[done..at].replace('%', "%25"));
        protected.extend((at < text.len()).then_some(if c == '+' { ' ' } else { c }));
        done = at + c.len_utf8();
    }
    percent_decode_str(&protected).decode_utf8_lossy().into_owned()
}
