//! Redacts a result, its content blocks, and the JSON in them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::named::{is_currency, is_for_paging, is_secret_name, may_be_no_secret};
use super::{Kind, SECRET, text};
use crate::call::ToolResult;
use crate::limits::{JsonLimits, JsonSize};

/// How deep JSON inside a string is parsed. Deeper than that it is decoded as text.
const MOST_LAYERS: usize = 3;

pub(super) struct Redactor<'a> {
    kinds: &'a [Kind],
    limits: JsonLimits,
    /// How many strings the value at hand is inside of.
    layer: usize,
    /// Whether the name that the value at hand stands under speaks of a phone.
    is_under_phone: bool,
    /// How many values have been replaced.
    pub(super) count: usize,
}

impl<'a> Redactor<'a> {
    pub(super) fn new(kinds: &'a [Kind], limits: JsonLimits) -> Self {
        Self { kinds, limits, layer: 0, is_under_phone: false, count: 0 }
    }

    pub(super) fn result(&mut self, result: &mut ToolResult) {
        match &mut result.structured {
            Some(tree) => {
                self.tree(tree);
                // The tree may have lost a repeated key that the text still has, so the text is always rewritten.
                result.text = tree.to_string();
            }
            None => self.string(&mut result.text),
        }
        result.content.iter_mut().for_each(|block| self.block(block));
        result.relayed.iter_mut().for_each(|fields| self.fields(fields));
    }

    /// Everything in a content block, a message or a resource but its images and sounds, in which any match would be an accident.
    fn block(&mut self, block: &mut Value) {
        for (name, field) in block.as_object_mut().into_iter().flatten() {
            match (name.as_str(), field) {
                ("type" | "mimeType" | "size", _) => {}
                ("data" | "blob", Value::String(encoded)) => self.blob(encoded),
                ("resource" | "content", field @ Value::Object(_)) => self.block(field),
                (_, field) => self.tree(field),
            }
        }
    }

    fn blob(&mut self, encoded: &mut String) {
        let bytes = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], ""));
        let Some(mut text) = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok()) else { return };
        let before = self.count;
        self.string(&mut text);
        if self.count > before {
            *encoded = BASE64_STANDARD.encode(text);
        }
    }

    pub(super) fn tree(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => self.string(text),
            Value::Number(number) => {
                // The digits after a point are no card and no phone number.
                let mut digits = number.as_str().trim_end_matches(".0").to_owned();
                let is_whole = !digits.contains(['.', 'e', 'E']);
                // Times and sizes have as many digits as a phone number.
                let kinds = match self.kinds {
                    [others @ .., last] if last.name == "phone" && !self.is_under_phone => others,
                    all => all,
                };
                let count = if is_whole { text::redact(kinds, &mut digits) } else { 0 };
                if count > 0 {
                    self.count += count;
                    *value = digits.into();
                }
            }
            Value::Array(items) => match (&mut items[..], self.secret()) {
                // As headers are often listed.
                ([Value::String(name), value], Some(secret))
                    if is_secret_name(name) && !name.contains(' ') =>
                {
                    self.whole(value, secret);
                }
                (items, _) => items.iter_mut().for_each(|item| self.tree(item)),
            },
            Value::Object(fields) => self.fields(fields),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn secret(&self) -> Option<&'a Kind> {
        self.kinds.iter().find(|kind| kind.name == SECRET)
    }

    fn fields(&mut self, fields: &mut Map<String, Value>) {
        // As Kubernetes, AWS and HAR files list variables and headers.
        let is_label = |name: &str| name.eq_ignore_ascii_case("name") || name.eq_ignore_ascii_case("key");
        let is_secret_pair =
            fields.iter().any(|(name, field)| is_label(name) && field.as_str().is_some_and(is_secret_name));

        for (mut name, mut field) in std::mem::take(fields) {
            let is_harmless =
                may_be_no_secret(&name) && field.as_str().map_or(field.is_number(), is_currency);
            let is_secret = (is_secret_name(&name) && !is_harmless)
                || (is_secret_pair && name.eq_ignore_ascii_case("value"));
            let lower = name.to_ascii_lowercase();
            self.is_under_phone =
                ["phone", "mobile", "tel", "fax", "msisdn"].iter().any(|word| lower.contains(word));
            match self.secret() {
                Some(secret) if is_secret => self.whole(&mut field, secret),
                Some(_) if is_for_paging(&name) && field.is_string() => {}
                _ => self.tree(&mut field),
            }
            self.count += text::redact(self.kinds, &mut name);
            // Two keys that are redacted alike must not become one.
            if fields.contains_key(&name) {
                name = format!("{name}#{}", fields.len() + 1);
            }
            fields.insert(name, field);
        }
    }

    /// Replaces a value that its name gives away.
    fn whole(&mut self, value: &mut Value, kind: &Kind) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.whole(item, kind)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.whole(field, kind));
                // For its keys.
                self.fields(fields);
            }
            Value::Null | Value::Bool(_) => {}
            Value::String(text) if *text == kind.mark() => {}
            Value::String(text) if text.is_empty() => {}
            Value::String(_) | Value::Number(_) => {
                *value = kind.mark().into();
                self.count += 1;
            }
        }
    }

    /// Text that may be JSON, or have lines that are.
    pub(super) fn string(&mut self, text: &mut String) {
        if let Some(redacted) = self.json(text) {
            *text = redacted;
            return;
        }
        if !text.contains('\n') || !text.lines().any(looks_like_json) {
            self.count += text::redact(self.kinds, text);
            return;
        }
        // The lines between two of JSON stay together, since a private key has many.
        let mut redacted = String::new();
        let mut prose = String::new();
        for line in text.split_inclusive('\n') {
            match self.json(line) {
                Some(json) => {
                    self.count += text::redact(self.kinds, &mut prose);
                    redacted.extend([std::mem::take(&mut prose), json]);
                }
                None => prose.push_str(line),
            }
        }
        self.count += text::redact(self.kinds, &mut prose);
        *text = redacted + &prose;
    }

    /// `text` redacted as JSON, if it is that. It keeps its spelling if it holds nothing to redact.
    fn json(&mut self, text: &str) -> Option<String> {
        if self.layer == MOST_LAYERS || !looks_like_json(text) {
            return None;
        }
        let mut tree = self.limits.parse(text)?;
        // What stood under a repeated key is in the text, and not in the tree.
        let has_lost_values =
            JsonSize::of_text(text.as_bytes()).values > JsonSize::of_text(tree.to_string().as_bytes()).values;
        let before = self.count;
        self.layer += 1;
        self.tree(&mut tree);
        self.layer -= 1;
        let ending = &text[text.trim_end().len()..];
        Some(if self.count > before || has_lost_values { format!("{tree}{ending}") } else { text.into() })
    }
}

fn looks_like_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}
