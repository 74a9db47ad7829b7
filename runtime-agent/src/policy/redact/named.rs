//! Finds the values that stand under a secret's name.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// How far the end of a value in brackets is looked for.
const LONGEST_IN_BRACKETS: usize = 1024;

fn ends_with(name: &str, endings: &[&str]) -> bool {
    let plain: String =
        name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    endings.iter().any(|ending| plain.ends_with(ending))
}

/// Whether a field, variable or header of this name holds a secret.
pub(super) fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 25] = [
        "password",
        "passwords",
        "passwd",
        "pwd",
        "passphrase",
        "passwordconfirmation",
        "passwordhash",
        "secret",
        "secrets",
        "secretstring",
        "secretvalue",
        "secretkeybase",
        "credential",
        "credentials",
        "token",
        "apikey",
        "apikeys",
        "accesskey",
        "accountkey",
        "encryptionkey",
        "secretkey",
        "privatekey",
        "signingkey",
        "authorization",
        "cookie",
    ];
    const HARMLESS: [&str; 5] = ["oldpwd", "pertoken", "firsttoken", "boardingpass", "priorauthorization"];
    static FLAG: LazyLock<Regex> = LazyLock::new(|| pattern("^(?:has|is|needs|requires?|use)[A-Z_]"));

    let lower = name.to_ascii_lowercase();
    let is_short_for_password = lower == "pass" || lower.ends_with("_pass");
    // The shell's folder is no password.
    let is_harmless =
        || name == "PWD" || ends_with(name, &HARMLESS) || is_for_paging(name) || FLAG.is_match(name);
    (ends_with(name, &ENDINGS) || is_short_for_password) && !is_harmless()
}

/// A model needs such a token to read on.
pub(super) fn is_for_paging(name: &str) -> bool {
    ends_with(
        name,
        &["pagetoken", "nexttoken", "continuationtoken", "paginationtoken", "synctoken", "cursortoken"],
    )
}

/// A `token` may also be a currency, or a piece of a model's text.
pub(super) fn may_be_no_secret(name: &str) -> bool {
    name.eq_ignore_ascii_case("token")
}

pub(super) fn is_currency(value: &str) -> bool {
    value.len() <= 5 && value.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// The values in `password=x`, `"password": "x"`, `Authorization: Bearer x`, `<password>x</password>` and
/// `name="password" value="x"`.
pub(super) fn named_values(text: &str) -> Vec<Range<usize>> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i-u)([a-z0-9_.-]{0,40}(?:pass|passw[a-z_]{1,16}|pwd|passphrase|secret[a-z_]{0,9}|credentials?|token|keys?",
            r#"|authorization|cookie))(?:["']?[ \t]{0,8}(?:=>|:=|==|[:=])[ \t]{0,40}|>)"#,
        ))
    });
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?i-u)\b(?:name|key)["']?[ \t]{0,8}[:=][ \t]{0,8}["']?([a-z0-9_.:-]{1,60})["']?[\s,]{1,40}"#,
            r#"["']?value["']?[ \t]{0,8}[:=][ \t]{0,8}"#,
        ))
    });
    let mut found = Vec::new();
    for label in [&NAME, &PAIR] {
        let mut from = 0;
        while let Some(captures) = label.captures_at(text, from) {
            let whole = captures.get_match();
            let name = &captures[1];
            from = whole.end();
            if !is_secret_name(name) || whole.as_str().trim_end().ends_with("==") {
                continue;
            }
            let before = text[..whole.start()].trim_end_matches([' ', '\t', '-']).trim_end_matches("export");
            let has_its_line =
                before.is_empty() || before.ends_with('\n') || ends_with(name, &["authorization", "cookie"]);
            let value = value_of(&text[from..], has_its_line);
            let value = from + value.start..from + value.end;
            from = value.end;
            if !(may_be_no_secret(name) && is_currency(&text[value.clone()])) {
                found.push(value);
            }
        }
    }
    found
}

/// Where the value is that `text` starts with. One that `has_its_line` may hold spaces.
fn value_of(text: &str, has_its_line: bool) -> Range<usize> {
    static QUOTE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^[bur]?["']"#));
    static YAML_BLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[|>][+-]?[ \t]*\r?\n([ \t]+)"));

    if let Some(opening) = QUOTE.find(text) {
        let start = opening.end();
        return start..start + length_in_quotes(&text[start..], char::from(text.as_bytes()[start - 1]));
    }
    if let Some(indent) = YAML_BLOCK.captures(text).and_then(|block| block.get(1)) {
        let lines =
            text[indent.start()..].split_inclusive('\n').take_while(|line| line.starts_with(indent.as_str()));
        let end = indent.start() + lines.map(str::len).sum::<usize>();
        return indent.end()..text[..end].trim_end().len().max(indent.end());
    }
    if text.starts_with("[REDACTED:") {
        return 0..0;
    }
    for (opening, closing) in [("<![CDATA[", "]]>"), ("{", "}"), ("[", "]")] {
        if let Some(inside) = text.strip_prefix(opening) {
            let inside = &inside[..inside.floor_char_boundary(LONGEST_IN_BRACKETS)];
            return opening.len()..opening.len() + inside.find(closing).unwrap_or(inside.len());
        }
    }
    let bare =
        text[..length_without_quotes(text, has_its_line)].trim_end_matches([',', ';', '}', ']', ')', ' ']);
    let says_nothing = ["null", "true", "false", "None"].contains(&bare);
    0..if says_nothing { 0 } else { bare.len() }
}

fn length_without_quotes(text: &str, has_its_line: bool) -> usize {
    static NEXT_PAIR: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ ?[A-Za-z][A-Za-z0-9_ .-]{0,40}=[^=\s]"));

    let is_cookie_list =
        has_its_line && text.chars().take(80).find(|c| matches!(c, '=' | ';' | '&' | '\n')) == Some('=');
    let is_end = |(at, c): &(usize, char)| match c {
        '\r' | '\n' | '"' | '<' => true,
        '\'' => !text[at + 1..].starts_with(char::is_alphanumeric),
        '&' | ';' => !is_cookie_list && NEXT_PAIR.is_match(&text[at + 1..]),
        _ => !has_its_line && c.is_whitespace(),
    };
    text.char_indices().find(is_end).map_or(text.len(), |(at, _)| at)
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
