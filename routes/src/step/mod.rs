//! The steps of a route. Each is one function, and one line in [`STEPS`].

mod branch;
mod convert;
mod flow;
mod message;
mod on_exception;
pub(crate) mod route;
mod split;
mod try_catch;

use cameleer_runtime_agent::squash;
use cameleer_runtime_agent::yaml::{Entry, Kind};

use crate::compile::compiler::Compiler;
use crate::compile::fields;
use crate::compile::fields::Fields;
use crate::run::pipeline::{Built, Pipeline};

type Build = fn(&mut Fields, &mut Compiler) -> Built;

/// Each step's name, the key that its short form gives, and what builds it.
const STEPS: &[(&str, &str, Build)] = &[
    ("to", "uri", flow::to),
    ("toD", "uri", flow::to_dynamic),
    ("pollEnrich", "uri", crate::component::poll_file),
    #[cfg(feature = "models")]
    ("agent", "model", crate::component::agent_step),
    ("process", "ref", flow::process),
    ("log", "message", flow::log),
    ("delay", "constant", flow::delay),
    ("stop", "", flow::stop),
    ("throwException", "", flow::throw),
    ("step", "", flow::group),
    ("setBody", "", message::set_body),
    ("transform", "", message::set_body),
    ("setHeader", "", message::set_header),
    ("setHeaders", "headers", message::set_headers),
    ("setProperty", "", message::set_property),
    ("setVariable", "", message::set_variable),
    ("removeHeader", "name", message::remove_header),
    ("removeHeaders", "pattern", message::remove_headers),
    ("removeProperty", "name", message::remove_property),
    ("removeVariable", "name", message::remove_variable),
    ("convertBodyTo", "type", convert::convert_body),
    ("marshal", "", convert::marshal),
    ("unmarshal", "", convert::unmarshal),
    ("choice", "", branch::choice),
    ("filter", "", branch::filter),
    ("split", "", split::split),
    ("doTry", "", try_catch::do_try),
];

/// Compiles the `steps` of `fields`.
pub(crate) fn steps(fields: &mut Fields, compiler: &mut Compiler) -> Pipeline {
    let entries =
        fields.list("steps").into_iter().filter_map(|item| fields::only_key(item, compiler)).collect();
    pipeline(entries, compiler)
}

pub(crate) fn pipeline(mut entries: Vec<Entry>, compiler: &mut Compiler) -> Pipeline {
    mark_bodies(&mut entries);
    let steps = entries
        .into_iter()
        .filter_map(|entry| Some((entry.origin.clone(), step(entry, compiler)?)))
        .collect();
    Pipeline { steps, handlers: compiler.handlers.clone() }
}

fn step(entry: Entry, compiler: &mut Compiler) -> Built {
    let Some((_, short, build)) = STEPS.iter().find(|(name, ..)| squash(name) == squash(&entry.key)) else {
        let fault = entry.origin.fault(format!(
            "the step `{}` is not supported",
            cameleer_control_proto::text::cut(&entry.key, 60)
        ));
        let names = STEPS.iter().map(|(name, ..)| *name);
        compiler.fault(
            fault
                .hint(format!("the steps are {}", names.clone().collect::<Vec<_>>().join(", ")))
                .suggest(&entry.key, names),
        );
        return None;
    };
    let mut fields = Fields::open(entry, short, compiler);
    let disabled = fields.setting("disabled", compiler).and_then(|it| compiler.faults.keep(it.flag()));
    if disabled == Some(true) {
        return None;
    }
    let built = build(&mut fields, compiler);
    fields.close(compiler);
    built
}

/// Tells each `setBody` whose body the next endpoint runs as SQL or sends as a form, so that its values are escaped for that.
fn mark_bodies(entries: &mut [Entry]) {
    let mentions = |entry: &Entry, word| squash(&entry.node.to_value().to_string()).contains(word);
    let has_form = entries
        .iter()
        .any(|entry| squash(&entry.key).starts_with("setheader") && mentions(entry, "xwwwformurlencoded"));
    let mut mark = None;
    for entry in entries.iter_mut().rev() {
        match squash(&entry.key).as_str() {
            "to" | "tod" if mentions(entry, "usemessagebodyforsql") => mark = Some(message::STATEMENT),
            "to" | "tod" if !mentions(entry, "log:") => mark = has_form.then_some(message::FORM),
            "setbody" | "transform" => {
                if let (Some(mark), Kind::Map(keys)) = (mark, &mut entry.node.kind) {
                    keys.push(Entry {
                        key: mark.into(),
                        origin: entry.origin.clone(),
                        node: serde_json::Value::Null.into(),
                    });
                }
            }
            _ => {}
        }
    }
}
