//! Configuration from files, the environment and flags, and the `{{placeholders}}` that read it.

mod file;
mod unused;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use cameleer_control_proto::text::cut;
use cameleer_runtime_agent::{Fault, Faults, Origin, Setting, squash};

/// How deeply placeholders may refer to each other. Only a cycle gets there.
const DEEPEST: usize = 20;

/// Properties in rising order: files, the environment, and pairs that are set directly.
#[derive(Debug, Clone, Default)]
pub struct Properties {
    files: Vec<Setting>,
    environment: HashMap<String, String>,
    direct: Vec<Setting>,
    /// The `camel.*` names that something has asked for, squashed.
    asked: Arc<Mutex<HashSet<String>>>,
}

impl Properties {
    /// Reads a `.properties` file, which overrides those read before it.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Fault> {
        self.files.extend(file::read(path)?);
        Ok(())
    }

    /// Takes in this process's environment, for `{{env:NAME}}` and to override files.
    pub fn add_environment(&mut self) {
        let pairs = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        self.environment.extend(pairs);
    }

    /// Sets a property over every file and variable.
    pub fn set(&mut self, setting: Setting) {
        self.direct.push(setting);
    }

    /// The property `key`, with its own placeholders filled in.
    pub fn get(&self, key: &str) -> Result<Option<Setting>, Fault> {
        self.find(key).map(|setting| self.resolved(setting)).transpose()
    }

    /// The properties under `prefixes` such as `camel.ai.`, in rising order. A variable keeps its own name as its key.
    pub fn under(&self, prefixes: &[&str], faults: &mut Faults) -> Vec<Setting> {
        let is_under = |key: &str| {
            let key = variable_name(key);
            prefixes.iter().any(|prefix| key.starts_with(&variable_name(prefix)))
        };
        let mut variables: Vec<_> = self
            .environment
            .keys()
            .filter(|name| name.starts_with("CAMEL_"))
            .filter_map(|name| self.variable(name))
            .collect();
        variables.sort_by(|a, b| a.key.cmp(&b.key));
        let all = self.files.iter().cloned().chain(variables).chain(self.direct.iter().cloned());
        let all: Vec<_> = all.filter(|setting| is_under(&setting.key)).collect();
        // What is overridden may well name a variable that is not set.
        let last: HashMap<_, _> =
            all.iter().enumerate().map(|(index, setting)| (squash(&setting.key), index)).collect();
        let counting =
            all.into_iter().enumerate().filter(|(index, setting)| last[&squash(&setting.key)] == *index);
        counting.filter_map(|(_, setting)| faults.keep(self.resolved(setting))).collect()
    }

    /// `text` with its placeholders filled in, or nothing if an optional one, `{{?key}}`, is not set.
    pub(crate) fn fill(&self, text: &str, origin: &Origin) -> Result<Option<String>, Fault> {
        self.fill_at(text, origin, 0)
    }

    fn resolved(&self, setting: Setting) -> Result<Setting, Fault> {
        Ok(Setting { value: self.fill(&setting.value, &setting.origin)?.unwrap_or_default(), ..setting })
    }

    fn fill_at(&self, text: &str, origin: &Origin, depth: usize) -> Result<Option<String>, Fault> {
        let mut filled = String::new();
        let mut rest = text;
        while let Some(start) = rest.find("{{") {
            if let Some(before) = rest[..start].strip_suffix('\\') {
                filled.extend([before, "{{"]);
                rest = &rest[start + 2..];
                continue;
            }
            let inner = inside(&rest[start..]).ok_or_else(|| {
                origin.fault("a `{{` has no closing `}}`").hint("write `\\{{` for the braces themselves")
            })?;
            if depth >= DEEPEST {
                return Err(origin.fault(format!("the placeholder `{}` refers to itself", cut(inner, 60))));
            }
            let Some(value) = self.placeholder(inner, origin, depth + 1)? else { return Ok(None) };
            filled.extend([&rest[..start].replace("\\}}", "}}"), &value].map(String::as_str));
            rest = &rest[start + inner.len() + 4..];
        }
        Ok(Some(filled + &rest.replace("\\}}", "}}")))
    }

    fn placeholder(&self, inner: &str, origin: &Origin, depth: usize) -> Result<Option<String>, Fault> {
        let is_optional = inner.starts_with('?');
        let is_negated = inner.starts_with('!');
        let inner = inner.trim_start_matches(['?', '!']);
        let (is_variable, inner) = inner.strip_prefix("env:").map_or((false, inner), |rest| (true, rest));
        let colon = inner
            .match_indices(':')
            .map(|(at, _)| at)
            .find(|at| inner[..*at].matches("{{").count() == inner[..*at].matches("}}").count());
        let (key, default) = colon.map_or((inner, None), |at| (&inner[..at], Some(&inner[at + 1..])));
        let key = self.fill_at(key.trim(), origin, depth)?.unwrap_or_default();
        let found = if is_variable {
            self.variable(&key).or_else(|| self.variable(&variable_name(&key)))
        } else {
            self.find(&key)
        };
        let value = match (found, default) {
            // A variable's value may be any secret, so it is taken as it is.
            (Some(Setting { value, origin: Origin::Named(name), .. }), _)
                if self.environment.contains_key(&*name) =>
            {
                Some(value)
            }
            (Some(setting), _) => self.fill_at(&setting.value, &setting.origin, depth)?,
            (None, Some(default)) => self.fill_at(default, origin, depth)?,
            (None, None) if is_optional => None,
            (None, None) if is_variable => {
                return Err(origin.fault(format!("the environment variable `{key}` is not set")));
            }
            (None, None) => {
                let fault = origin.fault(format!("the property `{}` is not set", cut(&key, 80)));
                let known = self.files.iter().chain(&self.direct).map(|setting| setting.key.as_str());
                return Err(fault
                    .hint("set it in application.properties, or with --prop")
                    .suggest(&key, known));
            }
        };
        match value {
            Some(value) if is_negated => {
                Ok(Some((!Setting { key, value, origin: origin.clone() }.flag()?).to_string()))
            }
            value => Ok(value),
        }
    }

    fn find(&self, key: &str) -> Option<Setting> {
        let is_camels = key.starts_with("camel.");
        if variable_name(key).starts_with("CAMEL_") {
            self.asked.lock().unwrap_or_else(PoisonError::into_inner).insert(squash(key));
        }
        let last = |settings: &[Setting]| {
            settings
                .iter()
                .rfind(|it| it.key == key || (is_camels && squash(&it.key) == squash(key)))
                .cloned()
        };
        let in_file = last(&self.files);
        let variable = self.variable(&variable_name(key));
        // `user`, `path` and `home` in a file do not mean the variables that every shell has.
        let shared = if key.contains(['.', '-', '_']) { variable.or(in_file) } else { in_file.or(variable) };
        last(&self.direct).or(shared)
    }

    fn variable(&self, name: &str) -> Option<Setting> {
        let value = self.environment.get(name)?.clone();
        Some(Setting { key: name.to_owned(), value, origin: Origin::Named(name.into()) })
    }
}

fn variable_name(key: &str) -> String {
    key.to_uppercase().replace(['.', '-'], "_")
}

/// What stands between the `{{` that `text` starts with and its `}}`.
fn inside(text: &str) -> Option<&str> {
    let mut depth = 0;
    let end = text.char_indices().find(|(_, c)| {
        depth += i32::from(*c == '{') - i32::from(*c == '}');
        depth == 0
    })?;
    text[..end.0].strip_suffix('}')?.get(2..)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn properties() -> Properties {
        let pairs = [
            ("a", "1"),
            ("b.c-d", "{{a}}2"),
            ("on", "true"),
            ("loop", "{{loop}}"),
            ("path", "/file"),
            ("k.1", "nested"),
            ("x.y", "file"),
        ];
        let variables = [("PATH", "/bin"), ("X_Y", "{{variable")];
        Properties {
            files: pairs.map(|(key, value)| Setting::new(key, value)).into(),
            environment: variables.map(|(name, value)| (name.into(), value.into())).into(),
            ..Properties::default()
        }
    }

    #[test]
    fn placeholders_are_filled_as_in_camel() {
        for (text, expected) in [
            ("<{{b.c-d}}>", Some("<12>")),
            ("{{none:http://localhost:1}}", Some("http://localhost:1")),
            (r#"{{none:{"a":{"b":{{a}}}}}}"#, Some(r#"{"a":{"b":1}}"#)),
            ("{{env:PATH}} {{env:NONE:}}{{path}} {{x.y}}", Some("/bin /file {{variable")),
            ("{{!on}} {{k.{{a}}}}", Some("false nested")),
            (r"\{{a\}}", Some("{{a}}")),
            ("{{?none}}", None),
        ] {
            assert_eq!(properties().fill(text, &Origin::Code).unwrap().as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn what_cannot_be_filled_is_named() {
        for (text, expected) in [
            ("{{b.c_d}}", "did you mean `b.c-d`"),
            ("{{loop}}", "refers to itself"),
            ("{{a", "no closing"),
            ("{{env:NO}}", "`NO` is not set"),
        ] {
            assert!(
                properties().fill(text, &Origin::Code).unwrap_err().to_string().contains(expected),
                "{text}"
            );
        }
    }
}
