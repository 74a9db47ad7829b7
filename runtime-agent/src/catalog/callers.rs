//! The tools that callers declare, and run themselves.
//!
//! The first definition under a name is pinned. A call with another is refused until an operator accepts that, so nobody
//! weakens a tool's guards by what they send. The calls that agree with the pin go on.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_control_proto::hook;
use cameleer_control_proto::reply::Change;
use serde_json::Value;

use super::pins::roster::{self, Declaration, Listed, Unlisted};
use super::tool::{EntryKind, Listing, Provider, Tool};
use super::{CallContext, Catalog, ToolError, ToolHandler, ToolOutput};
use crate::call::{Arguments, Caller};
use crate::fault::{Faults, Origin};
use crate::lifecycle::Elsewhere;
use crate::limits::{JsonSize, LimitMet};
use crate::options::{Options, Setting};
use crate::policy::RuleCompiler;
use crate::store::{StoreError, Tx};
use crate::{digest, lock, pattern};

const SOURCE: &str = "callers";
const TAKEN: &str = "has the name of another tool";
const LARGEST_DEFINITION: usize = 64 << 10;
/// A hook cannot renew its lease, and its client's prompt may stand over night.
const LEASE_OF_A_HOOK: Duration = Duration::from_hours(24);

/// The `camel.ai.calls.*` properties.
#[derive(Clone)]
pub struct CallsConfig {
    /// Whether callers are expected to declare tools, so that a pattern may match none yet.
    pub expects_tools: bool,
    /// The language of `approval` and `authorize`.
    pub rules: Option<Arc<dyn RuleCompiler + Send + Sync>>,
    lease: Duration,
    most_tools: u64,
    /// Envelope options, each for the tools named or for all.
    options: Vec<(Option<String>, Setting)>,
}

/// What this process has read of them.
#[derive(Default)]
pub(super) struct CallersTools {
    revision: u64,
    tools: BTreeMap<String, (Listed, Arc<Tool>)>,
}

/// Why a call does not get as far as its tool.
pub(crate) enum Undeclared {
    Refused(String),
    Full(LimitMet),
    Store(StoreError),
}

/// The envelope never comes to it.
struct NoCode;

#[async_trait]
impl ToolHandler for NoCode {
    async fn call(&self, _: Arguments, _: CallContext) -> Result<ToolOutput, ToolError> {
        Err(ToolError::Refused("Only its caller can run this tool.".into()))
    }
}

impl CallsConfig {
    pub(crate) fn read(all: &mut Options) -> Self {
        let own = all.take_prefixed("camel.ai.calls.");
        let mut options: Options = own.into_iter().map(|(key, setting)| Setting { key, ..setting }).collect();
        let for_some = options.take_for_tools();
        let config = Self {
            expects_tools: false,
            rules: None,
            lease: options.period("lease").unwrap_or(Duration::from_secs(30)),
            most_tools: options.number("maxTools").unwrap_or(2000),
            options: options.take_rest().into_iter().map(|setting| (None, setting)).chain(for_some).collect(),
        };
        all.faults().keep(std::mem::take(options.faults()).or(()));
        config
    }

    /// Checks the envelope options now, since their tools may come much later.
    pub fn check(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        for name in self.options.iter().map(|(name, _)| name.as_deref().unwrap_or("tool")) {
            faults.keep(Tool::check_options("tool", &Origin::Code, self.options_for(name), self.compiler()));
        }
        faults.or(())
    }

    /// Whether `name` may mean a tool that has yet to be declared. Any other name that is missing is more likely a slip.
    pub fn may_come(&self, name: &str) -> bool {
        hook::is_tool(name) || (self.expects_tools && pattern::is_pattern(name))
    }

    fn options_for(&self, tool: &str) -> Options {
        let is_for_it =
            |(name, _): &&(Option<String>, Setting)| name.iter().all(|it| pattern::matches(it, tool));
        self.options.iter().filter(is_for_it).map(|(_, setting)| setting.clone()).collect()
    }

    fn compiler(&self) -> Option<&dyn RuleCompiler> {
        self.rules.as_deref().map(|rules| rules as &dyn RuleCompiler)
    }

    fn build(&self, name: &str, definition: &Value) -> Result<Tool, Faults> {
        let is_of_hook = hook::is_tool(name);
        let mut options = self.options_for(name);
        options.set(Setting::new("searchable", "false"));
        if is_of_hook {
            // Running `make` twice is no duplicate.
            options.set(Setting::new("idempotency", "false"));
            let mut tags = options.list("tags");
            tags.extend(definition["_meta"][hook::TAGS].as_str().map(String::from));
            options.set(Setting::new("tags", tags.join(",")));
        }
        let provider = Provider { server: SOURCE.into(), name: name.into(), place: None };
        let listing = Listing { kind: EntryKind::Tool, entry: definition.clone(), provider: Some(provider) };
        let mut tool =
            Tool::from_listing(name, &Origin::Code, options, listing, self.compiler(), Arc::new(NoCode))?;
        let lease = if is_of_hook { LEASE_OF_A_HOOK } else { self.lease };
        tool.elsewhere = Some(Elsewhere { lease, may_go_unreported: is_of_hook });
        Ok(tool)
    }
}

impl fmt::Debug for CallsConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallsConfig").field("lease", &self.lease).finish_non_exhaustive()
    }
}

impl From<StoreError> for Undeclared {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Catalog {
    /// Publishes the tool `name` if it is new, and refuses a `definition` that is not the pinned one.
    pub(crate) async fn declare(
        &self,
        name: &str,
        definition: Option<Value>,
        caller: &Caller,
    ) -> Result<(), Undeclared> {
        let is_published = self.tool(name).is_some();
        let Some(definition) = definition else {
            return if is_published { Ok(()) } else { Ok(self.follow_callers_tools().await?) };
        };
        let is_as_pinned =
            self.callers_tools.lock().await.tools.get(name).map(|(it, _)| it.pinned == definition);
        if is_as_pinned == Some(true) {
            return Ok(());
        }

        let refuse = |problem: &str| {
            Err(Undeclared::Refused(format!("The definition of this tool {problem}. Nothing ran.")))
        };
        let is_ours = caller.workplace.is_some();
        let is_awaited =
            lock(&self.sources).awaited.values().any(|it| !it.is_empty() && name.starts_with(it));
        if is_as_pinned.is_none() && (is_published || is_awaited) {
            return refuse(TAKEN);
        }
        if hook::is_tool(name) != is_ours {
            return refuse("has the name of another tool: those that start like this are a coding agent's");
        }
        if let Err(problem) = check_shape(name, &definition) {
            return refuse(&problem);
        }
        if let Err(faults) = self.calls.build(name, &definition) {
            return refuse(&format!("cannot be used: {faults}"));
        }
        let most_tools = self.calls.most_tools;
        let declaration = Declaration {
            name: name.into(),
            definition,
            principal: caller.principal.clone(),
            is_ours,
            most_tools,
        };
        let unlisted = self.store.sync(move |tx| roster::declare(tx, &declaration)).await?;
        self.follow_callers_tools().await?;
        match unlisted {
            None => Ok(()),
            Some(Unlisted::Taken) => refuse(TAKEN),
            Some(Unlisted::Changed) => {
                tracing::warn!("{name} was called with another definition: see `cameleer tool show {name}`");
                refuse("has changed, and an operator must first accept that")
            }
            Some(Unlisted::Full(why)) => Err(Undeclared::Full(LimitMet {
                limit: most_tools,
                of: "tools that callers declare",
                property: "camel.ai.calls.max-tools",
                why,
            })),
        }
    }

    /// Publishes what has been declared or accepted through any process.
    pub(crate) async fn follow_callers_tools(&self) -> Result<(), StoreError> {
        let known = self.callers_tools.lock().await.revision;
        let read = move |tx: &mut Tx<'_>| {
            let revision = roster::revision(tx)?;
            Ok((revision, if revision > known { roster::all(tx)? } else { Vec::new() }))
        };
        let (revision, all) = self.store.read(read).await?;
        let mut own = self.callers_tools.lock().await;
        if revision <= own.revision {
            return Ok(());
        }
        let mut tools = BTreeMap::new();
        for listed in all {
            let unchanged =
                own.tools.remove(&listed.name).filter(|(before, _)| before.pinned == listed.pinned);
            let build = || self.calls.build(&listed.name, &listed.pinned).map(Arc::new);
            match unchanged.map_or_else(build, |(_, tool)| Ok(tool)) {
                Ok(tool) => drop(tools.insert(listed.name.clone(), (listed, tool))),
                Err(faults) => tracing::warn!("the calls of {} are refused: {faults}", listed.name),
            }
        }
        self.replace(&mut lock(&self.sources), SOURCE, tools.values().map(|(_, tool)| Arc::clone(tool)));
        *own = CallersTools { revision, tools };
        Ok(())
    }

    pub(super) async fn changes_by_callers(&self) -> Vec<Change> {
        let change = |(Listed { name, pinned, offered }, _): &(Listed, Arc<Tool>)| {
            let offered = offered.clone()?;
            let integration = self.name.clone();
            Some(Change {
                integration,
                name: name.clone(),
                pinned: pinned.clone(),
                hash: digest::hash(&offered),
                offered,
            })
        };
        self.callers_tools.lock().await.tools.values().filter_map(change).collect()
    }
}

fn check_shape(name: &str, definition: &Value) -> Result<(), String> {
    let is_object = |field: &str| definition.get(field).is_none_or(Value::is_object);
    if !definition.is_object() || !["inputSchema", "annotations"].into_iter().all(is_object) {
        return Err("must be an object, and so must its `inputSchema` and `annotations`".into());
    }
    if definition.get("name").is_some_and(|own| own != name) {
        return Err("has another `name` than the call's `tool`".into());
    }
    if JsonSize::of_value(definition).bytes > LARGEST_DEFINITION {
        return Err(format!("is larger than {LARGEST_DEFINITION} bytes"));
    }
    Ok(())
}
