//! A tool: what the model is told, the envelope that guards it, and the code behind it.

mod arguments;
mod declared;
mod defaults;
mod definition;
mod example;
mod guards;
mod listing;
mod loosen;
mod parameters;
mod schema;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;
use async_trait::async_trait;
use cameleer_control_proto::reply::Asks;
use cameleer_control_proto::text;

pub(crate) use self::arguments::Prepared;
pub use self::arguments::is_reserved_name;
pub use self::definition::{Definition, Hints};
use self::guards::Guards;
pub use self::guards::TaskUse;
pub(crate) use self::guards::{ApprovalRule, Idempotency, NamedRule};
pub use self::listing::{EntryKind, Listing, Provider};
pub(crate) use self::schema::Schema;
use super::context::CallContext;
use super::handler::{ToolError, ToolHandler, ToolOutput};
use super::search::Document;
use crate::call::Arguments;
use crate::fault::{Faults, Origin};
use crate::lifecycle::Elsewhere;
use crate::options::{Options, Setting};
use crate::policy::{Breaker, Coverage, Known, RuleCompiler, Subject};

static SERIALS: AtomicU64 = AtomicU64::new(0);

/// A tool that is ready to be [published](crate::AiRegistry::publish).
pub struct Tool {
    pub(crate) definition: Definition,
    pub(crate) guards: Guards,
    pub(crate) breaker: Breaker,
    pub(crate) handler: Arc<dyn ToolHandler>,
    pub(crate) origin: Origin,
    pub(crate) subject: Arc<Subject>,
    pub(crate) document: OnceLock<Document>,
    /// What concerns it of the policy that it was last called under.
    pub(crate) coverage: ArcSwapOption<Coverage>,
    /// No other tool of this process has had it, under whatever name.
    pub(crate) serial: u64,
    /// Its source added it after the first list, and no operator has accepted it yet.
    pub(crate) is_unaccepted: AtomicBool,
    /// Set if its callers run it, in place of its handler.
    pub(crate) elsewhere: Option<Elsewhere>,
}

impl Tool {
    /// Starts to define a tool in Rust.
    pub fn named(name: impl Into<String>) -> ToolBuilder {
        ToolBuilder { name: name.into(), options: Options::default() }
    }

    /// Reads a tool from the options of `ai-tool:`. Any option that is left over is a fault.
    pub fn from_options(
        name: &str,
        origin: &Origin,
        options: Options,
        rules: Option<&dyn RuleCompiler>,
        handler: Arc<dyn ToolHandler>,
    ) -> Result<Self, Faults> {
        Self::read(name, origin, options, None, rules, handler)
    }

    /// Like [`from_options`](Self::from_options), for an entry that `listing` describes.
    pub fn from_listing(
        name: &str,
        origin: &Origin,
        options: Options,
        listing: Listing,
        rules: Option<&dyn RuleCompiler>,
        handler: Arc<dyn ToolHandler>,
    ) -> Result<Self, Faults> {
        Self::read(name, origin, options, Some(listing), rules, handler)
    }

    fn read(
        name: &str,
        origin: &Origin,
        mut options: Options,
        listing: Option<Listing>,
        rules: Option<&dyn RuleCompiler>,
        handler: Arc<dyn ToolHandler>,
    ) -> Result<Self, Faults> {
        let definition = Definition::read(name, origin, &mut options, listing);
        // A faulty schema declares nothing, and every name in a rule would be a second fault.
        let is_sound = options.faults().iter().next().is_none();
        let guards = Guards::read(&definition, &mut options, rules, is_sound);
        options.finish("tool option")?;
        let breaker = Breaker::new(guards.breaker.clone());
        let subject = Arc::new(Subject {
            name: definition.name.clone(),
            tags: definition.tags.clone(),
            writes: definition.hints.read_only != Some(true),
        });
        Ok(Self {
            definition,
            guards,
            breaker,
            handler,
            origin: origin.clone(),
            subject,
            document: OnceLock::new(),
            coverage: ArcSwapOption::empty(),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            is_unaccepted: AtomicBool::new(false),
            elsewhere: None,
        })
    }

    /// Checks the options of a tool whose arguments are not known yet: everything but the names in its rules.
    pub fn check_options(
        name: &str,
        origin: &Origin,
        mut options: Options,
        rules: Option<&dyn RuleCompiler>,
    ) -> Result<(), Faults> {
        let definition = Definition::read(name, origin, &mut options, None);
        Guards::read(&definition, &mut options, rules, false);
        options.finish("tool option")
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// What the model is told about it.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// A tool that its callers run is offered to nobody.
    pub(crate) fn is_served_as(&self, kind: EntryKind) -> bool {
        self.elsewhere.is_none() && self.definition.kind() == kind
    }

    /// Whether it says that it changes nothing.
    pub fn is_read_only(&self) -> bool {
        !self.subject.writes
    }

    /// How long after its end a call of it is remembered.
    pub fn idempotency_window(&self) -> std::time::Duration {
        self.guards.idempotency_window
    }

    /// How long a call of it waits for a person, and how long a denial stands.
    pub fn approval_timeout(&self) -> std::time::Duration {
        self.guards.approval_timeout
    }

    /// Its option `task`.
    pub fn task_use(&self) -> TaskUse {
        self.guards.task
    }

    /// Whether some or all of its calls wait for a person.
    pub fn may_need_approval(&self) -> bool {
        self.asks() != Asks::Never
    }

    /// Which of its calls wait for a person, by its own options.
    pub fn asks(&self) -> Asks {
        match self.guards.approval {
            _ if !self.is_accepted() => Asks::Always,
            ApprovalRule::ByHint | ApprovalRule::Always => Asks::Always,
            ApprovalRule::When(_) => Asks::Sometimes,
            ApprovalRule::Never => Asks::Never,
        }
    }

    /// Whether its calls wait only for what an `allow` rule or a grant can waive.
    pub(crate) fn asks_by_hint(&self) -> bool {
        matches!(self.guards.approval, ApprovalRule::ByHint)
            && self.guards.approvers.is_none()
            && self.is_accepted()
    }

    pub(crate) fn known(&self) -> Known<'_> {
        let arguments: Vec<_> = self.definition.argument_names().collect();
        Known {
            subject: &self.subject,
            takes_any: self.elsewhere.is_some() && arguments.is_empty(),
            arguments,
        }
    }

    /// False if its source added it after the first list, until an operator accepts it.
    pub fn is_accepted(&self) -> bool {
        !self.is_unaccepted.load(Ordering::Relaxed)
    }

    /// Whether nothing keeps a retry from having its effect again, though it does not say that this is harmless.
    pub fn would_repeat_its_effect(&self) -> bool {
        let is_harmless = self.is_read_only() || self.definition.hints.idempotent == Some(true);
        self.guards.idempotency == Idempotency::None && !is_harmless
    }

    /// Whether a rule or a policy must allow each of its calls.
    pub fn has_authorization(&self) -> bool {
        self.guards.authorize.is_some() || self.guards.policy.is_some()
    }

    /// Whether a caller with `roles` passes its `allowedRoles`.
    pub fn admits_roles(&self, roles: &[String]) -> bool {
        let mut held = self.guards.allowed_roles.iter().map(|role| roles.contains(role));
        held.len() == 0 || if self.guards.all_roles_required { held.all(|it| it) } else { held.any(|it| it) }
    }

    /// How its guards differ from those of `before`, in words.
    pub(crate) fn guard_changes(&self, before: &Self) -> Option<String> {
        let [before, now] = [before, self].map(|tool| {
            let mut guards = tool.guards.describe();
            guards.insert("readOnlyHint".into(), tool.is_read_only().to_string().into());
            guards
        });
        let names: BTreeSet<_> = before.keys().chain(now.keys()).collect();
        let change = |name: &String| {
            let [was, is] =
                [&before, &now].map(|it| it.get(name).and_then(|value| value.as_str()).unwrap_or("unset"));
            (was != is).then(|| format!("{name} was {}, and is {}", text::cut(was, 200), text::cut(is, 200)))
        };
        names.into_iter().filter_map(change).reduce(|first, next| format!("{first}; {next}"))
    }

    /// Its `approvalEndpoint` and `compensation`, for the host to check that it can send there.
    pub fn endpoints(&self) -> impl Iterator<Item = &Setting> {
        self.guards.approval_endpoint.iter().chain(&self.guards.compensation)
    }
}

/// A tool that is being defined in Rust.
#[derive(Debug)]
#[must_use]
pub struct ToolBuilder {
    name: String,
    options: Options,
}

impl ToolBuilder {
    /// Sets any option of `ai-tool:`, such as `("timeout", "5s")`.
    pub fn option(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.options.set(Setting::new(name, value.to_string()));
        self
    }

    /// Tells the model what the tool does.
    pub fn description(self, text: &str) -> Self {
        self.option("description", text)
    }

    /// Declares an optional argument: a `string`, `integer`, `number`, `boolean`, `object` or `array`.
    pub fn optional(self, name: &str, kind: &str) -> Self {
        self.option(format!("parameter.{name}"), kind)
    }

    /// Declares an argument that every call must have.
    pub fn required(self, name: &str, kind: &str) -> Self {
        self.optional(name, kind).option(format!("parameter.{name}.required"), true)
    }

    /// Says that the tool changes nothing, so that its calls are not deduplicated.
    pub fn read_only(self) -> Self {
        self.option("readOnlyHint", true)
    }

    /// Says that the tool may destroy something, so that its calls wait for approval.
    pub fn destructive(self) -> Self {
        self.option("destructiveHint", true)
    }

    /// Finishes the tool with the async closure that runs it.
    pub fn handler<F, Fut, T>(self, handler: F) -> Result<Tool, Faults>
    where
        F: Fn(Arguments, CallContext) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<T, ToolError>> + Send,
        T: Into<ToolOutput>,
    {
        Tool::from_options(&self.name, &Origin::Code, self.options, None, Arc::new(Closure(handler)))
    }
}

struct Closure<F>(F);

#[async_trait]
impl<F, Fut, T> ToolHandler for Closure<F>
where
    F: Fn(Arguments, CallContext) -> Fut + Send + Sync,
    Fut: Future<Output = Result<T, ToolError>> + Send,
    T: Into<ToolOutput>,
{
    async fn call(&self, arguments: Arguments, context: CallContext) -> Result<ToolOutput, ToolError> {
        let output = (self.0)(arguments, context.clone()).await?.into();
        // The closure is one step, and it has succeeded: a result that is refused later does not undo that.
        context.wrote();
        Ok(output)
    }
}
