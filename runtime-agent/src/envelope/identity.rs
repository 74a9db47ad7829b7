//! What makes two calls the same call.

use std::sync::Arc;

use serde_json::Value;

use super::Envelope;
use super::ledger::Arrival;
use crate::call::{Arguments, Caller, ToolCall};
use crate::catalog::{CallContext, Idempotency, Tool};
use crate::digest::Digests;
use crate::lifecycle::{Audience, Intent, Keyring, Repeats, Terms};
use crate::limits::JsonSize;
use crate::store::Store;

const KEY_ARGUMENT: &str = "idempotency_key";

/// The call as it would be stored. The id of one that `is_step` of another call counts in every conversation.
pub(super) fn intent(
    envelope: &Envelope,
    tool: &Tool,
    caller: Caller,
    arguments: &Arguments,
    depth: usize,
    is_step: bool,
) -> Intent {
    let digests = envelope.store.digests();
    let guards = &tool.guards;
    let keyring = Keyring { digests, tool: tool.name(), principal: &caller.principal };
    let key = match (given_key(tool, arguments), &caller.call_id) {
        (Some(given), _) => Some(keyring.argument(&digests.value(given))),
        // A coding agent gives each try a new id, and must still find the call that waits.
        (None, Some(id)) if caller.workplace.is_none() => {
            Some(keyring.call_id(id, caller.conversation.as_deref().filter(|_| !is_step)))
        }
        (None, _) => None,
    };
    let terms = Terms {
        repeats: match guards.idempotency {
            Idempotency::All => Repeats::Remembered,
            Idempotency::Keyed if key.is_some() => Repeats::Remembered,
            Idempotency::Keyed if !tool.is_read_only() => Repeats::UntilAnswered,
            Idempotency::Keyed | Idempotency::None => Repeats::Allowed,
        },
        writes: !tool.is_read_only(),
        audit: (envelope.settings.audits && guards.audit) || caller.operator.is_some(),
        window: guards.idempotency_window,
        approval_timeout: guards.approval_timeout,
        approvers: guards.approvers,
        timeout: guards.timeout,
        approval_endpoint: guards.approval_endpoint.as_ref().map(|it| it.value.clone()),
        compensation: guards.compensation.as_ref().map(|it| it.value.clone()),
        elsewhere: tool.elsewhere,
    };
    Intent {
        tool: tool.name().to_owned(),
        definition: tool.definition.fingerprint(),
        journal: envelope.journal_entry(tool, &caller, arguments),
        caller,
        arguments_digest: digests.arguments(arguments),
        arguments_size: JsonSize::of_arguments(arguments).bytes,
        key,
        key_of_0_1_0: None,
        depth,
        terms,
        citation: None,
    }
}

/// A blank key is a model's way to leave it out. Taken as a key, it would make all such calls one.
fn given_key<'a>(tool: &Tool, arguments: &'a Arguments) -> Option<&'a Value> {
    let given = arguments.get(KEY_ARGUMENT)?;
    let is_blank = given.is_null() || given.as_str().is_some_and(|text| text.trim().is_empty());
    (!is_blank && tool.definition.argument_names().any(|name| name == KEY_ARGUMENT)).then_some(given)
}

/// While the store holds calls of 0.1.0, a call is also looked for as that release knew it.
pub(super) fn arrival(
    envelope: &Envelope,
    tool: &Tool,
    intent: Arc<Intent>,
    arguments: Arguments,
    former_step_ids: Option<Vec<String>>,
) -> Arrival {
    let former = envelope.store.has_calls_of_0_1_0.then(|| {
        let digests = envelope.store.digests();
        let keyring = Keyring::of(digests, &intent);
        let stored = tool.definition.as_stored_by_0_1_0(&arguments);
        let keys = match given_key(tool, stored.as_ref().unwrap_or(&arguments)) {
            Some(given) => vec![keyring.argument(&digests.value(given))],
            None => {
                let ids = intent.caller.call_id.iter().chain(former_step_ids.iter().flatten());
                ids.map(|id| keyring.call_id(id, None)).collect()
            }
        };
        (keys, stored.map(|stored| digests.arguments(&stored)))
    });
    let mut arrival = envelope.ledger.arrival(Arc::clone(&tool.subject), intent, arguments);
    if let Some((keys, digest)) = former {
        envelope.ledger.look_for_former(&mut arrival, keys, digest);
    }
    arrival
}

/// What the services behind a call that is not stored know it by.
pub(super) fn effect_key(digests: &Digests, intent: &Intent) -> String {
    let by_arguments =
        || Keyring::of(digests, intent).arguments(&intent.arguments_digest, &Audience::Everyone);
    intent.key.clone().unwrap_or_else(by_arguments).into()
}

/// Gives `call` an id that is the same in every attempt at `outer`.
pub(super) fn name_step(store: &Store, call: &mut ToolCall, outer: &CallContext, step: &str) {
    let id = |outer_key: &str| store.digests().key(&["step", outer_key, step]);
    call.caller.call_id = Some(id(outer.idempotency_key()));
    let former_ids = call.former_step_ids.insert(Vec::new());
    if store.has_calls_of_0_1_0 {
        // That release forgot a call while one inside it waited, and named its steps after this key.
        let intent = &outer.run().intent;
        let keyring = Keyring::of(store.digests(), intent);
        let by_arguments = |audience| keyring.arguments(&intent.arguments_digest, &audience);
        let key = match (&intent.caller.call_id, &intent.caller.conversation) {
            (Some(id), _) => keyring.call_id(id, None),
            (None, Some(_)) => by_arguments(Audience::of(&intent.caller)),
            (None, None) => by_arguments(Audience::Everyone),
        };
        former_ids.push(id(key.as_ref()));
    }
}
