//! What a host holds. It only passes each request to the part that it is for, and no part knows it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cameleer_control_proto::audit::{Head, Record};
use cameleer_control_proto::command::Decide;
use cameleer_control_proto::reply::{ApprovalRow, AuditRow, SwitchResults, UndoRow};
use cameleer_control_proto::{Error, ErrorCode, command};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;

use super::assembly;
use super::config::Config;
use crate::call::{Begin, Caller, ToolCall, ToolResult};
use crate::catalog::{Catalog, EntryKind, Imported, Tool};
use crate::client::Client;
use crate::control::{ImportedServers, Integration, coding_agents};
use crate::envelope::{
    CallOutcome, Conversation, Endpoints, Envelope, Hold, Lapse, PausedTask, Recalled, Report, Task,
};
use crate::fault::Faults;
use crate::operator::Operator;
use crate::policy::{Policy, Rate, ToolAuthorizationPolicy, rate_limit};
use crate::store::{Role, Store, StoreError};
use crate::trace::{Span, Tracer};

/// The tools of one integration. Clones share it.
#[derive(Clone)]
pub struct AiRegistry(Arc<Inner>);

/// A handle that does not keep the registry alive, for tools that call back into it.
#[derive(Clone)]
pub struct WeakRegistry(Weak<Inner>);

struct Inner {
    config: Config,
    parts: Arc<Integration>,
}

/// The audit chain of a registry.
pub struct AuditLog<'a>(&'a AiRegistry);

impl AiRegistry {
    pub(super) async fn open(config: Config, role: Role) -> Result<Self, StoreError> {
        let parts = assembly::integration(&config, role).await?.into();
        Ok(Self(Arc::new(Inner { config, parts })))
    }

    pub(super) fn parts(&self) -> &Arc<Integration> {
        &self.0.parts
    }

    fn catalog(&self) -> &Catalog {
        &self.0.parts.catalog
    }

    fn envelope(&self) -> &Arc<Envelope> {
        &self.0.parts.envelope
    }

    fn store(&self) -> &Store {
        &self.0.parts.store
    }

    /// The integration's name.
    pub fn name(&self) -> &str {
        self.0.config.name()
    }

    /// How the integration is set up.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// A handle that does not keep the registry alive.
    pub fn downgrade(&self) -> WeakRegistry {
        WeakRegistry(Arc::downgrade(&self.0))
    }

    // Tools.

    /// Replaces the tools of `source` with `tools`, all or none. Calls that run keep the tool they have.
    pub fn publish(&self, source: &str, tools: impl IntoIterator<Item = Tool>) -> Result<(), Faults> {
        self.catalog().publish(source, tools.into_iter().collect())
    }

    /// Replaces the tools of `source`. Those that have changed since they were pinned are held back.
    pub async fn import(&self, source: &str, tools: Vec<Imported>) -> Result<(), StoreError> {
        self.catalog().import(source, tools).await
    }

    /// Says that `source` will publish tools whose names start with `prefix`, so that they can be switched off before.
    pub fn await_source(&self, source: &str, prefix: &str) {
        self.catalog().await_source(source, prefix);
    }

    /// Registers the policy that `authorizationPolicy=#name` refers to. Do this before publishing its tools.
    pub fn add_policy(&self, name: &str, policy: impl ToolAuthorizationPolicy + 'static) {
        self.catalog().add_policy(name, Arc::new(policy));
    }

    /// Says how to send to an `approvalEndpoint` or a `compensation`.
    pub fn set_endpoints(&self, endpoints: Arc<dyn Endpoints>) {
        self.envelope().endpoints.set(endpoints);
    }

    /// Says who answers for the imported servers, when an operator asks about them or logs in to one.
    pub fn set_servers(&self, servers: Arc<dyn ImportedServers>) {
        self.parts().servers.store(Some(servers.into()));
    }

    /// What [`set_servers`](Self::set_servers) was given, if that is a `T`.
    pub fn servers<T: ImportedServers>(&self) -> Option<Arc<T>> {
        (self.parts().servers()? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// The definitions of imported entries that are pinned under these names.
    pub async fn pinned(&self, names: Vec<String>) -> Result<HashMap<String, Value>, StoreError> {
        self.catalog().pinned(names).await
    }

    /// The tool called `name`, whether or not it is switched on.
    pub fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.entry(EntryKind::Tool, name)
    }

    /// Every published tool, in order of name, whether or not it is switched on.
    pub fn tools(&self) -> Vec<Arc<Tool>> {
        self.entries(EntryKind::Tool)
    }

    /// Like [`tool`](Self::tool), for any kind.
    pub fn entry(&self, kind: EntryKind, name: &str) -> Option<Arc<Tool>> {
        self.catalog().tool(name).filter(|entry| entry.is_served_as(kind))
    }

    /// Like [`tools`](Self::tools), for any kind.
    pub fn entries(&self, kind: EntryKind) -> Vec<Arc<Tool>> {
        let mut entries = self.catalog().tools();
        entries.retain(|entry| entry.is_served_as(kind));
        entries
    }

    /// The searchable tools that fit the words of `query`, best first, among those that are `visible`. An exact name ranks first.
    pub fn search(&self, query: &str, limit: usize, visible: impl Fn(&Tool) -> bool) -> Vec<Arc<Tool>> {
        self.catalog().search(query, limit, visible)
    }

    /// Wakes whenever a tool is published, withdrawn or switched, by any process of the integration.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.store().switches().changed.subscribe()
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

    // Calls.

    /// Takes a call through the envelope. Once it has been polled, dropping the future does not stop the call, or its
    /// record.
    pub fn call(&self, call: impl Into<Box<ToolCall>>) -> impl Future<Output = ToolResult> + Send {
        self.envelope().call(call.into())
    }

    /// Looks for the call that `call` would repeat, and waits while that runs. A switch does not hide what has happened.
    pub async fn recall(&self, call: ToolCall) -> Recalled {
        self.envelope().recall(call).await
    }

    /// Records `call` as one of a tool that does not exist, for a door that hides the tool from this caller.
    pub async fn refuse_unknown(&self, call: ToolCall) -> ToolResult {
        self.envelope().refuse_unknown(&call).await;
        ToolResult::unknown_tool(&call.tool)
    }

    /// Waits for the turn at the conversation that `key` names, and returns what was saved in it.
    pub async fn take_conversation<T: DeserializeOwned + Default>(
        &self,
        key: &[&str],
        patience: Duration,
    ) -> Result<(Conversation, T), Error> {
        Conversation::take(self.envelope(), key, patience).await
    }

    /// Has a span made for every call from now on. Only the first tracer counts.
    pub fn set_tracer(&self, tracer: Arc<dyn Tracer>) {
        let _ = self.envelope().tracer.set(tracer);
    }

    /// Starts the span of a request of `method`, which then stands for its `call` too. Nothing, without a tracer.
    pub fn trace_request(&self, method: &'static str, call: &mut ToolCall) -> Option<Span> {
        self.envelope().trace_request(method, call)
    }

    // Callers that stay, or come back.

    /// Waits for the outcome of `call`, which was just answered with `waiting`, and tells its client who is being asked. If
    /// the hold ends first, the answer is that it still waits. Dropping the future loses nothing.
    pub async fn hold(&self, call: ToolCall, waiting: ToolResult, hold: Hold) -> ToolResult {
        self.envelope().hold(call, waiting, hold).await
    }

    /// Completes when the request that `waiting` names has been decided.
    pub async fn until_decided(&self, waiting: &ToolResult) {
        self.envelope().until_decided(waiting).await;
    }

    /// Gives `call`, which was just answered with `waiting`, a [task](ToolResult::task) if it can.
    pub async fn wait_as_task(&self, call: ToolCall, waiting: ToolResult) -> ToolResult {
        self.envelope().wait_as_task(call, waiting).await
    }

    /// The task `id`, if it is `principal`'s.
    pub async fn task(&self, id: &str, principal: &str) -> Result<Option<Task>, StoreError> {
        self.envelope().task(id, principal).await
    }

    /// Makes the call of a task again that has paused, with `client` to ask.
    pub fn resume_task(&self, paused: PausedTask, client: Arc<dyn Client>) {
        self.envelope().resume_task(paused, client);
    }

    /// Withdraws the request that a task waits for, or stops its read. A write that has begun goes on.
    pub async fn cancel_task(&self, id: &str, principal: &str) -> Result<(), StoreError> {
        self.envelope().cancel_task(id, principal).await
    }

    // Calls that run elsewhere.

    /// Takes a call through the envelope that its caller is to run. It may, if the result is [leased](ToolResult::leased).
    pub async fn begin(&self, call: ToolCall, begin: Begin) -> ToolResult {
        self.envelope().begin(call, begin).await
    }

    /// Extends `principal`'s lease, and says whether its call should stop.
    pub async fn renew(&self, lease: &str, principal: &str) -> Result<bool, Lapse> {
        self.envelope().renew(lease, principal).await
    }

    /// Records how the call under `principal`'s lease has ended.
    pub async fn finish(&self, lease: &str, principal: &str, report: Report) -> Result<ToolResult, Lapse> {
        self.envelope().finish(lease, principal, report).await
    }

    // Decisions.

    /// The calls that wait, oldest first, with long arguments cut.
    pub async fn waiting_calls(&self) -> Result<Vec<ApprovalRow>, Error> {
        self.envelope().waiting_calls().await
    }

    /// The call that waits under exactly this handle.
    pub async fn waiting_call(&self, handle: &str) -> Result<ApprovalRow, Error> {
        self.envelope().waiting_call(handle).await
    }

    /// What has become of the call with this handle.
    pub async fn outcome(&self, handle: &str) -> Result<CallOutcome, Error> {
        self.envelope().outcome(handle).await
    }

    /// Runs the call that waits under `handle`, and returns its result. The record names this process's user
    /// as the operator.
    pub async fn approve(&self, handle: &str, approver: &str) -> Result<ToolResult, Error> {
        let decide = Decide { handle: handle.into(), by: Some(approver.into()), reason: None };
        self.approve_as(decide, &Operator::this_process()).await
    }

    /// Like [`approve`](Self::approve), for an operator whom the host has verified.
    pub async fn approve_as(&self, decide: Decide, operator: &Operator) -> Result<ToolResult, Error> {
        self.envelope().approve(decide, operator, None).await
    }

    /// Like [`approve_as`](Self::approve_as), when the result is the answer to `call`, whose client can be asked things.
    pub async fn approve_for_caller(
        &self,
        decide: Decide,
        user: &Operator,
        call: &ToolCall,
    ) -> Result<ToolResult, Error> {
        self.envelope().approve(decide, user, Some(call)).await
    }

    /// Rejects the call that waits under `handle`. Its caller is told `reason`.
    pub async fn deny(&self, handle: &str, approver: &str, reason: &str) -> Result<ToolResult, Error> {
        let decide = Decide { handle: handle.into(), by: Some(approver.into()), reason: Some(reason.into()) };
        self.deny_as(decide, &Operator::this_process()).await
    }

    /// Like [`deny`](Self::deny), for an operator whom the host has verified.
    pub async fn deny_as(&self, decide: Decide, operator: &Operator) -> Result<ToolResult, Error> {
        self.envelope().deny(decide, operator).await
    }

    /// The address of a waiting call on the dev console's page, if this process serves that. It holds no token.
    pub fn approval_url(&self, handle: &str) -> Option<String> {
        self.envelope().approval_url(handle)
    }

    /// Sends the notices that are due, for a host that does not [serve](crate::Agent::serve).
    pub async fn deliver_notices(&self) {
        self.envelope().deliver_notices().await;
    }

    /// Says that the client on this process's standard input calls itself `name`. If that is a coding agent, whatever it
    /// starts can no longer approve a call or lift a switch.
    pub async fn note_stdio_client(&self, name: &str) -> Result<(), Error> {
        coding_agents::note_stdio_client(self.store(), name).await
    }

    // The policy.

    /// Checks `policy` against the tools, and puts it in force as a start with its file would.
    pub async fn start_with_policy(&self, policy: &Arc<Policy>) -> Result<(), Faults> {
        super::policy::settle(self.parts(), Some(policy)).await
    }

    /// Says that the user behind `caller` has written `prompt`. In that conversation, `cameFrom` holds for nothing in it.
    pub async fn trust_prompt(&self, caller: &Caller, prompt: &str) -> Result<(), StoreError> {
        self.envelope().trust_prompt(caller, prompt).await
    }

    /// Whether a group or the `operators` of the policy in force name `operator`, and not just by a pattern.
    pub async fn names_operator(&self, operator: &Operator) -> Result<bool, StoreError> {
        let in_force = self.envelope().rulebook.in_force().await?;
        Ok(in_force.policy.iter().any(|policy| policy.named.contains(&operator.to_string())))
    }

    /// Whether an approval, an authorization or a rule of the policy may hold back a call of `tool`.
    pub fn may_hold_back(&self, tool: &Tool) -> bool {
        tool.may_need_approval() || tool.has_authorization() || self.envelope().is_under_policy(tool)
    }

    // Undoing.

    /// Undoes the calls of `conversation`, newest first. A step that fails stays registered, and the others still run.
    pub async fn compensate(&self, conversation: &str) -> Result<Vec<UndoRow>, Error> {
        self.compensate_as(conversation, &Operator::this_process()).await
    }

    /// Like [`compensate`](Self::compensate), for an operator whom the host has verified.
    pub async fn compensate_as(
        &self,
        conversation: &str,
        operator: &Operator,
    ) -> Result<Vec<UndoRow>, Error> {
        self.envelope().compensate(conversation, operator).await
    }

    /// Ends `conversation` well: drops its undo steps, and says how many there were.
    pub async fn complete(&self, conversation: &str) -> Result<usize, Error> {
        self.envelope().complete(conversation).await
    }

    // Switches.

    /// Switches off the tools that `tool` names or matches. When this returns, none of their calls starts.
    pub async fn disable(&self, tool: &str) -> Result<SwitchResults, Error> {
        self.parts().disable(command::Switch::tool(tool), &Operator::this_process()).await
    }

    /// Lifts the switch on `tool`. A result says so if another one still holds it off.
    pub async fn enable(&self, tool: &str) -> Result<SwitchResults, Error> {
        self.parts().enable(command::Switch::tool(tool), &Operator::this_process()).await
    }

    /// Whether no switch holds `tool` off for `principal`.
    pub fn is_enabled(&self, tool: &Tool, principal: &str) -> bool {
        self.enabled_for(principal)(tool)
    }

    /// Like [`is_enabled`](Self::is_enabled) as of now, for many tools.
    pub fn enabled_for<'a>(&self, principal: &'a str) -> impl Fn(&Tool) -> bool + use<'a> {
        let switches = self.parts().switchboard.find(|_| true);
        let now = self.store().now();
        move |tool| !switches.iter().any(|switch| switch.holds(&tool.subject, Some(principal), now))
    }

    // What the processes of an integration share.

    /// The audit chain.
    pub fn audit(&self) -> AuditLog<'_> {
        AuditLog(self)
    }

    /// A secret for `purpose` that every process of the integration has, and nobody else.
    pub fn secret(&self, purpose: &str) -> String {
        self.store().digests().key(&["secret", purpose])
    }

    /// A keyed digest of a call's principal, tool and arguments.
    pub fn fingerprint(&self, call: &ToolCall) -> String {
        let digests = self.store().digests();
        digests.key(&["call", &call.caller.principal, &call.tool, &digests.value(&call.arguments)])
    }

    /// Whether this is the first use of `nonce` in any process. It is remembered for `lifetime`.
    pub async fn use_once(&self, nonce: &str, lifetime: Duration) -> Result<bool, Error> {
        let key = self.store().digests().key(&["nonce", nonce]);
        let most = self.0.config.limits.stored_calls;
        let scope = self.store().scope(Default::default);
        match self.store().commit_in(scope, move |tx| rate_limit::take(tx, &key, 1, lifetime, most)).await? {
            Rate::Taken => Ok(true),
            Rate::Wait(_) => Ok(false),
            Rate::Full(full) => {
                Err(Error::new(ErrorCode::Busy, format!("the store is at its limit ({})", full.property)))
            }
        }
    }
}

impl AsRef<Catalog> for AiRegistry {
    fn as_ref(&self) -> &Catalog {
        self.catalog()
    }
}

impl WeakRegistry {
    /// The registry, if it still exists.
    pub fn upgrade(&self) -> Option<AiRegistry> {
        self.0.upgrade().map(AiRegistry)
    }
}

impl AuditLog<'_> {
    /// Syncs the chain, and names its last record.
    pub async fn head(&self) -> Result<Head, StoreError> {
        self.0.parts().chain.head().await
    }

    /// Signs a checkpoint of every record so far, and returns its note.
    pub async fn checkpoint(&self) -> Result<String, Error> {
        self.0.parts().notary.checkpoint().await
    }

    /// Wakes whenever this process has signed a new checkpoint.
    pub fn signings(&self) -> watch::Receiver<()> {
        self.0.parts().notary.signed.subscribe()
    }

    /// The hashes, in Base64, which prove that a checkpoint of `size` records follows from one of `old`.
    pub async fn consistency(&self, old: u64, size: u64) -> Result<Vec<String>, Error> {
        self.0.parts().notary.consistency(old, size).await
    }

    /// Keeps a witness's signature `line` with the checkpoint `note`, if that is still the last.
    pub async fn add_cosignature(&self, note: &str, line: &str) -> Result<(), Error> {
        self.0.parts().notary.add_cosignature(note, line).await
    }

    /// Has the store keep how far `reader` is. One that is new begins with the next record.
    pub async fn open_feed(&self, reader: &str) -> Result<(), StoreError> {
        self.0.parts().chain.open_feed(reader).await
    }

    /// The next of the synced records that `reader` lacks. None while another process feeds it.
    pub async fn unfed(&self, reader: &str) -> Result<Vec<AuditRow>, StoreError> {
        self.0.parts().chain.unfed(reader).await
    }

    /// Says that `reader` has the records through `seq`.
    pub async fn note_fed(&self, reader: &str, seq: u64) -> Result<(), StoreError> {
        self.0.parts().chain.note_fed(reader, seq).await
    }

    /// The last `camel.ai.audit.max-records` records, oldest first.
    pub async fn records(&self) -> Result<Vec<Record>, StoreError> {
        self.0.parts().chain.last(self.0.config().audit.max_records).await
    }
}
