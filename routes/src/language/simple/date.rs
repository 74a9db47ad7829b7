//! Turns a pattern of Java's `SimpleDateFormat` into one for chrono.

/// Stands before an `XXX` offset, which Java writes as `Z` if it is zero.
pub(super) const MARK: &str = "\u{1}";
pub(super) const ZERO_OFFSET: &str = "\u{1}+00:00";

pub(super) fn pattern(java: &str) -> Result<String, String> {
    let mut format = String::new();
    let mut chars = java.chars().peekable();
    let mut is_quoted = false;
    while let Some(c) = chars.next() {
        match c {
            '\'' if chars.next_if_eq(&'\'').is_some() => format.push('\''),
            '\'' => is_quoted = !is_quoted,
            '%' => format.push_str("%%"),
            _ if is_quoted || !c.is_ascii_alphabetic() => format.push(c),
            _ => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                format.extend((c == 'X').then_some(MARK));
                format.push_str(field(c, count).ok_or_else(|| {
                    format!("the date pattern cannot hold `{}`", c.to_string().repeat(count))
                })?);
            }
        }
    }
    Ok(format)
}

fn field(letter: char, count: usize) -> Option<&'static str> {
    let (short, padded) = match (letter, count) {
        ('y', 2) => return Some("%y"),
        ('y', _) => return Some("%Y"),
        ('Y', 4) => return Some("%G"),
        ('M', 3) => return Some("%b"),
        ('M', 4..) => return Some("%B"),
        ('E', ..4) => return Some("%a"),
        ('E', _) => return Some("%A"),
        ('S', 3) => return Some("%3f"),
        ('a', _) => return Some("%p"),
        ('u', 1) => return Some("%u"),
        ('Z', _) => return Some("%z"),
        ('X', 3) => return Some("%:z"),
        ('z', _) => return Some("GMT%:z"),
        ('D', _) => ("%-j", "%j"),
        ('M', _) => ("%-m", "%m"),
        ('d', _) => ("%-d", "%d"),
        ('w', _) => ("%-V", "%V"),
        ('H', _) => ("%-H", "%H"),
        ('h', _) => ("%-I", "%I"),
        ('m', _) => ("%-M", "%M"),
        ('s', _) => ("%-S", "%S"),
        _ => return None,
    };
    Some(if count == 1 { short } else { padded })
}
