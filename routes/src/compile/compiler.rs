//! What is shared while routes are compiled. Every part reports its faults here and carries on, so that
//! one run finds them all.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cameleer_runtime_agent::yaml::{Entry, Kind};
use cameleer_runtime_agent::{Fault, Faults, Origin, Setting, Tool};

use crate::compile::address;
use crate::compile::address::Address;
use crate::compile::component::Component;
use crate::parse::braces::has_function;
use crate::run::consumer::{Page, Timer};
use crate::run::exception;
use crate::run::pipeline::{Processor, Recovery, Route};
use crate::run::program::Program;

#[derive(Default)]
pub(crate) struct Compiler {
    pub(crate) components: &'static [Component],
    pub(crate) program: Arc<Program>,
    pub(crate) faults: Faults,
    /// The `onException`s that cover the steps being compiled.
    pub(crate) handlers: Option<Arc<dyn Recovery>>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) directs: HashMap<String, Arc<Route>>,
    pub(crate) pages: Vec<Page>,
    pub(crate) timers: Vec<Timer>,
    /// The properties of each bean that a file declares.
    pub(crate) beans: HashMap<String, Vec<Setting>>,
    /// Each `direct:` that something sends to.
    pub(crate) wanted_directs: Vec<(String, Origin)>,
    /// Each tool that a step calls.
    pub(crate) wanted_tools: Vec<(String, Origin)>,
    /// The texts that hold a `${` only because a property does. In a password, that is no function.
    pub(crate) literals: HashSet<String>,
    /// Each choice of tools that a model is given.
    pub(crate) wanted_tags: Vec<Setting>,
    pub(crate) thrown: HashSet<String>,
    pub(crate) caught: Vec<Setting>,
}

impl Compiler {
    pub(crate) fn new(program: Arc<Program>, components: &'static [Component]) -> Self {
        Self { program, components, ..Self::default() }
    }

    pub(crate) fn fault(&mut self, fault: Fault) {
        self.faults.push(fault);
    }

    /// The value of `result`, or nothing after reporting its problem at `origin`.
    pub(crate) fn check<T>(&mut self, result: Result<T, String>, origin: &Origin) -> Option<T> {
        self.faults.keep(result.map_err(|problem| origin.fault(problem)))
    }

    /// `text` with its placeholders filled in.
    pub(crate) fn fill(&mut self, text: &str, origin: &Origin) -> Option<String> {
        let filled = self.faults.keep(self.program.properties.fill(text, origin))??;
        self.literals.extend((has_function(&filled) && !has_function(text)).then(|| filled.clone()));
        Some(filled)
    }

    /// An entry whose value must be text.
    pub(crate) fn setting(&mut self, entry: Entry) -> Option<Setting> {
        let text = self.check(
            entry.node.text().ok_or_else(|| format!("`{}` must be text, not a list or map", entry.key)),
            &entry.origin,
        )?;
        Some(Setting { value: self.fill(text, &entry.origin)?, key: entry.key, origin: entry.origin })
    }

    /// Adds an entry of `parameters:` to `settings`. A schema may be written as YAML, other maps nest names, and a list is comma-separated.
    pub(crate) fn parameter(&mut self, entry: Entry, settings: &mut Vec<Setting>) {
        let Entry { key, origin, node } = entry;
        let text = match node.kind {
            Kind::Map(_) if key.to_lowercase().ends_with("schema") => node.to_value().to_string(),
            Kind::Map(entries) => {
                let key = if key == "parameters" { "parameter" } else { &key };
                return entries.into_iter().for_each(|inner| {
                    self.parameter(Entry { key: format!("{key}.{}", inner.key), ..inner }, settings)
                });
            }
            Kind::List(items) => items
                .iter()
                .map(|item| item.text().map_or_else(|| item.to_value().to_string(), str::to_owned))
                .collect::<Vec<_>>()
                .join(","),
            Kind::Text(text, _) => address::raw(&text).map(str::to_owned).unwrap_or(text),
            Kind::Empty => String::new(),
        };
        settings.extend(self.fill(&text, &origin).map(|value| Setting { key, value, origin }));
    }

    /// The options in `camel.component.SCHEME.*`.
    pub(crate) fn component_defaults(&mut self, scheme: &str) -> Vec<Setting> {
        let prefix = format!("camel.component.{scheme}.");
        let settings = self.program.properties.under(&[&prefix], &mut self.faults);
        settings
            .into_iter()
            .map(|it| Setting { key: it.key.get(prefix.len()..).unwrap_or_default().to_owned(), ..it })
            .collect()
    }

    /// Compiles the endpoint that an option such as `compensation` names.
    pub(crate) fn endpoint(&mut self, uri: &Setting) -> Option<Box<dyn Processor>> {
        Address::parse(&uri.value, &uri.origin, Vec::new(), false, self)?.producer(self)
    }

    /// What can be checked only once every route is there.
    pub(crate) fn check_links(&mut self, has_direct: impl Fn(&str) -> bool) {
        for (name, origin) in self
            .wanted_directs
            .iter()
            .filter(|(name, _)| !self.directs.contains_key(name) && !has_direct(name))
        {
            let fault = origin.fault(format!("no route consumes `direct:{name}`"));
            self.faults.push(fault.suggest(name, self.directs.keys().map(String::as_str)));
        }
        let tags = || self.tools.iter().flat_map(|tool| &tool.definition().tags).map(String::as_str);
        for (tag, setting) in self
            .wanted_tags
            .iter()
            .flat_map(|setting| setting.items().into_iter().map(move |tag| (tag, setting)))
        {
            if tag != "*" && !tag.starts_with("mcp") && !tags().any(|known| known == tag) {
                tracing::warn!(
                    "{}",
                    setting.fault(format!("no route's tool has the tag `{tag}`")).suggest(&tag, tags())
                );
            }
        }
        for class in &self.caught {
            let name = exception::simple_name(&class.value);
            if !self.thrown.contains(name) && !exception::known_classes().any(|known| known == name) {
                let fault = class.origin.fault(format!("no step or component throws `{name}`"));
                tracing::warn!("{}", fault.suggest(name, exception::known_classes()));
            }
        }
    }
}
