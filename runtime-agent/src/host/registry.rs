//! The registry: the published tools, and the one door that calls go through.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use cameleer_control_proto::audit::{Decision, Entry, Head, Record};
use cameleer_control_proto::{Error, ErrorCode};
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use super::config::Config;
use crate::audit::Mirror;
use crate::call::{ToolCall, ToolResult};
use crate::catalog::{CallContext, Imports, Index, Pins, Tool, ToolError};
use crate::envelope::{Cache, InFlight, Seats, Stats};
use crate::fault::Faults;
use crate::policy::{Selector, Subject, Switch, Switchboard, switch};
use crate::seams::{Delivery, Endpoints, ToolAuthorizationPolicy};
use crate::store::{Rate, Store, StoreError};
use crate::{envelope, lock};

/// The tools of one integration. Clones share it.
#[derive(Clone)]
pub struct AiRegistry(pub(crate) Arc<Inner>);

/// A handle that does not keep the registry alive, for tools that call back into it.
#[derive(Clone)]
pub struct WeakRegistry(Weak<Inner>);

pub(crate) struct Inner {
    pub(crate) config: Config,
    pub(crate) store: Store,
    pub(crate) switchboard: Arc<Switchboard>,
    pub(crate) cache: Cache,
    pub(crate) in_flight: InFlight,
    pub(crate) stats: Stats,
    /// The address of the page, once it is served.
    pub(crate) console_url: OnceLock<String>,
    pub(crate) seats: Seats,
    /// Everything that a stop waits for. It is closed once the stop has begun.
    pub(crate) tasks: TaskTracker,
    pub(crate) notice_due: Notify,
    pub(crate) mirror: tokio::sync::Mutex<Mirror>,
    /// Never changed, only replaced: a call keeps the tool that it started with.
    catalog: ArcSwap<BTreeMap<String, Arc<Tool>>>,
    pub(crate) index: ArcSwap<Index>,
    host: Mutex<Host>,
    pub(crate) imports: tokio::sync::Mutex<Imports>,
}

/// What the host has handed over.
struct Host {
    /// Which source publishes each tool.
    sources: HashMap<String, String>,
    /// The sources that have yet to publish, each with the start of its tools' names.
    awaited: HashMap<String, String>,
    pins: Pins,
    policies: HashMap<String, Arc<dyn ToolAuthorizationPolicy>>,
    endpoints: Option<Arc<dyn Endpoints>>,
}

impl AiRegistry {
    pub(crate) async fn open(config: Config, is_guest: bool) -> Result<Self, StoreError> {
        let configured =
            config.disabled_tools.iter().flat_map(|setting| setting.items()).map(|tool| Switch {
                tools: Selector { tool, tag: None, writes: false },
                cancels: false,
                principal: None,
                reason: None,
                operator: "camel.ai.disabled-tools".into(),
                since: config.clock.now(),
                until: None,
            });
        let switchboard = Arc::new(Switchboard::new(configured.collect()));
        let pins = Pins::new(config.manifest.clone());
        Ok(Self(Arc::new(Inner {
            store: Store::open(&config, Arc::clone(&switchboard), is_guest).await?,
            switchboard,
            cache: Cache::new(config.limits.cache_size),
            seats: Seats::new(&config.limits),
            in_flight: InFlight::default(),
            stats: Stats::default(),
            console_url: OnceLock::new(),
            tasks: TaskTracker::new(),
            notice_due: Notify::new(),
            mirror: tokio::sync::Mutex::default(),
            catalog: ArcSwap::default(),
            imports: Default::default(),
            index: ArcSwap::default(),
            host: Mutex::new(Host {
                awaited: HashMap::new(),
                sources: HashMap::new(),
                pins,
                policies: HashMap::new(),
                endpoints: None,
            }),
            config,
        })))
    }

    /// Replaces the tools of `source` with `tools`, all or none. Calls that run keep the tool they have.
    pub fn publish(&self, source: &str, tools: impl IntoIterator<Item = Tool>) -> Result<(), Faults> {
        let tools: Vec<_> = tools.into_iter().collect();
        let mut host = self.host();
        let is_taken = |name: &str| host.sources.get(name).is_some_and(|owner| owner != source);
        check_tools(&tools, is_taken, |name| host.policies.contains_key(name))?;
        if !self.0.config.unpinned {
            host.pins.admit(&tools)?;
        }
        tools.iter().for_each(|tool| self.record_changed_guards(tool));
        self.replace_in(&mut host, source, tools.into_iter().map(Arc::new));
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
        drop(self.0.store.record(entry));
    }

    /// Replaces the tools of `source`, but for those whose names are taken.
    pub(crate) fn replace(&self, source: &str, tools: impl Iterator<Item = Arc<Tool>>) {
        self.replace_in(&mut self.host(), source, tools);
    }

    fn replace_in(&self, host: &mut Host, source: &str, tools: impl Iterator<Item = Arc<Tool>>) {
        let mut catalog = BTreeMap::clone(&self.0.catalog.load());
        host.sources.retain(|name, owner| owner != source || catalog.remove(name).is_none());
        host.awaited.remove(source);
        for tool in tools {
            if catalog.contains_key(tool.name()) {
                tracing::warn!("skipping the tool {} of `{source}`: its name is taken", tool.name());
                continue;
            }
            host.sources.insert(tool.name().to_owned(), source.to_owned());
            catalog.insert(tool.name().to_owned(), tool);
        }
        let index = Index::new(catalog.values());
        self.0.catalog.store(Arc::new(catalog));
        self.0.index.store(Arc::new(index));
        self.0.cache.clear();
        self.0.switchboard.changed.send_replace(());
    }

    /// Says that `source` will publish tools whose names start with `prefix`, so that they can be switched off before.
    pub fn await_source(&self, source: &str, prefix: &str) {
        self.host().awaited.insert(source.to_owned(), prefix.to_owned());
    }

    /// Whether `pattern` may name a tool that is not published now: one that is awaited, or withdrawn.
    pub(crate) async fn may_come(&self, pattern: &str) -> bool {
        let is_awaited = self.host().awaited.values().any(|prefix| switch::may_start_with(pattern, prefix));
        is_awaited
            || self.changes_to_accept().await.iter().any(|change| switch::matches(pattern, &change.name))
    }

    /// Records `call` as one of a tool that does not exist, for a door that hides the tool from this caller.
    pub async fn refuse_unknown(&self, call: ToolCall) -> ToolResult {
        envelope::refuse_unknown(self, &call).await;
        ToolResult::unknown_tool(&call.tool)
    }

    /// A secret for `purpose` that every process of the integration has, and nobody else.
    pub fn secret(&self, purpose: &str) -> String {
        self.0.store.digests().key(&["secret", purpose])
    }

    /// A keyed digest of a call's principal, tool and arguments.
    pub fn fingerprint(&self, call: &ToolCall) -> String {
        let digests = self.0.store.digests();
        digests.key(&["call", &call.caller.principal, &call.tool, &digests.value(&call.arguments)])
    }

    /// Whether this is the first use of `nonce` in any process. It is remembered for `lifetime`.
    pub async fn use_once(&self, nonce: &str, lifetime: Duration) -> Result<bool, Error> {
        match self.0.store.take_rate(self.0.store.digests().key(&["nonce", nonce]), 1, lifetime).await? {
            Rate::Taken => Ok(true),
            Rate::Wait(_) => Ok(false),
            Rate::Full(full) => {
                Err(Error::new(ErrorCode::Busy, format!("the store is at its limit ({})", full.property)))
            }
        }
    }

    /// Registers the policy that `authorizationPolicy=#name` refers to. Do this before publishing its tools.
    pub fn add_policy(&self, name: &str, policy: impl ToolAuthorizationPolicy + 'static) {
        self.host().policies.insert(name.to_owned(), Arc::new(policy));
    }

    /// Says how to send to an `approvalEndpoint` or a `compensation`.
    pub fn set_endpoints(&self, endpoints: Arc<dyn Endpoints>) {
        self.host().endpoints = Some(endpoints);
    }

    /// The integration's name.
    pub fn name(&self) -> &str {
        self.0.config.name()
    }

    /// How the integration is set up.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// The tool called `name`, whether or not it is switched on.
    pub fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.0.catalog.load().get(name).cloned()
    }

    /// Every published tool, in order of name, whether or not it is switched on.
    pub fn tools(&self) -> Vec<Arc<Tool>> {
        self.0.catalog.load().values().cloned().collect()
    }

    /// Whether no switch holds `tool` off for `principal`.
    pub fn is_enabled(&self, tool: &Tool, principal: &str) -> bool {
        self.0.switchboard.holding(&tool.subject, Some(principal), self.0.config.clock.now()).is_none()
    }

    /// Wakes whenever a tool is published, withdrawn or switched, by any process of the integration.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.switchboard.changed.subscribe()
    }

    /// Calls `listener` after each of those [`changes`](Self::changes). Several at once may be told as one.
    pub fn on_change(&self, listener: impl Fn() + Send + 'static) {
        let mut changes = self.changes();
        tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                listener();
            }
        });
    }

    /// The audit chain.
    pub fn audit(&self) -> AuditLog<'_> {
        AuditLog(self)
    }

    /// A handle that does not keep the registry alive.
    pub fn downgrade(&self) -> WeakRegistry {
        WeakRegistry(Arc::downgrade(&self.0))
    }

    pub(crate) fn subjects(&self) -> Vec<Arc<Subject>> {
        self.0.catalog.load().values().map(|tool| Arc::clone(&tool.subject)).collect()
    }

    /// The published tools that `pattern` names, or an error with the nearest name.
    pub(crate) fn matching(&self, pattern: &str) -> Result<Vec<Arc<Tool>>, Error> {
        let tools: Vec<_> = if switch::is_pattern(pattern) {
            self.0
                .catalog
                .load()
                .values()
                .filter(|tool| switch::matches(pattern, tool.name()))
                .cloned()
                .collect()
        } else {
            self.tool(pattern).into_iter().collect()
        };
        if tools.is_empty() { Err(self.no_such_tool(pattern)) } else { Ok(tools) }
    }

    pub(crate) fn no_such_tool(&self, typed: &str) -> Error {
        let verb = if switch::is_pattern(typed) { "matches" } else { "named" };
        let message = format!(
            "no tool {verb} `{}` in `{}`",
            cameleer_control_proto::text::cut(typed, 128),
            self.name()
        );
        let error = Error::new(ErrorCode::UnknownTool, message).hint("`cameleer tool list` names the tools");
        error.suggest(typed, self.0.catalog.load().keys().map(String::as_str))
    }

    pub(crate) fn policy(&self, reference: &str) -> Option<Arc<dyn ToolAuthorizationPolicy>> {
        self.host().policies.get(bean_name(reference)).cloned()
    }

    pub(crate) fn has_endpoints(&self) -> bool {
        self.host().endpoints.is_some()
    }

    pub(crate) async fn send(
        &self,
        uri: Option<&str>,
        delivery: Delivery,
        context: CallContext,
    ) -> Result<(), ToolError> {
        let endpoints = self.host().endpoints.clone();
        match endpoints.zip(uri) {
            Some((endpoints, uri)) => endpoints.send(uri, delivery, context).await,
            None => Err(ToolError::Failed("this process cannot send to endpoints".into())),
        }
    }

    /// Starts work that a stop waits for, unless the stop has begun. It takes no seat: a flood of calls must
    /// not lock operators out.
    pub(crate) fn spawn_for_operator<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<JoinHandle<T>, Error> {
        if self.0.tasks.is_closed() {
            return Err(Error::new(
                ErrorCode::Busy,
                format!("`{}` is stopping, so nothing was run", self.name()),
            ));
        }
        Ok(self.0.tasks.spawn(work))
    }

    fn host(&self) -> MutexGuard<'_, Host> {
        lock(&self.0.host)
    }
}

/// What is wrong with publishing `tools` together, beside tools and policies that exist.
pub fn check_tools(
    tools: &[Tool],
    is_taken: impl Fn(&str) -> bool,
    has_policy: impl Fn(&str) -> bool,
) -> Result<(), Faults> {
    let (mut faults, mut seen) = (Faults::default(), std::collections::HashSet::new());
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

impl WeakRegistry {
    /// The registry, if it still exists.
    pub fn upgrade(&self) -> Option<AiRegistry> {
        self.0.upgrade().map(AiRegistry)
    }
}

/// The audit chain of a registry.
pub struct AuditLog<'a>(&'a AiRegistry);

impl AuditLog<'_> {
    /// Syncs the chain, and names its last record.
    pub async fn head(&self) -> Result<Head, StoreError> {
        self.0.0.store.head().await
    }

    /// The last `camel.ai.audit.max-records` records, oldest first.
    pub async fn records(&self) -> Result<Vec<Record>, StoreError> {
        let (inner, last) = (&self.0.0, self.head().await?.seq);
        let (mut records, mut after) = (Vec::new(), last.saturating_sub(inner.config.audit.max_records));
        loop {
            let page = inner.store.audit_page(after, last).await?;
            if page.lines.is_empty() {
                return Ok(records);
            }
            for line in &page.lines {
                records.push(serde_json::from_str(line)?);
            }
            after = page.next;
        }
    }
}
