//! `redact`: replaces secrets and personal data in a result before anyone sees or digests it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{Fault, Setting, ToolResult};

/// The kinds that a tool redacts, in the order in which they are applied.
#[derive(Debug, Default)]
pub(crate) struct Redaction(Vec<Kind>);

#[derive(Debug)]
struct Kind {
    name: String,
    pattern: Regex,
    /// Which parts of a match, given the text around it, really are of this kind.
    narrow: Narrow,
}

type Narrow = fn(&str, Range<usize>) -> Vec<Range<usize>>;

const SECRET: &str = concat!(
    r"(?s:-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:.*?-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|[A-Za-z0-9+/=\s]*))",
    r"|(?-u:\b)(?:sk-[A-Za-z0-9_-]{16,}|[rs]k_(?:live|test)_[A-Za-z0-9]{16,}|(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_[A-Za-z0-9_]{20,}|glpat-[A-Za-z0-9_-]{20,}|xox[a-z]-[A-Za-z0-9-]{10,}",
    r"|AIza[A-Za-z0-9_-]{35}|eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]*)",
);

/// In this order, so that a card number is not also taken for a phone number.
const BUILT_IN: [(&str, &str, Narrow); 7] = [
    ("secret", SECRET, whole),
    ("email", r"[\p{L}\p{N}_%+-][\p{L}\p{N}._%+'-]*@[\p{L}\p{N}-]+(?:\.[\p{L}\p{N}-]+)*\.\p{L}{2,}", whole),
    ("creditCard", r"[0-9](?:[ -]?[0-9]){12,}", cards),
    (
        "iban",
        r"(?-u:\b)[A-Z]{2}[0-9]{2}(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7} [A-Z0-9]{1,4})(?-u:\b)",
        whole,
    ),
    ("ssn", r"(?-u:\b)[0-9]{3}-[0-9]{2}-[0-9]{4}(?-u:\b)", whole),
    ("ipv4", r"(?-u:\b)[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?-u:\b)", addresses),
    ("phone", r"\+?\(?[0-9][0-9 .()/:-]{6,}[0-9]", phones),
];

impl Redaction {
    pub(crate) fn parse(setting: &Setting) -> Result<Self, Fault> {
        let (mut kinds, items) = (Vec::new(), setting.items());
        let names = || BUILT_IN.iter().map(|(name, ..)| *name).chain(["all"]);
        for item in &items {
            if let Some((name, pattern)) =
                item.strip_prefix("regex:").and_then(|custom| custom.split_once('='))
            {
                let pattern =
                    Regex::new(pattern).map_err(|error| setting.fault(format!("`{item}`: {error}")))?;
                kinds.push(Kind { name: name.to_owned(), pattern, narrow: whole });
            } else if !names().any(|name| name.eq_ignore_ascii_case(item)) {
                let fault = setting.fault(format!("`{item}` is not a kind of data"));
                return Err(fault
                    .hint("a pattern is written regex:NAME=PATTERN, without commas")
                    .suggest(item, names()));
            }
        }
        for (name, pattern, narrow) in BUILT_IN {
            if items.iter().any(|item| item.eq_ignore_ascii_case(name) || item.eq_ignore_ascii_case("all")) {
                kinds.push(Kind {
                    name: name.into(),
                    pattern: Regex::new(pattern).expect("it is valid"),
                    narrow,
                });
            }
        }
        Ok(Self(kinds))
    }

    pub(crate) fn names(&self) -> String {
        self.0.iter().map(|kind| kind.name.as_str()).collect::<Vec<_>>().join(",")
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Redacts every form of `result`, and says how many values it replaced.
    pub(super) fn apply(&self, result: &mut ToolResult) -> usize {
        let mut count = 0;
        if self.is_empty() {
            return count;
        }
        // JSON is redacted as a tree: that keeps it valid, and sees through escapes such as `\u0040`.
        let mut spelt = result.is_error().then(|| serde_json::from_str::<Value>(&result.text).ok()).flatten();
        match result.structured.as_mut().or(spelt.as_mut()) {
            Some(tree) => {
                self.tree(tree, &mut count);
                // The tree may have lost a repeated key that the text still has, so the text is always rewritten.
                result.text = tree.to_string();
            }
            None => result.text = self.text(&result.text, &mut count).into_owned(),
        }
        result.content.iter_mut().for_each(|block| self.block(block, &mut count));
        count
    }

    /// Everything in a content block but its binary data, in which any match would be an accident.
    fn block(&self, block: &mut Value, count: &mut usize) {
        for (name, field) in block.as_object_mut().into_iter().flatten() {
            match name.as_str() {
                "data" | "blob" | "type" | "mimeType" | "size" => {}
                "resource" => self.block(field, count),
                _ => self.tree(field, count),
            }
        }
    }

    fn tree(&self, value: &mut Value, count: &mut usize) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(redacted) = self.text(text, count) {
                    *text = redacted;
                }
            }
            Value::Number(number) if !number.is_f64() => {
                if let Cow::Owned(redacted) = self.text(&number.to_string(), count) {
                    *value = redacted.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.tree(item, count)),
            Value::Object(fields) => {
                for (name, mut field) in std::mem::take(fields) {
                    self.tree(&mut field, count);
                    let mut name = self.text(&name, count).into_owned();
                    // Two keys that are redacted alike must not become one.
                    if fields.contains_key(&name) {
                        name = format!("{name}#{}", fields.len() + 1);
                    }
                    fields.insert(name, field);
                }
            }
            _ => {}
        }
    }

    pub(super) fn text<'a>(&self, text: &'a str, count: &mut usize) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for kind in &self.0 {
            let matches = kind.pattern.find_iter(&text).filter(|found| !found.is_empty());
            let (mut redacted, mut done) = (String::new(), 0);
            for found in matches.flat_map(|found| (kind.narrow)(&text, found.range())) {
                redacted.extend([&text[done..found.start], "[REDACTED:", &kind.name, "]"]);
                done = found.end;
                *count += 1;
            }
            if done > 0 {
                text = Cow::Owned(redacted + &text[done..]);
            }
        }
        text
    }
}

fn whole(_: &str, found: Range<usize>) -> Vec<Range<usize>> {
    vec![found]
}

fn addresses(text: &str, found: Range<usize>) -> Vec<Range<usize>> {
    let address = &text[found.clone()];
    // `06.12.34.56.78` is a phone number.
    let is_start_of_phone = address.starts_with('0') && text[found.end..].starts_with('.');
    let is_address = !is_start_of_phone && address.split('.').all(|part| part.parse::<u8>().is_ok());
    is_address.then_some(found).into_iter().collect()
}

/// The runs of digit groups that pass the Luhn check. A card is often followed by its expiry or its code.
fn cards(text: &str, found: Range<usize>) -> Vec<Range<usize>> {
    let mut groups = Vec::new();
    for group in text[found.clone()].split([' ', '-']) {
        let start = groups.last().map_or(found.start, |last: &Range<usize>| last.end + 1);
        groups.push(start..start + group.len());
    }
    let (mut cards, mut first) = (Vec::new(), 0);
    while first < groups.len() {
        let span = |last: usize| groups[first].start..groups[last].end;
        // Only a card's last group is short. One run of dates and times in ten would pass the check.
        let long = groups[first..].iter().take(6).take_while(|group| group.len() >= 3).count();
        let last = (first..groups.len().min(first + long + 1)).rev().find(|last| is_card(&text[span(*last)]));
        cards.extend(last.map(span));
        first = last.unwrap_or(first) + 1;
    }
    cards
}

fn is_card(text: &str) -> bool {
    let digits = || text.chars().rev().filter_map(|c| c.to_digit(10));
    let sum: u32 =
        digits().enumerate().map(|(place, digit)| digit << (place % 2)).map(|n| n / 10 + n % 10).sum();
    (13..=19).contains(&digits().count()) && sum.is_multiple_of(10)
}

/// The phone numbers in a run of digits and punctuation, around any dates and times in it.
fn phones(text: &str, found: Range<usize>) -> Vec<Range<usize>> {
    static NOT_A_PHONE: LazyLock<Regex> = LazyLock::new(|| {
        let (year, part) = ("(?:19|20)[0-9]{2}", "[0-3]?[0-9]");
        let date = format!("{year}[-./]{part}[-./]{part}|{part}[-./]{part}[-./]{year}");
        let time = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?";
        Regex::new(&format!(r"(?-u:\b)(?:{date}|{time})(?-u:\b)")).expect("it is valid")
    });
    static PHONE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\+?\(?[0-9][0-9 .()-]*[0-9]").expect("it is valid"));
    let is_amount = |it: &str| {
        it.split_once('.').is_some_and(|(whole, cents)| cents.len() <= 2 && whole.parse::<u64>().is_ok())
    };
    let run = &text[found.clone()];
    let ends = NOT_A_PHONE.find_iter(run).map(|it| it.range()).chain(std::iter::once(run.len()..run.len()));
    let (mut phones, mut start) = (Vec::new(), 0);
    for other in ends {
        let candidates =
            PHONE.find_iter(&run[start..other.start]).filter(|it| it.len() >= 9 && !is_amount(it.as_str()));
        phones.extend(candidates.map(|it| found.start + start + it.start()..found.start + start + it.end()));
        start = other.end;
    }
    phones
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Status;

    fn redaction(kinds: &str) -> Redaction {
        Redaction::parse(&Setting::new("redact", kinds)).unwrap()
    }

    #[test]
    fn each_kind_is_replaced_under_its_name() {
        let key = format!("sk-ant-{}", "a1".repeat(10));
        for (text, expected) in [
            (key.as_str(), "[REDACTED:secret]"),
            (
                "a -----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- b",
                "a [REDACTED:secret] b",
            ),
            ("to zoë@example.co.uk.", "to [REDACTED:email]."),
            ("4111 1111 1111 1111 123", "[REDACTED:creditCard] 123"),
            ("DE89370400440532013000, DE89 3704 0044 0532 0130 00", "[REDACTED:iban], [REDACTED:iban]"),
            ("123-45-6789 at 192.0.2.17", "[REDACTED:ssn] at [REDACTED:ipv4]"),
            ("+1 (555) 010-0199 or 06.12.34.56.78", "[REDACTED:phone] or [REDACTED:phone]"),
            ("2030-01-31 555-010-0199 12:30", "2030-01-31 [REDACTED:phone] 12:30"),
            ("see TCK-4111111111111111", "see [REDACTED:ticket]"),
        ] {
            assert_eq!(redaction("all,regex:ticket=TCK-[0-9]+").text(text, &mut 0), expected);
        }
    }

    #[test]
    fn dates_times_and_amounts_are_not_phone_numbers() {
        for text in [
            "2030-01-31",
            "2030-01-31 12:30:45.123456789",
            "2030-01-31T12:30:45-05:00",
            "31.01.2030 09:15 - 10:45",
            "1234567.89",
        ] {
            assert_eq!(redaction("all").text(text, &mut 0), text);
        }
    }

    #[test]
    fn json_stays_valid_and_hides_nothing_in_escapes() {
        let text =
            r#"{"card": 4111111111111111, "to": "a\u0040b.example", "x@b.example": 1, "y@b.example": 2}"#;
        let mut result = ToolResult::new(Status::Completed, text);
        result.structured = serde_json::from_str(text).ok();
        result.content = vec![
            json!({"type": "text", "text": "a@b.example"}),
            json!({"type": "image", "data": "0123456789"}),
        ];
        assert_eq!(redaction("all").apply(&mut result), 5);
        let expected = json!({"card": "[REDACTED:creditCard]", "to": "[REDACTED:email]", "[REDACTED:email]": 1, "[REDACTED:email]#4": 2});
        assert_eq!(
            (serde_json::from_str(&result.text).ok(), result.structured),
            (Some(expected.clone()), Some(expected))
        );
        assert_eq!(
            (&result.content[0]["text"], &result.content[1]["data"]),
            (&json!("[REDACTED:email]"), &json!("0123456789"))
        );
    }
}
