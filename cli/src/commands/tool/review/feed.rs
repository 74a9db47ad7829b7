//! The calls that wait, as they come and go.

use std::rc::Rc;
use std::time::Duration;

use cameleer_control_proto::reply::{ApprovalRow, Shown};
use cameleer_control_proto::{Command, ErrorCode};
use futures_util::future::join_all;
use futures_util::{Stream, stream};

use crate::client::Integration;
use crate::commands::tool::approvals::every_page;
use crate::target::Target;

const BETWEEN_LISTS: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(super) struct Waiting {
    pub(super) integration: Rc<Integration>,
    pub(super) call: Rc<ApprovalRow>,
}

#[derive(Default)]
pub(super) struct List {
    /// Oldest first.
    pub(super) calls: Vec<Waiting>,
    /// Why some calls may be missing.
    pub(super) problems: Vec<String>,
}

pub(super) fn lists(target: &Target) -> impl Stream<Item = List> {
    stream::unfold(Duration::ZERO, async |pause| {
        tokio::time::sleep(pause).await;
        Some((list(target).await, BETWEEN_LISTS))
    })
}

async fn list(target: &Target) -> List {
    let mut list = List::default();
    let integrations = target.all().await.unwrap_or_else(|error| {
        let is_idle = error.code == ErrorCode::NoIntegration && !target.is_given();
        list.problems.push(if is_idle { "no integration is running".into() } else { error.message });
        Vec::new()
    });
    let pages = join_all(integrations.iter().map(every_page)).await;
    for (integration, page) in integrations.into_iter().map(Rc::new).zip(pages) {
        let waiting = |call: ApprovalRow| Waiting { integration: Rc::clone(&integration), call: call.into() };
        match page {
            Ok(page) => list.calls.extend(page.approvals.into_iter().map(waiting)),
            Err(error) => list.problems.push(error.message),
        }
    }
    list.calls.sort_by_key(|waiting| waiting.call.requested_at);
    list
}

/// `listed` with its whole arguments. Nothing, if it has been decided or its integration does not answer.
pub(super) async fn whole(listed: Waiting) -> Option<Waiting> {
    if !listed.call.arguments_cut {
        return Some(listed);
    }
    match listed.integration.send(&Command::Show(listed.call.handle.clone())).await {
        Ok(Shown::Approval(call)) => Some(Waiting { call: call.into(), ..listed }),
        _ => {
            tokio::time::sleep(BETWEEN_LISTS).await;
            None
        }
    }
}
