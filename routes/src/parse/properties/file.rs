//! Reads a `.properties` file. A line that is meant to set a property sets it, or is a fault.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use cameleer_control_proto::text::cut;
use cameleer_runtime_agent::{Fault, Origin, Setting, read_text, squash};
use java_properties::{LineContent, PropertiesIter};
use regex::Regex;

/// Something before a name, which the format would take for the name or for a part of it: a shell's `export`, Java's
/// `-D`, a Quarkus profile, a quote or a bullet.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(?:(export|set)\s+[\w.-]+\s*=|(-D|%\w+\.|[^\w\s]+)\s*camel[._])").expect("it is valid")
});

pub(super) fn read(path: &Path) -> Result<Vec<Setting>, Fault> {
    let file: Arc<Path> = path.into();
    let at = |line| Origin::File(Arc::clone(&file), line);
    let text = std::fs::File::open(path)
        .and_then(read_text)
        .map_err(|error| at(0).fault(format!("cannot read it: {error}")))?;
    let lines: Vec<_> = text.replace("\r\n", "\n").split(['\n', '\r']).map(cleaned).collect();
    let text = lines.join("\n");

    let mut settings = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let line = line.map_err(|error| at(error.line_number().unwrap_or(0)).fault(error.to_string()))?;
        let number = line.line_number();
        let LineContent::KVPair(key, value) = line.consume_content() else { continue };
        if let Some(found) = lines.get(number - 1).and_then(|line| PREFIX.captures(line)) {
            let prefix = found.get(1).or(found.get(2)).map_or("", |prefix| prefix.as_str());
            let fault = at(number).fault(format!("`{}` stands before the property's name", cut(prefix, 20)));
            return Err(fault.hint("write NAME=VALUE, or start a comment with `#`"));
        }
        // Elsewhere the later line counts. Here that would switch the earlier line's tools on.
        let is_switch = |key: &str| squash(key) == squash("camel.ai.disabled-tools");
        if is_switch(&key) && settings.iter().any(|earlier: &Setting| is_switch(&earlier.key)) {
            return Err(at(number)
                .fault(format!("`{key}` is set twice"))
                .hint("name the tools in one line, with commas"));
        }
        settings.push(Setting { key, value: value.trim_end().to_owned(), origin: at(number) });
    }
    Ok(settings)
}

/// `line` without the invisible characters that copying leaves around a name, and that the parser takes for letters.
fn cleaned(line: &str) -> String {
    let is_invisible =
        |c: char| c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    let line = line.trim_start_matches(is_invisible);
    if line.starts_with(['#', '!']) {
        // The parser reads escapes in comments too, and would stumble over `C:\users`.
        return line.replace("\\u", "\\\\u");
    }
    let is_odd = |c: char| is_invisible(c) && !c.is_ascii();
    let name_end = line.find(|c| is_invisible(c) || c == '=' || c == ':').unwrap_or(line.len());
    let (name, rest) = line.split_at(name_end);
    let value = rest.trim_start_matches(|c| is_invisible(c) || c == '=' || c == ':');
    let separator = &rest[..rest.len() - value.len()];
    [name, &separator.replace(is_odd, " "), value].concat()
}
