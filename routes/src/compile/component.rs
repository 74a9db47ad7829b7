//! What the compiler knows of a component.

use std::sync::Arc;

use cameleer_runtime_agent::{Fault, Origin};

use super::address::Address;
use super::compiler::Compiler;
use crate::parse::braces::has_function;
use crate::run::pipeline::{Built, Route};

type Consumer = fn(&mut Address, Arc<Route>, &mut Compiler);

pub(crate) const WRITE_AN_AGENT: &str = "write the step `agent`, with a `model` such as `openai:chat-completion?model=M` and the `tags` of its tools";

/// What to write in place of Camel's components that are often met.
const INSTEAD: [(&[&str], &str); 5] = [
    (&["stream"], "write `log:NAME` for output; for input, use `platform-http:` or `cameleer tool call`"),
    (&["langchain4j-agent"], WRITE_AN_AGENT),
    (
        &["langchain4j-chat", "spring-ai-chat"],
        "write `openai:chat-completion?model=M`, or another provider's endpoint",
    ),
    (
        &["rest-openapi"],
        "publish that API with `cameleer run --openapi FILE`, and call it as `ai-tool:OPERATION`",
    ),
    (&["jdbc"], "write `sql:`"),
];

pub(crate) struct Component {
    pub(crate) schemes: &'static [&'static str],
    /// The keys of `parameters:` that give the path of a URI that is only a scheme.
    pub(crate) path_options: &'static [&'static str],
    /// Whether `${...}` may stand in this option, or in the path if the name is empty.
    pub(crate) functions: fn(&str) -> Functions,
    pub(crate) producer: Option<fn(&mut Address, &mut Compiler) -> Built>,
    pub(crate) consumer: Option<Consumer>,
}

#[derive(PartialEq)]
pub(crate) enum Functions {
    Never,
    InToD,
    Always,
}

impl Component {
    pub(crate) const NONE: Self = Self {
        schemes: &[],
        path_options: &["name"],
        functions: |_| Functions::Never,
        producer: None,
        consumer: None,
    };

    pub(crate) fn refuses_value(&self, option: &str, is_dynamic: bool, origin: &Origin) -> Option<Fault> {
        let place = if option.is_empty() { "the path".into() } else { format!("the option `{option}`") };
        match (self.functions)(option) {
            _ if has_function(option) => Some(origin.fault("a value cannot be the name of an option")),
            Functions::Never => {
                Some(origin.fault(format!("a value cannot choose {place} of `{}:`", self.schemes[0])))
            }
            Functions::InToD if !is_dynamic => Some(
                origin.fault(format!("`to` does not fill in the `${{...}}` in {place}")).hint("use `toD`"),
            ),
            Functions::InToD | Functions::Always => None,
        }
    }
}

pub(crate) fn schemes(all: &'static [Component]) -> impl Iterator<Item = &'static str> {
    all.iter().flat_map(|component| component.schemes).copied()
}

pub(crate) fn named(
    all: &'static [Component],
    scheme: &str,
    origin: &Origin,
) -> Result<&'static Component, Fault> {
    if has_function(scheme) {
        let fault = origin.fault("a value cannot choose the component or the host");
        return Err(fault
            .hint("write them out; a step that sets `CamelHttpUri` can take a whole address from a value"));
    }
    all.iter().find(|component| component.schemes.contains(&scheme)).ok_or_else(|| {
        // A URI without a scheme may be a secret that was meant for somewhere else.
        let is_word = scheme.len() < 32 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let fault = origin.fault(if is_word && !scheme.is_empty() {
            format!("the component `{scheme}` is not supported")
        } else {
            "the URI has no scheme".into()
        });
        if let Some((_, instead)) = INSTEAD.iter().find(|(theirs, _)| theirs.contains(&scheme)) {
            return fault.hint(*instead);
        }
        fault
            .hint(format!("the components are {}", schemes(all).collect::<Vec<_>>().join(", ")))
            .suggest(scheme, schemes(all))
    })
}

impl Address {
    pub(crate) fn producer(mut self, compiler: &mut Compiler) -> Built {
        let build =
            compiler.faults.keep(self.component.producer.ok_or_else(|| self.fault("cannot be sent to")))?;
        let producer = build(&mut self, compiler);
        self.close(compiler);
        producer
    }

    pub(crate) fn consumer(mut self, route: Arc<Route>, compiler: &mut Compiler) {
        if let Some(build) =
            compiler.faults.keep(self.component.consumer.ok_or_else(|| self.fault("cannot start a route")))
        {
            build(&mut self, route, compiler);
            self.close(compiler);
        }
    }

    pub(crate) fn close(self, compiler: &mut Compiler) {
        compiler.faults.keep(self.options.finish(&format!("`{}:` option", self.scheme)));
    }
}
