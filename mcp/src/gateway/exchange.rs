//! One request of a call to its server, with what comes back besides the answer. Nothing that may have arrived is sent again.

use std::time::Duration;

use cameleer_runtime_agent::{CallContext, EntryKind, Evidence, Span, ToolError, Unanswered};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rmcp::model::TASKS_EXTENSION_ID;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::client::{Aside, Client, Failure, Inbox, Listener, Request};
use super::forward::Forward;
use super::link::{Connection, Link, Visitor};
use super::questions;
use crate::channel::{CallChannel, Leaving, Profile};

/// How long an answer may still come after a call was told to stop, before its outcome is unknown.
pub(super) const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) struct Exchange<'a> {
    pub(super) forward: &'a Forward,
    pub(super) context: &'a CallContext,
    pub(super) channel: Option<&'a CallChannel>,
    pub(super) method: &'static str,
    /// Whether the server is told that it may answer with a task.
    pub(super) takes_task: bool,
}

/// A server's question that this call has yet to answer. If the call ends first, the question may have been another's.
struct OpenQuestion<'a>(Option<Aside>, &'a Inbox);

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|question| self.1.hand_back(question));
    }
}

impl Exchange<'_> {
    /// The server's result, or why there is none. What that proves has been told to the envelope.
    pub(super) async fn send(&self, params: &mut Value) -> Result<Result<Value, Failure>, ToolError> {
        let Forward { upstream, entry, .. } = self.forward;
        let caller = self.context.caller();
        let visitor = Visitor {
            principal: &caller.principal,
            profile: self.channel.map(CallChannel::profile),
            guest: self.channel.and_then(|channel| channel.guest.as_ref()),
            session: caller.session.as_deref(),
        };
        let mut may_retry = true;
        loop {
            let (link, connection) = match upstream.connection_for(&visitor).await {
                Ok(found) => found,
                Err(Failure::Lost(why)) => return Ok(Err(Failure::NotSent(why))),
                Err(why @ (Failure::Unauthorized(_) | Failure::Full(_))) => return Ok(Err(why)),
                Err(why) => return Ok(Err(Failure::NotSent(why.to_string()))),
            };
            let _on_its_way = link.calls.token();
            if !link.offer().is_some_and(|offer| offer.has(entry)) {
                let server = upstream.name();
                return Err(ToolError::Refused(format!(
                    "The MCP server `{server}` does not offer this to this client as it was listed."
                )));
            }
            self.prepare(&link, &connection).await;
            if self.is_unwanted() {
                return Err(ToolError::Refused(
                    "The call was given up before it was sent, and did not run.".into(),
                ));
            }
            let mut answer = self.request(&connection.client, params).await;
            if let Some(task) = answer.as_ref().ok().filter(|result| result["resultType"] == "task") {
                answer = Box::pin(self.follow_task(&visitor, task.clone())).await;
            }
            link.welcome(&visitor);
            self.context.saw(match &answer {
                // A tool runs again from its start with the answers, so it has done nothing that it may not do twice.
                Ok(result) if result["resultType"] == "input_required" => Evidence::NamedRefusal,
                Ok(result) if result["isError"] == true => Evidence::ToolError,
                Ok(_) => Evidence::Done,
                Err(failure) => failure.evidence(),
            });
            match answer {
                Err(failure) if failure.needs_new_connection() && std::mem::take(&mut may_retry) => {
                    link.give_up(&connection, failure)
                }
                Err(Failure::Lost(_)) if self.forward.is_read_only && self.is_unwanted() => {
                    return Err(ToolError::Refused("The client cancelled this call.".into()));
                }
                answer => {
                    if matches!(answer, Err(Failure::Lost(_))) {
                        link.nudge.notify_one();
                    }
                    return Ok(answer);
                }
            }
        }
    }

    /// Tells a server of the older era what it would have learnt from the client before a call.
    async fn prepare(&self, link: &Link, connection: &Connection) {
        let Some(channel) = self.channel.filter(|_| link.principal.get().is_some()) else { return };
        if let Some(level) = channel.abilities(|abilities| abilities.log_level) {
            connection.set_log_level(level).await;
        }
        let lacks_roots = {
            let roots = link.roots.borrow();
            roots.are_wanted && roots.known.is_none()
        };
        if lacks_roots && link.profile.has_rounds && link.profile.has("roots") {
            Box::pin(self.fetch_roots(link)).await;
        }
    }

    /// A stateless client can be asked for its roots only during a call, and the server has asked before.
    async fn fetch_roots(&self, link: &Link) {
        const ASKS_AGAIN_WITHIN: Duration = Duration::from_secs(1);
        /// Nothing says when a server has taken them in.
        const TAKING_THEM_IN: Duration = Duration::from_millis(100);

        let Ok(roots) = self.ask(json!({"method": "roots/list", "params": {}})).await else { return };
        let mut changes = link.roots.subscribe();
        let before = changes.borrow().answers;
        link.roots.send_modify(|known| known.known = Some(roots));
        link.announce_roots();
        let _ = timeout(ASKS_AGAIN_WITHIN, changes.wait_for(|roots| roots.answers > before)).await;
        sleep(TAKING_THEM_IN).await;
    }

    async fn request(&self, client: &Client, params: &mut Value) -> Result<Value, Failure> {
        let id = client.next_id();
        self.write_meta(client, id, params);
        let span = self.trace(id, params);
        let (sender, mut asides) = mpsc::channel(Inbox::BACKLOG);
        let entry = &self.forward.entry;
        let mut request = Request {
            id,
            method: self.method,
            params: params.take(),
            schema: entry.listed.get("inputSchema").filter(|_| entry.key.0 == EntryKind::Tool),
            listener: Some(Listener { principal: self.context.caller().principal.clone(), asides: sender }),
        };
        let answer = tokio::select! {
            biased;
            answer = self.hear_during(client.send(&mut request), &mut asides, client) => answer,
            () = self.give_up(client, id) => Err(Failure::Lost("it did not answer before the call was given up".into())),
        };
        // A server sends its last progress before its answer, and so do we.
        while let Ok(aside) = asides.try_recv() {
            match aside.id {
                Some(_) => client.inbox.hand_back(aside),
                None => Box::pin(self.tell(aside)).await,
            }
        }
        *params = request.params;
        match (span, &answer) {
            (Some(span), Ok(result)) if result["isError"] == true => span.set("error.type", "tool_error"),
            (Some(span), Err(_)) => span.set("error.type", "_OTHER"),
            _ => {}
        }
        answer
    }

    /// Starts the span of the request `id`, and names it in `params` as the server's parent.
    fn trace(&self, id: u64, params: &mut Value) -> Option<Span> {
        let tool = params["name"].as_str().filter(|_| self.forward.entry.key.0 == EntryKind::Tool);
        let name = || tool.map_or(self.method.into(), |tool| format!("{} {tool}", self.method));
        let span = self.context.trace_request(name)?;
        span.set("mcp.method.name", self.method);
        span.set("jsonrpc.request.id", id.to_string());
        span.set("cameleer.server", self.forward.upstream.name());
        if let Some(tool) = tool {
            span.set("gen_ai.operation.name", "execute_tool");
            span.set("gen_ai.tool.name", tool);
        }
        span.context().fields().for_each(|(name, value)| params["_meta"][name] = value.into());
        Some(span)
    }

    pub(super) fn write_meta(&self, client: &Client, id: u64, params: &mut Value) {
        let mut meta = serde_json::Map::new();
        if let Some(channel) = self.channel {
            let is_outermost = channel.is_for(self.context.tool());
            channel.abilities(|abilities| {
                meta.extend(abilities.meta.iter().filter(|_| is_outermost).flat_map(|meta| (**meta).clone()));
                meta.extend(abilities.progress_token.as_ref().map(|_| ("progressToken".into(), id.into())));
                if client.has_rounds() {
                    meta.insert(Profile::META_KEY.into(), abilities.profile.capabilities());
                    meta.extend(
                        abilities
                            .log_level
                            .map(|level| ("io.modelcontextprotocol/logLevel".into(), level.name().into())),
                    );
                }
            });
        }
        if self.takes_task && client.has_rounds() {
            meta.entry(Profile::META_KEY).or_insert(Value::Null)["extensions"][TASKS_EXTENSION_ID] =
                json!({});
        }
        let fields = params.as_object_mut().expect("they are an object");
        fields.shift_remove("_meta");
        fields.extend((!meta.is_empty()).then(|| ("_meta".into(), meta.into())));
    }

    /// Waits for `answer`, and meanwhile passes on what the server tells and asks.
    async fn hear_during<T>(
        &self,
        answer: impl Future<Output = T>,
        asides: &mut mpsc::Receiver<Aside>,
        client: &Client,
    ) -> T {
        let mut answer = std::pin::pin!(answer);
        let mut questions = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                answer = &mut answer => return answer,
                Some(()) = questions.next() => {}
                Some(aside) = asides.recv() => match aside.id {
                    Some(_) => questions.push(Box::pin(self.answer(client, OpenQuestion(Some(aside), &client.inbox)))),
                    None => Box::pin(self.tell(aside)).await,
                },
            }
        }
    }

    async fn tell(&self, Aside { method, mut params, .. }: Aside) {
        let Some(channel) = self.channel else { return };
        questions::redact(self.context, &mut params, &["message", "data"]).await;
        if method == "notifications/progress" {
            channel.tell_progress(params).await
        } else {
            channel.tell_log(params, true).await
        }
    }

    async fn answer(&self, client: &Client, mut open: OpenQuestion<'_>) {
        let Some(question) = &open.0 else { return };
        let answer = question.withdrawn.run_until_cancelled(self.ask(question.request())).await;
        if let Some((id, answer)) = open.0.take().and_then(|question| question.id).zip(answer) {
            client.reply(id, answer);
        }
    }

    /// Asks something that the server waits for.
    pub(super) async fn ask(&self, request: Value) -> Result<Value, String> {
        let asked =
            questions::ask(self.context, self.forward.upstream.name(), "question", request, true).await;
        asked.map_err(|unanswered| match unanswered {
            Unanswered::Unavailable(why) => why,
            Unanswered::Later => "the client cannot answer now".into(),
        })
    }

    /// Whether the call was told to stop, or its client no longer wants it.
    pub(super) fn is_unwanted(&self) -> bool {
        self.context.is_cancelled() || self.client_leaves().now_or_never().is_some()
    }

    /// A client that only hangs up may come back for the result of a write. A call inside another is a part of that.
    pub(super) async fn client_leaves(&self) {
        match self.channel.filter(|channel| channel.is_for(self.context.tool())) {
            Some(channel) if self.forward.is_read_only => channel.left(Leaving::HungUp).await,
            Some(channel) => channel.left(Leaving::Cancelled).await,
            None => std::future::pending().await,
        }
    }

    /// Completes when the request `id` is no longer waited for.
    async fn give_up(&self, client: &Client, id: u64) {
        let may_still_answer = tokio::select! {
            // Its caller may repeat it to learn the outcome, so it is left to finish.
            () = self.context.cancelled() => true,
            () = self.client_leaves() => !self.forward.is_read_only && client.cancel(id),
        };
        if may_still_answer {
            Box::pin(sleep(GRACE)).await;
        }
    }
}
