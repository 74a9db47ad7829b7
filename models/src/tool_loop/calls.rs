//! Takes a turn's calls through the envelope. Each gets one result, now or when its conversation goes on.

use cameleer_runtime_agent::{CallOutcome, Recalled, Status, ToolCall, ToolResult, discovery};
use chrono::Utc;
use futures_util::StreamExt;
use serde_json::json;

use super::history::{Denial, Open};
use super::result::{self, for_the_model};
use super::{Requester, Run, StopReason, Waiting};

/// How often the same call may fail before the loop stops.
const STRIKES: u32 = 3;

const FORGOTTEN: &str =
    "The result of this call is no longer known. It may have had its effect: check before you make it again.";

pub(super) struct Settled {
    pub(super) reason: Option<StopReason>,
    /// The results, if they are the answer themselves.
    pub(super) answer: Option<String>,
    pub(super) waiting: Vec<Waiting>,
}

enum Outcome {
    Done(ToolResult),
    /// It completed, and its result is for the user.
    Direct(ToolResult),
    Rejected(Denial),
    Waits(Waiting),
    /// The time was up while it ran.
    Running,
}

impl Run<'_> {
    pub(super) async fn run_open_calls(&mut self, is_resumed: bool) -> Settled {
        let unsettled: Vec<_> =
            self.history.open.iter().cloned().enumerate().filter(|(_, open)| open.result.is_none()).collect();
        let this = &*self;
        let runs = futures_util::stream::iter(unsettled)
            .map(|(index, open)| async move { (index, this.outcome(&open, is_resumed).await) });
        let outcomes: Vec<_> = runs.buffered(self.terms.parallel_calls.max(1)).boxed().collect().await;

        let mut direct = Vec::new();
        let mut waiting = Vec::new();
        let mut is_late = false;
        self.history.denials.retain(|denial| denial.until > Utc::now());
        for (index, outcome) in outcomes {
            let open = &mut self.history.open[index];
            let result = match outcome {
                Outcome::Running => {
                    is_late = true;
                    continue;
                }
                Outcome::Waits(call) => {
                    open.handle = Some(waiting.push_mut(call).handle.clone());
                    continue;
                }
                Outcome::Direct(result) => direct.push_mut(result).clone(),
                Outcome::Rejected(denial) => {
                    open.was_denied = true;
                    ToolResult::error(&self.history.denials.push_mut(denial).text)
                }
                Outcome::Done(result) => result,
            };
            // A search's answer is bounded already, and a schema that is cut is of no use.
            let most = if self.terms.searches && open.call.name == discovery::SEARCH {
                usize::MAX
            } else {
                self.terms.max_result_chars
            };
            open.result = Some((for_the_model(&result, most), result.is_error()));
        }
        for Open { call, result, .. } in &self.history.open {
            let strikes = self
                .failures
                .entry(
                    self.requester.registry.fingerprint(&ToolCall::new(&call.name, call.arguments.clone())),
                )
                .or_default();
            *strikes = if matches!(result, Some((_, true))) { *strikes + 1 } else { 0 };
        }
        let reason = if !waiting.is_empty() {
            Some(StopReason::ApprovalRequired)
        } else if is_late {
            Some(StopReason::Deadline)
        } else if self.history.open.iter().any(|open| open.was_denied) {
            Some(StopReason::ApprovalDenied)
        } else if self.failures.values().any(|strikes| *strikes >= STRIKES) {
            Some(StopReason::RepeatedFailure)
        } else {
            (direct.len() == self.history.open.len()).then_some(StopReason::Answer)
        };
        let answer = (reason == Some(StopReason::Answer))
            .then(|| direct.iter().map(result::whole).collect::<Vec<_>>().join("\n"));
        Settled { reason, answer, waiting }
    }

    /// A call that `is_resumed` was started for an earlier message, and is only asked after.
    async fn outcome(&self, open: &Open, is_resumed: bool) -> Outcome {
        let Requester { registry, caller, outer, .. } = self.requester;
        let refuse = |text: &str| Outcome::Done(ToolResult::error(text));
        let (name, arguments) = match (open.call.name.as_str(), open.call.arguments.clone()) {
            (_, arguments) if !arguments.is_object() => {
                return refuse(
                    "The arguments are not a JSON object, so the call did not run. Make it again with valid JSON.",
                );
            }
            (discovery::SEARCH, arguments) if self.terms.searches => {
                return Outcome::Done(discovery::search(registry, &arguments, self.may_list()).await);
            }
            (discovery::CALL, arguments) if self.terms.searches => match discovery::unwrap(arguments) {
                Ok(real) => real,
                Err(problem) => return refuse(&problem),
            },
            (alias, arguments) => (self.real_name(alias), arguments),
        };
        let mut call = ToolCall::new(&name, arguments.clone());
        call.caller = caller.clone();
        call.caller.conversation.clone_from(&self.ids_count_in);
        let fingerprint = registry.fingerprint(&call);
        // Providers reuse and omit ids, so an id alone would make two calls one.
        let identity = json!([self.conversation_id, open.call.given_id(), arguments]);
        call.caller.call_id =
            Some(registry.fingerprint(&ToolCall::new(&name, identity).with_principal(&caller.principal)));
        let Some(tool) = registry.tool(&name).filter(|tool| self.has_chosen(tool) || open.handle.is_some())
        else {
            return Outcome::Done(registry.refuse_unknown(call).await);
        };

        let waits = |handle, is_new| {
            Outcome::Waits(Waiting { handle, tool: name.clone(), arguments: arguments.clone(), is_new })
        };
        let rejected = |text| {
            Outcome::Rejected(Denial {
                fingerprint: fingerprint.clone(),
                until: Utc::now() + tool.approval_timeout(),
                text,
            })
        };
        // Under a new id it would be a new call to the envelope.
        if let Some(denial) =
            self.history.denials.iter().find(|it| it.fingerprint == fingerprint && it.until > Utc::now())
        {
            return refuse(&denial.text);
        }
        // A tool that waited for a call inside it goes on by being called again.
        let mut goes_on = !is_resumed;
        if let Some(handle) = &open.handle {
            match registry.outcome(handle).await {
                // The repeat tells the outer call what it waits for.
                Ok(CallOutcome::Waiting) if outer.is_some() => goes_on = true,
                Ok(CallOutcome::Waiting) | Err(_) => return waits(handle.clone(), false),
                Ok(CallOutcome::Denied(denial)) => return rejected(denial.text),
                Ok(CallOutcome::Expired) => {
                    return refuse(
                        "Nobody decided on this call in time, so it was not run, or not run again.",
                    );
                }
                Ok(CallOutcome::Approved { tool: inner, at }) => {
                    goes_on = inner != name && Utc::now() < at + tool.idempotency_window()
                }
                Ok(CallOutcome::Forgotten) => {}
            }
        }
        if !is_resumed && self.in_time(async {}).await.is_none() {
            return refuse("The time was up, so this call did not run.");
        }
        let result = self.in_time(async {
            let recalled = if goes_on { Recalled::GoesOn } else { registry.recall(call.clone()).await };
            match (recalled, outer) {
                (Recalled::Result(result), _) if result.handle.is_none() || outer.is_none() => {
                    outer
                        .iter()
                        .filter(|_| !tool.is_read_only() && !result.is_error())
                        .for_each(|outer| outer.wrote());
                    *result
                }
                (Recalled::Nothing, _) if !tool.is_read_only() => ToolResult::error(FORGOTTEN),
                (_, Some(outer)) => outer.call_unattended(call).await,
                (_, None) => registry.call(call).await,
            }
        });
        match result.await {
            None => Outcome::Running,
            Some(ToolResult { handle: Some(handle), duplicate, .. }) => {
                let is_new = open.handle.as_ref().map_or(!duplicate, |known| *known != handle);
                waits(handle, is_new)
            }
            Some(result) if result.status == Status::Denied && result.duplicate => rejected(result.text),
            // It ran once, for this very call, so the model need not be told that it is a recorded result.
            Some(result) if is_resumed => Outcome::Done(ToolResult { duplicate: false, ..result }),
            Some(result) if tool.definition().return_direct && !result.is_error() => Outcome::Direct(result),
            Some(result) => Outcome::Done(result),
        }
    }
}
