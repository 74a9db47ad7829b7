//! The headers that steer a component in Camel, and not here. Ignoring one would do something else than its author
//! asked for, so it is refused: at the start if a route file shows it, and otherwise by the component.

use serde_json::Value;

use crate::run::{Exception, Exchange, value};

/// A header that we do not obey.
pub(crate) struct Unsupported {
    name: &'static str,
    /// The value that asks for what happens anyway.
    harmless: Option<&'static str>,
    advice: &'static str,
}

const fn never(name: &'static str, advice: &'static str) -> Unsupported {
    Unsupported { name, harmless: None, advice }
}

const fn only(name: &'static str, harmless: &'static str) -> Unsupported {
    Unsupported { name, harmless: Some(harmless), advice: "remove it" }
}

pub(crate) const HTTP: &[Unsupported] = &[
    never("CamelRestHttpUri", "set `CamelHttpUri`"),
    never("CamelRestHttpQuery", "set `CamelHttpQuery`"),
    never("CamelHttpBaseUri", "set `CamelHttpUri`"),
    only("CamelHttpProtocolVersion", "HTTP/1.1"),
    only("CamelHttpCharacterEncoding", "UTF-8"),
    only("CamelCharsetName", "UTF-8"),
    only("Content-Encoding", "identity"),
];

pub(crate) const PLATFORM_HTTP: &[Unsupported] = &[
    never("CamelHttpResponseText", "put the text into the body"),
    only("CamelHttpCharacterEncoding", "UTF-8"),
    only("CamelCharsetName", "UTF-8"),
    only("Content-Encoding", "identity"),
];

pub(crate) const EXEC: &[Unsupported] = &[
    never("CamelExecCommandExecutable", "name the program in the URI"),
    never("CamelExecCommandOutFile", "use the option `outFile`"),
    never("CamelExecCommandWorkingDir", "use the option `workingDir`"),
    never("CamelExecCommandTimeout", "use the option `timeout`"),
    never("CamelExecCommandLogLevel", "use a `log` step"),
    never("CamelExecExitValues", "use the option `exitValues`"),
    never("CamelExecUseStderrOnEmptyStdout", "use the option `useStderrOnEmptyStdout`"),
];

pub(crate) const FILE: &[Unsupported] =
    &[never("CamelOverruleFileName", "use the option `fileName`"), only("CamelCharsetName", "UTF-8")];

/// Checks a `setHeader`, with its value if that is a constant.
pub(crate) fn check_step(name: &str, constant: Option<&Value>) -> Result<(), String> {
    let mut all = [HTTP, PLATFORM_HTTP, EXEC, FILE].into_iter().flatten();
    match (all.find(|header| header.name.eq_ignore_ascii_case(name)), constant) {
        (Some(header), Some(constant)) => header.check(&value::text(constant)),
        (Some(header), None) if header.harmless.is_none() => Err(header.problem()),
        _ => Ok(()),
    }
}

/// Fails if a step has set one of `headers`.
pub(crate) fn refuse(headers: &[Unsupported], exchange: &Exchange) -> Result<(), Exception> {
    for header in headers {
        if let Some(value) = exchange.headers.order(header.name) {
            header.check(&value).map_err(Exception::illegal)?;
        }
    }
    Ok(())
}

impl Unsupported {
    fn check(&self, value: &str) -> Result<(), String> {
        let is_harmless = self.harmless.is_some_and(|harmless| harmless.eq_ignore_ascii_case(value.trim()));
        if is_harmless { Ok(()) } else { Err(self.problem()) }
    }

    fn problem(&self) -> String {
        let Self { name, advice, .. } = self;
        match self.harmless {
            Some(harmless) => format!("the header `{name}` can only be `{harmless}`; {advice}"),
            None => format!("the header `{name}` is not supported; {advice}"),
        }
    }
}
