//! What is on the screen, as lines of text. Whatever a caller has sent is escaped, and its arguments are indented.

use cameleer_control_proto::reply::ApprovalRow;
use cameleer_control_proto::text;
use chrono::Utc;
use unicode_width::UnicodeWidthChar;

use super::session::{Prompt, Session, Shown};
use crate::table;

/// How many of the last reports are shown.
const REPORTS: usize = 3;

pub(super) fn draw(session: &mut Session, (width, height): (usize, usize)) -> Vec<String> {
    let count = session.open_calls().count();
    let skipped = session.skipped();
    let problems =
        session.list.problems.iter().map(|problem| format!("Not known: {}", text::visible(problem)));
    let recent = session.reports.iter().rev().take(REPORTS).rev().cloned();
    let remarks: Vec<_> = recent.chain(problems.take(REPORTS)).map(|line| fit(&line, width)).collect();
    let allowed_for = humantime::format_duration(session.allowed_for).to_string();

    let Some(shown) = &mut session.shown else {
        let (heading, keys) = match (count, skipped) {
            (0, 0) => ("No calls are waiting. New ones appear here.".into(), "q quit"),
            (0, _) => (format!("{skipped} call(s) were skipped, and still wait."), "r review them   q quit"),
            _ => (String::new(), ""),
        };
        return [vec![fit(&heading, width), String::new()], remarks, vec![String::new(), keys.into()]]
            .concat();
    };
    let call = &shown.waiting.call;
    let left = if call.outcome_unknown {
        "its outcome is unknown".into()
    } else {
        format!("expires in {}", table::span(Utc::now().min(call.expires_at), call.expires_at))
    };
    let heading = format!("{} in {}   (1 of {}, {left})", call.tool, call.integration, count.max(1));

    let view = &mut shown.view;
    if view.width != width {
        view.lines = describe(call).iter().flat_map(|line| wrap(line, width)).collect();
        view.width = width;
    }
    // The heading, two empty lines, and up to two lines of keys.
    view.height = height.saturating_sub(remarks.len() + 5).max(1);
    view.top = view.top.min(view.lines.len().saturating_sub(view.height));
    let visible = view.lines[view.top..].iter().take(view.height).cloned().collect::<Vec<_>>();
    let below = view.lines.len() - view.top - visible.len();
    view.has_shown_end |= below == 0;

    let keys = wrap(&keys(shown, below, &allowed_for), width);
    // The end of a long reason is what its writer needs to see.
    let keys = keys[keys.len().saturating_sub(2)..].to_vec();
    [vec![fit(&heading, width), String::new()], visible, vec![String::new()], remarks, keys].concat()
}

fn describe(call: &ApprovalRow) -> Vec<String> {
    let mut lines = vec![
        format!("From:    {}", text::visible(&call.principal)),
        format!("Because: {}", text::visible(&call.reason)),
        format!("Handle:  {}", call.handle),
    ];
    if call.approvers > 1 {
        lines.push(format!(
            "Votes:   {} of {}  {}",
            call.approved_by.len(),
            call.approvers,
            call.approved_by.join(", ")
        ));
    }
    lines.push(String::new());
    lines.extend(text::pretty_json(&call.arguments).lines().map(|line| format!("  {line}")));
    lines
}

fn keys(shown: &Shown, lines_below: usize, allowed_for: &str) -> String {
    let choices = match (&shown.prompt, shown.waiting.call.outcome_unknown, shown.view.has_shown_end) {
        _ if !shown.takes_keys() => return "...".into(),
        (Some(Prompt::Reason(reason)), ..) => {
            return format!("Enter denies, Esc goes back. Reason: {}", text::visible(reason));
        }
        (Some(Prompt::RunAgain), ..) => {
            return "It may then have happened twice. Enter runs it again, any other key goes back.".into();
        }
        (None, false, true) => format!("a approve   w allow for {allowed_for}   d deny"),
        (None, false, false) => "d deny".into(),
        (None, true, true) => "y it was done   n it was not done   r run again".into(),
        (None, true, false) => "y it was done   n it was not done".into(),
    };
    let more =
        if lines_below > 0 { format!("space shows {lines_below} more line(s)   ") } else { String::new() };
    format!("{more}{choices}   s skip   q quit")
}

/// Every line but the first is indented, so that none can pose as one of ours.
fn wrap(line: &str, width: usize) -> Vec<String> {
    const INDENT: &str = "    ";

    let mut lines = vec![String::new()];
    let mut used = 0;
    for letter in line.chars() {
        let needs = letter.width().unwrap_or(1);
        if used + needs > width && used > INDENT.len() {
            lines.push(INDENT.into());
            used = INDENT.len();
        }
        lines.last_mut().expect("there is one").push(letter);
        used += needs;
    }
    lines
}

fn fit(line: &str, width: usize) -> String {
    wrap(line, width).swap_remove(0)
}
