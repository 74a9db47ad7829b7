//! MCP's methods, as rmcp hands them over.

#![expect(
    deprecated,
    reason = "logging and subscribing are on their way out of the protocol, and clients still use them"
)]

use cameleer_runtime_agent::{EntryKind, ToolResult};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CancelledNotificationParam,
    CompleteRequestParams, CompleteResult, DiscoverResult, GetPromptRequestParams, GetPromptResponse,
    GetPromptResult, GetTaskParams, GetTaskResult, InitializeRequestParams, InitializeResult, JsonObject,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, MetaObject,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    ServerConfig, SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter, Tool,
    UnsubscribeRequestParams, UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use super::call::Answer;
use super::connection::{Connection, Requester, Wanted};
use super::exact;
use super::news::{Notifications, Subscriptions};
use super::resources::{Located, ResourceList};
use crate::channel::{Guest, LogLevel, Profile};
use crate::gateway::in_catalog;
use crate::{lock, wire};

type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;
type Result<T> = std::result::Result<T, ErrorData>;

impl ServerHandler for Connection {
    fn get_info(&self) -> ServerConfig {
        self.server.info()
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult> {
        context.peer.set_peer_info(request.clone());
        let mut greeting = self.negotiate_initialize(&request)?;
        greeting.instructions = self.server.instructions(&self.identity(context.extensions.get()));
        Ok(greeting)
    }

    async fn discover(&self, context: Context) -> Result<DiscoverResult> {
        let mut info = self.get_info();
        info.instructions = self.server.instructions(&self.identity(context.extensions.get()));
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let http = context.extensions.get();
        let identity = self.identity(http);
        let guest = self.guest(&context.peer, &identity);
        // The servers were started for this client, and may be waiting for its roots.
        if let Some((servers, client)) =
            self.server.servers().zip(context.peer.peer_info()).filter(|_| http.is_none())
        {
            let visitor = identity.visitor(Profile::declared(&client.capabilities, false), Some(guest));
            servers.visit(&visitor, |_| false).await;
        }
    }

    async fn on_cancelled(&self, cancelled: CancelledNotificationParam, _: NotificationContext<RoleServer>) {
        cancelled.request_id.iter().for_each(|id| self.cancel(id));
    }

    async fn on_roots_list_changed(&self, context: NotificationContext<RoleServer>) {
        let guest = self.guest(&context.peer, &self.identity(context.extensions.get()));
        self.server.servers().iter().for_each(|servers| servers.announce_roots(guest));
    }

    async fn set_level(&self, request: SetLevelRequestParams, context: Context) -> Result<()> {
        let level = json!(request.level).as_str().and_then(LogLevel::named);
        let Some((guest, level)) = self.requester(&context).await?.guest.zip(level) else { return Ok(()) };
        *lock(&guest.log_level) = Some(level);
        if let Some(servers) = self.server.servers() {
            servers.set_log_level(guest, level).await;
        }
        Ok(())
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        wire::typed(&self.server.exposed(EntryKind::Tool, name)?.definition().to_mcp()).ok()
    }

    async fn list_tools(&self, page: Page, context: Context) -> Result<ListToolsResult> {
        let requester = self.requester(&context).await?;
        let fields = self.server.list_tools(cursor(&page), &requester.identity, &requester.visitor()).await?;
        Ok(ListToolsResult { meta: exact::carrying(fields), ..ListToolsResult::with_all_items(Vec::new()) })
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse> {
        let requester = self.requester(&context).await?;
        let wanted = Wanted {
            kind: EntryKind::Tool,
            name: &request.name,
            arguments: request.arguments,
            state: request.request_state,
            responses: request.input_responses,
        };
        self.server
            .tool_response(self.call(wanted, &requester, &context).await?, requester.profile.has_rounds)
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Result<GetTaskResult> {
        let (task, receipt) =
            self.server.get_task(&request.task_id, &self.requester(&context).await?).await?;
        self.confirm_when_sent(receipt, &context);
        Ok(task)
    }

    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Result<()> {
        let identity = self.identity(context.extensions.get());
        self.server.update_task(&request.task_id, &request.input_responses, &identity).await
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Result<()> {
        self.server.cancel_task(&request.task_id, &self.identity(context.extensions.get())).await
    }

    async fn list_prompts(&self, page: Page, context: Context) -> Result<ListPromptsResult> {
        let requester = self.requester(&context).await?;
        let fields =
            self.server.list_prompts(cursor(&page), &requester.identity, &requester.visitor()).await?;
        Ok(ListPromptsResult {
            meta: exact::carrying(fields),
            ..ListPromptsResult::with_all_items(Vec::new())
        })
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse> {
        let requester = self.requester(&context).await?;
        let wanted = Wanted {
            kind: EntryKind::Prompt,
            name: &in_catalog(EntryKind::Prompt, &request.name),
            arguments: request.arguments,
            state: request.request_state,
            responses: request.input_responses,
        };
        Ok(match self.call(wanted, &requester, &context).await? {
            Answer::Question(question) => (*question).into(),
            Answer::Task(_) => unreachable!("only a tool's client is taken to follow tasks"),
            Answer::Result(result) => {
                let mut carrier = GetPromptResult::new(Vec::new());
                carrier.meta = self.carrying(result, EntryKind::Prompt, &requester)?;
                carrier.into()
            }
        })
    }

    async fn list_resources(&self, page: Page, context: Context) -> Result<ListResourcesResult> {
        let meta = exact::carrying(self.list_of(ResourceList::Resources, &page, &context).await?);
        Ok(ListResourcesResult { meta, ..ListResourcesResult::with_all_items(Vec::new()) })
    }

    async fn list_resource_templates(
        &self,
        page: Page,
        context: Context,
    ) -> Result<ListResourceTemplatesResult> {
        let meta = exact::carrying(self.list_of(ResourceList::Templates, &page, &context).await?);
        Ok(ListResourceTemplatesResult { meta, ..ListResourceTemplatesResult::with_all_items(Vec::new()) })
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse> {
        let requester = self.requester(&context).await?;
        let Located { reader, arguments } =
            self.server.locate(&request.uri, &requester.identity, &requester.visitor()).await?;
        let wanted = Wanted {
            kind: EntryKind::Resource,
            name: reader.name(),
            arguments: Some(arguments),
            state: request.request_state,
            responses: request.input_responses,
        };
        Ok(match self.call(wanted, &requester, &context).await? {
            Answer::Question(question) => (*question).into(),
            Answer::Task(_) => unreachable!("only a tool's client is taken to follow tasks"),
            Answer::Result(mut result) => {
                // A route does not know under which URI it was read.
                for contents in result.content.iter_mut().filter_map(Value::as_object_mut) {
                    contents.entry("uri").or_insert_with(|| request.uri.as_str().into());
                }
                let mut carrier = ReadResourceResult::new(Vec::new());
                carrier.meta = self.carrying(result, EntryKind::Resource, &requester)?;
                carrier.into()
            }
        })
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Result<()> {
        let requester = self.requester(&context).await?;
        self.subscriptions.add(&request.uri, &self.server, &requester.identity, &requester.visitor()).await
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Result<()> {
        self.subscriptions.remove(&request.uri).await;
        Ok(())
    }

    async fn complete(&self, request: CompleteRequestParams, context: Context) -> Result<CompleteResult> {
        let requester = self.requester(&context).await?;
        let mut params = json!({"ref": request.r#ref, "argument": request.argument});
        request.context.into_iter().for_each(|known| params["context"] = json!(known));
        let mut carrier = CompleteResult::default();
        if let Some(Value::Object(fields)) =
            self.server.complete(params, &requester.identity, &requester.visitor()).await?
        {
            carrier.meta = exact::carrying(fields);
        }
        Ok(carrier)
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        // rmcp narrows it to our capabilities.
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<()> {
        let (guest, news) = Guest::new(None);
        let requester =
            Requester { guest: Some(&guest), ..self.requester(subscription.request_context()).await? };
        let subscriptions = Subscriptions::default();
        let mut notifications =
            Notifications::new(&self.server, requester.identity.clone(), subscriptions.clone(), news);
        let tell = async {
            for uri in subscription.accepted().resource_subscriptions.iter().flatten() {
                // It has been acknowledged, and one that cannot be had is only never updated.
                let _ = subscriptions.add(uri, &self.server, &requester.identity, &requester.visitor()).await;
            }
            self.server.visit(&requester.identity, &requester.visitor()).await;
            while let Some(mut messages) = notifications.next().await {
                messages.iter_mut().for_each(|message| subscriptions.name_the_whole(message));
                for notification in messages.iter().filter_map(|message| wire::typed(message).ok()) {
                    // It fails if the client has not asked for these, or has gone, which ends the wait below.
                    let _ = subscription.sink().send(notification).await;
                }
            }
        };
        tokio::select! {
            () = tell => {}
            () = subscription.cancelled() => {}
        }
        Ok(())
    }
}

impl Connection {
    async fn list_of(&self, list: ResourceList, page: &Page, context: &Context) -> Result<JsonObject> {
        let requester = self.requester(context).await?;
        self.server.list_resources(list, cursor(page), &requester.identity, &requester.visitor()).await
    }

    fn carrying(
        &self,
        result: ToolResult,
        kind: EntryKind,
        requester: &Requester<'_>,
    ) -> Result<Option<MetaObject>> {
        wire::relayed(result, kind, requester.profile.has_rounds, self.server.config.exposes_errors)
            .map(exact::carrying)
    }
}

fn cursor(page: &Page) -> Option<&str> {
    page.as_ref()?.cursor.as_deref()
}
