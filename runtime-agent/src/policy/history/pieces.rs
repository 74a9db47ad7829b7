//! The pieces by which a value is recognised in a text: words, pairs of words, addresses, hosts and identifiers.
//!
//! Both sides are read without their escapes and in lower case, and only keyed digests leave this file.

use std::hash::Hasher;
use std::sync::LazyLock;

use regex::Regex;
use siphasher::sip::SipHasher24;

use crate::digest::Digests;
use crate::policy::redact;

pub(super) type Piece = u64;

/// The letters and digits of the scripts that put spaces between words. In the others, each sign is a word.
const SPACED: &str = r"[\pL\pN\pM--\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]";

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{SPACED}+|\pL")));
/// A host, perhaps as the end of an e-mail address.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let label = format!("(?:{SPACED}|-)+");
    let host = format!(r"(?:{label}\.)+[a-z]{label}|[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}");
    pattern(&format!(r"(?:[a-z0-9_][a-z0-9_.+-]*@)?(?:{host})"))
});
/// An identifier that is written in parts. A date or a time matches the first form, so that it is none.
static IN_PARTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[t ][0-9:]{5,8})?",
        r"|[a-z]{2}[0-9]{2}(?: [a-z0-9]{4})*(?: [a-z]{0,3}[0-9][a-z0-9]{0,3})+",
        r"|[a-z0-9]+(?:[_-][a-z0-9]+)+|[0-9]{2,}(?: [0-9]{2,})+",
    ))
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("it is valid")
}

/// Digests pieces under the store's key.
#[derive(Clone, Copy)]
pub(super) struct Digester(SipHasher24);

/// Something in a value that may have come from elsewhere.
pub(super) struct Sought {
    /// What it is, for a person.
    pub(super) kind: &'static str,
    pub(super) text: String,
    /// A text has it, if it has all of these.
    pub(super) pieces: Vec<Piece>,
    /// The whole that it is a part of. If that is trusted, so is it.
    pub(super) whole: Option<Piece>,
}

impl Digester {
    pub(super) fn new(digests: &Digests) -> Self {
        let key = const_hex::decode_to_array(digests.key(&["pieces"])).expect("a key is 16 bytes in hex");
        Self(SipHasher24::new_with_key(&key))
    }

    pub(super) fn of(self, parts: &[&str]) -> Piece {
        let mut hasher = self.0;
        for part in parts {
            hasher.write(part.as_bytes());
            hasher.write(&[0xff]);
        }
        hasher.finish()
    }

    /// Adds every piece that `text` has.
    pub(super) fn collect(self, text: &str, pieces: &mut Vec<Piece>) {
        let text = plain(text);
        let mut before = None;
        for word in words(&text) {
            pieces.push(self.of(&[word]));
            pieces.extend(before.replace(word).map(|before| self.of(&[before, word])));
        }
        pieces.extend(addresses(&text).map(|address| self.of(&[address])));
        pieces.extend(identifiers_in_parts(&text).map(|(_, joined)| self.of(&[&joined])));
    }

    /// What in `value` is particular enough to look for. So is the whole of it, if it has `fewest_words` that are no numbers.
    pub(super) fn sought_in(self, value: &str, fewest_words: Option<usize>) -> Vec<Sought> {
        let value = plain(value);
        let mut all = Vec::new();
        let mut seek = |kind, text: &str, piece: &str, whole: Option<&str>| {
            let whole = whole.map(|whole| self.of(&[whole]));
            all.push(Sought { kind, text: text.into(), pieces: vec![self.of(&[piece])], whole });
        };
        for address in addresses(&value) {
            let host = address.rsplit('@').next().unwrap_or(address);
            if let Some((user, _)) = address.split_once('@') {
                seek("address", address, address, None);
                let mailbox = user.split_once('+').map(|(mailbox, _)| format!("{mailbox}@{host}"));
                mailbox.iter().for_each(|mailbox| seek("address", mailbox, mailbox, Some(address)));
            }
            let parents =
                host.match_indices('.').map(|(at, _)| &host[at + 1..]).filter(|it| it.contains('.'));
            [host].into_iter().chain(parents).for_each(|host| seek("host", host, host, Some(address)));
        }
        identifiers_in_parts(&value).for_each(|(written, joined)| seek("identifier", written, &joined, None));
        let words: Vec<_> = words(&value).collect();
        words.iter().filter(|word| is_identifier(word)).for_each(|word| seek("identifier", word, word, None));

        let spelt_words = words.iter().filter(|word| word.starts_with(char::is_alphabetic)).count();
        let pieces = match words[..] {
            [] => return all,
            _ if fewest_words.is_none_or(|fewest| spelt_words < fewest) => return all,
            [word] => vec![self.of(&[word])],
            _ => words.windows(2).map(|pair| self.of(pair)).collect(),
        };
        all.push(Sought { kind: "value", text: value.clone(), pieces, whole: None });
        all
    }
}

fn plain(text: &str) -> String {
    redact::as_read(text).to_lowercase()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    WORD.find_iter(text).map(|word| word.as_str())
}

fn addresses(text: &str) -> impl Iterator<Item = &str> {
    ADDRESS.find_iter(text).map(|found| {
        let address = found.as_str().trim_matches('-');
        address
            .strip_prefix("www.")
            .filter(|rest| rest.contains('.') && !rest.contains('@'))
            .unwrap_or(address)
    })
}

/// Each as it is written, and without what stands between its parts.
fn identifiers_in_parts(text: &str) -> impl Iterator<Item = (&str, String)> {
    let is_date =
        |found: &str| found.get(..10).is_some_and(|start| start.parse::<chrono::NaiveDate>().is_ok());
    let all = IN_PARTS.find_iter(text).map(|found| found.as_str()).filter(move |found| !is_date(found));
    all.map(|written| (written, written.replace([' ', '-', '_'], "")))
        .filter(|(_, joined)| is_identifier(joined))
}

fn is_identifier(word: &str) -> bool {
    word.len() >= 6 && word.bytes().filter(u8::is_ascii_digit).count() >= 2
}
