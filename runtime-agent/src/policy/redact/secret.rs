//! Finds secrets in text: by their own shape, and by the name that they stand under.
//!
//! Each kind has a pattern of its own. Joined, a long near miss of one would be read again after each match of another.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::named::named_values;
use super::{matches, pattern};

/// False only if `text` has no part of a secret's name or shape, and nothing that decoding could turn into one.
pub(super) fn may_be_in(text: &str) -> bool {
    static SIGN: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        let signs = concat!(
            r"(?i-u)pass|pwd|secret|credential|token|key|authorization|cookie|bearer|curl|://",
            r"|sk-|k_live|k_test|akia|asia|gh[pousr]_|github_pat|glpat|xox|aiza|eyj|[\\%&\x1b\x80-\xff]",
        );
        regex::bytes::Regex::new(signs).expect("our own patterns are valid")
    });
    SIGN.is_match(text.as_bytes())
}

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
    static IN_ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"://[^\s/:@"'\[]*:([^\s/"']+|[^\s@"']+)@"#));
    static PORT: LazyLock<Regex> = LazyLock::new(|| pattern("^[0-9]{1,5}[/?#]"));
    static AFTER_BEARER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u:\b)Bearer +([A-Za-z0-9._~+/-]{16,}=*)"));

    static AFTER_FLAG: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?:^|\s)--(?:[a-z]+-)*(?:password|passwd|passphrase|token|secret|api-key) +("[^"]+"|'[^']+'|[^\s$-]\S*)"#,
        )
    });
    static FOR_CURL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?-u:\b)curl [^\n|;]*?(?:-u|--user)[ =]?["']?[^\s:"'/]+:([^\s"'$][^\s"']*)"#)
    });

    let mut found: Vec<_> = matches(&API_KEY, text).chain(matches(&JWT, text)).collect();
    let passwords =
        IN_ADDRESS.captures_iter(text).filter_map(|it| it.get(1)).filter(|it| !PORT.is_match(it.as_str()));
    found.extend(
        passwords.chain(AFTER_BEARER.captures_iter(text).filter_map(|it| it.get(1))).map(|it| it.range()),
    );
    let on_command_lines = [&AFTER_FLAG, &FOR_CURL].into_iter().flat_map(|flag| flag.captures_iter(text));
    found.extend(on_command_lines.filter_map(|it| it.get(1)).map(|it| it.range()));
    found.extend(private_keys(text));
    found.extend(named_values(text));
    found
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
