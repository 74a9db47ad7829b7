//! Reads a server's message as the official clients would, or more kindly.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// How many of a line's `{` are tried as the start of its message.
const MOST_STARTS: usize = 16;

/// The JSON that `text` ends with. Nothing, if it is only noise.
pub(super) fn parse(text: &[u8]) -> Option<Value> {
    if let Ok(message) = serde_json::from_slice(text) {
        return Some(message);
    }
    let text = String::from_utf8_lossy(text);
    let text = without_lone_surrogates(&text);
    // A server that prints without a newline puts its noise before the next message.
    let from_each_start = text.match_indices('{').take(MOST_STARTS).map(|(start, _)| &text[start..]);
    from_each_start
        .filter_map(|rest| serde_json::from_str::<Value>(rest).ok())
        .find(|it| it["jsonrpc"].is_string())
}

/// JavaScript cuts a string between the two halves of an emoji, and writes the half that is left as an escape.
fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("it is valid")
    });
    ESCAPE.replace_all(text, |found: &Captures<'_>| found.get(1).map_or(&found[0], |_| r"\ufffd").to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_and_broken_text_do_not_cost_the_message() {
        for (line, text) in [
            (&br#"Loading {1/2}...{"jsonrpc":"2.0","result":"a"}"#[..], "a"),
            (br#"{"jsonrpc":"2.0","result":"\ud83d\ude00\ud83d"}"#, "😀\u{fffd}"),
            (br#"{"jsonrpc":"2.0","result":"\\ud83d\uDE00"}"#, "\\ud83d\u{fffd}"),
            (b"{\"jsonrpc\":\"2.0\",\"result\":\"K\xf6ln\"}", "K\u{fffd}ln"),
        ] {
            assert_eq!(parse(line).unwrap()["result"], text);
        }
        assert_eq!(parse(br#"debug: {"id": 1, "result": {}}"#), None);
    }
}
