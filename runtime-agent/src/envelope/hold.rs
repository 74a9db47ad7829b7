//! Keeps a caller waiting for a call that waits, so that an approval is to it what a slow tool is.
//!
//! A hold only reads the stored call. It has no seat and no timeout, and dropping it loses nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::answer::{Answer, Responder};
use super::{Envelope, approval};
use crate::call::{ToolCall, ToolResult};
use crate::client::Notice;
use crate::lifecycle::{Call, CallId, Recorded, State, Verdict};
use crate::limits::{JsonSize, Quota, Share};
use crate::store::{StoreError, Tx};

/// Proxies and clients take a minute of silence for a failure.
const BETWEEN_PROGRESS: Duration = Duration::from_secs(15);
/// An attempt that no approval has set off ends without a change to any request.
const BETWEEN_LOOKS_AT_A_RUN: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_hours(7 * 24);
/// Each time this weight of arguments counts as one more held call.
const WEIGHT_OF_A_PLACE: u64 = 16 << 10;

/// How a door lets a call be held.
#[derive(Debug, Clone)]
pub struct Hold {
    /// How long its caller can wait.
    pub patience: Duration,
    /// What else it takes one of meanwhile, such as the connections that may stay open.
    pub places: Option<Quota>,
}

struct Held<'a> {
    envelope: &'a Arc<Envelope>,
    call: ToolCall,
    places: Option<Quota>,
    shares: Vec<Share>,
    deadline: Instant,
    /// What its caller is told if the hold ends now.
    answer: ToolResult,
    progress: u32,
    has_company: bool,
}

/// What the store says of a call.
struct Look {
    call: Option<Call>,
    /// On the request that it was last seen to wait under.
    verdict: Option<Verdict>,
    last_row: i64,
}

enum Next {
    Answer,
    /// It has paused, and goes on when it is made again.
    CallAgain,
}

impl Envelope {
    /// `waiting` is what `call` was just answered. If that is no wait, or the hold ends first, it is the answer still.
    pub(crate) async fn hold(
        self: &Arc<Self>,
        call: ToolCall,
        waiting: ToolResult,
        hold: Hold,
    ) -> ToolResult {
        let _awaited_at_a_stop = self.tasks.token();
        let mut held = Held {
            envelope: self,
            call,
            places: hold.places,
            shares: Vec::new(),
            deadline: Instant::now() + hold.patience.min(LONGEST),
            answer: waiting,
            progress: 0,
            has_company: false,
        };
        while let Ok(Next::CallAgain) = held.follow().await {
            held.answer = self.call(held.call.clone().going_on().into()).await;
        }
        held.answer
    }

    /// Waits until the request that `waiting` names has been decided, or the process stops.
    pub(crate) async fn until_decided(self: &Arc<Self>, waiting: &ToolResult) {
        let Some((id, handle)) = waits_as(waiting) else { return };
        while !self.tasks.is_closed() {
            match self.look_at(&id, &handle).await {
                Ok(Look { verdict: None, last_row, .. }) => _ = self.request_changes(id.row, last_row).await,
                Ok(_) | Err(_) => return,
            }
        }
    }

    async fn look_at(&self, id: &CallId, handle: &str) -> Result<Look, StoreError> {
        let (id, handle) = (id.clone(), handle.to_owned());
        let look = move |tx: &mut Tx<'_>| {
            let verdict = tx.request(&handle)?.and_then(|request| request.verdict);
            Ok(Look { call: tx.call(&id)?, verdict, last_row: tx.totals.last_id })
        };
        self.store.read(look).await
    }
}

/// The call that waits, and its handle.
fn waits_as(answer: &ToolResult) -> Option<(CallId, String)> {
    answer.call.as_deref().and_then(CallId::parse).zip(answer.handle.clone())
}

impl Held<'_> {
    async fn follow(&mut self) -> Result<Next, StoreError> {
        let envelope = self.envelope;
        let Some((id, mut handle)) = waits_as(&self.answer) else { return Ok(Next::Answer) };
        let (is_repeat, waits_inside) = (self.answer.duplicate, self.answer.waits_inside);
        let mut is_known_to_caller = is_repeat;
        loop {
            let Look { call, verdict, last_row } = envelope.look_at(&id, &handle).await?;
            let Some(open) = call.as_ref().filter(|call| call.is_open()) else {
                return Ok(self.conclude(call, verdict, is_repeat, waits_inside).await);
            };
            let progress = match open.request() {
                Some(request) => {
                    if request.handle != handle {
                        handle.clone_from(&request.handle);
                        self.answer = approval::waiting(envelope, open, request, false);
                        is_known_to_caller = false;
                    }
                    // The user must hear of an unknown outcome at once, and nobody is answered after a stop.
                    if (request.is_unknown_outcome() && !is_known_to_caller) || envelope.tasks.is_closed() {
                        return Ok(Next::Answer);
                    }
                    approval::progress(envelope, open, request)
                }
                None => {
                    self.answer = approval::running(&self.call.tool);
                    format!("This call of {} is approved, and runs.", open.intent.tool)
                }
            };
            if !self.has_place() || !self.wait(open, last_row, progress).await {
                return Ok(Next::Answer);
            }
        }
    }

    /// Waits until `open` may have changed, and says whether there is time left.
    async fn wait(&mut self, open: &Call, last_row: i64, progress: String) -> bool {
        let envelope = self.envelope;
        let deadline = self.deadline;
        let is_running = open.request().is_none();
        let woken = tokio::select! {
            biased;
            () = sleep_until(deadline) => return false,
            woken = envelope.request_changes(open.id.row, last_row) => Some(woken),
            () = sleep(BETWEEN_LOOKS_AT_A_RUN), if is_running => None,
            () = self.keep_telling(progress) => None,
        };
        self.has_company |= woken.is_some_and(|woken| woken.has_company);
        true
    }

    async fn keep_telling(&mut self, message: String) {
        let Some(client) = &self.call.client else { return std::future::pending().await };
        loop {
            self.progress += 1;
            let progress = f64::from(self.progress);
            client.notify(Notice::Progress { progress, total: None, message: Some(message.clone()) }).await;
            sleep(BETWEEN_PROGRESS).await;
        }
    }

    fn has_place(&mut self) -> bool {
        if self.shares.is_empty() {
            let principal = &self.call.caller.principal;
            let weight = 1 + JsonSize::of_value(&self.call.arguments).weight() / WEIGHT_OF_A_PLACE;
            let own = self.envelope.held.take(principal, weight);
            let of_door = self.places.iter().map(|places| places.take(principal, 1));
            self.shares = of_door.chain([own]).collect::<Result<_, _>>().unwrap_or_default();
        }
        !self.shares.is_empty()
    }

    /// For a call that neither waits nor runs any longer.
    async fn conclude(
        &mut self,
        call: Option<Call>,
        verdict: Option<Verdict>,
        is_repeat: bool,
        waits_inside: bool,
    ) -> Next {
        let tool = &self.call.tool;
        self.answer = match (&verdict, call.as_ref().map(|call| (call, &call.state))) {
            (Some(Verdict::Expired { .. } | Verdict::Withdrawn { .. }), _) if waits_inside => {
                approval::abandoned(tool)
            }
            (Some(Verdict::Expired { .. }), _) => approval::expired(tool),
            (Some(Verdict::Withdrawn { .. }), _) => {
                ToolResult::error(format!("This call of {tool} was cancelled, and did not run."))
            }
            _ if waits_inside => return Next::CallAgain,
            // What has run may have been its twin.
            (Some(Verdict::Approved { .. }), _) if self.call.begin.is_some() => return Next::CallAgain,
            (_, Some((_, State::Paused { consent: Some(_), .. }))) => return Next::CallAgain,
            (_, Some((call, State::Ended(ended)))) => {
                let is_earlier_result = matches!(
                    (&verdict, &ended.recorded),
                    (Some(Verdict::Denied { .. }), Recorded::Result(_))
                );
                let is_second_answer = is_earlier_result || (is_repeat && self.has_company);
                let result = ToolResult {
                    duplicate: is_repeat || is_earlier_result,
                    is_second_answer: is_second_answer && call.intent.key.is_none(),
                    call: Some(call.id.to_string()),
                    ..approval::recorded(tool, &ended.recorded)
                };
                let dropped_arguments = std::mem::take(&mut self.answer.dropped_arguments);
                let result = self.envelope.hand_over(&self.call, result, call.clone()).await;
                ToolResult { dropped_arguments, ..result }
            }
            // Another of its callers has been told why.
            _ => ToolResult::error(format!(
                "This call of {tool} was decided, and had no effect. It can be made again."
            )),
        };
        Next::Answer
    }
}

impl Envelope {
    /// Gives `asker` what `ended` has recorded, so that it can learn who has that. It needs no record: it is no new call.
    pub(super) async fn hand_over(
        self: &Arc<Self>,
        asker: &ToolCall,
        result: ToolResult,
        ended: Call,
    ) -> ToolResult {
        let (mut responder, awaited) = Responder::new(self, asker);
        responder.answers_to(&asker.caller);
        responder.answer(Answer::already_recorded(result).of(ended)).await;
        awaited.receive().await.expect("it has been answered")
    }
}
