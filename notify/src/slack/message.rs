//! The messages, in Block Kit. Whatever a caller has chosen is `plain_text`, in which Slack sees no mention, link or markup.

use cameleer_control_proto::reply::ApprovalRow;
use cameleer_control_proto::text;
use cameleer_runtime_agent::{Flood, PendingCall};
use serde_json::{Value, json};

use super::click::Button;

/// Slack takes 3,000 characters in a section, and this many bytes are never more however it counts.
const SECTION: usize = 3000;
/// A whole message is limited too. Longer arguments are cut.
const ARGUMENT_SECTIONS: usize = 3;

/// The message, and those of its blocks that stay once the call is decided.
pub(super) fn request(PendingCall { call, url, command }: &PendingCall) -> (Value, Value) {
    let ApprovalRow { tool, integration, handle, .. } = call;
    let heading = if call.outcome_unknown {
        format!("The outcome of a call of {tool} in {integration} is unknown")
    } else {
        format!("A call of {tool} in {integration} needs approval")
    };
    let arguments = text::pretty_json(&call.arguments);
    let mut pieces = pieces(&arguments);
    let mut about = vec![section(&format!("{heading}\nFrom: {}", text::visible(&call.principal)))];
    about.extend(pieces.by_ref().take(ARGUMENT_SECTIONS).map(section));
    let is_whole = pieces.next().is_none();
    if !is_whole {
        about.push(section(&format!("The arguments are cut here. To approve, read them whole: {command}")));
    }
    about.push(section(&format!("It waits because {} (handle {handle}).", text::visible(&call.reason))));

    let mut blocks = about.clone();
    if call.approvers > 1 {
        let votes = format!(
            "Approved by {} of {}. {}",
            call.approved_by.len(),
            call.approvers,
            call.approved_by.join(", ")
        );
        blocks.push(section(votes.trim_end()));
    }
    let mut elements: Vec<_> = buttons(call, is_whole).into_iter().map(|it| button(it, handle)).collect();
    let link = |url| json!({"type": "button", "action_id": "open", "text": plain("Open"), "url": url});
    elements.extend(url.as_ref().map(link));
    blocks.push(json!({"type": "actions", "elements": elements}));
    (message(&heading, blocks), about.into())
}

/// Nobody approves what they cannot see.
fn buttons(call: &ApprovalRow, is_whole: bool) -> Vec<Button> {
    let can_be_waived = !call.is_repeat && call.approvers == 1;
    match (call.outcome_unknown, is_whole) {
        (true, true) => vec![Button::Done, Button::NotDone, Button::RunAgain],
        (true, false) => vec![Button::Done, Button::NotDone],
        (false, true) if can_be_waived => vec![Button::Approve, Button::Deny, Button::Allow],
        (false, true) => vec![Button::Approve, Button::Deny],
        (false, false) => vec![Button::Deny],
    }
}

fn button(button: Button, handle: &str) -> Value {
    let (id, label) = button.id_and_label();
    let mut element = json!({"type": "button", "action_id": id, "text": plain(label), "value": handle});
    match button {
        Button::Approve => element["style"] = "primary".into(),
        Button::Deny => element["style"] = "danger".into(),
        Button::RunAgain => {
            element["confirm"] = json!({
                "title": plain("Run it again?"),
                "text": plain("If the first attempt had its effect, it will then have happened twice."),
                "confirm": plain("Run again"),
                "deny": plain("Cancel"),
            });
        }
        Button::Allow | Button::Done | Button::NotDone => {}
    }
    element
}

pub(super) fn reminder(PendingCall { call, .. }: &PendingCall) -> Value {
    let minutes = (call.expires_at - chrono::Utc::now()).num_minutes().max(0) + 1;
    let words = format!("This call of {} still waits, and expires within {minutes} min.", call.tool);
    message(&words, vec![section(&words)])
}

pub(super) fn decided(tool: &str, outcome: &str, about: &Value) -> Value {
    let mut blocks = about.as_array().cloned().unwrap_or_default();
    blocks.push(section(&format!("Outcome: {}", text::visible(outcome))));
    message(&format!("A call of {tool} waits no longer"), blocks)
}

pub(super) fn flood(flood: &Flood) -> Value {
    let state = if flood.is_reminder {
        "still wait, and will soon expire"
    } else {
        "have begun to wait, too many for a message each"
    };
    let heading = format!("{} more call(s) {state}", flood.calls);
    let row = |((tool, principal), count): (&(String, String), &u64)| {
        format!("\n{count} of {tool} from {}", text::cut(&text::visible(principal), 80))
    };
    let rows: String = flood.by_tool_and_principal.iter().map(row).collect();
    let page = flood.url.as_ref().map(|url| format!(", or at {url}")).unwrap_or_default();
    let blocks = vec![
        section(&format!("{heading}:{rows}")),
        section(&format!("Decide them with {}{page}", flood.command)),
    ];
    message(&heading, blocks)
}

/// `summary` is what a phone shows. Slack does read markup in that, so it holds nothing of a caller's.
pub(super) fn message(summary: &str, blocks: Vec<Value>) -> Value {
    let summary = summary.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": summary, "blocks": blocks})
}

pub(super) fn section(words: &str) -> Value {
    json!({"type": "section", "text": plain(pieces(words).next().unwrap_or(" "))})
}

fn plain(words: &str) -> Value {
    json!({"type": "plain_text", "text": words, "emoji": false})
}

fn pieces(mut words: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (piece, rest) = words.split_at(words.floor_char_boundary(SECTION));
        words = rest;
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
