//! Works off a messenger's queue. A notice holds what was told, and each bulletin is the difference to how things stand.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::text;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::flood::Allowance;
use super::messenger::{Bulletin, Flood, Messenger, PendingCall, Undelivered};
use super::queue::{LOOK, Queue, TIMEOUT};
use crate::envelope::ledger::{NotWaiting, look_up};
use crate::envelope::{Envelope, waiting};
use crate::lifecycle::{ApprovalRequest, Time, Verdict};
use crate::lock;
use crate::policy::Redaction;
use crate::store::NoticeRow;

const AT_ONCE: u64 = 1000;
/// No further notice of a round is begun after this, so that the last one ends within its lease.
const LONGEST_ROUND: Duration = Duration::from_secs(20);
const LONGEST_REST: Duration = Duration::from_mins(5);
/// A flood's message is updated for so long, or until there has been a lull. After that, people are told again.
const FLOOD_LASTS: Duration = Duration::from_mins(10);
const LULL: Duration = Duration::from_mins(1);
const BETWEEN_FLOOD_UPDATES: Duration = Duration::from_secs(2);
const FLOOD_ROWS: usize = 10;

struct Rounds {
    envelope: Arc<Envelope>,
    messenger: Arc<dyn Messenger>,
    queue: Queue,
    allowance: Allowance,
    flood: Option<OpenFlood>,
    /// How many rounds in a row have failed.
    failures: u32,
}

/// What a notice keeps.
#[derive(Serialize, Deserialize)]
struct Told {
    earlier: Value,
    votes: usize,
    has_reminded: bool,
    /// It has no message of its own, and its reminder gets none either.
    is_gathered: bool,
}

struct OpenFlood {
    flood: Flood,
    earlier: Value,
    since: Instant,
    updated: Instant,
}

/// A request that goes into a flood's message.
struct Gathered {
    notice: NoticeRow,
    tool_and_principal: (String, String),
    /// When it goes into one again.
    reminder: Option<Time>,
}

impl Envelope {
    /// Tells `messenger` of every request, until it is dropped.
    pub(crate) fn keep_telling(self: Arc<Self>, messenger: Arc<dyn Messenger>) -> impl Future<Output = ()> {
        lock(&self.messengers).push(messenger.name());
        let queue = Queue { store: Arc::clone(&self.store), channel: messenger.name() };
        let mut rounds = Rounds {
            envelope: self,
            messenger,
            queue,
            allowance: Allowance::default(),
            flood: None,
            failures: 0,
        };
        async move {
            loop {
                let rest = rounds.next().await;
                sleep(rest).await;
            }
        }
    }
}

impl Rounds {
    /// Does what is due, and says how long to rest. A store that fails says so in the log itself.
    async fn next(&mut self) -> Duration {
        let has_changes = self.queue.follow_requests().await.unwrap_or_default();
        let mut due = self.queue.take_due(AT_ONCE).await.unwrap_or_default().into_iter();
        let began = Instant::now();
        let mut gathered = Vec::new();
        let mut sent = Ok(());
        while let Some(notice) =
            (sent.is_ok() && began.elapsed() < LONGEST_ROUND).then(|| due.next()).flatten()
        {
            let Err(undelivered) = self.send(&notice, &mut gathered).await else { continue };
            self.queue.retry(notice);
            if undelivered.is_about_bulletin {
                self.complain(&undelivered);
            } else {
                sent = Err(undelivered);
            }
        }
        let is_flooded = !gathered.is_empty();
        if is_flooded && sent.is_ok() {
            sent = self.send_flood(&mut gathered).await;
        }
        for left in due.chain(gathered.into_iter().map(|it| it.notice)) {
            self.queue.put_back(left, Some(self.queue.store.now()));
        }

        let Err(undelivered) = sent else {
            self.failures = 0;
            return match (is_flooded, has_changes) {
                (true, _) => BETWEEN_FLOOD_UPDATES,
                (false, true) => Duration::ZERO,
                (false, false) => LOOK,
            };
        };
        self.complain(&undelivered);
        self.failures += 1;
        undelivered.retry_after.unwrap_or(LOOK * (1 << self.failures.min(5))).min(LONGEST_REST)
    }

    fn complain(&self, Undelivered { why, .. }: &Undelivered) {
        let channel = self.queue.channel;
        tracing::warn!("{channel} was not told of a call, and will be tried again: {}", text::visible(why));
    }

    async fn send(&mut self, notice: &NoticeRow, gathered: &mut Vec<Gathered>) -> Result<(), Undelivered> {
        let told: Option<Told> = serde_json::from_str(&notice.told).ok();
        let handle = notice.handle.clone();
        let found = self.queue.store.read(move |tx| look_up(tx, &handle)).await;
        let (call, request) = match (found.map_err(|error| error.to_string())?, &told) {
            (Ok(waiting), _) => waiting,
            (Err(NotWaiting::Over { tool, verdict, .. }), Some(told)) if !told.is_gathered => {
                return self.send_verdict(notice, told, &tool, &verdict).await;
            }
            (Err(_), _) => {
                self.queue.remove(notice.clone());
                return Ok(());
            }
        };
        let principal = &call.intent.caller.principal;
        let reminder = reminder_of(&request).filter(|_| told.as_ref().is_none_or(|told| !told.has_reminded));
        let is_late = reminder.is_some_and(|due| due <= self.queue.store.now());
        let is_gathered = match &told {
            Some(told) => told.is_gathered,
            None => self.messenger.gathers_floods() && !self.allowance.has_room_for(principal),
        };
        if is_gathered {
            if told.is_none() || is_late {
                let tool_and_principal = (call.intent.tool.clone(), principal.clone());
                let reminder = reminder.filter(|_| !is_late);
                gathered.push(Gathered { notice: notice.clone(), tool_and_principal, reminder });
            } else {
                self.queue.put_back(notice.clone(), reminder);
            }
            return Ok(());
        }

        let bulletin: Option<for<'a> fn(&'a PendingCall) -> Bulletin<'a>> = match &told {
            None => Some(|it| Bulletin::Requested(it)),
            Some(_) if is_late => Some(|it| Bulletin::Reminder(it)),
            Some(told) if told.votes != request.votes.len() => Some(|it| Bulletin::Counted(it)),
            Some(_) => None,
        };
        let is_first = told.is_none();
        let mut earlier = told.map(|told| told.earlier).unwrap_or_default();
        if let Some(bulletin) = bulletin {
            let Some(shown) = self.show(&notice.handle).await else {
                self.queue.retry(notice.clone());
                return Ok(());
            };
            earlier = self.deliver(bulletin(&shown), &earlier).await?;
        }
        if is_first {
            self.allowance.count(principal);
        }
        let reminder = reminder.filter(|_| !is_late);
        let told =
            Told { earlier, votes: request.votes.len(), has_reminded: reminder.is_none(), is_gathered };
        self.queue.put_back(NoticeRow { failures: 0, told: text::json(&told), ..notice.clone() }, reminder);
        Ok(())
    }

    async fn send_verdict(
        &self,
        notice: &NoticeRow,
        told: &Told,
        tool: &str,
        verdict: &Verdict,
    ) -> Result<(), Undelivered> {
        let is_running = matches!(verdict, Verdict::Approved { then: None, .. });
        let outcome = &waiting::describe(verdict);
        let bulletin =
            Bulletin::Decided { handle: &notice.handle, tool, verdict: verdict.word(), outcome, is_running };
        self.deliver(bulletin, &told.earlier).await?;
        if is_running {
            self.queue.put_back(notice.clone(), None);
        } else {
            self.queue.remove(notice.clone());
        }
        Ok(())
    }

    /// Takes all out of `gathered`, if it succeeds.
    async fn send_flood(&mut self, gathered: &mut Vec<Gathered>) -> Result<(), Undelivered> {
        let open = self
            .flood
            .as_ref()
            .filter(|open| open.since.elapsed() < FLOOD_LASTS && open.updated.elapsed() < LULL);
        let is_reminder = gathered.iter().all(|it| !it.notice.told.is_empty());
        let open = open.filter(|open| open.flood.is_reminder == is_reminder);
        let mut flood = Flood {
            is_reminder,
            calls: open.map_or(0, |open| open.flood.calls) + gathered.len() as u64,
            by_tool_and_principal: open.map(|it| it.flood.by_tool_and_principal.clone()).unwrap_or_default(),
            url: self.envelope.console_url.get().cloned(),
            command: self.envelope.command("review"),
        };
        for Gathered { tool_and_principal: parties, .. } in gathered.iter() {
            let rows = &mut flood.by_tool_and_principal;
            if rows.len() < FLOOD_ROWS || rows.contains_key(parties) {
                *rows.entry(parties.clone()).or_default() += 1;
            }
        }
        let since = open.map_or_else(Instant::now, |open| open.since);
        let earlier =
            self.deliver(Bulletin::Flood(&flood), open.map_or(&Value::Null, |it| &it.earlier)).await?;
        self.flood = Some(OpenFlood { flood, earlier, since, updated: Instant::now() });
        let told =
            text::json(&Told { earlier: Value::Null, votes: 0, has_reminded: false, is_gathered: true });
        for Gathered { notice, reminder, .. } in gathered.drain(..) {
            match reminder {
                Some(_) => self.queue.put_back(NoticeRow { told: told.clone(), ..notice }, reminder),
                None => self.queue.remove(notice),
            }
        }
        Ok(())
    }

    async fn deliver(&self, bulletin: Bulletin<'_>, earlier: &Value) -> Result<Value, Undelivered> {
        let delivered = timeout(TIMEOUT, self.messenger.deliver(bulletin, earlier)).await;
        delivered.unwrap_or_else(|_| Err("it took too long".to_owned().into()))
    }

    /// The call as it may leave this machine. Nothing, if it has just been decided.
    async fn show(&self, handle: &str) -> Option<PendingCall> {
        let envelope = &self.envelope;
        let mut call = envelope.waiting_call(handle).await.ok()?;
        let arguments = Value::Object(std::mem::take(&mut call.arguments));
        let (secrets, limits) = (Redaction::secrets(), envelope.settings.limits.json);
        if let Value::Object(redacted) = secrets.value(arguments, limits).await {
            call.arguments = redacted;
        }
        call.reason = secrets.text(call.reason, limits).await;
        Some(PendingCall {
            call,
            url: envelope.approval_url(handle),
            command: envelope.command(&format!("show {handle}")),
        })
    }
}

/// When a fifth of its time is left.
fn reminder_of(request: &ApprovalRequest) -> Option<Time> {
    request.expires.map(|expires| expires - (expires - request.since) / 5)
}
