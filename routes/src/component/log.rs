//! `log:NAME` writes the message to the integration's log, with whatever a caller sent made visible.

use cameleer_control_proto::text::{cut, visible};
use cameleer_runtime_agent::Options;

use super::Component;
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::run::headers::is_secret_name;
use crate::run::pipeline::Built;
use crate::run::pipeline::plain;
use crate::run::value;

pub(super) const COMPONENT: Component = Component {
    schemes: &["log"],
    path_options: &["loggerName"],
    producer: Some(producer),
    ..Component::NONE
};

#[derive(Debug, Clone, Copy)]
pub(crate) enum LogLevel {
    Off,
    Debug,
    Info,
    Warn,
    Error,
}

impl LogLevel {
    pub(crate) fn read(options: &mut Options, name: &'static str) -> Self {
        let levels = [
            ("TRACE", Self::Debug),
            ("DEBUG", Self::Debug),
            ("INFO", Self::Info),
            ("WARN", Self::Warn),
            ("ERROR", Self::Error),
            ("OFF", Self::Off),
        ];
        options.choice(name, &levels).unwrap_or(Self::Info)
    }

    pub(crate) fn write(self, name: &str, message: &str) {
        let message = cut(message, 10_000);
        let message = visible(&message);
        match self {
            Self::Off => {}
            Self::Debug => tracing::debug!("[{name}] {message}"),
            Self::Info => tracing::info!("[{name}] {message}"),
            Self::Warn => tracing::warn!("[{name}] {message}"),
            Self::Error => tracing::error!("[{name}] {message}"),
        }
    }
}

fn producer(address: &mut Address, _: &mut Compiler) -> Built {
    let name = address.path.clone();
    let options = &mut address.options;
    let level = LogLevel::read(options, "level");
    let all = options.flag("showAll").unwrap_or(false);
    let body = options.flag("showBody").unwrap_or(true);
    let headers = options.flag("showHeaders").unwrap_or(all);
    // A message is always one line, and a body has no Java type.
    let _ =
        ["multiline", "showBodyType", "showExchangePattern", "showStreams"].map(|name| options.flag(name));
    plain(move |exchange| {
        let shown = |(name, value): (&str, &serde_json::Value)| {
            format!("{name}={}", if is_secret_name(name) { "***".into() } else { value::text(value) })
        };
        let headers = headers
            .then(|| format!("{{{}}}", exchange.headers.iter().map(shown).collect::<Vec<_>>().join(", ")));
        let parts: Vec<_> =
            body.then(|| value::text(&exchange.body).into_owned()).into_iter().chain(headers).collect();
        level.write(&name, parts.join(" ").trim());
        Ok(())
    })
}
