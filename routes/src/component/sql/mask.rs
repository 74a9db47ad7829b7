//! Takes values out of a database's error message, which goes to the log.
//!
//! A message may quote a value whole, in part, in another case or joined to other text, so it is judged word by word.

use std::collections::HashSet;

use serde_json::Value;

use crate::run::value;

const MASK: &str = "***";

/// Shorter words are in almost any text, so they are hidden only where a value has them whole.
const SHORTEST_PART: usize = 4;

/// It bounds the work for a message that quotes a long value.
const LONGEST_MESSAGE: usize = 400;

/// Hides all from the first quote to the last, since a value may hold quotes of its own.
pub(super) fn quoted(message: &str) -> String {
    const QUOTES: [char; 9] = ['"', '\'', '«', '»', '„', '“', '”', '「', '」'];
    match message.split_once(QUOTES) {
        Some((before, rest)) => {
            let after = rest.rsplit_once(QUOTES).map_or("", |(_, after)| after);
            format!("{before}{MASK}{after}")
        }
        None => message.into(),
    }
}

/// Hides each word that may have come from one of `values`.
pub(super) fn values(message: &str, values: &[Value]) -> String {
    if values.is_empty() {
        return message.into();
    }
    let mut given = String::new();
    values.iter().for_each(|value| gather(value, &mut given));
    let given_words: HashSet<_> = given.split(is_gap).collect();
    let holds_given_word = |word: &str| {
        let mut parts =
            (0..word.len()).flat_map(|start| (start + SHORTEST_PART..=word.len()).map(move |end| start..end));
        parts.any(|part| word.get(part).is_some_and(|part| given_words.contains(part)))
    };
    let is_given = |word: &str| {
        given_words.contains(word)
            || (word.len() >= SHORTEST_PART && given.contains(word))
            || holds_given_word(word)
    };

    let message: String = message.chars().take(LONGEST_MESSAGE).collect();
    let mut masked = String::new();
    for piece in message.split_inclusive(is_gap) {
        let word = piece.trim_end_matches(is_gap);
        if word.is_empty() || !is_given(&word.to_lowercase()) {
            masked.push_str(piece);
            continue;
        }
        // Neighbours become one mask, so that the punctuation between them does not show a value's shape.
        match masked.rfind(MASK).filter(|at| masked[*at..].chars().all(is_gap)) {
            Some(at) => masked.truncate(at + MASK.len()),
            None => masked.push_str(MASK),
        }
        masked.push_str(&piece[word.len()..]);
    }
    masked
}

fn is_gap(c: char) -> bool {
    c.is_whitespace() || c.is_ascii_punctuation()
}

fn gather(value: &Value, text: &mut String) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| gather(item, text)),
        Value::Object(fields) => {
            for (name, field) in fields {
                text.extend([&name.to_lowercase(), " "]);
                gather(field, text);
            }
        }
        plain => text.extend([&value::text(plain).to_lowercase(), " "]),
    }
}
