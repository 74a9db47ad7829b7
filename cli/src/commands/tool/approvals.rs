use std::time::Duration;

use cameleer_control_proto::reply::{self, ApprovalRow};
use cameleer_control_proto::{Command, text};
use chrono::Utc;
use futures_util::future::join_all;

use super::Gathered;
use crate::client::Integration;
use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::table::{self, Table};
use crate::target::Target;

/// The most characters in a cell.
const WIDEST: usize = 60;

/// List the calls that wait for a decision, oldest first
///
/// Long arguments are cut, with --json too. `cameleer tool show HANDLE` prints them whole.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  cameleer tool approvals --watch\n  cameleer tool approvals orders --json | jq '.approvals[].arguments'"
)]
pub(crate) struct Approvals {
    #[command(flatten)]
    target: Target,
    /// Print the list again whenever it changes. With --json, each is one line
    #[arg(long, short)]
    watch: bool,
}

impl Approvals {
    pub(super) async fn run(self, output: Output) -> Result {
        let merge = |all: &mut reply::Approvals, more: reply::Approvals| {
            all.approvals.extend(more.approvals);
            all.approvals.sort_by_key(|it| it.requested_at);
        };
        let ask = async || {
            let integrations = self.target.all().await?;
            Gathered::merged(&integrations, join_all(integrations.iter().map(every_page)).await, merge)
        };
        let first = ask().await?;
        if !self.watch {
            return first.report(output, |all| render(&all.approvals, first.is_several));
        }
        // On a terminal the list takes the screen, and its ages count on. Elsewhere each one is added below.
        let mut answer = Result::Ok(first);
        let mut shown = String::new();
        loop {
            let document = answer
                .as_ref()
                .map_or_else(|error| text::json(&reply::Reply::<()>::Error(error.clone())), text::json);
            let words = match &answer {
                _ if output.json => document.clone(),
                Ok(it) => it.errors.iter().fold(render(&it.all.approvals, it.is_several), |table, it| {
                    format!("{table}\nNot known: {}", text::visible(&it.error.message))
                }),
                Err(error) => format!("Not known: {}", text::visible(&error.message)),
            };
            let (state, words) = match table::screen().filter(|_| !output.json) {
                Some((_, height)) => (
                    words.clone(),
                    on_screen(&words, height, answer.as_ref().map_or(0, |it| it.all.approvals.len())),
                ),
                None => (document, words),
            };
            if state != std::mem::replace(&mut shown, state.clone()) && !output::print(words)? {
                return Ok(Exit::Done);
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
            answer = ask().await;
        }
    }
}

pub(super) async fn every_page(integration: &Integration) -> Result<reply::Approvals> {
    let mut all = reply::Approvals::default();
    loop {
        let page: reply::Approvals = integration.send(&Command::Approvals { after: all.next }).await?;
        all.approvals.extend(page.approvals);
        all.next = page.next;
        if all.next.is_none() {
            return Ok(all);
        }
    }
}

/// Clears the screen, and keeps the oldest calls on it.
fn on_screen(words: &str, height: usize, count: usize) -> String {
    let mut lines: Vec<_> = words.lines().map(String::from).collect();
    if lines.len() >= height {
        lines.truncate(height.saturating_sub(2));
        lines.push(format!("... {count} calls wait; the rest is printed without --watch."));
    }
    format!("\x1b[H\x1b[J{}", lines.join("\n"))
}

fn render(approvals: &[ApprovalRow], is_several: bool) -> String {
    if approvals.is_empty() {
        return "No calls are waiting.".into();
    }
    let mut table =
        Table::new(&["INTEGRATION", "HANDLE", "TOOL", "PRINCIPAL", "AGE", "VOTES", "REASON", "ARGUMENTS"]);
    let mut is_cut = false;
    for it in approvals {
        let whole = [
            text::visible(&it.principal).into_owned(),
            text::visible(&it.reason).into_owned(),
            text::json(&it.arguments),
        ];
        let [principal, reason, arguments] = whole.each_ref().map(|cell| text::cut(cell, WIDEST));
        is_cut |=
            [&principal, &reason, &arguments].into_iter().zip(&whole).any(|(shown, whole)| shown != whole);
        is_cut |= it.arguments_cut;
        table.row(&[
            &it.integration,
            &it.handle,
            &it.tool,
            &principal,
            &table::span(it.requested_at, Utc::now()),
            &format!("{}/{}", it.approved_by.len(), it.approvers),
            &reason,
            &arguments,
        ]);
    }
    let footer =
        if is_cut { "\nSome values are cut. `cameleer tool show HANDLE` prints a call whole." } else { "" };
    // Where room is short, it goes to the arguments.
    let has_reasons = table::screen().is_none_or(|(width, _)| width >= 110)
        || approvals.iter().any(|it| it.outcome_unknown);
    table
        .column_if("REASON", has_reasons)
        .column_if("INTEGRATION", is_several)
        .column_if("VOTES", approvals.iter().any(|it| it.approvers > 1))
        .render()
        + footer
}
