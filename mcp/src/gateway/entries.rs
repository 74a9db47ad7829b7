//! A server's entries as ours: under our names, with our options, and only those that the configuration chooses.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cameleer_control_proto::reply::LeftOut;
use cameleer_runtime_agent::{
    AiRegistry, EntryKind, Fault, Faults, Imported, Listing, Options, Origin, Provider, Setting, StoreError,
    Tool, is_pattern, squash,
};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::config::{Rules, Server};
use super::forward::Forward;
use super::names;
use super::offer::{Entry, Key, is_same};
use super::upstream::Upstream;

#[derive(Default)]
pub(super) struct Built {
    pub(super) imported: Vec<Imported>,
    pub(super) left_out: Vec<LeftOut>,
    pub(super) warnings: Vec<String>,
}

impl Built {
    pub(super) const NOT_CHOSEN: &str = "the configuration leaves it out";
}

/// An entry with its names.
struct Named<'a> {
    entry: &'a Arc<Entry>,
    /// The one that clients see.
    published: String,
    /// The one that operators see.
    in_catalog: String,
}

impl Named<'_> {
    /// A tool goes by its published name, or by the server's own. Anything else is meant only if its kind is named.
    fn is_meant_by(&self, pattern: &str) -> bool {
        let (kind, own) = &self.entry.key;
        let matches = |name: &str| WildMatch::new(pattern).matches(name);
        match kind {
            EntryKind::Tool => matches(&self.published) || matches(own),
            _ => {
                pattern.contains(':')
                    && (matches(&self.in_catalog) || matches(&names::in_catalog(*kind, own)))
            }
        }
    }
}

impl Upstream {
    pub(super) async fn build(
        self: &Arc<Self>,
        entries: &BTreeMap<Key, Arc<Entry>>,
        registry: Option<&AiRegistry>,
    ) -> Result<Built, StoreError> {
        let named = self.server.name_all(entries);
        let pins = match registry {
            Some(registry) => registry.pinned(named.iter().map(|it| it.in_catalog.clone()).collect()).await?,
            None => HashMap::new(),
        };
        let mut built = Built { warnings: self.server.idle_guards(&named), ..Built::default() };
        for it in &named {
            let name = names::in_catalog(it.entry.key.0, &it.entry.key.1);
            match self.server.chooses(it).then(|| self.import_one(it, pins.get(&it.in_catalog))) {
                Some(Ok(imported)) => {
                    built.warnings.extend(trouble_with_models(it));
                    built.imported.push(imported);
                }
                Some(Err(faults)) => {
                    let problems: Vec<_> = faults
                        .iter()
                        .map(|fault| Fault { origin: Origin::Code, ..fault.clone() }.to_string())
                        .collect();
                    built.left_out.push(LeftOut { name, reason: problems.join("; ") });
                }
                None => built.left_out.push(LeftOut { name, reason: Built::NOT_CHOSEN.into() }),
            }
        }
        Ok(built)
    }

    fn import_one(self: &Arc<Self>, named: &Named<'_>, pin: Option<&Value>) -> Result<Imported, Faults> {
        let server = &self.server;
        let entry = named.entry;
        let (kind, own_name) = entry.key.clone();
        // In the order that was pinned, so that neither the pin nor a call that waits meets another definition.
        let given = pin.filter(|pin| is_same(pin, &entry.pinned)).unwrap_or(&entry.pinned).clone();
        let mut listed = entry.listed.clone();
        listed["name"] = named.published.as_str().into();
        for schema in ["inputSchema", "outputSchema"]
            .into_iter()
            .filter(|schema| kind == EntryKind::Tool && given.get(schema).is_some())
        {
            listed[schema] = given[schema].clone();
        }

        let ours = server.options_for(|pattern| named.is_meant_by(pattern));
        let is_read_only = match ours.iter().rfind(|setting| squash(&setting.key) == "readonlyhint") {
            _ if kind != EntryKind::Tool => true,
            Some(setting) => setting.flag() == Ok(true),
            None => listed["annotations"]["readOnlyHint"] == true,
        };
        let options = known_options(options_of_kind(entry).into_iter().chain(ours));
        let provider = Provider { server: server.name.clone(), name: own_name, place: server.place.clone() };
        let listing = Listing { kind, entry: listed, provider: Some(provider) };
        let handler =
            Arc::new(Forward { upstream: Arc::clone(self), entry: Arc::clone(entry), is_read_only });
        let tool = Tool::from_listing(
            &named.in_catalog,
            &server.origin,
            options,
            listing,
            Some(&*self.rules),
            handler,
        )?;
        Ok(Imported { tool, given })
    }
}

impl Server {
    fn name_all<'a>(&self, entries: &'a BTreeMap<Key, Arc<Entry>>) -> Vec<Named<'a>> {
        let name = |(key, published): (&Key, String)| Named {
            entry: &entries[key],
            in_catalog: names::in_catalog(key.0, &published),
            published,
        };
        names::published(&self.prefix, entries.keys()).into_iter().map(name).collect()
    }

    /// `include` chooses among the tools, as it does in clients' files.
    fn chooses(&self, named: &Named<'_>) -> bool {
        let is_in = |list: &Setting| list.items().iter().any(|pattern| named.is_meant_by(pattern));
        let is_included = named.entry.key.0 != EntryKind::Tool || self.include.as_ref().is_none_or(is_in);
        is_included && !self.exclude.as_ref().is_some_and(is_in)
    }

    /// The options for all, and those under a pattern that `is_meant`.
    fn options_for(&self, is_meant: impl Fn(&str) -> bool) -> Vec<Setting> {
        let chosen = self.options.iter().filter(|(pattern, _)| pattern.as_deref().is_none_or(&is_meant));
        let (tags, mut others): (Vec<_>, Vec<_>) =
            chosen.map(|(_, setting)| setting.clone()).partition(|it| it.key == "tags");
        let tags: Vec<_> = self.tags.iter().cloned().chain(tags.into_iter().map(|it| it.value)).collect();
        others.push(Setting::new("tags", tags.join(",")));
        others
    }

    /// Checks the envelope options now, since the tools that they are for may come much later.
    pub(super) fn check_options(&self, rules: &Rules) -> Result<(), Faults> {
        let mut faults = Faults::default();
        for name in self.options.iter().map(|(name, _)| name.as_deref().unwrap_or("tool")) {
            let options = known_options(self.options_for(|pattern| WildMatch::new(pattern).matches(name)));
            faults.keep(Tool::check_options("tool", &self.origin, options, Some(&**rules)));
        }
        faults.or(())
    }

    /// Names the options for a tool or a pattern that the server lacks, as after it has renamed a tool.
    fn idle_guards(&self, named: &[Named<'_>]) -> Vec<String> {
        let for_some =
            self.options.iter().filter_map(|(pattern, setting)| Some((pattern.as_ref()?, &setting.key)));
        let idle = for_some.filter(|(pattern, _)| !named.iter().any(|it| it.is_meant_by(pattern)));
        idle.map(|(pattern, option)| {
            format!("`tools.{pattern}.{option}` guards nothing: it has no such tool")
        })
        .collect()
    }

    /// Checks that each tool that the configuration names exists.
    pub(super) fn check_names(&self, entries: &BTreeMap<Key, Arc<Entry>>) -> Result<(), Faults> {
        // A client's file keeps the names of tools that are long gone.
        let is_ours = |list: &&Setting| !matches!(&list.origin, Origin::File(file, _) if file.extension().is_none_or(|it| it != "properties"));
        let lists = self.include.iter().chain(&self.exclude).filter(is_ours);
        let listed = lists.flat_map(|list| list.items().into_iter().map(move |name| (name, list)));
        let guarded = self.options.iter().filter_map(|(name, setting)| Some((name.clone()?, setting)));

        let named = self.name_all(entries);
        let mut faults = Faults::default();
        for (name, setting) in listed.chain(guarded) {
            if !is_pattern(&name) && !named.iter().any(|it| it.is_meant_by(&name)) {
                let fault =
                    setting.origin.fault(format!("the MCP server `{}` has no tool `{name}`", self.name));
                faults.push(
                    fault.suggest(&name, named.iter().flat_map(|it| [&*it.in_catalog, &*it.entry.key.1])),
                );
            }
        }
        faults.or(())
    }
}

/// So that a misspelt option of the server is suggested too.
fn known_options(settings: impl IntoIterator<Item = Setting>) -> Options {
    let mut options: Options = settings.into_iter().collect();
    Server::OPTIONS.into_iter().for_each(|name| options.know(name));
    options
}

/// The arguments of what is no tool, so that rules can name them. The server checks them.
fn options_of_kind(entry: &Entry) -> Vec<Setting> {
    let schema = |properties: Value| {
        Setting::new("argSchema", json!({"type": "object", "properties": properties}).to_string())
    };
    match entry.key.0 {
        EntryKind::Tool | EntryKind::Instructions => Vec::new(),
        EntryKind::Prompt => {
            let arguments = entry.listed["arguments"].as_array().into_iter().flatten();
            vec![schema(
                arguments.filter_map(|argument| Some((argument["name"].as_str()?, json!({})))).collect(),
            )]
        }
        EntryKind::Resource => vec![schema(json!({"uri": {"type": "string"}})), Setting::new("pin", "false")],
    }
}

/// The tool works, but a client that offers it to such an API gets no answer at all.
fn trouble_with_models(named: &Named<'_>) -> Option<String> {
    let schema = &named.entry.listed["inputSchema"];
    let keyword = ["oneOf", "anyOf", "allOf"].into_iter().find(|keyword| schema.get(keyword).is_some())?;
    Some(format!(
        "`{}` has `{keyword}` at the top of its schema, for which some model APIs refuse the whole request; `exclude` leaves it out",
        named.published
    ))
}
