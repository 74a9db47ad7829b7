//! The one reader of string pairs, for tool options, endpoint options and properties.
//!
//! It remembers which names were asked for, so that whatever is left over is reported with the nearest
//! name that would have worked. Nothing that a user wrote is skipped in silence.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use cameleer_control_proto::text;

use crate::fault::{Fault, Faults, Origin};
use crate::pattern::is_pattern;

/// One pair, and where it was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    /// The name, as spelt.
    pub key: String,
    /// The value.
    pub value: String,
    /// Where it stands.
    pub origin: Origin,
}

impl Setting {
    /// A pair set by Rust code.
    pub fn new(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { key: key.into(), value: value.into(), origin: Origin::Code }
    }

    /// A fault in this pair's value. The value is left out, since it may be a secret.
    pub fn fault(&self, problem: impl Display) -> Fault {
        self.origin.fault(format!("`{}`: {problem}", self.key))
    }

    /// The value as `true` or `false`.
    pub fn flag(&self) -> Result<bool, Fault> {
        self.value.trim().to_ascii_lowercase().parse().map_err(|_| self.expected("`true` or `false`"))
    }

    /// The items of a comma-separated value.
    pub fn items(&self) -> Vec<String> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// A fault that quotes the value, for options that hold no secrets.
    pub fn expected(&self, what: &str) -> Fault {
        self.fault(format!("expected {what}, found `{}`", text::cut(&self.value, 80)))
    }
}

/// Pairs that have not been read yet. Names ignore case, `-`, `_` and `.`; of two alike, the later counts.
#[derive(Debug, Clone, Default)]
pub struct Options {
    unread: Vec<(String, Setting)>,
    known: Vec<&'static str>,
    faults: Faults,
}

impl FromIterator<Setting> for Options {
    fn from_iter<I: IntoIterator<Item = Setting>>(settings: I) -> Self {
        let mut options = Self::default();
        settings.into_iter().for_each(|setting| options.set(setting));
        options
    }
}

impl Options {
    /// Adds a pair that overrides the earlier ones.
    pub fn set(&mut self, setting: Setting) {
        self.unread.push((squash(&setting.key), setting));
    }

    /// Takes the pair called `name`.
    pub fn take(&mut self, name: &'static str) -> Option<Setting> {
        self.known.push(name);
        let name = squash(name);
        self.unread.extract_if(.., |(key, _)| *key == name).last().map(|(_, setting)| setting)
    }

    /// Takes every pair whose key starts with `prefix`, in order, each with the rest of its key.
    pub fn take_prefixed(&mut self, prefix: &str) -> Vec<(String, Setting)> {
        let words = prefix.matches('.').count();
        let prefix = squash(prefix);
        let rest = |key: &str| {
            // Variables have `_` for every dot.
            let is_variable = !key.contains(|c: char| c == '.' || c.is_lowercase());
            let (dot, _) = key.match_indices(if is_variable { '_' } else { '.' }).nth(words - 1)?;
            (squash(&key[..dot]) == prefix).then(|| key[dot + 1..].to_owned())
        };
        let taken = self.unread.extract_if(.., |(_, setting)| rest(&setting.key).is_some());
        taken.filter_map(|(_, setting)| Some((rest(&setting.key)?, setting))).collect()
    }

    /// Takes every `tools.TOOL.OPTION`, with its tool, in rising order.
    pub fn take_for_tools(&mut self) -> Vec<(Option<String>, Setting)> {
        let mut for_some = Vec::new();
        for (rest, setting) in self.take_prefixed("tools.") {
            match rest.rsplit_once('.') {
                Some((tool, key)) => {
                    for_some.push((Some(tool.to_owned()), Setting { key: key.into(), ..setting }))
                }
                None => self.faults.push(
                    setting.origin.fault("expected tools.TOOL.OPTION, which only a property can spell"),
                ),
            }
        }
        // A name is meant more than a pattern.
        for_some.sort_by_key(|(tool, _)| !tool.as_deref().is_some_and(is_pattern));
        for_some
    }

    /// Notes a name that is read some other way, so that it can be suggested.
    pub fn know(&mut self, name: &'static str) {
        self.known.push(name);
    }

    /// Takes all that is left, for a reader that accepts any name.
    pub fn take_rest(&mut self) -> Vec<Setting> {
        self.unread.drain(..).map(|(_, setting)| setting).collect()
    }

    /// Reads `name` with `read`, and keeps its fault if it has one.
    pub fn read<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Setting) -> Result<T, Fault>,
    ) -> Option<T> {
        let setting = self.take(name)?;
        self.faults.keep(read(&setting))
    }

    /// Takes the pair called `name`, unless its value is blank.
    pub fn filled(&mut self, name: &'static str) -> Option<Setting> {
        self.take(name).filter(|setting| !setting.value.trim().is_empty())
    }

    /// Text, where blank means none.
    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.filled(name).map(|setting| setting.value.trim().to_owned())
    }

    /// A path, taken from the folder of the file that names it.
    pub fn path(&mut self, name: &'static str) -> Option<PathBuf> {
        self.filled(name).map(|setting| setting.origin.resolve(setting.value.trim()))
    }

    /// Comma-separated items.
    pub fn list(&mut self, name: &'static str) -> Vec<String> {
        self.take(name).map(|setting| setting.items()).unwrap_or_default()
    }

    /// `true` or `false`.
    pub fn flag(&mut self, name: &'static str) -> Option<bool> {
        self.read(name, Setting::flag)
    }

    /// A whole number up to `most`.
    pub fn number_up_to(&mut self, name: &'static str, most: usize) -> Option<usize> {
        self.read(name, |it| {
            let number = it.value.trim().parse().ok().filter(|number| *number <= most);
            number.ok_or_else(|| it.expected(&format!("a whole number up to {most}")))
        })
    }

    /// A whole number that fits `T`.
    pub fn number<T: FromStr>(&mut self, name: &'static str) -> Option<T> {
        self.read(name, |it| it.value.trim().parse().map_err(|_| it.expected("a whole number in range")))
    }

    /// A duration: see [`parse_duration`].
    pub fn duration(&mut self, name: &'static str) -> Option<Duration> {
        self.read(name, |it| parse_duration(&it.value).map_err(|_| it.expected(DURATION)))
    }

    /// A duration that is longer than nothing.
    pub fn period(&mut self, name: &'static str) -> Option<Duration> {
        self.read(name, |it| match parse_duration(&it.value) {
            Ok(Duration::ZERO) => Err(it.expected("a duration above zero")),
            other => other.map_err(|_| it.expected(DURATION)),
        })
    }

    /// A number of bytes, such as `4MiB`.
    pub fn size(&mut self, name: &'static str) -> Option<usize> {
        self.read(name, |it| {
            let bytes = it.value.trim().parse::<bytesize::ByteSize>().ok();
            bytes.and_then(|size| size.0.try_into().ok()).ok_or_else(|| it.expected("a size such as 4MiB"))
        })
    }

    /// One of `choices`, by its word.
    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Option<T> {
        self.read(name, |it| {
            let words = || choices.iter().map(|(word, _)| *word);
            let chosen = choices.iter().find(|(word, _)| squash(word) == squash(it.value.trim()));
            chosen.map(|(_, value)| *value).ok_or_else(|| {
                it.expected(&format!("one of {}", words().collect::<Vec<_>>().join(", ")))
                    .suggest(&it.value, words())
            })
        })
    }

    /// The faults so far, to add to.
    pub fn faults(&mut self) -> &mut Faults {
        &mut self.faults
    }

    /// Ends the reading. Every pair left is a fault, reported as an unknown `what`.
    pub fn finish(mut self, what: &str) -> Result<(), Faults> {
        for (_, setting) in &self.unread {
            let fault = setting.origin.fault(format!("unknown {what} `{}`", text::cut(&setting.key, 80)));
            // Variables spell `camel.ai.store` as `CAMEL_AI_STORE`.
            self.faults.push(fault.suggest(&setting.key.replace('_', "."), self.known.iter().copied()));
        }
        self.faults.or(())
    }
}

const DURATION: &str = "a duration such as 500ms, 30s or 1h15m, of at most 100 years";

/// Reads a duration as Camel spells it: `500` (milliseconds), `30s`, `1h15m`, `45minutes`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // Longer ones would overflow the dates that they are added to.
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);
    let text = text.trim().to_ascii_lowercase();
    let duration = text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(&text));
    duration.ok().filter(|duration| *duration <= LONGEST).ok_or_else(|| format!("expected {DURATION}"))
}

/// A name without the differences of spelling that do not count: case, `-`, `_` and `.`.
pub fn squash(name: &str) -> String {
    name.chars().filter(|c| !matches!(c, '-' | '_' | '.')).flat_map(char::to_lowercase).collect()
}

/// Decodes a file that a user wrote: UTF-8, or what its byte order mark says.
pub fn read_text(source: impl io::Read) -> io::Result<String> {
    use io::Read;
    const LARGEST: u64 = 64 << 20;
    let mut bytes = Vec::new();
    if source.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(io::Error::other("it is larger than 64 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
            Err(io::Error::other(format!("line {line} is not UTF-8: save the file as UTF-8")))
        }
    }
}

/// Parses JSON that a user wrote, in which comments and trailing commas are fine. An error has its line.
pub fn parse_json(text: &str) -> Result<serde_json::Value, (usize, String)> {
    let options = jsonc_parser::ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        ..Default::default()
    };
    // By way of the syntax tree, which keeps every digit of a number.
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &options)
        .map_err(|error| (error.line_display(), error.kind().to_string()))?;
    Ok(parsed.value.map(Into::into).unwrap_or_default())
}

/// Reads the file that `setting` names.
pub fn read_named_file(setting: &Setting, path: &Path) -> Result<String, Fault> {
    let text = std::fs::File::open(path).and_then(read_text);
    text.map_err(|error| setting.fault(format!("cannot read {}: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_name_are_one_name_and_the_last_counts() {
        let pairs = [("camel.ai.audit.maxRecords", "1"), ("CAMEL_AI_AUDIT_MAX_RECORDS", " 2 ")];
        let mut options: Options = pairs.into_iter().map(|(key, value)| Setting::new(key, value)).collect();
        assert_eq!(options.number("camel.ai.audit.max-records"), Some(2));
        assert_eq!(options.finish("property"), Ok(()));
    }

    #[test]
    fn a_name_that_nobody_read_is_a_fault_with_the_nearest_one() {
        let mut options: Options = [Setting::new("timeuot", "1s")].into_iter().collect();
        assert_eq!(options.duration("timeout"), None);
        let faults = options.finish("option").unwrap_err();
        assert_eq!(faults.to_string(), "unknown option `timeuot` (did you mean `timeout`?)");
    }

    #[test]
    fn durations_are_spelt_as_in_camel() {
        for (text, millis) in [("500", 500), ("1h15m", 4_500_000), ("45minutes", 2_700_000), ("1M", 60_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "soon", "999999999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
