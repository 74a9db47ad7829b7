//! One server of a client's file, as the properties that say the same.

use std::path::Path;

use cameleer_runtime_agent::{Origin, Setting, read_text};
use serde_json::{Map, Value};

use super::variables::{self, Variables};
use crate::gateway::names;

/// They only label a server, or let it do more than we would.
const WITHOUT_EFFECT: [&str; 9] = [
    "description",
    "source",
    "gallery",
    "version",
    "required",
    "dev",
    "icon",
    "alwaysLoad",
    "sandboxEnabled",
];

#[derive(Default)]
pub(in crate::gateway) struct Described {
    pub(in crate::gateway) name: String,
    /// Where it stands in a client's file, if it does.
    pub(in crate::gateway) origin: Option<Origin>,
    pub(in crate::gateway) settings: Vec<Setting>,
    pub(in crate::gateway) why_off: Option<String>,
    pub(in crate::gateway) warnings: Vec<String>,
}

struct Reader<'a> {
    described: Described,
    variables: &'a Variables,
    is_remote: bool,
}

impl Described {
    pub(super) fn of(name: &str, fields: &Map<String, Value>, origin: Origin, variables: &Variables) -> Self {
        let described = Self { name: names::of_server(name), origin: Some(origin), ..Self::default() };
        let mut reader = Reader { described, variables, is_remote: !fields.contains_key("command") };
        if let Some(workspace) = variables.workspace.as_ref().filter(|_| !reader.is_remote) {
            reader.set("cwd", workspace.to_string_lossy());
        }
        // First, because `env` goes before it.
        fields
            .get("envFile")
            .filter(|_| !reader.is_remote)
            .into_iter()
            .for_each(|file| reader.read_env_file(file));
        reader.read_all(fields);
        if reader.described.settings.is_empty() {
            reader.turn_off("it has no `command` or `url`, so only its client can start it");
        }
        reader.described
    }

    pub(in crate::gateway) fn wrapped(name: &str, fields: &Map<String, Value>) -> Self {
        Self::of(name, fields, Origin::Code, &Variables::NONE)
    }
}

impl Reader<'_> {
    fn read_all(&mut self, fields: &Map<String, Value>) {
        fields.iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| self.read(key, value));
    }

    fn read(&mut self, key: &str, value: &Value) {
        let is_empty = value.as_array().is_some_and(Vec::is_empty);
        match (key, value) {
            ("disabled", Value::Bool(true)) | ("enabled", Value::Bool(false)) => {
                self.turn_off("its client has it disabled")
            }
            ("sandboxEnabled", Value::Bool(true)) => {
                self.refuse("it must run in its client's sandbox, which we cannot give it")
            }
            ("includeTools" | "enabled_tools" | "tools", _) if is_empty => {
                self.turn_off(&format!("`{key}` allows no tool"))
            }
            ("includeTools" | "enabled_tools" | "tools", Value::Array(_) | Value::String(_)) => {
                self.set("include", self.list(value))
            }
            ("excludeTools" | "disabledTools" | "disabled_tools", _) => self.exclude(value),

            // Zed used to have the rest inside it.
            ("command", Value::Object(inner)) => self.read_all(inner),
            ("command" | "path", _) => self.set("command", self.text(value)),
            ("args" | "cwd" | "env" | "env_vars" | "envFile", _) if self.is_remote => {}
            ("args", Value::Array(items)) => {
                self.set("args", items.iter().map(|it| self.text(it)).collect::<Value>().to_string())
            }
            ("args", _) => self.set("args", self.text(value)),
            ("cwd", _) => self.set("cwd", self.in_workspace(value).to_string_lossy()),
            ("env", _) => self.set_each("env", value, |reader, value| reader.named_value(value)),
            ("env_vars", _) => self.pass_variables(value),

            ("url" | "serverUrl" | "httpUrl", _) => self.set("url", self.text(value)),
            ("type" | "transport", _) if value == "sse" => self.set("transport", "sse"),
            ("headers" | "http_headers", _) => {
                self.set_each("header", value, |reader, value| reader.named_value(value))
            }
            ("env_http_headers", _) => {
                self.set_each("header", value, |reader, name| variables::named(&reader.text(name)))
            }
            ("bearer_token_env_var", _) => self.set("bearerToken", variables::named(&self.text(value))),
            ("oauth" | "auth", Value::Object(client)) => self.read_oauth(client),
            ("scopes", _) => self.set("scopes", self.list(value)),

            // Most clients count milliseconds and some count seconds, and none means less than a second.
            ("timeout", Value::Number(_)) if value.as_f64() < Some(1000.0) => {
                self.set_time("timeout", value, 1000.0)
            }
            ("timeout", _) => self.set_time("timeout", value, 1.0),
            ("tool_timeout_sec", _) => self.set_time("timeout", value, 1000.0),
            ("startup_timeout_sec", _) => self.set_time("startTimeout", value, 1000.0),
            ("startup_timeout_ms", _) => self.set_time("startTimeout", value, 1.0),

            ("type" | "transport" | "disabled" | "enabled" | "envFile", _) => {}
            _ if WITHOUT_EFFECT.contains(&key) || is_empty => {}
            _ => self.described.warnings.push(format!("`{key}` is the client's own, and has no effect here")),
        }
    }

    fn read_oauth(&mut self, client: &Map<String, Value>) {
        for (key, value) in client.iter().filter(|(_, value)| !value.is_null()) {
            match cameleer_runtime_agent::squash(key).as_str() {
                "clientid" => self.set("clientId", self.named_value(value)),
                "clientsecret" => self.set("clientSecret", self.named_value(value)),
                "scopes" => self.set("scopes", self.list(value)),
                _ => {}
            }
        }
    }

    fn read_env_file(&mut self, file: &Value) {
        let path = self.in_workspace(file);
        let text = std::fs::File::open(&path).and_then(read_text).map_err(|error| error.to_string());
        // The parser's words would quote the line.
        let parse = |text: String| {
            let pairs: Result<Vec<_>, _> = dotenvy::from_read_iter(text.as_bytes()).collect();
            pairs.map_err(|_| "a line is not NAME=VALUE; put a value with spaces in quotes".to_owned())
        };
        match text.and_then(parse) {
            Ok(pairs) => pairs.into_iter().for_each(|(name, value)| self.set(&format!("env.{name}"), value)),
            Err(why) => self.refuse(&format!("its `envFile` {} cannot be read: {why}", path.display())),
        }
    }

    fn pass_variables(&mut self, names: &Value) {
        for name in
            names.as_array().into_iter().flatten().filter_map(|it| it.as_str().or(it["name"].as_str()))
        {
            std::env::var(name).into_iter().for_each(|value| self.set(&format!("env.{name}"), value));
        }
    }

    /// Two lists of what is excluded both count.
    fn exclude(&mut self, names: &Value) {
        let before = self.described.settings.iter().rfind(|setting| setting.key == "exclude");
        let all = format!("{},{}", before.map_or("", |setting| &setting.value), self.list(names));
        self.set("exclude", all);
    }

    fn set(&mut self, key: &str, value: impl Into<String>) {
        let origin = self.described.origin.clone().unwrap_or_default();
        self.described.settings.push(Setting { origin, ..Setting::new(key, value) });
    }

    /// A null leaves its name unset.
    fn set_each(&mut self, prefix: &str, pairs: &Value, read: fn(&Self, &Value) -> String) {
        for (name, value) in pairs.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            self.set(&format!("{prefix}.{name}"), read(self, value));
        }
    }

    fn set_time(&mut self, key: &str, value: &Value, milliseconds_each: f64) {
        let milliseconds = value.as_f64().map(|count| format!("{:.0}", count * milliseconds_each));
        self.set(key, milliseconds.unwrap_or_else(|| self.text(value)));
    }

    fn turn_off(&mut self, why: &str) {
        self.described.why_off.get_or_insert_with(|| why.into());
    }

    /// Like [`turn_off`](Self::turn_off), for a server that its owner expects to run.
    fn refuse(&mut self, why: &str) {
        tracing::warn!("the MCP server `{}` is not started: {why}", self.described.name);
        self.turn_off(why);
    }

    fn text(&self, value: &Value) -> String {
        value.as_str().map_or_else(|| value.to_string(), |text| self.variables.expand(text, false))
    }

    fn named_value(&self, value: &Value) -> String {
        value.as_str().map_or_else(|| value.to_string(), |text| self.variables.expand(text, true))
    }

    fn list(&self, value: &Value) -> String {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().map(|item| self.text(item)).collect::<Vec<_>>().join(",")
    }

    fn in_workspace(&self, path: &Value) -> std::path::PathBuf {
        self.variables.workspace.as_deref().unwrap_or(Path::new("")).join(self.text(path))
    }
}
