//! What a client can be asked, and wants to be told.

use std::sync::Arc;
use std::time::Duration;

use cameleer_runtime_agent::Notice;
use rmcp::model::{ClientCapabilities, JsonObject, TASKS_EXTENSION_ID};
use serde_json::{Value, json};

/// What one request says of that.
#[derive(Default)]
pub(crate) struct Abilities {
    pub(crate) profile: Profile,
    pub(crate) progress_token: Option<Box<Value>>,
    pub(crate) log_level: Option<LogLevel>,
    /// How long it is held open for a decision.
    pub(crate) patience: Duration,
    pub(crate) has_tasks: bool,
    /// What its `_meta` says to the server behind us.
    pub(crate) meta: Option<Box<JsonObject>>,
}

/// What a server could tell two clients apart by.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Profile {
    /// The capabilities that we can stand in for, if it has any.
    declared: Option<Arc<Value>>,
    /// From 2026-07-28, a question ends the request, and the client calls again with the answer.
    pub(crate) has_rounds: bool,
}

/// By its place among [`Notice::LEVELS`].
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct LogLevel(usize);

impl Abilities {
    /// Whether a key of `_meta` is neither the protocol's nor ours, and so is for the other end.
    pub(crate) fn passes_on(key: &str) -> bool {
        !(key == "progressToken"
            || key.starts_with("io.modelcontextprotocol/")
            || key.starts_with("io.cameleer/"))
    }
}

impl Profile {
    pub(crate) const META_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

    pub(crate) fn of(mut capabilities: JsonObject, has_rounds: bool) -> Self {
        capabilities.retain(|name, declared| name != "tasks" && declared.is_object());
        if let Some(Value::Object(extensions)) = capabilities.get_mut("extensions") {
            extensions.shift_remove(TASKS_EXTENSION_ID);
        }
        // The roots also change when another client takes this one's place.
        capabilities.get_mut("roots").into_iter().for_each(|roots| *roots = json!({"listChanged": true}));
        Self { declared: (!capabilities.is_empty()).then(|| Arc::new(capabilities.into())), has_rounds }
    }

    pub(crate) fn declared(capabilities: &ClientCapabilities, has_rounds: bool) -> Self {
        let declared =
            if let Value::Object(declared) = json!(capabilities) { declared } else { JsonObject::new() };
        Self::of(declared, has_rounds)
    }

    /// That of a client which can be asked anything. Some servers offer more to such a client.
    pub(crate) fn fullest(has_roots: bool, has_rounds: bool) -> Self {
        let mut capabilities = JsonObject::new();
        capabilities.insert("elicitation".into(), json!({"form": {}, "url": {}}));
        capabilities.insert("sampling".into(), json!({}));
        capabilities.extend(has_roots.then(|| ("roots".into(), json!({}))));
        Self::of(capabilities, has_rounds)
    }

    pub(crate) fn capabilities(&self) -> Value {
        self.declared.as_deref().cloned().unwrap_or_else(|| json!({}))
    }

    /// The parameters of a stateless request that has no others.
    pub(crate) fn in_meta(&self) -> Value {
        json!({"_meta": {Self::META_KEY: self.capabilities()}})
    }

    pub(crate) fn has(&self, capability: &str) -> bool {
        self.declared.as_ref().is_some_and(|declared| declared.get(capability).is_some())
    }

    /// `mode` is `form` or `url`. A client that names neither has forms.
    pub(crate) fn can_elicit(&self, mode: &str) -> bool {
        let Some(modes) = self.declared.as_ref().and_then(|declared| declared.get("elicitation")) else {
            return false;
        };
        modes.get(mode).is_some() || (mode == "form" && modes.get("url").is_none())
    }

    pub(crate) fn can_be_asked(&self) -> bool {
        ["elicitation", "sampling", "roots"].into_iter().any(|capability| self.has(capability))
    }
}

impl LogLevel {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Notice::LEVELS.iter().position(|known| *known == name).map(Self)
    }

    pub(crate) fn name(self) -> &'static str {
        Notice::LEVELS[self.0]
    }

    /// Whether a client that has asked for this level wants the log message with these parameters.
    pub(crate) fn admits(self, params: &Value) -> bool {
        params["level"].as_str().and_then(Self::named) >= Some(self)
    }
}
