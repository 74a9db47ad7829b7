//! Follows a task that a server has answered a call with. To the envelope, the call simply runs until that ends.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::client::Failure;
use super::exchange::{Exchange, GRACE};
use super::link::Visitor;
use super::questions;

/// Many tasks are over at once, so the pauses grow from this to what the server asks for.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A task outlives its connection, so a server may be away for this long.
const LONGEST_SILENCE: Duration = Duration::from_mins(1);

impl Exchange<'_> {
    /// The result that `task` comes to. The server has the call by now, so only its own error can say that it did not run.
    pub(super) async fn follow_task(&self, visitor: &Visitor<'_>, task: Value) -> Result<Value, Failure> {
        let id = task["taskId"].as_str().ok_or_else(|| Failure::Lost("its task has no id".into()))?;
        let mut polling = std::pin::pin!(self.poll_task(visitor, id));
        tokio::select! {
            ended = &mut polling => return ended,
            () = self.context.cancelled() => {}
            () = self.client_leaves() => {}
        }
        let cancel = async {
            let _ = self.ask_server(visitor, "tasks/cancel", json!({"taskId": id})).await;
            polling.await
        };
        let too_late = |_| Failure::Lost("its task had not ended when the call was given up".into());
        tokio::time::timeout(GRACE, cancel).await.map_err(too_late)?
    }

    async fn poll_task(&self, visitor: &Visitor<'_>, id: &str) -> Result<Value, Failure> {
        let mut pause = FIRST_PAUSE;
        let mut last_heard = Instant::now();
        let mut asked = HashSet::new();
        let mut answering = FuturesUnordered::new();
        let mut told = (0, Value::Null);
        loop {
            tokio::select! {
                () = sleep(pause) => {}
                Some(answered) = answering.next() => answered?,
            }
            let mut task = match self.ask_server(visitor, "tasks/get", json!({"taskId": id})).await {
                Ok(task) => task,
                Err(failure)
                    if matches!(failure, Failure::Rpc(_)) || last_heard.elapsed() > LONGEST_SILENCE =>
                {
                    return Err(Failure::Lost(format!("its task could not be followed: {failure}")));
                }
                Err(_) => {
                    pause = USUAL_PAUSE;
                    continue;
                }
            };
            last_heard = Instant::now();
            match task["status"].as_str() {
                Some("completed") => return Ok(task["result"].take()),
                Some("failed") => return Err(Failure::Rpc(task["error"].take())),
                Some("cancelled") => return Err(Failure::Lost("its task was cancelled".into())),
                _ => {}
            }
            for (key, request) in task["inputRequests"].as_object().into_iter().flatten() {
                if asked.insert(key.clone()) {
                    answering.push(self.answer_task(visitor, id, key.clone(), request.clone()));
                }
            }
            questions::redact(self.context, &mut task, &["statusMessage"]).await;
            if let Some(channel) =
                self.channel.filter(|_| task["statusMessage"].is_string() && task["statusMessage"] != told.1)
            {
                told = (told.0 + 1, task["statusMessage"].take());
                channel.tell_progress(json!({"progress": told.0, "message": told.1})).await;
            }
            let wanted = task["pollIntervalMs"].as_u64().map_or(USUAL_PAUSE, Duration::from_millis);
            pause = (pause * 2).min(wanted.clamp(FIRST_PAUSE, LONGEST_PAUSE));
        }
    }

    /// A question that the client cannot answer would hold the task for ever, so that is cancelled.
    async fn answer_task(
        &self,
        visitor: &Visitor<'_>,
        id: &str,
        key: String,
        request: Value,
    ) -> Result<(), Failure> {
        let why = match self.ask(request).await {
            Ok(answer) => {
                let update = json!({"taskId": id, "inputResponses": {key: answer}});
                let Err(failure) = self.ask_server(visitor, "tasks/update", update).await else {
                    return Ok(());
                };
                failure.to_string()
            }
            Err(why) => why,
        };
        let _ = self.ask_server(visitor, "tasks/cancel", json!({"taskId": id})).await;
        Err(Failure::Lost(format!("its task had a question that was not answered: {why}")))
    }

    async fn ask_server(
        &self,
        visitor: &Visitor<'_>,
        method: &str,
        mut params: Value,
    ) -> Result<Value, Failure> {
        let (link, connection) = self.forward.upstream.connection_for(visitor).await?;
        let client = &connection.client;
        let id = client.next_id();
        Self { takes_task: true, ..*self }.write_meta(client, id, &mut params);
        let answer = client.ask(method, params).await;
        match answer {
            Err(failure) if failure.needs_new_connection() => {
                let why = failure.to_string();
                link.give_up(&connection, failure);
                Err(Failure::Lost(why))
            }
            answer => answer,
        }
    }
}
