//! Names with `*` and `?`.

use wildmatch::WildMatch;

pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    if is_pattern(pattern) { WildMatch::new(pattern).matches(name) } else { pattern == name }
}

/// Whether a name that is or matches `pattern` can start with `prefix`.
pub fn may_start_with(pattern: &str, prefix: &str) -> bool {
    let literal = literal_start(pattern);
    literal.starts_with(prefix) || (is_pattern(pattern) && prefix.starts_with(literal))
}

/// What comes before the first wildcard.
pub(crate) fn literal_start(pattern: &str) -> &str {
    pattern.split(['*', '?']).next().unwrap_or_default()
}

/// Whether `text` has a wildcard.
pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?'])
}
