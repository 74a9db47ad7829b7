//! Judges what a handler returned: a result, a failure that is safe to retry, or an unknown outcome.

use cameleer_control_proto::audit::Outcome;
use cameleer_control_proto::reply::Status;
use cameleer_control_proto::text;
use serde_json::Value;

use super::work::Returned;
use crate::call::ToolResult;
use crate::catalog::{CallContext, Cut, Tool, ToolError, ToolOutput};
use crate::digest;
use crate::host::AiRegistry;
use crate::limits::{JsonLimits, JsonSize};
use crate::policy::{Pass, Redaction};
use crate::store::{Ending, Intent, Keys, LOST_LEASE};

/// The most of a failure's cause that is kept. It may quote a whole reply.
const LONGEST_CAUSE: usize = 2000;

pub(super) async fn conclude(
    registry: &AiRegistry,
    tool: Option<&Tool>,
    intent: &Intent,
    context: &CallContext,
    returned: Returned,
    pass: &mut Pass,
) -> Ending {
    let none = Redaction::default();
    let redaction = tool.map_or(&none, |tool| &tool.guards.redaction);
    let checked = tool.filter(|_| intent.undoes.is_none());
    let (has_panicked, cut) = (returned.is_none(), context.cut());
    let returned = returned.unwrap_or_else(|| Err(ToolError::Failed("it panicked".into())));
    let shaped = returned.and_then(|output| shape(registry, checked, output).map_err(ToolError::Failed));
    // A tool that declines or asks is working.
    if cut != Some(Cut::Operator) {
        pass.report(matches!(shaped, Ok(_) | Err(ToolError::Refused(_) | ToolError::InputRequired)));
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
        return Ending {
            note: Some("a call inside it waits".into()),
            ..Ending::new(Outcome::Error, waiting.clone())
        };
    }
    let limits = registry.0.config.limits.json;
    let (outcome, result) = match (shaped, doubt) {
        (Ok(result), _) => (Outcome::Completed, result),
        (Err(ToolError::Refused(text)), None) => (Outcome::Error, ToolResult::error(text)),
        (Err(ToolError::Cancelled), None) if cut == Some(Cut::Operator) => {
            let result = ToolResult::error(format!(
                "An operator cancelled this call of {}. Do not retry it now.",
                intent.tool
            ));
            return Ending {
                note: Some("an operator cancelled it".into()),
                ..Ending::new(Outcome::Error, result)
            };
        }
        (Err(ToolError::InputRequired), None) => {
            let result = ToolResult {
                needs_input: true,
                ..ToolResult::error("The tool needs an answer from the client.")
            };
            return Ending { note: Some("input required".into()), ..Ending::new(Outcome::Error, result) };
        }
        (Err(error), doubt) => return Box::pin(failure(intent, redaction, limits, error, doubt)).await,
    };
    let unredacted =
        (intent.terms.compensation.is_some() && !redaction.is_empty()).then(|| result.text.clone());
    let (mut result, redacted) =
        if redaction.is_empty() { (result, 0) } else { Box::pin(redaction.result(result, limits)).await };
    if outcome == Outcome::Error {
        // Only now, since half of a secret would not be found.
        result.text = text::cut(&result.text, 16 * LONGEST_CAUSE).into_owned();
    }
    Ending {
        // The author has said what happened, so a refusal after a write is no mystery; but it must not run again.
        had_effect: outcome == Outcome::Completed || (intent.terms.writes && context.has_written()),
        result_digest: Some(result_digest(registry, &result)),
        note: (redacted > 0).then(|| format!("redacted {redacted} value(s)")),
        unredacted,
        ..Ending::new(outcome, result)
    }
}

async fn failure(
    intent: &Intent,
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
    let (tool, id) = (&intent.tool, digest::random_id(8));
    tracing::warn!(tool, error_id = id, "a call failed: {}", text::visible(&cause));
    match doubt {
        Some(doubt) => {
            let note = Some(format!("{doubt} (error id {id})"));
            Ending { note, cause: format!("{doubt} ({cause})"), ..Ending::unknown(tool, doubt) }
        }
        None => {
            let guarded_text =
                Some(format!("Tool {tool} failed. Its operators find the cause under the error id {id}."));
            let result =
                ToolResult { guarded_text, ..ToolResult::error(format!("Tool {tool} failed: {cause}")) };
            Ending { note: Some(format!("error id {id}")), ..Ending::new(Outcome::Error, result) }
        }
    }
}

pub(super) fn timed_out(intent: &Intent) -> Ending {
    let limit = humantime::format_duration(intent.terms.timeout.unwrap_or_default());
    let next = match (intent.terms.writes, intent.terms.keys) {
        (false, _) => "",
        (true, Keys::Always | Keys::WhileParked) => {
            " Its last step may still take effect. Make the same call again to learn the outcome; it will not run twice."
        }
        (true, _) => " Its last step may still take effect.",
    };
    let text = format!("Tool {} timed out after {limit} and was cancelled.{next}", intent.tool);
    Ending::new(Outcome::Timeout, ToolResult::error(text))
}

/// The result that a handler's output stands for, or why it is none.
fn shape(registry: &AiRegistry, tool: Option<&Tool>, output: ToolOutput) -> Result<ToolResult, String> {
    let limits = &registry.0.config.limits;
    let (text, structured) = match output.body {
        Value::Null => (String::new(), None),
        Value::String(text) => {
            let looks_structured =
                text.len() <= limits.result_size && text.trim_start().starts_with(['{', '[']);
            let structured = looks_structured.then(|| limits.json.parse(&text)).flatten();
            (text, structured)
        }
        tree @ (Value::Object(_) | Value::Array(_)) => (tree.to_string(), Some(tree)),
        scalar => (scalar.to_string(), None),
    };
    let text = if text.is_empty() { "No result".into() } else { text };
    let result =
        ToolResult { structured, content: output.content, ..ToolResult::new(Status::Completed, text) };
    if size(&result) > limits.result_size {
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

pub(super) fn size(result: &ToolResult) -> usize {
    result.text.len() + result.content.iter().map(|block| block.to_string().len()).sum::<usize>()
}

pub(super) fn result_digest(registry: &AiRegistry, result: &ToolResult) -> String {
    let digests = registry.0.store.digests();
    match (&result.structured, result.content.is_empty()) {
        (None, true) => digests.text(&result.text),
        (Some(structured), true) => digests.value(structured),
        (_, false) => digests.value(&serde_json::json!([result.text, result.content])),
    }
}
