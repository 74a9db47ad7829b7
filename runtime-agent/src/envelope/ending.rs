//! Judges what a handler returned: a result, a failure that is safe to retry, or an unknown outcome.

use cameleer_control_proto::audit::Outcome;
use cameleer_control_proto::reply::Status;
use cameleer_control_proto::text;
use serde_json::Value;

use super::ledger::LOST_LEASE;
use super::work::Returned;
use super::{Envelope, relay};
use crate::call::ToolResult;
use crate::catalog::{CallContext, Cut, Tool, ToolError, ToolOutput};
use crate::digest;
use crate::digest::Digests;
use crate::effect::Effect;
use crate::lifecycle::{Ending, EndingKind, Intent, Repeats};
use crate::limits::{JsonLimits, JsonSize, Limits};
use crate::policy::{Pass, Redaction};

/// The most of a failure's cause that is kept. It may quote a whole reply.
const LONGEST_CAUSE: usize = 2000;

pub(super) async fn conclude(
    envelope: &Envelope,
    tool: Option<&Tool>,
    context: &CallContext,
    returned: Returned,
    pass: &mut Pass,
) -> Ending {
    let none = Redaction::default();
    let redaction = tool.map_or(&none, |tool| &tool.guards.redaction);
    let intent = &context.run().intent;
    let has_panicked = returned.is_none();
    let cut = context.cut();
    let returned = returned.unwrap_or_else(|| Err(ToolError::Failed("it panicked".into())));
    let shaped = match returned {
        Ok(output) => {
            let limits = &envelope.settings.limits;
            context.make_room(weight(&output, limits)).await;
            match tool.and_then(|tool| tool.definition.listing.as_ref()) {
                Some(listing) => relay::result(limits, listing.kind, output.body).map_err(ToolError::Refused),
                None => shape(limits, tool, output).map_err(ToolError::Failed),
            }
        }
        Err(error) => Err(error),
    };
    // A tool that declines or asks is working.
    if !matches!(cut, Some(Cut::Operator | Cut::Caller)) {
        pass.report(match &shaped {
            Ok(result) => !relay::is_servers_fault(result),
            Err(error) => matches!(error, ToolError::Refused(_) | ToolError::InputRequired),
        });
    }

    let doubt = match &shaped {
        _ if !intent.terms.writes => None,
        Ok(_) => None,
        Err(ToolError::Cancelled) => Some(match cut {
            Some(Cut::Operator) => "an operator cancelled it",
            Some(Cut::LostLease) => LOST_LEASE,
            _ => "it was cut short by its timeout",
        }),
        Err(ToolError::Unknown(_)) => Some("the tool could not tell"),
        Err(_) if has_panicked => Some("it was cut short"),
        Err(_) if context.has_unanswered() => Some("a request that it sent got no answer"),
        Err(_) if context.has_paused() => None,
        Err(_) if context.has_written() && context.waits_for().is_some() => {
            Some("it wrote, and a call inside it still waits for a person")
        }
        Err(ToolError::Failed(_)) if context.has_written() => {
            Some("it failed after a step that writes had succeeded")
        }
        Err(_) => None,
    };
    if let (Err(_), None, Some(waiting)) = (&shaped, doubt, context.waits_for()) {
        // Its caller learns what it waits for, and a repeat runs it up to that call again.
        let kind = EndingKind::Suspended { inner: context.open_inner() };
        return Ending::new(kind, Outcome::Error, waiting.clone()).noting("a call inside it waits");
    }

    let limits = envelope.settings.limits.json;
    let failed = || EndingKind::Failed { inner: context.open_inner() };
    let (outcome, result) = match (shaped, doubt) {
        (Ok(result), _) if result.is_error() => (Outcome::Error, result),
        (Ok(result), _) => (Outcome::Completed, result),
        (Err(ToolError::Refused(text)), None) => (Outcome::Error, ToolResult::error(text)),
        (Err(ToolError::Cancelled), None) if cut == Some(Cut::Operator) => {
            let result = ToolResult::error(format!(
                "An operator cancelled this call of {}. Do not retry it now.",
                intent.tool
            ));
            return Ending::new(failed(), Outcome::Error, result).noting("an operator cancelled it");
        }
        (Err(ToolError::Cancelled), None) if cut == Some(Cut::Caller) => {
            let result = ToolResult::error(format!("This call of {} was cancelled.", intent.tool));
            return Ending::new(failed(), Outcome::Error, result).noting("its caller cancelled it");
        }
        (Err(ToolError::InputRequired), None) => {
            let result = ToolResult {
                needs_input: true,
                ..ToolResult::error("The tool needs an answer from the client.")
            };
            let kind = EndingKind::Suspended { inner: context.open_inner() };
            return Ending::new(kind, Outcome::Error, result).noting("input required");
        }
        (Err(error), doubt) => return Box::pin(failure(context, redaction, limits, error, doubt)).await,
    };
    let unredacted =
        (intent.terms.compensation.is_some() && !redaction.is_empty()).then(|| result.text.clone());
    let (mut result, redacted) =
        if redaction.is_empty() { (result, 0) } else { Box::pin(redaction.result(result, limits)).await };
    if outcome == Outcome::Error {
        // Only now, since half of a secret would not be found.
        result.text = text::cut(&result.text, 16 * LONGEST_CAUSE).into_owned();
    }
    // The author has said what happened, so a refusal after a write is no mystery; but it must not run again.
    let has_written = intent.terms.writes && context.has_written();
    let kind = if outcome == Outcome::Completed || has_written { EndingKind::Done } else { failed() };
    result.repeated_inside = context.repeated_inside();
    result.is_second_answer = result.repeated_inside.is_some();
    result.effect = if has_written { Effect::Happened } else { Effect::None };
    Ending {
        result_digest: Some(result_digest(envelope.store.digests(), &result)),
        note: (redacted > 0).then(|| format!("redacted {redacted} value(s)")),
        unredacted,
        ..Ending::new(kind, outcome, result)
    }
}

async fn failure(
    context: &CallContext,
    redaction: &Redaction,
    limits: JsonLimits,
    error: ToolError,
    doubt: Option<&str>,
) -> Ending {
    let cause = match error {
        ToolError::Failed(cause) | ToolError::Unknown(cause) | ToolError::Refused(cause) => cause,
        ToolError::Cancelled | ToolError::InputRequired => {
            "a step that it had begun may have taken effect, and no further one was begun".into()
        }
    };
    let cause = text::cut(&redaction.text(cause, limits).await, LONGEST_CAUSE).into_owned();
    let tool = context.tool();
    let id = digest::random_id(8);
    tracing::warn!(tool, error_id = id, "a call failed: {}", text::visible(&cause));
    match doubt {
        Some(doubt) => {
            let kind = EndingKind::Unknown { cause: format!("{doubt} ({cause})") };
            Ending { kind, ..Ending::unknown(tool, doubt) }.noting(format!("{doubt} (error id {id})"))
        }
        None => {
            let guarded_text =
                Some(format!("Tool {tool} failed. Its operators find the cause under the error id {id}."));
            let result =
                ToolResult { guarded_text, ..ToolResult::error(format!("Tool {tool} failed: {cause}")) };
            let kind = EndingKind::Failed { inner: context.open_inner() };
            Ending::new(kind, Outcome::Error, result).noting(format!("error id {id}"))
        }
    }
}

pub(super) fn timed_out(intent: &Intent) -> Ending {
    let limit = humantime::format_duration(intent.terms.timeout.unwrap_or_default());
    let next = match (intent.terms.writes, intent.terms.repeats) {
        (false, _) => "",
        (true, Repeats::Remembered | Repeats::UntilAnswered) => {
            " Its last step may still take effect. Make the same call again to learn the outcome; it will not run twice."
        }
        (true, _) => " Its last step may still take effect.",
    };
    let text = format!("Tool {} timed out after {limit} and was cancelled.{next}", intent.tool);
    let result = if intent.terms.writes { ToolResult::unknown(text) } else { ToolResult::error(text) };
    Ending::new(EndingKind::Unknown { cause: "it timed out".into() }, Outcome::Timeout, result)
}

/// About how much memory `output` takes once it is a result.
fn weight(output: &ToolOutput, limits: &Limits) -> u64 {
    let body = match &output.body {
        Value::String(text) if looks_structured(text, limits) => JsonSize::of_text(text.as_bytes()),
        body => JsonSize::of_value(body),
    };
    body.weight() + output.content.iter().map(|block| JsonSize::of_value(block).weight()).sum::<u64>()
}

fn looks_structured(text: &str, limits: &Limits) -> bool {
    text.len() <= limits.result_size && text.trim_start().starts_with(['{', '['])
}

/// The result that a handler's output stands for, or why it is none.
fn shape(limits: &Limits, tool: Option<&Tool>, output: ToolOutput) -> Result<ToolResult, String> {
    let (text, structured) = match output.body {
        Value::Null => (String::new(), None),
        Value::String(text) => {
            let structured = looks_structured(&text, limits).then(|| limits.json.parse(&text)).flatten();
            (text, structured)
        }
        tree @ (Value::Object(_) | Value::Array(_)) => (tree.to_string(), Some(tree)),
        scalar => (scalar.to_string(), None),
    };
    let text = if text.is_empty() { "No result".into() } else { text };
    let result =
        ToolResult { structured, content: output.content, ..ToolResult::new(Status::Completed, text) };
    if result.bytes() > limits.result_size {
        return Err(format!(
            "its result is larger than {} bytes (camel.ai.max-result-size)",
            limits.result_size
        ));
    }
    let within_limits =
        |checked: Result<(), String>| checked.map_err(|problem| format!("its result {problem}"));
    for tree in result.structured.iter().chain(&result.content) {
        within_limits(limits.json.check(tree, 0))?;
    }
    if let Some(schema) = tool.and_then(|tool| tool.definition.output.as_ref()) {
        let problems = match &result.structured {
            Some(structured) => schema.problems(structured),
            None => {
                within_limits(limits.json.check_size(JsonSize::of_text(result.text.as_bytes())))?;
                vec!["$: is not a JSON object or array".into()]
            }
        };
        if !problems.is_empty() {
            return Err(format!("its result does not match its output schema: {}", problems.join("; ")));
        }
    }
    Ok(result)
}

pub(super) fn result_digest(digests: &Digests, result: &ToolResult) -> String {
    match (&result.structured, result.content.is_empty()) {
        (None, true) => digests.text(&result.text),
        (Some(structured), true) => digests.value(structured),
        (_, false) => digests.value(&serde_json::json!([result.text, result.content])),
    }
}
