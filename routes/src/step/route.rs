//! The top level of a file: routes, the error handling that they share, and data sources.

use std::sync::Arc;

use cameleer_runtime_agent::yaml::{Entry, Kind, Node};
use cameleer_runtime_agent::{Fault, squash};

use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::compile::fields;
use crate::compile::fields::Fields;
use crate::run::pipeline::Route;
use crate::step;
use crate::step::on_exception::Handlers;

const TOP_LEVEL: [&str; 5] = ["route", "from", "onException", "errorHandler", "beans"];

/// The routes of one file, which its `onException`s cover.
pub(crate) struct File {
    routes: Vec<Entry>,
    handlers: Vec<Entry>,
}

impl File {
    /// Sorts the entries, and takes the beans: a route may use those of a later file.
    pub(crate) fn read(documents: Vec<Node>, compiler: &mut Compiler) -> Self {
        let mut file = Self { routes: Vec::new(), handlers: Vec::new() };
        let documents: Vec<_> = documents
            .into_iter()
            .map(unwrap_flows)
            .filter(|node| compiler.faults.keep(check_format(node)).is_some())
            .collect();
        let items = documents.into_iter().flat_map(|node| {
            fields::items(Entry { key: "the file".into(), origin: node.origin.clone(), node })
        });
        for item in items {
            let Some(entry) = fields::only_key(item, compiler) else { continue };
            match squash(&entry.key).as_str() {
                "route" | "from" => file.routes.push(entry),
                "onexception" | "errorhandler" => file.handlers.push(entry),
                "beans" => fields::items(entry).into_iter().for_each(|bean| read_bean(bean, compiler)),
                _ => {
                    let fault = entry.origin.fault(format!(
                        "`{}` is not supported at the top of a file",
                        cameleer_control_proto::text::cut(&entry.key, 60)
                    ));
                    compiler.fault(
                        fault
                            .hint(format!("a file is a list of {}", TOP_LEVEL.join(", ")))
                            .suggest(&entry.key, TOP_LEVEL),
                    );
                }
            }
        }
        file
    }

    /// Compiles the routes. `count` numbers those without an id, across files.
    pub(crate) fn compile(self, count: &mut usize, compiler: &mut Compiler) {
        let shared = Handlers::default().with(self.handlers, compiler);
        for entry in self.routes {
            *count += 1;
            compile_route(entry, *count, &shared, compiler);
        }
    }
}

/// The routes of a Camel K `Integration`, or else the document as it is.
fn unwrap_flows(document: Node) -> Node {
    fn under<'a>(node: &'a Node, key: &str) -> Option<&'a Node> {
        let Kind::Map(entries) = &node.kind else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }
    let is_integration = under(&document, "kind").and_then(Node::text) == Some("Integration");
    let flows =
        under(&document, "spec").and_then(|spec| under(spec, "flows")).filter(|_| is_integration).cloned();
    flows.unwrap_or(document)
}

/// Names the documents that are often taken for route files.
fn check_format(document: &Node) -> Result<(), Fault> {
    let Kind::Map(entries) = &document.kind else { return Ok(()) };
    let has = |key: &str| entries.iter().any(|entry| entry.key == key);
    let (what, hint) = if has("apiVersion") && has("kind") {
        (
            "a Kubernetes resource",
            "of those, only an `Integration` with its routes under `spec.flows` is read",
        )
    } else if has("openapi") || has("swagger") {
        ("an OpenAPI description", "publish its operations with `--openapi FILE`")
    } else {
        return Ok(());
    };
    Err(document.origin.fault(format!("this is {what}, not a route file")).hint(hint))
}

fn compile_route(entry: Entry, number: usize, shared: &Handlers, compiler: &mut Compiler) {
    let is_bare = entry.key == "from";
    let entry = if is_bare {
        Entry {
            key: "route".into(),
            origin: entry.origin.clone(),
            node: Node { origin: entry.origin.clone(), kind: Kind::Map(vec![entry]) },
        }
    } else {
        entry
    };
    let mut route = Fields::open(entry, "", compiler);
    let from = route.require("from", compiler);
    let mut from = from.map(|from| Fields::open(from, "uri", compiler));
    let mut steps = from.as_mut().map(|from| from.list("steps")).unwrap_or_default();
    steps.extend(route.list("steps"));
    let mut steps: Vec<_> = steps.into_iter().filter_map(|item| fields::only_key(item, compiler)).collect();
    let own = steps
        .extract_if(.., |step| squash(&step.key) == "onexception")
        .chain(route.take("errorHandler"))
        .collect();
    compiler.handlers = Some(Arc::new(shared.with(own, compiler)));
    let steps = step::pipeline(steps, compiler);

    let options = route.options(compiler);
    let id = options.text("id").unwrap_or_else(|| format!("route{number}"));
    let order = options.number("startupOrder").unwrap_or(1000);
    let starts = options.flag("autoStartup").unwrap_or(true);
    // Neither changes what a route does here: bodies are values, not streams.
    let _ = (options.take("group"), options.flag("streamCache"));
    route.close(compiler);
    let Some(mut from) = from else { return };
    let address = Address::read(&mut from, false, compiler);
    from.close(compiler);
    if let Some(address) = address.filter(|_| starts) {
        let timers = compiler.timers.len();
        address.consumer(Arc::new(Route { id: id.into(), steps }), compiler);
        compiler.timers[timers..].iter_mut().for_each(|timer| timer.startup_order = order);
    }
}

fn read_bean(entry: Entry, compiler: &mut Compiler) {
    let mut bean = Fields::open(entry, "", compiler);
    let name = bean.required_setting("name", compiler);
    let kind = bean.required_setting("type", compiler);
    let mut settings = Vec::new();
    if let Some(Kind::Map(entries)) = bean.take("properties").map(|entry| entry.node.kind) {
        entries.into_iter().for_each(|entry| compiler.parameter(entry, &mut settings));
    }
    if let Some(kind) = kind.filter(|kind| !kind.value.trim().ends_with("DataSource")) {
        compiler.fault(
            kind.expected("a DataSource")
                .hint("other beans are Java code; a Rust host has `process` for that"),
        );
    }
    compiler.beans.extend(name.map(|name| (name.value, settings)));
    bean.close(compiler);
}
