//! The endpoints that routes consume from and send to. Each is one file, and one line in [`COMPONENTS`].

mod ai_tool;
pub(crate) mod control_headers;
mod direct;
mod exec;
mod file;
mod http;
mod log;
mod mock;
mod model;
mod platform_http;
mod sql;
mod timer;

use std::sync::Arc;

use cameleer_runtime_agent::{Fault, Origin};

pub(crate) use self::ai_tool::refusal;
pub(crate) use self::file::poll as poll_file;
pub(crate) use self::http::HttpClients;
pub(crate) use self::log::LogLevel;
pub(crate) use self::mock::Mocks;
pub(crate) use self::model::agent_step;
pub(crate) use self::platform_http::{Page, pages};
pub(crate) use self::sql::{Connections, Databases};
pub(crate) use self::timer::Timer;
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::language::simple::has_function;
use crate::run::pipeline::Route;
use crate::step::Built;

const COMPONENTS: &[Component] = &[
    ai_tool::COMPONENT,
    direct::COMPONENT,
    exec::COMPONENT,
    file::COMPONENT,
    http::COMPONENT,
    log::COMPONENT,
    mock::COMPONENT,
    model::COMPONENT,
    platform_http::COMPONENT,
    sql::COMPONENT,
    timer::COMPONENT,
];

type Consumer = fn(&mut Address, Arc<Route>, &mut Compiler);

pub(crate) struct Component {
    pub(crate) schemes: &'static [&'static str],
    /// The keys of `parameters:` that give the path of a URI that is only a scheme.
    pub(crate) path_options: &'static [&'static str],
    /// Whether `${...}` may stand in this option, or in the path if the name is empty.
    functions: fn(&str) -> Functions,
    producer: Option<fn(&mut Address, &mut Compiler) -> Built>,
    consumer: Option<Consumer>,
}

#[derive(PartialEq)]
enum Functions {
    Never,
    InToD,
    Always,
}

impl Component {
    const NONE: Self = Self {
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

pub(crate) fn schemes() -> impl Iterator<Item = &'static str> {
    COMPONENTS.iter().flat_map(|component| component.schemes).copied()
}

pub(crate) fn named(scheme: &str, origin: &Origin) -> Result<&'static Component, Fault> {
    if has_function(scheme) {
        let fault = origin.fault("a value cannot choose the component or the host");
        return Err(fault
            .hint("write them out; a step that sets `CamelHttpUri` can take a whole address from a value"));
    }
    COMPONENTS.iter().find(|component| component.schemes.contains(&scheme)).ok_or_else(|| {
        // A URI without a scheme may be a secret that was meant for somewhere else.
        let is_word = scheme.len() < 32 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let fault = origin.fault(if is_word && !scheme.is_empty() {
            format!("the component `{scheme}` is not supported")
        } else {
            "the URI has no scheme".into()
        });
        fault
            .hint(format!("the components are {}", schemes().collect::<Vec<_>>().join(", ")))
            .suggest(scheme, schemes())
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

    fn close(self, compiler: &mut Compiler) {
        compiler.faults.keep(self.options.finish(&format!("`{}:` option", self.scheme)));
    }
}
