//! Shows text that came from a caller so that it cannot pose as something else.
//!
//! Control, invisible and direction characters are written as JSON's `\uXXXX` escapes, in plain text and
//! in JSON alike. Letters of every script stay as they are.

use std::borrow::Cow;
use std::fmt::Write;

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};
use serde::Serialize;

/// `text` on one line, with everything that a terminal would hide or obey escaped.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, |_| false)
}

/// Like [`visible`], but line breaks and tabs stay, for text that is printed on its own.
pub fn visible_lines(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), |c| matches!(c, '\n' | '\t')).into_owned()
}

/// A tool's result, for a terminal or a pipe. Unlike [`visible_lines`], it keeps the joiners, marks and spaces that
/// ordinary writing needs, and escapes only what a terminal obeys, or what reorders or hides text.
pub fn readable(text: &str) -> String {
    // The flags of England, Scotland and Wales are a black flag followed by tags.
    let has_flags = text.contains('\u{1f3f4}');
    let is_writing = |c: char| match c {
        '\n' | '\t' => true,
        '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => false,
        '\u{e0000}'..='\u{e007f}' => has_flags,
        _ => !c.is_control(),
    };
    escape(&text.replace("\r\n", "\n"), is_writing).into_owned()
}

/// Compact JSON that is safe to print, and parses back to the same value.
pub fn json(value: &impl Serialize) -> String {
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, value).expect("our types have string keys");
    let text = String::from_utf8(bytes).expect("JSON is UTF-8");
    // Outside its strings compact JSON is printable ASCII, so only string contents can change here.
    match visible(&text) {
        Cow::Borrowed(_) => text,
        Cow::Owned(escaped) => escaped,
    }
}

/// Like [`json`], indented.
pub fn pretty_json(value: &impl Serialize) -> String {
    visible_lines(&serde_json::to_string_pretty(value).expect("our types have string keys"))
}

/// The first `limit` characters of `text`, followed by how many were left out.
pub fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    match (text.len() > limit).then(|| text.char_indices().nth(limit)).flatten() {
        Some((end, _)) => format!("{}… (+{} more)", &text[..end], text[end..].chars().count()).into(),
        None => text.into(),
    }
}

/// The one of `names` that `typed` is probably a misspelling of.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = cut(typed, 128).to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let score = strsim::normalized_damerau_levenshtein(&typed, &name);
        if typed.len() > 2 && name.starts_with(&typed) { score.max(0.6) } else { score }
    };
    let scored = names.into_iter().map(|name| (likeness(name), name));
    scored.filter(|(score, _)| *score >= 0.55).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

fn escape(text: &str, keeps: impl Fn(char) -> bool) -> Cow<'_, str> {
    // With no early exit, this is done many bytes at a time.
    let is_plain = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    let hides = |c: char| is_hidden(c) && !keeps(c);
    if is_plain || !text.chars().any(hides) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        match c {
            _ if !hides(c) => shown.push(c),
            '\n' => shown.push_str("\\n"),
            '\r' => shown.push_str("\\r"),
            '\t' => shown.push_str("\\t"),
            _ => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    let _ = write!(shown, "\\u{unit:04x}");
                }
            }
        }
    }
    shown.into()
}

fn is_hidden(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    GeneralCategoryGroup::Other.union(GeneralCategoryGroup::Separator).contains(category)
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
        // The empty Braille cell is a symbol to Unicode, and a blank on the screen.
        || c == '\u{2800}'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelt_out() {
        assert_eq!(visible("a\x1b[2K\rb\n"), r"a\u001b[2K\rb\n");
        assert_eq!(visible("\u{202e}\u{200b}\u{9b}\u{a0}\u{3164}"), r"\u202e\u200b\u009b\u00a0\u3164");
        assert_eq!(visible("\u{e0041}"), r"\udb40\udc41");
    }

    #[test]
    fn letters_of_any_script_stay() {
        assert_eq!(visible("Zoë 東京 שלום €5"), "Zoë 東京 שלום €5");
    }

    #[test]
    fn a_result_keeps_what_writing_needs() {
        let writing = "می\u{200c}خواهم 👩\u{200d}💻 ❤\u{fe0f} 5\u{a0}€ שלום\u{200f}\n";
        assert_eq!(readable(writing), writing);
        assert_eq!(readable("\x1b[2K\u{202e}\u{e0041}"), r"\u001b[2K\u202e\udb40\udc41");
    }

    #[test]
    fn escaped_json_parses_to_the_same_value() {
        let value = serde_json::json!({"k\u{202e}": ["\\\u{7f}\u{e0041}\n", 1.5]});
        for text in [json(&value), pretty_json(&value)] {
            assert!(text.is_ascii());
            assert_eq!(serde_json::from_str::<serde_json::Value>(&text).unwrap(), value);
        }
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(nearest("refnd", ["lookup", "refund"]), Some("refund"));
        assert_eq!(nearest("REFUND", ["lookup", "refund"]), Some("refund"));
        assert_eq!(nearest("weather", ["lookup", "refund"]), None);
    }
}
