//! Finds personal data in text. Each function takes time in proportion to the text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{matches, pattern};

pub(super) fn emails(text: &str) -> Vec<Range<usize>> {
    static EMAIL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[\p{L}\p{N}_%+-][\p{L}\p{N}\p{M}._%+'-]*@[\p{L}\p{N}-]+(?:\.[\p{L}\p{N}-]+)*\.\p{L}{2,}")
    });
    matches(&EMAIL, text).collect()
}

pub(super) fn ibans(text: &str) -> Vec<Range<usize>> {
    static IBAN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?-u:\b)[A-Z]{2}[0-9]{2}(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7} [A-Z0-9]{1,4})(?-u:\b)")
    });
    matches(&IBAN, text).collect()
}

pub(super) fn social_security_numbers(text: &str) -> Vec<Range<usize>> {
    static SSN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u:\b)[0-9]{3}-[0-9]{2}-[0-9]{4}(?-u:\b)"));
    matches(&SSN, text).collect()
}

pub(super) fn ip_addresses(text: &str) -> Vec<Range<usize>> {
    static DOTTED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u:\b)[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?-u:\b)"));
    let is_address = |found: &Range<usize>| {
        let address = &text[found.clone()];
        // `06.12.34.56.78` is a phone number.
        let is_start_of_phone = address.starts_with('0') && text[found.end..].starts_with('.');
        !is_start_of_phone && address.split('.').all(|part| part.parse::<u8>().is_ok())
    };
    matches(&DOTTED, text).filter(is_address).collect()
}

pub(super) fn cards(text: &str) -> Vec<Range<usize>> {
    static DIGITS: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9](?:[ -]?[0-9]){12,}"));
    matches(&DIGITS, text).flat_map(|run| cards_in(text, run)).collect()
}

pub(super) fn phones(text: &str) -> Vec<Range<usize>> {
    static DIGITS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\+?\(?[0-9][0-9 .()/:-]{6,}[0-9]"));
    static UUID: LazyLock<Regex> =
        LazyLock::new(|| pattern("(?i-u)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
    let mut uuids = matches(&UUID, text).peekable();
    let is_no_uuid = |phone: &Range<usize>| {
        while uuids.next_if(|uuid| uuid.end <= phone.start).is_some() {}
        uuids.peek().is_none_or(|uuid| uuid.start >= phone.end)
    };
    matches(&DIGITS, text).flat_map(|run| phones_in(text, run)).filter(is_no_uuid).collect()
}

/// The runs of digit groups that pass the Luhn check. A card is often followed by its expiry or its code.
fn cards_in(text: &str, found: Range<usize>) -> Vec<Range<usize>> {
    let mut groups = Vec::new();
    for group in text[found.clone()].split([' ', '-']) {
        let start = groups.last().map_or(found.start, |last: &Range<usize>| last.end + 1);
        groups.push(start..start + group.len());
    }
    let mut cards = Vec::new();
    let mut first = 0;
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
fn phones_in(text: &str, found: Range<usize>) -> Vec<Range<usize>> {
    static NOT_A_PHONE: LazyLock<Regex> = LazyLock::new(|| {
        let year = "(?:19|20)[0-9]{2}";
        let part = "[0-3]?[0-9]";
        let date = format!("{year}[-./]{part}[-./]{part}|{part}[-./]{part}[-./]{year}");
        let time = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?";
        pattern(&format!(r"(?-u:\b)(?:{date}|{time})(?-u:\b)"))
    });
    static PHONE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\+?\(?[0-9][0-9 .()-]*[0-9]"));
    let run = &text[found.clone()];
    let ends = NOT_A_PHONE.find_iter(run).map(|it| it.range()).chain(std::iter::once(run.len()..run.len()));
    let mut phones = Vec::new();
    let mut start = 0;
    for other in ends {
        let candidates = PHONE.find_iter(&run[start..other.start]).filter(|it| may_be_phone(it.as_str()));
        phones.extend(candidates.map(|it| found.start + start + it.start()..found.start + start + it.end()));
        start = other.end;
    }
    phones
}

fn may_be_phone(text: &str) -> bool {
    /// By E.164.
    const MOST_DIGITS: usize = 15;

    let is_amount =
        text.split_once('.').is_some_and(|(whole, cents)| cents.len() <= 2 && whole.parse::<u64>().is_ok());
    let is_long_number =
        text.len() > MOST_DIGITS + 2 && text.bytes().filter(|byte| !byte.is_ascii_digit()).count() <= 1;
    text.len() >= 9 && !is_amount && !is_long_number
}
