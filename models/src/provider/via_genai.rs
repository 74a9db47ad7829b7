//! OpenAI's two formats, Anthropic's and Gemini's, through genai. The address and the key are ours, so that a model's
//! name never chooses another service.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    self, CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatRole, ChatStreamEvent, ContentPart,
    MessageContent,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget, webc};
use serde_json::json;
use tokio::sync::OnceCell;

use super::endpoint::Service;
use super::{Chunks, Failure, Provider, Request, Settings, salvage};
use crate::{Message, Part, Response, Role, ToolUse, Usage};

pub(super) struct ViaGenai {
    pub(super) format: Format,
    pub(super) settings: Settings,
}

pub(super) struct Format {
    pub(super) adapter: AdapterKind,
    /// With `{model}` where the model's name goes.
    pub(super) url: String,
    pub(super) credential: Credential,
    pub(super) streams: bool,
    /// Whether to set cache breakpoints.
    pub(super) caches: bool,
}

pub(super) enum Credential {
    /// The header that takes the key.
    Key(&'static str, Service),
    Google(Google),
}

/// A service account's key file, or else Google's default chain.
pub(super) struct Google(Option<PathBuf>, OnceCell<Arc<dyn gcp_auth::TokenProvider>>);

impl Format {
    pub(super) fn new(adapter: AdapterKind, url: String, credential: Credential) -> Self {
        Self { adapter, url, credential, streams: false, caches: false }
    }
}

impl Google {
    pub(super) fn new(account: Option<PathBuf>) -> Self {
        Self(account, OnceCell::new())
    }

    async fn token(&self) -> Result<String, gcp_auth::Error> {
        let provider = self.1.get_or_try_init(async || match &self.0 {
            Some(file) => {
                gcp_auth::CustomServiceAccount::from_file(file).map(|account| Arc::new(account) as _)
            }
            None => gcp_auth::provider().await,
        });
        Ok(provider
            .await?
            .token(&["https://www.googleapis.com/auth/cloud-platform"])
            .await?
            .as_str()
            .to_owned())
    }
}

#[async_trait]
impl Provider for ViaGenai {
    async fn respond(
        &self,
        model: &str,
        request: &Request<'_>,
        chunks: &Chunks,
    ) -> Result<Response, Failure> {
        let (header, key) = match &self.format.credential {
            Credential::Key(_, Service { lacks: Some(variable), .. }) => {
                return Err(Failure::lasting(format!("there is no key: set `apiKey`, or {variable}")));
            }
            Credential::Key(header, service) => (*header, service.key.clone()),
            Credential::Google(google) => (
                "authorization",
                Some(google.token().await.map_err(|error| {
                    Failure::lasting(format!("there are no Google credentials: {error}"))
                })?),
            ),
        };
        let mut headers = Vec::from_iter(key.iter().map(|key| {
            (header, if header == "authorization" { format!("Bearer {key}") } else { key.clone() })
        }));
        headers.extend(
            (self.format.adapter == AdapterKind::Anthropic)
                .then(|| ("anthropic-version", "2023-06-01".into())),
        );
        let url = self.format.url.replace("{model}", model);
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(url.clone()),
            auth: AuthData::RequestOverride { url, headers: headers.into() },
            // genai would take an ending such as `-max` for an effort, and cut it off the name.
            model: ModelIden::new(self.format.adapter, format!("{model}-named")),
        };
        self.send(model, target, request, chunks).await.map_err(|failure| failure.without(key.as_deref()))
    }
}

impl ViaGenai {
    async fn send(
        &self,
        model: &str,
        target: ServiceTarget,
        request: &Request<'_>,
        chunks: &Chunks,
    ) -> Result<Response, Failure> {
        let client = genai::Client::builder()
            .with_reqwest(self.settings.client()?)
            .build()
            .map_err(Failure::lasting)?;
        let mut options = ChatOptions::default()
            .with_capture_raw_body(true)
            .with_capture_usage(true)
            .with_capture_content(true);
        // With the Responses API it would ask for reasoning, which many models and accounts refuse.
        options = options
            .with_capture_tool_calls(true)
            .with_capture_reasoning_content(self.format.adapter != AdapterKind::OpenAIResp);
        options.extra_body = (self.format.adapter != AdapterKind::Gemini).then(|| json!({"model": model}));
        (options.temperature, options.top_p, options.max_tokens) =
            (self.settings.temperature, self.settings.top_p, self.settings.max_tokens);
        let chat = self.request(request, &mut options);
        if !self.format.streams {
            return match client.exec_chat(target, chat, Some(&options)).await {
                Ok(done)
                    if done.content.is_empty()
                        && done.stop_reason.is_none()
                        && done.usage.prompt_tokens.is_none() =>
                {
                    Err(Failure::lasting("the answer is not a model's response"))
                }
                Ok(mut done) => {
                    let raw = done.captured_raw_body.unwrap_or_default();
                    let refusal = ["/choices/0/message/refusal", "/output/0/content/0/refusal"]
                        .into_iter()
                        .find_map(|at| raw.pointer(at)?.as_str());
                    refusal.into_iter().for_each(|words| done.content = words.into());
                    response(done.content, done.reasoning_content, done.stop_reason, done.usage)
                }
                Err(genai::Error::ChatResponseGeneration { response_body, cause, .. }) => {
                    salvage::read(&response_body).ok_or_else(|| Failure::lasting(cause))
                }
                Err(error) => Err(failure(&error)),
            };
        }
        let (mut events, mut has_spoken) = (
            client
                .exec_chat_stream(target, chat, Some(&options))
                .await
                .map_err(|error| failure(&error))?
                .stream,
            false,
        );
        loop {
            let broken = match events.next().await {
                Some(Ok(ChatStreamEvent::End(end))) => {
                    let (content, usage) =
                        (end.captured_content.unwrap_or_default(), end.captured_usage.unwrap_or_default());
                    return response(
                        content,
                        end.captured_reasoning_content,
                        end.captured_stop_reason,
                        usage,
                    )
                    .map(without_fillers);
                }
                Some(Ok(ChatStreamEvent::Chunk(chunk))) => {
                    has_spoken |= chunks.send(chunk.content).is_ok();
                    continue;
                }
                Some(Ok(_)) => continue,
                Some(Err(error)) => failure(&error),
                None => Failure { is_passing: true, ..Failure::lasting("its stream broke off") },
            };
            // A second attempt would say again what has been passed on.
            return Err(Failure { is_passing: broken.is_passing && !has_spoken, ..broken });
        }
    }

    fn request(&self, request: &Request<'_>, options: &mut ChatOptions) -> ChatRequest {
        let mut chat = ChatRequest::new(request.messages.iter().map(message).collect());
        chat.system = request.system.map(String::from);
        let tool = |offer: &super::Offer| chat::Tool {
            // The Responses API wants to be told. Strict, it would make every optional argument a required one.
            strict: (self.format.adapter == AdapterKind::OpenAIResp).then_some(false),
            ..chat::Tool::new(offer.name.clone())
                .with_description(offer.description.clone())
                .with_schema(offer.schema.clone())
        };
        chat.tools =
            Some(request.tools.iter().map(tool).collect()).filter(|tools: &Vec<_>| !tools.is_empty());
        if self.format.caches {
            // After the tools and the instructions, which every conversation shares, and after this one so far.
            let shared = chat
                .system
                .take()
                .map(|system| ChatMessage::system(system).with_options(CacheControl::Ephemeral));
            chat.tools
                .iter_mut()
                .flatten()
                .last()
                .into_iter()
                .for_each(|last| last.cache_control = Some(CacheControl::Ephemeral));
            chat.messages
                .last_mut()
                .into_iter()
                .for_each(|last| last.options = Some(CacheControl::Ephemeral.into()));
            chat.messages.splice(..0, shared);
        }
        if self.format.adapter == AdapterKind::Anthropic {
            // It is required there, and genai would ask for the model's most, which only a stream may take.
            options.max_tokens.get_or_insert(8192);
        }
        chat
    }
}

fn message(message: &Message) -> ChatMessage {
    let part = |part: &Part| match part.clone() {
        Part::Text { text } => ContentPart::Text(text),
        Part::Reasoning { text } => ContentPart::ReasoningContent(text),
        Part::Signature { data } => ContentPart::ThoughtSignature(data),
        Part::Opaque { data } => ContentPart::from_custom(data, None),
        Part::ToolUse(call) => chat::ToolCall {
            fn_arguments: call.sendable_arguments(),
            call_id: call.id,
            fn_name: call.name,
            thought_signatures: None,
        }
        .into(),
        Part::ToolResult { id, name, text, .. } => {
            chat::ToolResponse { call_id: id, fn_name: Some(name), content: text }.into()
        }
    };
    let role = match message.role {
        Role::System => ChatRole::System,
        Role::User => ChatRole::User,
        Role::Assistant => ChatRole::Assistant,
        Role::Tool => ChatRole::Tool,
    };
    ChatMessage {
        role,
        content: MessageContent::from_parts(message.parts.iter().map(part).collect::<Vec<_>>()),
        options: None,
    }
}

fn response(
    content: MessageContent,
    reasoning: Option<String>,
    stop: Option<chat::StopReason>,
    usage: chat::Usage,
) -> Result<Response, Failure> {
    let part = |part| match part {
        ContentPart::Text(text) => Some(Part::Text { text }),
        ContentPart::ReasoningContent(text) => Some(Part::Reasoning { text }),
        ContentPart::ThoughtSignature(data) => Some(Part::Signature { data }),
        ContentPart::Custom(custom) => Some(Part::Opaque { data: custom.data }),
        ContentPart::ToolCall(call) => Some(Part::ToolUse(ToolUse {
            id: call.call_id,
            name: call.fn_name,
            arguments: call.fn_arguments,
        })),
        ContentPart::Binary(_) | ContentPart::ToolResponse(_) => None,
    };
    let mut parts: Vec<_> = content.into_iter().filter_map(part).collect();
    if !parts.iter().any(|part| matches!(part, Part::Reasoning { .. })) {
        parts.splice(..0, reasoning.map(|text| Part::Reasoning { text }));
    }
    let tokens = |count: Option<i32>| count.unwrap_or(0).max(0).unsigned_abs().into();
    let response = Response::new(
        parts,
        matches!(stop, Some(chat::StopReason::MaxTokens(_))),
        Usage { input: tokens(usage.prompt_tokens), output: tokens(usage.completion_tokens) },
    );
    let is_empty = response.message.calls().next().is_none() && response.message.text().trim().is_empty();
    let stopped = |why, is_passing| {
        Err(Failure { is_passing, ..Failure::lasting(format!("it stopped with `{why}`, and said nothing")) })
    };
    match stop.filter(|_| is_empty) {
        Some(chat::StopReason::ContentFilter(why) | chat::StopReason::MaxTokens(why)) => stopped(why, false),
        Some(chat::StopReason::Other(why)) => stopped(why, true),
        _ => Ok(response),
    }
}

/// Where a stream's calls are not numbered from 0, genai fills the gap with copies of the next call's first piece.
fn without_fillers(mut response: Response) -> Response {
    let is_filler = |piece: &ToolUse, call: &ToolUse| {
        (&piece.id, &piece.name) == (&call.id, &call.name)
            && (piece.sendable_arguments() == json!({}) || piece.arguments == call.arguments)
    };
    let parts = &mut response.message.parts;
    parts.reverse();
    parts.dedup_by(|earlier, later| matches!((earlier, later), (Part::ToolUse(piece), Part::ToolUse(call)) if is_filler(piece, call)));
    parts.reverse();
    response
}

fn failure(error: &genai::Error) -> Failure {
    use genai::Error;
    match error {
        Error::HttpError { status, headers, body, .. }
        | Error::WebModelCall {
            webc_error: webc::Error::ResponseFailedStatus { status, headers, body },
            ..
        } => Failure::refused(*status, headers, body),
        Error::WebModelCall { webc_error: webc::Error::Reqwest(error), .. } => Failure::in_transit(error),
        Error::WebModelCall { webc_error, .. } => Failure::lasting(webc_error),
        Error::WebStream { error, .. } => {
            error.downcast_ref().map_or_else(|| Failure::in_transit(&**error), failure)
        }
        other => Failure::lasting(other),
    }
}
