//! Reads text as whoever gets it would: without its escapes, colour codes and look-alike spaces. What is found in that
//! reading can be traced back to the text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// JSON in a string in a string, with an address in it.
const MOST_LAYERS: usize = 4;

pub(super) struct Decoded {
    pub(super) text: String,
    /// For each byte of `text` and for its end, where that was in the source.
    origins: Vec<u32>,
}

impl Decoded {
    /// Nothing, if `source` reads as it stands.
    pub(super) fn of(source: &str) -> Option<Self> {
        let mut decoded = Self::one_layer(source)?;
        for _ in 1..MOST_LAYERS {
            let Some(mut deeper) = Self::one_layer(&decoded.text) else { break };
            deeper.origins.iter_mut().for_each(|origin| *origin = decoded.origins[*origin as usize]);
            decoded = deeper;
        }
        Some(decoded)
    }

    /// Where in the source `found` is.
    pub(super) fn in_source(&self, found: Range<usize>) -> Range<usize> {
        self.origins[found.start] as usize..self.origins[found.end] as usize
    }

    /// A range of the source, moved so that it cuts no escape in two. Half of one would spoil the JSON around it.
    pub(super) fn whole_characters(&self, found: Range<usize>) -> Range<usize> {
        let next_start = |at: usize| self.origins.partition_point(|origin| (*origin as usize) < at);
        self.in_source(next_start(found.start)..next_start(found.end))
    }

    fn one_layer(source: &str) -> Option<Self> {
        static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r#"\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|\\u[[:xdigit:]]{4}|\\x[[:xdigit:]]{2}|\\[nrt"'/\\]"#,
                r"|%[0-7][[:xdigit:]]|%[c-fC-F][[:xdigit:]](?:%[89abAB][[:xdigit:]]){1,3}",
                r"|&#[0-9]{1,7};|&#[xX][[:xdigit:]]{1,6};|&(?:amp|nbsp|quot|commat);",
                r"|\x1b\[[0-9;]{0,32}[A-Za-z]",
                r"|[\p{Zs}\p{Cf}\u{2010}-\u{2013}\u{2212}\u{ff01}-\u{ff5e}--[ ]]",
            ))
        });
        let mut escapes = ESCAPE.find_iter(source).peekable();
        escapes.peek()?;

        let mut decoded =
            Self { text: String::with_capacity(source.len()), origins: Vec::with_capacity(source.len() + 1) };
        let mut done = 0;
        for escape in escapes {
            decoded.copy(source, done..escape.start());
            decoded.text.extend(meaning(escape.as_str()));
            decoded.origins.resize(decoded.text.len(), escape.start() as u32);
            done = escape.end();
        }
        decoded.copy(source, done..source.len());
        decoded.origins.push(source.len() as u32);
        Some(decoded)
    }

    fn copy(&mut self, source: &str, range: Range<usize>) {
        self.origins.extend(range.start as u32..range.end as u32);
        self.text.push_str(&source[range]);
    }
}

/// The character that `escape` stands for. A colour code and an invisible character stand for none.
fn meaning(escape: &str) -> Option<char> {
    let by_number =
        |digits: &str, radix| char::from_u32(u32::from_str_radix(digits.trim_end_matches(';'), radix).ok()?);
    let first = escape.chars().next()?;
    match (first, escape) {
        (_, r"\'") => Some('\''),
        ('\\', _) if escape.starts_with(r"\x") => by_number(&escape[2..], 16),
        ('\\', _) => serde_json::from_str(&format!("\"{escape}\"")).ok(),
        ('%', _) => percent_encoding::percent_decode_str(escape).decode_utf8_lossy().chars().next(),
        (_, "&amp;") => Some('&'),
        (_, "&nbsp;") => Some(' '),
        (_, "&quot;") => Some('"'),
        (_, "&commat;") => Some('@'),
        ('&', _) if escape.contains(['x', 'X']) => by_number(&escape[3..], 16),
        ('&', _) => by_number(&escape[2..], 10),
        ('\u{2010}'..='\u{2013}' | '\u{2212}', _) => Some('-'),
        // The full-width twins of ASCII.
        ('\u{ff01}'..='\u{ff5e}', _) => char::from_u32(u32::from(first) - 0xfee0),
        _ => first.is_whitespace().then_some(' '),
    }
}
