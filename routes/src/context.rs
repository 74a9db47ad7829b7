//! Collects route files and Rust routes, and compiles them together.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use cameleer_runtime_agent::yaml::{self, Node};
use cameleer_runtime_agent::{AiRegistry, Evidence, Fault, Faults, Options, Origin, check_tools};

use crate::compile::compiler::Compiler;
use crate::compile::component::schemes;
use crate::component::COMPONENTS;
use crate::parse::{Properties, RouteBuilder};
use crate::routes::{Compiled, Routes};
use crate::run::exception::Flow;
use crate::run::pipeline::Processor;
use crate::run::program::Program;
use crate::run::{Exception, Exchange};
use crate::step::route;

/// The routes of an integration, before they are compiled.
#[derive(Default)]
pub struct CamelContext {
    properties: Properties,
    sources: Vec<Source>,
    processors: HashMap<String, Arc<dyn Processor>>,
}

enum Source {
    File(PathBuf),
    Code(Node),
}

impl CamelContext {
    /// The `camel.ai.*` properties that routes read, which a host must not take for misspellings.
    pub const PROPERTIES: [&str; 3] =
        ["camel.ai.max-route-depth", "camel.ai.max-yaml-depth", "camel.ai.max-yaml-alias-size"];

    /// A context without routes or properties.
    pub fn new() -> Self {
        Self::default()
    }

    /// A context whose placeholders, limits and data sources come from `properties`.
    pub fn with_properties(properties: Properties) -> Self {
        Self { properties, ..Self::default() }
    }

    /// Adds the routes of a YAML file. It is read by [`compile`](Self::compile).
    pub fn add_file(&mut self, path: impl Into<PathBuf>) {
        self.sources.push(Source::File(path.into()));
    }

    /// Adds routes that are written in Rust.
    pub fn add_routes(&mut self, define: impl FnOnce(&mut RouteBuilder)) {
        let mut builder = RouteBuilder::default();
        define(&mut builder);
        self.sources.push(Source::Code(builder.finish().into()));
    }

    /// Registers Rust code for the step `process: NAME`. If it fails after a write, it says so with [`Exception::after`].
    pub fn add_processor<F>(&mut self, name: &str, processor: impl Fn(Exchange) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Exchange, Exception>> + Send,
    {
        self.processors.insert(name.to_owned(), Arc::new(Closure(processor)));
    }

    /// Compiles every route, or reports everything that is wrong.
    pub fn compile(self) -> Result<Compiled, Faults> {
        let mut faults = Faults::default();
        let mut options: Options = self.properties.under(&["camel.ai."], &mut faults).into_iter().collect();
        let [route_depth, yaml_depth, alias_size] = Self::PROPERTIES;
        // Both kinds of depth cost stack, so neither can be raised without end.
        let max_depth = options.number_up_to(route_depth, 250).unwrap_or(100);
        let usual = yaml::Limits::default();
        let limits = yaml::Limits {
            depth: options.number_up_to(yaml_depth, 250).unwrap_or(usual.depth),
            alias_bytes: options.size(alias_size).unwrap_or(usual.alias_bytes),
        };
        let max_size = options.size("camel.ai.max-result-size").unwrap_or(8 << 20);
        options.take_rest();
        faults.keep(options.finish("property"));

        let program = Arc::new(Program {
            properties: self.properties,
            processors: self.processors,
            max_depth,
            max_size,
            ..Program::default()
        });
        let mut compiler = Compiler { faults, ..Compiler::new(Arc::clone(&program), COMPONENTS) };
        let mut are_all_read = true;
        let read = |source| {
            let documents = match source {
                Source::File(path) => compiler
                    .faults
                    .keep(yaml::read(&path, limits).and_then(|documents| not_empty(documents, path))),
                Source::Code(node) => Some(vec![node]),
            };
            are_all_read &= documents.is_some();
            route::File::read(documents.unwrap_or_default(), &mut compiler)
        };
        let (files, mut count): (Vec<_>, _) = (self.sources.into_iter().map(read).collect(), 0);
        files.into_iter().for_each(|file| file.compile(&mut count, &mut compiler));
        // What is missing may be in the file that could not be read.
        compiler.check_links(|_| !are_all_read);

        let Compiler { mut faults, tools, directs, pages, mut timers, wanted_tools, .. } = compiler;
        faults.keep(check_tools(&tools, |_| false, |_| true));
        if are_all_read {
            faults.keep(program.properties.check_camel_names(&schemes(COMPONENTS).collect::<Vec<_>>()));
        }
        program.directs.get_or_init(|| directs);
        timers.sort_by_key(|timer| timer.startup_order);
        faults.or(Compiled { program, tools, pages, timers, wanted_tools, count })
    }

    /// Compiles the routes, publishes their tools in `registry`, and starts their timers.
    pub async fn start(self, registry: &AiRegistry) -> Result<Routes, Faults> {
        self.compile()?.start(registry).await
    }
}

fn not_empty(documents: Vec<Node>, path: PathBuf) -> Result<Vec<Node>, Fault> {
    // An editor that saves in two steps shows an empty file for a moment, and a reload must not believe it.
    if documents.iter().all(|document| document.text() == Some("")) {
        return Err(Origin::File(path.into(), 0)
            .fault("it holds no routes")
            .hint("`cameleer init FILE` writes an example"));
    }
    Ok(documents)
}

struct Closure<F>(F);

#[async_trait]
impl<F, Fut> Processor for Closure<F>
where
    F: Fn(Exchange) -> Fut + Send + Sync,
    Fut: Future<Output = Result<Exchange, Exception>> + Send,
{
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let returned = self.0(exchange.clone()).await;
        if returned.as_ref().is_err_and(|exception| !exception.had_no_effect()) {
            exchange.saw(Evidence::Done);
        }
        // Only the message is taken back, so the closure may return any exchange.
        let Exchange { body, headers, properties, variables, .. } = returned?;
        (exchange.body, exchange.headers, exchange.properties, exchange.variables) =
            (body, headers, properties, variables);
        exchange.saw(Evidence::Done);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use cameleer_control_proto::home::Home;
    use cameleer_runtime_agent::{Agent, Config, ToolCall};
    use serde_json::json;

    use super::*;

    /// How often a processor that fails after `evidence` runs for a call and its retry, and how many calls then wait.
    async fn runs_and_waits(evidence: Evidence) -> (u32, usize) {
        let home = tempfile::tempdir().unwrap();
        let agent =
            Agent::open(Config::read("test", Home::at(home.path()), &mut Options::default())).await.unwrap();
        let runs = Arc::new(AtomicU32::new(0));
        let counted = Arc::clone(&runs);
        let mut context = CamelContext::new();
        context.add_processor("pay", move |_| {
            counted.fetch_add(1, Ordering::Relaxed);
            async move { Err(Exception::new("java.io.IOException", "it broke").after(evidence)) }
        });
        context.add_routes(|routes| _ = routes.from("ai-tool:pay").process("pay"));
        let _routes = context.start(agent.registry()).await.unwrap();
        for _ in 0..2 {
            agent.registry().call(ToolCall::new("pay", json!({})).with_call_id("one")).await;
        }
        (runs.load(Ordering::Relaxed), agent.registry().waiting_calls().await.unwrap().len())
    }

    #[tokio::test]
    async fn a_processor_that_fails_after_a_write_is_not_run_again() {
        assert_eq!(runs_and_waits(Evidence::NoAnswer).await, (1, 1));
        assert_eq!(runs_and_waits(Evidence::Done).await, (1, 1));
        assert_eq!(runs_and_waits(Evidence::NotSent).await, (2, 0));
    }
}
