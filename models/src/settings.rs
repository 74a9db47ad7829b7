//! What an endpoint sets for all its messages, and a route may set for one.

use cameleer_runtime_agent::{Fault, Options, Setting};
use serde::Serialize;

/// How a model is asked. What is left empty stays as the endpoint, or else the provider, has it.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Settings {
    /// The model to ask first, in place of the endpoint's.
    pub model: Option<String>,
    /// The instructions.
    pub system_message: Option<String>,
    /// How freely it samples.
    pub temperature: Option<f64>,
    /// The share of probability that it samples from.
    pub top_p: Option<f64>,
    /// The most tokens that it writes in one turn.
    pub max_tokens: Option<u32>,
    /// Whether its text is streamed.
    pub streams: Option<bool>,
}

impl Settings {
    /// Reads the options that every provider takes.
    pub(crate) fn read(options: &mut Options) -> Self {
        Self {
            system_message: options.text("systemMessage"),
            temperature: options.read("temperature", decimal),
            top_p: options.read("topP", decimal),
            max_tokens: options.number("maxTokens"),
            ..Self::default()
        }
    }

    /// These settings, with `usual` for what they leave empty.
    pub(crate) fn or(self, usual: &Self) -> Self {
        Self {
            model: self.model.or_else(|| usual.model.clone()),
            system_message: self.system_message.or_else(|| usual.system_message.clone()),
            temperature: self.temperature.or(usual.temperature),
            top_p: self.top_p.or(usual.top_p),
            max_tokens: self.max_tokens.or(usual.max_tokens),
            streams: self.streams.or(usual.streams),
        }
    }

    pub(crate) fn is_streamed(&self) -> bool {
        self.streams == Some(true)
    }
}

fn decimal(setting: &Setting) -> Result<f64, Fault> {
    let number = setting.value.trim().parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| setting.expected("a number"))
}
