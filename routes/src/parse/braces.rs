//! Finds the functions and placeholders in a text.

/// The length of the `${` that `text` starts with, in either spelling.
pub(crate) fn opening(text: &str) -> Option<usize> {
    ["${", "$simple{"].into_iter().find(|opening| text.starts_with(opening)).map(str::len)
}

pub(crate) fn has_function(text: &str) -> bool {
    text.contains("${") || text.contains("$simple{")
}

/// The length of the function or `{{placeholder}}` that `text` starts with, if it is closed.
pub(crate) fn closing(text: &str) -> Option<usize> {
    opening(text).or(text.starts_with("{{").then_some(2))?;
    let mut braces = 0usize;
    let mut brackets = 0usize;
    let mut quote = None;
    for (at, c) in text.char_indices() {
        match (quote, c) {
            (Some(open), _) => quote = (c != open).then_some(open),
            // A lone apostrophe elsewhere, as in a date pattern or a default, opens nothing.
            (None, '\'' | '"') if brackets > 0 => quote = Some(c),
            (None, '(' | '[') => brackets += 1,
            (None, ')' | ']') => brackets = brackets.saturating_sub(1),
            (None, '{') => braces += 1,
            (None, '}') if braces == 1 => return Some(at + 1),
            (None, '}') => braces -= 1,
            _ => {}
        }
    }
    None
}
