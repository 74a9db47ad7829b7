//! Finds secrets in text: by their own shape, and by the name that they stand under.
//!
//! Each kind has a pattern of its own. Joined, a long near miss of one would be read again after each match of another.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{matches, pattern};

pub(super) fn secrets(text: &str) -> Vec<Range<usize>> {
    static API_KEY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?-u:\b)(?:sk-[A-Za-z0-9_-]{16,}|[rs]k_(?:live|test)_[A-Za-z0-9]{16,}|(?:AKIA|ASIA)[A-Z0-9]{16}",
            r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_[A-Za-z0-9_]{20,}|glpat-[A-Za-z0-9_-]{20,}",
            r"|xox[a-z]-[A-Za-z0-9-]{10,}|AIza[A-Za-z0-9_-]{35})",
        ))
    });
    static JWT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u:\b)eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]*"));
    static IN_ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r#"://[^\s/:@"']*:([^\s/"']+)@"#));
    static AFTER_BEARER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u:\b)Bearer +([A-Za-z0-9._~+/-]{16,}=*)"));

    let mut found: Vec<_> = matches(&API_KEY, text).chain(matches(&JWT, text)).collect();
    for around in [&IN_ADDRESS, &AFTER_BEARER] {
        found.extend(around.captures_iter(text).filter_map(|it| Some(it.get(1)?.range())));
    }
    found.extend(private_keys(text));
    found.extend(named_values(text));
    found
}

/// Whether a field, variable or header of this name holds a secret.
pub(super) fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 16] = [
        "password",
        "passwords",
        "passwd",
        "pwd",
        "passphrase",
        "secret",
        "secrets",
        "token",
        "apikey",
        "apikeys",
        "accesskey",
        "secretkey",
        "privatekey",
        "signingkey",
        "authorization",
        "cookie",
    ];
    // A model needs these to read on, and the shell's folder is no password.
    const HARMLESS: [&str; 6] =
        ["pagetoken", "nexttoken", "continuationtoken", "paginationtoken", "synctoken", "oldpwd"];

    let plain: String =
        name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| plain.ends_with(ending));
    let is_short_for_password = name.to_ascii_lowercase().ends_with("_pass");
    (ends_with(&ENDINGS) || is_short_for_password) && !ends_with(&HARMLESS) && name != "PWD"
}

/// From each `BEGIN` through its `END`, or through its data if no `END` follows.
fn private_keys(text: &str) -> Vec<Range<usize>> {
    static BEGIN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[A-Za-z0-9+/=\s]*"));
    static END: LazyLock<Regex> = LazyLock::new(|| pattern(r"-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----"));

    let mut ends = matches(&END, text).peekable();
    let through_end = |key: Range<usize>| {
        while ends.next_if(|end| end.start < key.end).is_some() {}
        key.start..ends.peek().map_or(key.end, |end| end.end)
    };
    matches(&BEGIN, text).map(through_end).collect()
}

/// The values in `password=x`, `"password": "x"`, `Authorization: Bearer x` and `<password>x</password>`.
fn named_values(text: &str) -> Vec<Range<usize>> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i-u)([a-z0-9_.-]{0,40}(?:pass|passwords?|passwd|pwd|passphrase|secrets?|token|keys?|authorization|cookie))",
            r#"(?:["']?[ \t]{0,8}(?:=>|:=|[:=])[ \t]{0,40}|>)"#,
        ))
    });
    let mut found = Vec::new();
    let mut from = 0;
    while let Some(captures) = NAME.captures_at(text, from) {
        let name = &captures[1];
        from = captures.get_match().end();
        if !is_secret_name(name) {
            continue;
        }
        let value = value_of(name, &text[from..]);
        found.extend((!value.is_empty()).then_some(from + value.start..from + value.end));
        from += value.end;
    }
    found
}

/// Where the value is that `text` starts with.
fn value_of(name: &str, text: &str) -> Range<usize> {
    if let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        return 1..1 + length_in_quotes(&text[1..], quote);
    }
    let name = name.to_ascii_lowercase();
    let takes_its_line = name.ends_with("authorization") || name.ends_with("cookie");
    let ends = |c: char| match c {
        '\r' | '\n' | '"' | '\'' | '<' => true,
        _ => !takes_its_line && (c.is_whitespace() || matches!(c, '&' | ';')),
    };
    if text.starts_with(['{', '[']) {
        return 0..0;
    }
    let bare = text[..text.find(ends).unwrap_or(text.len())].trim_end_matches([',', '}', ']', ')', ' ']);
    let says_nothing = ["null", "true", "false", "None"].contains(&bare);
    0..if says_nothing { 0 } else { bare.len() }
}

fn length_in_quotes(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (at, c) in text.char_indices() {
        if c == '\n' || (c == quote && !is_escaped) {
            return at;
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text.len()
}
