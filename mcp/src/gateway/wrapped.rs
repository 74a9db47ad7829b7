//! A server's entry in a client's file, rewritten so that the client starts `cameleer wrap` in its place.
//!
//! The entry keeps its name and all that the client itself acts on, and nothing is kept anywhere else. A program's command
//! line goes after `--`. A remote server's fields go into variables, where the client fills in its secrets as before, and
//! where other users cannot read them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::names;

type Fields = Map<String, Value>;

/// Followed by a number. Each holds `FIELD=TEXT` or `FIELD:=JSON`, where a field may be `OUTER.INNER`.
const VARIABLE: &str = "CAMELEER_SERVER_";
const ADDRESSES: [&str; 3] = ["url", "httpUrl", "serverUrl"];
/// What only a remote server's entry may have, besides its address.
const OF_REMOTE: [&str; 9] = [
    "type",
    "transport",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "oauth",
    "auth",
    "scopes",
];
/// What only the client can do for a server.
const BEYOND_US: [&str; 5] =
    ["sandboxEnabled", "headersHelper", "http_headers_helper", "authProviderType", "oauth_resource"];

/// How `cameleer wrap` is started for one server.
pub struct Wrapper<'a> {
    /// The path of `cameleer`.
    pub program: &'a str,
    /// The server's name in the file.
    pub server: &'a str,
    /// The name of the integration that guards it.
    pub integration: &'a str,
    /// `CAMELEER_HOME`, if it is not the usual one. Few clients pass their variables on.
    pub home: Option<&'a str>,
}

impl Wrapper<'_> {
    /// `fields`, wrapped, or why they cannot be. In an entry that is wrapped already, only the program and the names of its
    /// variables are renewed.
    pub fn wrap(&self, fields: &Fields) -> Result<Fields, String> {
        let mut wrapped = fields.clone();
        if unwrap(fields).is_some() {
            let (launch, key) = launch(&mut wrapped);
            launch.insert(key.into(), self.program.into());
            name_variables(launch);
            return Ok(wrapped);
        }
        if let Some(field) =
            BEYOND_US.into_iter().find(|it| fields.get(*it).is_some_and(|it| !it.is_null() && *it != false))
        {
            return Err(format!("only its client can act on `{field}`"));
        }
        let mut arguments = vec![json!("wrap"), json!(format!("--server={}", names::of_server(self.server)))];
        arguments.push(format!("--name={}", self.integration).into());
        arguments.extend(self.home.map(|home| format!("--home={home}").into()));

        let (launch, key) = launch(&mut wrapped);
        match (launch.get(key), launch.get("args").filter(|it| !it.is_null())) {
            (Some(Value::String(program)), _) if std::path::Path::new(program).ends_with("cameleer") => {
                return Err("it is Cameleer".into());
            }
            (Some(program @ Value::String(_)), own @ (None | Some(Value::Array(_)))) => {
                arguments.extend([json!("--"), program.clone()]);
                arguments.extend(own.and_then(Value::as_array).into_iter().flatten().cloned());
            }
            (Some(_), _) => return Err("its `command` is not text, or its `args` are not a list".into()),
            (None, _) => put_in_variables(launch)?,
        }
        launch.insert(key.into(), self.program.into());
        launch.insert("args".into(), arguments.into());
        name_variables(launch);
        Ok(wrapped)
    }
}

/// Tells `cameleer wrap` which of its variables the entry has set for a program. They may say what that acts on.
fn name_variables(launch: &mut Fields) {
    const FLAG: &str = "--variables=";
    let names = launch.get("env").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    let names = names.map(String::as_str).collect::<Vec<_>>().join(",");
    let Some(Value::Array(arguments)) = launch.get_mut("args") else { return };
    let Some(end) = arguments.iter().position(|argument| argument == "--") else { return };
    let is_flag = |argument: &Value| argument.as_str().is_some_and(|argument| argument.starts_with(FLAG));
    let place = arguments[..end].iter().position(is_flag).map_or(end..end, |at| at..at + 1);
    arguments.splice(place, (!names.is_empty()).then(|| format!("{FLAG}{names}").into()));
}

/// The entry that `fields` were made from, with whatever has been changed in them since. Nothing, if they are not wrapped.
pub fn unwrap(fields: &Fields) -> Option<Fields> {
    let mut original = fields.clone();
    let (launch, key) = launch(&mut original);
    let arguments = launch.get("args")?.as_array()?.clone();
    let names_a_server =
        arguments.iter().filter_map(Value::as_str).any(|argument| argument.starts_with("--server="));
    if arguments.first()? != "wrap" || !names_a_server {
        return None;
    }
    match arguments
        .iter()
        .position(|argument| argument == "--")
        .and_then(|at| arguments[at + 1..].split_first())
    {
        Some((program, own)) => {
            launch.insert(key.into(), program.clone());
            launch.insert("args".into(), own.into());
            launch.retain(|name, _| name != "args" || !own.is_empty());
        }
        None => take_from_variables(launch),
    }
    Some(original)
}

/// Whether `fields` are those of a remote server that has no credential of its own in them.
pub fn may_need_login(fields: &Fields) -> bool {
    let has_credential = ["headers", "http_headers", "env_http_headers", "bearer_token_env_var"];
    ADDRESSES.iter().any(|it| fields.contains_key(*it))
        && !has_credential.iter().any(|it| fields.contains_key(*it))
}

/// The entry of the server that `cameleer wrap` stands in for: the program in `command`, or else what our variables say.
pub fn original(command: &[String], variables: &[String]) -> Fields {
    match command {
        [program, arguments @ ..] => {
            let value = |name: &String| Some((name.clone(), std::env::var(name).ok()?.into()));
            Fields::from_iter([
                ("command".into(), json!(program)),
                ("args".into(), json!(arguments)),
                ("env".into(), Value::Object(variables.iter().filter_map(value).collect())),
            ])
        }
        [] => from_variables(
            std::env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
        ),
    }
}

/// A server's name as `cameleer` knows it.
pub fn server_name(in_file: &str) -> String {
    names::of_server(in_file)
}

pub(super) fn is_our_variable(name: &str) -> bool {
    name.starts_with(VARIABLE)
}

/// The object that says what is started, and its key for the program. Zed used to have one inside the entry.
fn launch(fields: &mut Fields) -> (&mut Fields, &'static str) {
    if fields.get("command").is_some_and(Value::is_object) {
        (fields["command"].as_object_mut().expect("it is an object"), "path")
    } else {
        (fields, "command")
    }
}

fn put_in_variables(fields: &mut Fields) -> Result<(), String> {
    if !ADDRESSES.iter().any(|address| fields.get(*address).is_some_and(Value::is_string)) {
        return Err("it has no `command` or `url`".into());
    }
    if let Some(kind) = fields.get("type").filter(|kind| *kind == "ws" || *kind == "sdk") {
        return Err(format!("its type is {kind}"));
    }
    let before = fields.clone();
    let is_moved = |name: &str| ADDRESSES.contains(&name) || OF_REMOTE.contains(&name);
    fields.retain(|name, _| !is_moved(name));
    fields.extend(before.get("type").map(|_| ("type".into(), "stdio".into())));

    let pair = |field: &str, value: &Value| match value {
        Value::String(text) => format!("{field}={text}"),
        other => format!("{field}:={other}"),
    };
    let mut pairs = Vec::new();
    for (name, value) in before.iter().filter(|(name, _)| is_moved(name)) {
        match value.as_object().filter(|inner| !inner.is_empty()) {
            Some(inner) => {
                pairs.extend(inner.iter().map(|(key, value)| pair(&format!("{name}.{key}"), value)))
            }
            None => pairs.push(pair(name, value)),
        }
    }
    let mut variables = before.get("env").and_then(Value::as_object).cloned().unwrap_or_default();
    variables.extend(
        pairs.into_iter().zip(1..).map(|(pair, number)| (format!("{VARIABLE}{number}"), pair.into())),
    );
    // So that they stand in this order.
    fields.extend([
        ("command".into(), Value::Null),
        ("args".into(), Value::Null),
        ("env".into(), variables.into()),
    ]);

    // Codex passes on only the variables that an entry names.
    let header_variables =
        before.get("env_http_headers").and_then(Value::as_object).into_iter().flat_map(Map::values);
    let named: Vec<_> =
        before.get("bearer_token_env_var").into_iter().chain(header_variables).cloned().collect();
    fields.extend((!named.is_empty()).then(|| ("env_vars".into(), named.into())));
    Ok(())
}

fn take_from_variables(fields: &mut Fields) {
    let variables = fields.get("env").and_then(Value::as_object).into_iter().flatten();
    let moved = from_variables(
        variables.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))),
    );
    fields.retain(|name, value| match (name.as_str(), value) {
        ("env", Value::Object(variables)) => {
            variables.retain(|name, _| !is_our_variable(name));
            !variables.is_empty()
        }
        (name, _) => !["command", "args", "env_vars"].contains(&name),
    });
    fields.extend(moved);
}

fn from_variables(variables: impl Iterator<Item = (String, String)>) -> Fields {
    let numbered =
        variables.filter_map(|(name, pair)| Some((name.strip_prefix(VARIABLE)?.parse::<u32>().ok()?, pair)));
    let mut fields = Fields::new();
    for (field, text) in numbered.collect::<BTreeMap<_, _>>().values().filter_map(|pair| pair.split_once('='))
    {
        let (field, value) = match field.strip_suffix(':') {
            Some(field) => (field, serde_json::from_str::<Value>(text).unwrap_or_default()),
            None => (field, text.into()),
        };
        match field.split_once('.') {
            Some((outer, inner)) => {
                let outer = fields.entry(outer).or_insert_with(|| json!({})).as_object_mut();
                outer.into_iter().for_each(|outer| drop(outer.insert(inner.into(), value.clone())));
            }
            None => drop(fields.insert(field.into(), value)),
        }
    }
    fields
}

/// The Cameleer that an entry starts, if it is wrapped.
pub fn program(fields: &Fields) -> Option<String> {
    unwrap(fields)?;
    let mut fields = fields.clone();
    let (launch, key) = launch(&mut fields);
    launch.get(key)?.as_str().map(String::from)
}
