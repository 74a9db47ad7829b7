//! Amazon Bedrock's Converse, and the signature that it takes.

use async_trait::async_trait;
use cameleer_runtime_agent::{Options, Setting};
use reqsign::Signer;
use reqsign::aws::{
    DefaultCredentialProvider, DefaultSigner, PercentEncodingMode, RequestSigner, StaticCredentialProvider,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::endpoint::{Service, label};
use super::transport::{self, Transport};
use super::{Chunks, Failure, Offer, Provider, Request, Turn, object, text, tokens, tool_use};
use crate::{Message, Part, Response, Role, Usage};

pub(super) struct Bedrock {
    service: Service,
    transport: Transport,
    region: String,
    /// The access key, its secret and a session's token. Without them, AWS's default chain is asked.
    keys: Option<(String, String, Option<String>)>,
    signer: OnceCell<DefaultSigner>,
    caches: bool,
}

impl Bedrock {
    pub(super) fn read(transport: Transport, options: &mut Options) -> Self {
        let inherited = ["AWS_REGION", "AWS_DEFAULT_REGION"]
            .into_iter()
            .find_map(|name| Some(Setting::new(name, std::env::var(name).ok()?)));
        let region = options
            .filled("region")
            .or(inherited)
            .and_then(|region| options.faults().keep(label(&region)))
            .unwrap_or("us-east-1".into());
        options.choice("operation", &[("converse", ())]);
        // Both follow from whether keys and an endpoint are given.
        let _ = (options.flag("useDefaultCredentialsProvider"), options.flag("overrideEndpoint"));
        let access = options.filled("accessKey");
        let secret = options.filled("secretKey");
        let token = options.text("sessionToken");
        if let Some(half) = access.clone().xor(secret.clone()) {
            options.faults().push(half.fault("`accessKey` and `secretKey` go together"));
        }
        Self {
            service: Service::read(
                &format!("https://bedrock-runtime.{region}.amazonaws.com"),
                "AWS_BEARER_TOKEN_BEDROCK",
                options,
            ),
            keys: access
                .zip(secret)
                .map(|(access, secret)| (access.value.trim().into(), secret.value.trim().into(), token)),
            caches: options
                .choice("promptCaching", &[("true", true), ("auto", true), ("false", false)])
                .unwrap_or(false),
            signer: OnceCell::new(),
            transport,
            region,
        }
    }

    async fn signed(&self, request: http::Request<String>) -> Result<http::Request<String>, Failure> {
        let signer = self.signer.get_or_init(async || {
            // Every service but S3 encodes the path once more for its signature, and a model's id has a `:`.
            let context = reqsign::default_context();
            let signing = RequestSigner::new("bedrock", &self.region)
                .with_percent_encoding_mode(PercentEncodingMode::Double);
            match &self.keys {
                Some((access, secret, token)) => {
                    let keys =
                        token.iter().fold(StaticCredentialProvider::new(access, secret), |keys, token| {
                            keys.with_session_token(token)
                        });
                    Signer::new(context, keys, signing)
                }
                None => Signer::new(context, DefaultCredentialProvider::new(), signing),
            }
        });
        let (mut parts, body) = request.into_parts();
        parts.headers.insert(
            "x-amz-content-sha256",
            const_hex::encode(Sha256::digest(&body)).parse().map_err(Failure::lasting)?,
        );
        signer
            .await
            .sign(&mut parts, None)
            .await
            .map_err(|error| Failure::lasting(format!("there are no AWS credentials: {error}")))?;
        Ok(http::Request::from_parts(parts, body))
    }

    fn body(&self, model: &str, request: &Request<'_>) -> Value {
        let with_point = |mut blocks: Vec<Value>| {
            blocks.extend(
                (self.caches && !blocks.is_empty()).then(|| json!({"cachePoint": {"type": "default"}})),
            );
            Value::from(blocks)
        };
        // Roles must alternate, and results count as the user's.
        let is_model = |message: &Message| message.role == Role::Assistant;
        let mut turns: Vec<_> = request
            .messages
            .chunk_by(|a, b| is_model(a) == is_model(b))
            .map(|run| {
                let blocks: Vec<_> = run
                    .iter()
                    .flat_map(|message| &message.parts)
                    .filter_map(|part| block(part, model, !request.tools.is_empty()))
                    .collect();
                json!({"role": if is_model(&run[0]) { "assistant" } else { "user" }, "content": blocks})
            })
            .collect();
        if let Some(last) = turns.last_mut() {
            last["content"] = with_point(last["content"].as_array().cloned().unwrap_or_default());
        }
        let settings = request.settings;
        let system = settings.system_message.iter().map(|text| json!({"text": text})).collect();
        let inference = object([
            ("temperature", settings.temperature.into()),
            ("topP", settings.top_p.into()),
            ("maxTokens", settings.max_tokens.into()),
        ]);
        object([
            ("messages", turns.into()),
            ("system", with_point(system)),
            ("toolConfig", object([("tools", with_point(request.tools.iter().map(tool).collect()))])),
            ("inferenceConfig", inference),
        ])
    }

    async fn ask(&self, request: http::Request<String>) -> Result<Response, Failure> {
        const READ: [&str; 3] = ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"];
        let answer = transport::whole(self.transport.send(request).await?).await?;
        let blocks = answer["output"]["message"]["content"].as_array().ok_or_else(Failure::not_a_response)?;
        let turn = Turn {
            parts: blocks.iter().map(part).collect(),
            stop_reason: text(&answer["stopReason"]).into(),
            usage: Usage {
                input: tokens(&answer["usage"], &READ),
                output: tokens(&answer["usage"], &["outputTokens"]),
            },
        };
        turn.judged()
    }
}

fn tool(offer: &Offer) -> Value {
    let specification = object([
        ("name", offer.name.as_str().into()),
        // An empty one is refused.
        ("description", Some(offer.description.as_str()).filter(|text| !text.is_empty()).into()),
        ("inputSchema", json!({"json": offer.schema})),
    ]);
    json!({"toolSpec": specification})
}

fn part(block: &Value) -> Part {
    match (block.get("text"), block.get("toolUse")) {
        (Some(words), _) => Part::Text { text: text(words).into() },
        (_, Some(call)) => tool_use(&call["toolUseId"], &call["name"], &call["input"]),
        _ => Part::Opaque { data: block.clone() },
    }
}

/// Only Claude and Nova take a result's `status`. The other models are told in words.
fn failed_result(id: &str, text: &str, model: &str) -> Value {
    if ["anthropic.", "claude", "amazon.nova"].iter().any(|family| model.contains(family)) {
        json!({"toolResult": {"toolUseId": id, "content": [{"text": text}], "status": "error"}})
    } else {
        json!({"toolResult": {"toolUseId": id, "content": [{"text": format!("Error: {text}")}]}})
    }
}

/// Without a `toolConfig`, as when every tool is switched off, Converse refuses blocks about tools.
fn block(part: &Part, model: &str, has_tools: bool) -> Option<Value> {
    Some(match part {
        Part::Text { text } if !text.trim().is_empty() => json!({"text": text}),
        Part::Opaque { data } if data.get("reasoningContent").is_some() => data.clone(),
        Part::ToolUse(call) if has_tools => {
            json!({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.sendable_arguments()}})
        }
        Part::ToolResult { id, text, is_error: true, .. } if has_tools => failed_result(id, text, model),
        Part::ToolResult { id, text, .. } if has_tools => {
            json!({"toolResult": {"toolUseId": id, "content": [{"text": text}]}})
        }
        Part::ToolUse(call) => json!({"text": format!("(called {} with {})", call.name, call.arguments)}),
        Part::ToolResult { name, text, .. } => json!({"text": format!("(result of {name}: {text})")}),
        _ => return None,
    })
}

#[async_trait]
impl Provider for Bedrock {
    async fn respond(&self, model: &str, request: &Request<'_>, _: &Chunks) -> Result<Response, Failure> {
        let url = format!("{}/model/{}/converse", self.service.base, transport::path_segment(model)?);
        let key = self.service.key.as_deref().filter(|_| self.keys.is_none());
        let bearer = key.map(|key| ("authorization", format!("Bearer {key}")));
        let request = transport::post(&url, bearer, &self.body(model, request))?;
        let request = if key.is_some() { request } else { self.signed(request).await? };
        // A refused signature is answered with the request as it was signed.
        let token = request
            .headers()
            .get("x-amz-security-token")
            .and_then(|token| token.to_str().ok())
            .map(String::from);
        let secrets =
            key.into_iter().chain(token.as_deref()).chain(self.keys.iter().map(|keys| keys.1.as_str()));
        self.ask(request).await.map_err(|failure| failure.without(secrets))
    }
}
