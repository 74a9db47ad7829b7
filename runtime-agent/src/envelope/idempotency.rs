//! What makes two calls the same call, and what the second one is told.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::{Decision, Entry};
use tokio::time::Instant;

use super::answer::Answer;
use super::approval;
use super::refusal::Refusal;
use crate::call::{Arguments, Caller, ToolResult};
use crate::catalog::{Idempotency, Tool};
use crate::digest::Digests;
use crate::host::AiRegistry;
use crate::store::{Earlier, Identity, Intent, Keys, Terms, Wish};

const LEAST_PAUSE: Duration = Duration::from_millis(2);
const KEY_ARGUMENT: &str = "idempotency_key";

/// The call as it would be stored. Its key belongs to its tool and principal.
pub(super) fn intent(
    registry: &AiRegistry,
    tool: &Tool,
    caller: Caller,
    arguments: Arguments,
    depth: usize,
    reconnect_id: Option<String>,
) -> Intent {
    let (digests, guards) = (registry.0.store.digests(), &tool.guards);
    let Identity { arguments_digest, key, reconnect_key, is_keyed } =
        identify(digests, tool, &caller, &arguments, reconnect_id.as_deref());
    let former = tool.definition.as_stored_by_0_1_0(&arguments);
    let former =
        former.map(|stored| identify(digests, tool, &caller, &stored, reconnect_id.as_deref()).into());
    let terms = Terms {
        keys: match guards.idempotency {
            Idempotency::All => Keys::Always,
            Idempotency::Keyed if is_keyed => Keys::Always,
            Idempotency::Keyed => Keys::WhileParked,
            Idempotency::None => Keys::WhileApproving,
        },
        writes: !tool.is_read_only(),
        audit: (registry.0.config.audit.enabled && guards.audit) || caller.operator.is_some(),
        window: guards.idempotency_window,
        approval_timeout: guards.approval_timeout,
        approvers: guards.approvers,
        timeout: guards.timeout,
        approval_endpoint: guards.approval_endpoint.as_ref().map(|it| it.value.clone()),
        compensation: guards.compensation.as_ref().map(|it| it.value.clone()),
    };
    let (tool, definition) = (tool.name().to_owned(), tool.definition.fingerprint());
    Intent {
        tool,
        definition,
        caller,
        arguments,
        arguments_digest,
        key,
        reconnect_key,
        depth,
        terms,
        undoes: None,
        is_exact: true,
        former,
    }
}

fn identify(
    digests: &Digests,
    tool: &Tool,
    caller: &Caller,
    arguments: &Arguments,
    reconnect_id: Option<&str>,
) -> Identity {
    let arguments_digest = digests.arguments(arguments);
    let key = |kind: &str, first: &str, second: &str| {
        digests.key(&[tool.name(), &caller.principal, kind, first, second])
    };

    // A blank key is a model's way to leave it out. Taken as a key, it would make all such calls one.
    let given = arguments
        .get(KEY_ARGUMENT)
        .filter(|it| !it.is_null() && it.as_str().is_none_or(|it| !it.trim().is_empty()));
    let given = given.filter(|_| tool.definition.argument_names().any(|name| name == KEY_ARGUMENT));
    let is_keyed = given.is_some() || caller.call_id.is_some();
    let (key, reconnect_key) = match (given, &caller.call_id, &caller.conversation) {
        (Some(given), ..) => (key("argument", &digests.value(given), ""), None),
        (None, Some(id), _) => (key("call-id", id, ""), reconnect_id.map(|id| key("call-id", id, ""))),
        (None, None, Some(conversation)) => (key("conversation", conversation, &arguments_digest), None),
        (None, None, None) => {
            let any = key("any-session", "", &arguments_digest);
            // Starting alike, the two lie on one page of the store's index.
            let own = match &caller.session {
                Some(session) => [&any[..6], &key("session", session, &arguments_digest)[6..]].concat(),
                // It need only differ from the other, which is not worth a second digest.
                None => [&any[..31], if any.ends_with('0') { "1" } else { "0" }].concat(),
            };
            (own, Some(any))
        }
    };
    Identity { arguments_digest, key, reconnect_key, is_keyed }
}

/// Whether the call must be stored before it runs or waits.
pub(super) fn needs_claim(intent: &Intent, wish: &Wish) -> bool {
    let terms = &intent.terms;
    terms.writes
        || terms.keys == Keys::Always
        || terms.compensation.is_some()
        || !matches!(wish, Wish::Run(None))
}

/// Answers a repeat from the call that it repeats, after waiting for that call if it runs.
pub(super) async fn await_earlier(
    registry: &AiRegistry,
    intent: &Arc<Intent>,
) -> Result<Option<Answer>, Refusal> {
    match find_earlier(registry, intent).await? {
        Some(Earlier::Paused(..)) => Ok(None),
        earlier => earlier.map(|earlier| repeat(registry, intent, earlier)).transpose(),
    }
}

/// The call that `intent` repeats, once that has stopped running or the tool's timeout has passed.
pub(super) async fn find_earlier(
    registry: &AiRegistry,
    intent: &Arc<Intent>,
) -> Result<Option<Earlier>, Refusal> {
    let mut patience = Patience::new(intent.terms.timeout);
    loop {
        match registry.0.store.find(Arc::clone(intent)).await? {
            Some(Earlier::Running) if patience.pause(registry).await => {}
            earlier => return Ok(earlier),
        }
    }
}

pub(super) fn repeat(registry: &AiRegistry, intent: &Intent, earlier: Earlier) -> Result<Answer, Refusal> {
    let tool = &intent.tool;
    let record = |decision| Entry { decision, duplicate: true, ..Entry::default() };
    let (result, record) = match earlier {
        Earlier::Conflict => return Err(Refusal::KeyReused),
        Earlier::Running | Earlier::Paused(..) => (
            ToolResult::error(format!(
                "The same call of {tool} is still running, so it was not started again. Repeat it later to learn the outcome."
            )),
            Entry { note: Some("the first call is still running".into()), ..record(Decision::Allowed) },
        ),
        Earlier::Parked(approval) => (
            approval::waiting(intent, &approval, true),
            Entry { handle: Some(approval.handle), ..record(Decision::ApprovalRequired) },
        ),
        Earlier::Denied { handle, vote, was_unknown } => (
            approval::denied(tool, &vote, was_unknown),
            Entry { handle: Some(handle), ..record(Decision::Rejected) },
        ),
        Earlier::Ended(result) => {
            let result_digest = Some(super::ending::result_digest(registry, &result));
            (result, Entry { result_digest, ..record(Decision::Allowed) })
        }
    };
    Ok(Answer::new(ToolResult { duplicate: true, ..result }, record))
}

/// Paces the looks at a call that may be running in another process.
pub(crate) struct Patience {
    deadline: Option<Instant>,
    step: Duration,
}

impl Patience {
    pub(crate) fn new(limit: Option<Duration>) -> Self {
        Self { deadline: limit.map(|limit| Instant::now() + limit), step: LEAST_PAUSE }
    }

    /// Waits a little longer than the last time or until there is news, or says that time is up.
    pub(crate) async fn pause(&mut self, registry: &AiRegistry) -> bool {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return false;
        }
        // News comes with every commit of a busy store, so some time passes in any case.
        tokio::time::sleep(LEAST_PAUSE).await;
        let _ = tokio::time::timeout(self.step - LEAST_PAUSE, registry.0.store.news()).await;
        self.step = (self.step * 2).min(Duration::from_millis(100));
        true
    }
}
