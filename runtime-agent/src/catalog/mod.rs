//! The tools: their definitions, their handlers, what pins them, and search.

mod callers;
mod context;
mod handler;
mod imports;
mod pins;
mod search;
mod tool;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use cameleer_control_proto::audit::{Decision, Entry};
use cameleer_control_proto::{Error, ErrorCode, text};

use self::callers::CallersTools;
pub use self::callers::CallsConfig;
pub(crate) use self::callers::Undeclared;
pub use self::context::CallContext;
pub(crate) use self::context::{Cut, EnvelopeAccess, Run};
pub use self::handler::{ToolError, ToolHandler, ToolOutput};
pub use self::imports::Imported;
use self::imports::Imports;
pub(crate) use self::pins::{ManifestPins, check_manifest};
pub use self::search::{Embedder, discovery};
use self::search::{Index, Meanings};
pub(crate) use self::tool::{ApprovalRule, Idempotency, NamedRule, Prepared};
pub use self::tool::{
    Definition, EntryKind, Hints, Listing, Provider, TaskUse, Tool, ToolBuilder, is_reserved_name,
};
use crate::fault::Faults;
use crate::lock;
use crate::pattern;
use crate::policy::{Subject, ToolAuthorizationPolicy};
use crate::store::{Store, StoreError};

/// The tools that are published.
pub struct Catalog {
    /// The integration's.
    name: String,
    store: Arc<Store>,
    /// Never changed, only replaced: a call keeps the tool that it started with.
    tools: ArcSwap<BTreeMap<String, Arc<Tool>>>,
    index: ArcSwap<Index>,
    meanings: std::sync::OnceLock<Meanings>,
    sources: Mutex<Sources>,
    imports: tokio::sync::Mutex<Imports>,
    calls: CallsConfig,
    callers_tools: tokio::sync::Mutex<CallersTools>,
}

/// What the host has handed over.
struct Sources {
    /// Which source publishes each tool.
    by_tool: HashMap<String, String>,
    /// The sources that have yet to publish, each with the start of its tools' names.
    awaited: HashMap<String, String>,
    /// Nothing, if a definition may change under its version.
    pins: Option<ManifestPins>,
    policies: HashMap<String, Arc<dyn ToolAuthorizationPolicy>>,
}

impl Catalog {
    pub(crate) fn new(name: &str, store: Arc<Store>, pins: Option<ManifestPins>, calls: CallsConfig) -> Self {
        let sources =
            Sources { by_tool: HashMap::new(), awaited: HashMap::new(), pins, policies: HashMap::new() };
        Self {
            name: name.to_owned(),
            store,
            tools: ArcSwap::default(),
            index: ArcSwap::default(),
            meanings: Default::default(),
            sources: sources.into(),
            imports: Default::default(),
            calls,
            callers_tools: Default::default(),
        }
    }

    /// Replaces the tools of `source` with `tools`, all or none.
    pub(crate) fn publish(&self, source: &str, tools: Vec<Tool>) -> Result<(), Faults> {
        let mut sources = lock(&self.sources);
        let is_taken = |name: &str| sources.by_tool.get(name).is_some_and(|owner| owner != source);
        check_tools(&tools, is_taken, |name| sources.policies.contains_key(name))?;
        if let Some(pins) = &mut sources.pins {
            pins.admit(&tools)?;
        }
        tools.iter().for_each(|tool| self.record_changed_guards(tool));
        self.replace(&mut sources, source, tools.into_iter().map(Arc::new));
        Ok(())
    }

    /// Records how `tool` is guarded otherwise than the tool that it replaces.
    fn record_changed_guards(&self, tool: &Tool) {
        let Some(changes) = self.tool(tool.name()).and_then(|before| tool.guard_changes(&before)) else {
            return;
        };
        let entry = Entry {
            tool: Some(tool.name().into()),
            decision: Decision::GuardsChanged,
            note: Some(changes),
            ..Entry::default()
        };
        // It is queued before any call under the new guards. If it fails, so do those.
        drop(self.store.sync_record(entry));
    }

    /// Replaces the tools of `source`, but for those whose names are taken.
    fn replace(&self, sources: &mut Sources, source: &str, tools: impl Iterator<Item = Arc<Tool>>) {
        let mut all = BTreeMap::clone(&self.tools.load());
        sources.by_tool.retain(|name, owner| owner != source || all.remove(name).is_none());
        sources.awaited.remove(source);
        for tool in tools {
            if all.contains_key(tool.name()) {
                tracing::warn!("skipping the tool {} of `{source}`: its name is taken", tool.name());
                continue;
            }
            sources.by_tool.insert(tool.name().to_owned(), source.to_owned());
            all.insert(tool.name().to_owned(), tool);
        }
        let index = Index::new(all.values());
        self.tools.store(Arc::new(all));
        self.index.store(Arc::new(index));
        // To whoever watches, a tool that comes or goes is like one that is switched.
        self.store.switches().changed.send_replace(());
    }

    pub(crate) fn await_source(&self, source: &str, prefix: &str) {
        lock(&self.sources).awaited.insert(source.to_owned(), prefix.to_owned());
    }

    /// Tells whether a pattern may name a tool that is not published now: one that is awaited, or withdrawn.
    pub(crate) async fn expected(&self) -> impl Fn(&str) -> bool + use<> {
        let prefixes: Vec<_> = lock(&self.sources).awaited.values().cloned().collect();
        let mut withdrawn = self.changes_to_accept().await;
        withdrawn.retain(|change| self.tool(&change.name).is_none());
        let calls = self.calls.clone();
        move |pattern| {
            calls.may_come(pattern)
                || prefixes.iter().any(|prefix| pattern::may_start_with(pattern, prefix))
                || withdrawn.iter().any(|change| pattern::matches(pattern, &change.name))
        }
    }

    pub(crate) fn add_policy(&self, name: &str, policy: Arc<dyn ToolAuthorizationPolicy>) {
        lock(&self.sources).policies.insert(name.to_owned(), policy);
    }

    pub(crate) fn policy(&self, reference: &str) -> Option<Arc<dyn ToolAuthorizationPolicy>> {
        lock(&self.sources).policies.get(bean_name(reference)).cloned()
    }

    pub(crate) fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.tools.load().get(name).cloned()
    }

    /// In order of name, with the entries of other kinds.
    pub(crate) fn tools(&self) -> Vec<Arc<Tool>> {
        self.tools.load().values().cloned().collect()
    }

    pub(crate) fn search(
        &self,
        query: &str,
        limit: usize,
        visible: impl Fn(&Tool) -> bool,
    ) -> Vec<Arc<Tool>> {
        self.index.load().search(query, None, limit, visible)
    }

    pub(crate) fn subjects(&self) -> Vec<Arc<Subject>> {
        self.tools.load().values().map(|tool| Arc::clone(&tool.subject)).collect()
    }

    /// Keeps what switches need to know of the tools, for an operator who asks while no process publishes them.
    pub(crate) async fn remember(&self, tools: Vec<Arc<Subject>>) -> Result<(), StoreError> {
        self.store.commit(move |tx| tx.set_meta("tools", &tools)).await
    }

    pub(crate) async fn remembered(&self) -> Result<Vec<Arc<Subject>>, StoreError> {
        self.store.read_aside(|tx| Ok(tx.meta("tools")?.unwrap_or_default())).await
    }

    /// Checks that `pattern` names a published tool, or else suggests the nearest name.
    pub(crate) fn check_pattern(&self, pattern: &str) -> Result<(), Error> {
        let is_known = self.tools.load().keys().any(|name| pattern::matches(pattern, name));
        if is_known { Ok(()) } else { Err(self.no_such_tool(pattern)) }
    }

    pub(crate) fn no_such_tool(&self, typed: &str) -> Error {
        let verb = if pattern::is_pattern(typed) { "matches" } else { "named" };
        let message = format!("no tool {verb} `{}` in `{}`", text::cut(typed, 128), self.name);
        let error = Error::new(ErrorCode::UnknownTool, message).hint("`cameleer tool list` names the tools");
        error.suggest(typed, self.tools.load().keys().map(String::as_str))
    }
}

/// What is wrong with publishing `tools` together, beside tools and policies that exist.
pub fn check_tools(
    tools: &[Tool],
    is_taken: impl Fn(&str) -> bool,
    has_policy: impl Fn(&str) -> bool,
) -> Result<(), Faults> {
    let mut faults = Faults::default();
    let mut seen = std::collections::HashSet::new();
    for tool in tools {
        if is_taken(tool.name()) || !seen.insert(tool.name()) {
            faults.push(tool.origin.fault(format!("the tool `{}` is published twice", tool.name())));
        }
        if let Some(policy) =
            tool.guards.policy.as_ref().filter(|policy| !has_policy(bean_name(&policy.value)))
        {
            let fault = policy.expected("the name of a registered policy");
            faults.push(
                fault.hint(
                    "a Rust host registers one with `AiRegistry::add_policy`; `authorize` takes a rule",
                ),
            );
        }
    }
    faults.or(())
}

fn bean_name(reference: &str) -> &str {
    let reference = reference.trim();
    reference.strip_prefix("#bean:").or(reference.strip_prefix('#')).unwrap_or(reference)
}
