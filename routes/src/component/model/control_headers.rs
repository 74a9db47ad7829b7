//! The headers with which Camel's model components are steered for one message.
//!
//! Each one that a step has set is obeyed, or fails the exchange. That holds for every name under the component's
//! prefix, so also for a misspelt one, and for one that a later Camel adds.

use std::str::FromStr;

use cameleer_models::Settings;

use crate::run::{Exception, Headers};

/// What the headers of one message ask for.
#[derive(Default)]
pub(super) struct Controls {
    pub(super) settings: Settings,
    /// The user's text, in place of the body.
    pub(super) user_message: Option<String>,
    /// Instructions that follow the system message.
    pub(super) developer_message: Option<String>,
}

/// The headers of one Camel component.
pub(super) struct Family {
    prefix: &'static str,
    /// By what follows the prefix.
    obeyed: &'static [(&'static str, Control)],
}

#[derive(Clone, Copy)]
enum Control {
    UserMessage,
    SystemMessage,
    DeveloperMessage,
    Model,
    Temperature,
    TopP,
    MaxTokens,
    Streaming,
    /// It may name one of these, which all mean what the endpoint does anyway.
    Operation(&'static [&'static str]),
}

const OPENAI: Family = Family {
    prefix: "CamelOpenAI",
    obeyed: &[
        ("UserMessage", Control::UserMessage),
        ("SystemMessage", Control::SystemMessage),
        ("DeveloperMessage", Control::DeveloperMessage),
        ("Model", Control::Model),
        ("Temperature", Control::Temperature),
        ("TopP", Control::TopP),
        ("MaxTokens", Control::MaxTokens),
        ("Streaming", Control::Streaming),
    ],
};

const VERTEX: Family = Family {
    prefix: "CamelGoogleVertexAI",
    obeyed: &[
        ("Prompt", Control::UserMessage),
        ("SystemInstruction", Control::SystemMessage),
        ("ModelId", Control::Model),
        ("Temperature", Control::Temperature),
        ("TopP", Control::TopP),
        ("MaxOutputTokens", Control::MaxTokens),
        ("Operation", Control::Operation(&["generateText", "generateChat"])),
    ],
};

/// Its other headers hold objects of AWS's Java SDK.
const BEDROCK: Family =
    Family { prefix: "CamelAwsBedrock", obeyed: &[("Operation", Control::Operation(&["converse"]))] };

impl Family {
    /// The headers that are meant for a `scheme:` endpoint. Camel has no component for Anthropic's API.
    pub(super) fn of(scheme: &str) -> Option<&'static Self> {
        match scheme {
            "openai" | "llm" | "azure-openai" => Some(&OPENAI),
            "gemini" | "google-vertexai" => Some(&VERTEX),
            "aws-bedrock" => Some(&BEDROCK),
            _ => None,
        }
    }

    pub(super) fn read(&self, headers: &Headers) -> Result<Controls, Exception> {
        let mut controls = Controls::default();
        for (name, _) in headers.iter() {
            let Some(rest) = self.after_prefix(name) else { continue };
            let Some(value) = headers.order(name).filter(|value| !value.trim().is_empty()) else { continue };
            let known = self.obeyed.iter().find(|(known, _)| known.eq_ignore_ascii_case(rest));
            let (_, control) = known.ok_or_else(|| self.unsupported(name))?;
            controls
                .set(*control, &value)
                .map_err(|expected| Exception::illegal(format!("the header {name} must be {expected}")))?;
        }
        Ok(controls)
    }

    fn after_prefix<'a>(&self, name: &'a str) -> Option<&'a str> {
        let (start, rest) = name.split_at_checked(self.prefix.len())?;
        start.eq_ignore_ascii_case(self.prefix).then_some(rest)
    }

    fn unsupported(&self, name: &str) -> Exception {
        let obeyed: Vec<_> = self.obeyed.iter().map(|(rest, _)| [self.prefix, rest].concat()).collect();
        Exception::illegal(format!(
            "the header {name} is not supported, so the model was not asked; this endpoint obeys {}",
            obeyed.join(", ")
        ))
    }
}

impl Controls {
    /// An error says what the value should have been.
    fn set(&mut self, control: Control, value: &str) -> Result<(), String> {
        let settings = &mut self.settings;
        match control {
            Control::UserMessage => self.user_message = Some(value.into()),
            Control::SystemMessage => settings.system_message = Some(value.into()),
            Control::DeveloperMessage => self.developer_message = Some(value.into()),
            Control::Model => settings.model = Some(value.trim().into()),
            Control::Temperature => settings.temperature = Some(decimal(value)?),
            Control::TopP => settings.top_p = Some(decimal(value)?),
            Control::MaxTokens => settings.max_tokens = Some(parse(value).ok_or("a whole number")?),
            Control::Streaming => settings.streams = Some(parse(value).ok_or("`true` or `false`")?),
            Control::Operation(names) if names.contains(&value.trim()) => {}
            Control::Operation(names) => return Err(names.join(" or ")),
        }
        Ok(())
    }
}

fn parse<T: FromStr>(value: &str) -> Option<T> {
    value.trim().to_ascii_lowercase().parse().ok()
}

fn decimal(value: &str) -> Result<f64, &'static str> {
    parse(value).filter(|number: &f64| number.is_finite()).ok_or("a number")
}
