//! Reads one map of the tree. Whatever nobody takes from it is reported with the nearest key that would have worked.

use cameleer_runtime_agent::yaml::{Entry, Kind, Node};
use cameleer_runtime_agent::{Options, Origin, Setting, squash};

use crate::compile::compiler::Compiler;

pub(crate) struct Fields {
    /// What the map is, such as `split`.
    pub(crate) name: String,
    pub(crate) origin: Origin,
    entries: Vec<Entry>,
    options: Options,
}

impl Fields {
    /// Opens the value of `entry`. If that is no map, it is the value of the key `short`.
    pub(crate) fn open(entry: Entry, short: &'static str, compiler: &mut Compiler) -> Self {
        let Entry { key: name, origin, node } = entry;
        let mut entries = match node.kind {
            Kind::Map(entries) => entries,
            Kind::Empty if short != "expression" => Vec::new(),
            _ if !short.is_empty() => vec![Entry { key: short.into(), origin: origin.clone(), node }],
            _ => {
                compiler.fault(origin.fault(format!("`{name}` must be a map of keys")));
                Vec::new()
            }
        };
        // Editors put these on everything.
        entries.retain(|entry| !["description", "note"].contains(&entry.key.as_str()));
        Self { name, origin, entries, options: Options::default() }
    }

    /// Takes the key `name`, whatever its value is.
    pub(crate) fn take(&mut self, name: &'static str) -> Option<Entry> {
        self.options.know(name);
        let index = self.entries.iter().position(|entry| squash(&entry.key) == squash(name))?;
        Some(self.entries.remove(index))
    }

    /// Whether the key `name` is there, with something under it.
    pub(crate) fn has_filled(&self, name: &str) -> bool {
        let is_filled = |entry: &Entry| match &entry.node.kind {
            Kind::Empty => false,
            Kind::List(items) => !items.is_empty(),
            Kind::Text(..) | Kind::Map(_) => true,
        };
        self.entries.iter().any(|entry| squash(&entry.key) == squash(name) && is_filled(entry))
    }

    /// Takes one of `names`, which are not to be suggested.
    pub(crate) fn take_any(&mut self, names: &[&str]) -> Option<Entry> {
        let index = self.entries.iter().position(|entry| names.contains(&entry.key.as_str()))?;
        Some(self.entries.remove(index))
    }

    /// Takes a key that must be there.
    pub(crate) fn require(&mut self, name: &'static str, compiler: &mut Compiler) -> Option<Entry> {
        self.take(name).or_else(|| self.missing(name, compiler))
    }

    /// Reports that one of `names` is needed, unless a misspelling of it will be.
    pub(crate) fn missing<T>(&self, names: &str, compiler: &mut Compiler) -> Option<T> {
        let is_misspelt =
            |entry: &Entry| cameleer_control_proto::text::nearest(&entry.key, names.split(", ")).is_some();
        if !self.entries.iter().any(is_misspelt) {
            let one_of = if names.contains(',') { "one of " } else { "" };
            compiler.fault(self.origin.fault(format!(
                "`{}` needs {one_of}`{}`",
                self.name,
                names.replace(", ", "`, `")
            )));
        }
        None
    }

    /// Takes the text of the key `name`, with its placeholders filled in.
    pub(crate) fn setting(&mut self, name: &'static str, compiler: &mut Compiler) -> Option<Setting> {
        compiler.setting(self.take(name)?)
    }

    pub(crate) fn required_setting(
        &mut self,
        name: &'static str,
        compiler: &mut Compiler,
    ) -> Option<Setting> {
        let entry = self.require(name, compiler)?;
        compiler.setting(entry)
    }

    /// Takes the items of the key `name`. One item needs no list around it.
    pub(crate) fn list(&mut self, name: &'static str) -> Vec<Entry> {
        self.take(name).map(items).unwrap_or_default()
    }

    /// Everything that is left, as options. Take the lists and maps first.
    pub(crate) fn options(&mut self, compiler: &mut Compiler) -> &mut Options {
        for entry in self.entries.drain(..) {
            let is_nested = entry.node.text().is_none();
            let nested = is_nested.then(|| Setting {
                key: entry.key.clone(),
                value: entry.node.to_value().to_string(),
                origin: entry.origin.clone(),
            });
            nested
                .or_else(|| compiler.setting(entry))
                .into_iter()
                .for_each(|setting| self.options.set(setting));
        }
        &mut self.options
    }

    pub(crate) fn close(mut self, compiler: &mut Compiler) {
        self.options(compiler).take("id");
        compiler.faults.keep(self.options.finish(&format!("`{}` key", self.name)));
    }
}

/// The items of a list, each under the list's key.
pub(crate) fn items(entry: Entry) -> Vec<Entry> {
    let item = |node: Node| Entry { key: entry.key.clone(), origin: node.origin.clone(), node };
    match entry.node.kind {
        Kind::Empty => Vec::new(),
        Kind::List(nodes) => nodes.into_iter().map(item).collect(),
        _ => vec![entry],
    }
}

/// The one key of a list's item, such as the `to` of `- to: log:x`. A lone word is a key without a value.
pub(crate) fn only_key(item: Entry, compiler: &mut Compiler) -> Option<Entry> {
    match item.node.kind {
        Kind::Map(mut entries) if !entries.is_empty() => {
            let first = entries.remove(0);
            for extra in entries {
                let fault = extra.origin.fault(format!("`{}` stands beside `{}`", extra.key, first.key));
                compiler.fault(
                    fault.hint(format!("indent it under `{}`, or start a new item with `-`", first.key)),
                );
            }
            Some(first)
        }
        Kind::Text(key, _) => Some(Entry {
            key,
            origin: item.origin.clone(),
            node: Node { origin: item.origin, kind: Kind::Empty },
        }),
        _ => {
            compiler
                .fault(item.origin.fault(format!("an item of `{}` must be a map with one key", item.key)));
            None
        }
    }
}
