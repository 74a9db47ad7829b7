//! Cameleer's hooks in a client's settings. The user's own stay as they are.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::installation::Installation;
use crate::commands::hook::dialects::{Dialect, TIMEOUT};

type Settings = Map<String, Value>;

/// `settings` with our hooks first, or why they cannot be added.
pub(super) fn with_ours(
    settings: &Settings,
    dialect: &dyn Dialect,
    installation: &Installation,
) -> Result<Settings, String> {
    let quoted = |word: &str| shlex::try_quote(word).map(String::from).map_err(|error| error.to_string());
    let mut other = format!("{} hook {}", quoted(&installation.program)?, dialect.name());
    if let Some(home) = &installation.home {
        other += &format!(" --home {}", quoted(home)?);
    }
    let wait = humantime::format_duration(TIMEOUT - Duration::from_mins(1));
    // Most clients run the tool if the program is gone or has crashed. This status stops them.
    let before = format!("{other} --wait {wait} || exit 2");

    let mut wanted = without_ours(settings);
    let Value::Object(mut ours) = dialect.settings(&before, &other) else {
        unreachable!("settings are objects")
    };
    let our_hooks = ours.shift_remove("hooks").unwrap_or_default();
    for (name, value) in ours {
        wanted.entry(name).or_insert(value);
    }
    let hooks =
        wanted.entry("hooks").or_insert(json!({})).as_object_mut().ok_or("its `hooks` are no object")?;
    for (event, entries) in our_hooks.as_object().into_iter().flatten() {
        let list = hooks.entry(event).or_insert(json!([])).as_array_mut();
        list.ok_or_else(|| format!("its hooks for {event} are no list"))?.insert(0, entries[0].clone());
    }
    Ok(wanted)
}

/// Whatever only our hooks had filled goes with them.
pub(super) fn without_ours(settings: &Settings) -> Settings {
    let mut rest = settings.clone();
    let Some(Value::Object(events)) = rest.get_mut("hooks") else { return rest };
    let had_events = !events.is_empty();
    events.retain(|_, entries| remove_ours(entries));
    if had_events && events.is_empty() {
        rest.shift_remove("hooks");
    }
    rest
}

/// It says whether `entries` are still wanted.
fn remove_ours(entries: &mut Value) -> bool {
    let Some(entries) = entries.as_array_mut().filter(|entries| !entries.is_empty()) else { return true };
    entries.retain_mut(|entry| {
        program_if_ours(entry).is_none() && entry.get_mut("hooks").is_none_or(remove_ours)
    });
    !entries.is_empty()
}

/// The Cameleer that one of these hooks starts.
pub(super) fn our_program(hooks: &Value) -> Option<String> {
    match hooks {
        Value::Array(entries) => entries.iter().find_map(our_program),
        Value::Object(fields) => program_if_ours(hooks).or_else(|| fields.values().find_map(our_program)),
        _ => None,
    }
}

fn program_if_ours(entry: &Value) -> Option<String> {
    let words = shlex::split(entry["command"].as_str().or(entry["bash"].as_str())?)?;
    let [program, command, ..] = &words[..] else { return None };
    (command == "hook" && program.ends_with("cameleer")).then(|| program.clone())
}
