//! Cuts text into terms, the same way for tools and for queries.

use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// English words that say little about a topic, in order.
static COMMON: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let mut words: Vec<_> = "a about after all also am an and any are as at be been before being but by can could d did do does for from \
        had has have he her him his how i if in into is it its just ll m may me might my no not of off on or our out over please re s \
        shall she should so some such t than that the their them then there these they this those to too up us ve very was we were \
        what when where which while who whom whose why will with would you your"
        .split_whitespace()
        .collect();
    words.sort_unstable();
    words
});

pub(super) fn is_common(word: &str) -> bool {
    COMMON.binary_search(&word).is_ok()
}

/// The form that a word's inflections share.
pub(super) fn stem(word: &str) -> String {
    if is_common(word) {
        word.to_owned()
    } else {
        Stemmer::create(Algorithm::English).stem(word).into_owned()
    }
}

/// Scripts that put no spaces between words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3005}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}')
}

/// Accents, and the vowel marks of Hebrew and Arabic, which people leave out when they type.
fn is_optional_mark(c: char) -> bool {
    is_combining_mark(c) && matches!(c, '\u{300}'..='\u{36f}' | '\u{591}'..='\u{6ed}')
}

/// Writes `c` in lower case, and as it is typed if it is a letter that Unicode does not take apart.
fn fold(c: char, to: &mut String) {
    for lower in c.to_lowercase() {
        match lower {
            'ß' => to.push_str("ss"),
            'æ' => to.push_str("ae"),
            'œ' => to.push_str("oe"),
            'đ' => to.push('d'),
            'ı' => to.push('i'),
            'ł' => to.push('l'),
            'ø' => to.push('o'),
            'ς' => to.push('σ'),
            other => to.push(other),
        }
    }
}

/// The words of `text`, in lower case and without accents. Identifiers are split, and text without spaces gives each
/// character and each pair. `take` is told whether a word is a compound of others that it has been given.
pub(super) fn words(text: &str, mut take: impl FnMut(&str, bool)) {
    let plain: Vec<char> = if text.is_ascii() {
        text.chars().collect()
    } else {
        text.nfkd().filter(|c| !is_optional_mark(*c)).nfc().collect()
    };
    let mut word = String::new();
    let mut give = |chars: &[char], is_compound| {
        word.clear();
        chars.iter().for_each(|c| fold(*c, &mut word));
        take(&word, is_compound);
    };
    let kind = |c: &char| (is_unspaced(*c), c.is_alphanumeric());
    for run in plain.chunk_by(|a, b| kind(a) == kind(b)) {
        match kind(&run[0]) {
            (true, _) => run.chunks(1).chain(run.windows(2)).for_each(|chars| give(chars, false)),
            (false, true) => {
                let cuts: Vec<_> =
                    (0..=run.len()).filter(|at| at % run.len() == 0 || starts_word(run, *at)).collect();
                cuts.windows(2).for_each(|cut| give(&run[cut[0]..cut[1]], false));
                // Someone who types `github` means `GitHub`, also in `listGitHubIssues`.
                cuts.windows(3).for_each(|cut| give(&run[cut[0]..cut[2]], true));
                if cuts.len() > 3 {
                    give(run, true);
                }
            }
            (false, false) => {}
        }
    }
}

/// `getHTTPStatus2` has the words `get`, `HTTP`, `Status` and `2`, and `URLs` is one.
fn starts_word(run: &[char], at: usize) -> bool {
    let before = run[at - 1];
    let here = run[at];
    let is_lower = |at: usize| run.get(at).is_some_and(|c| c.is_lowercase());
    let ends_acronym = is_lower(at + 1) && (run[at + 1] != 's' || is_lower(at + 2));
    before.is_numeric() != here.is_numeric()
        || (here.is_uppercase() && (before.is_lowercase() || ends_acronym))
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_cut_into_words() {
        for (text, expected) in [
            (
                "getHTTPStatus2 list_URLs",
                "get http status 2 gethttp httpstatus status2 gethttpstatus2 list urls",
            ),
            ("VMsIn GitHub", "vms in vmsin git hub github"),
            ("Straße Łódź Œuvre ΟΔΟΣ οδός طَقْس", "strasse lodz oeuvre οδοσ οδοσ طقس"),
            ("Café, cafe\u{301} ＡＢ", "cafe cafe ab"),
            ("查天气API", "查 天 气 查天 天气 api"),
            ("날씨", "날 씨 날씨"),
        ] {
            let mut words = Vec::new();
            super::words(text, |word, _| words.push(word.to_owned()));
            assert_eq!(words.join(" "), expected);
        }
    }
}
