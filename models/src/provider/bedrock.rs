//! Amazon Bedrock's Converse. genai has no cache points there, and no way to name the region or the keys.

use async_trait::async_trait;
use cameleer_runtime_agent::{Options, Setting};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign::Signer;
use reqsign::aws::{
    DefaultCredentialProvider, DefaultSigner, PercentEncodingMode, RequestSigner, StaticCredentialProvider,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::endpoint::{Service, label};
use super::{Chunks, Failure, Provider, Request, Settings, count, object, post};
use crate::{Message, Part, Response, Role, ToolUse, Usage};

pub(super) struct Bedrock {
    service: Service,
    settings: Settings,
    region: String,
    /// The access key, its secret and a session's token. Without them, AWS's default chain is asked.
    keys: Option<(String, String, Option<String>)>,
    signer: OnceCell<DefaultSigner>,
    caches: bool,
}

impl Bedrock {
    pub(super) fn read(settings: Settings, options: &mut Options) -> Self {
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
        let (access, secret, token) =
            (options.filled("accessKey"), options.filled("secretKey"), options.text("sessionToken"));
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
            settings,
            region,
        }
    }

    async fn signed(&self, request: http::Request<String>) -> Result<http::Request<String>, Failure> {
        let signer = self.signer.get_or_init(async || {
            // Every service but S3 encodes the path once more for its signature, and a model's id has a `:`.
            let (context, signing) = (
                reqsign::default_context(),
                RequestSigner::new("bedrock", &self.region)
                    .with_percent_encoding_mode(PercentEncodingMode::Double),
            );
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

    fn body(&self, request: &Request<'_>) -> Value {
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
                    .filter_map(|part| block(part, !request.tools.is_empty()))
                    .collect();
                json!({"role": if is_model(&run[0]) { "assistant" } else { "user" }, "content": blocks})
            })
            .collect();
        if let Some(last) = turns.last_mut() {
            last["content"] = with_point(last["content"].as_array().cloned().unwrap_or_default());
        }
        let tool = |tool: &super::Offer| json!({"toolSpec": {"name": tool.name, "description": tool.description, "inputSchema": {"json": tool.schema}}});
        let Settings { temperature, top_p, max_tokens, .. } = self.settings;
        object([
            ("messages", turns.into()),
            ("system", with_point(request.system.iter().map(|text| json!({"text": text})).collect())),
            ("toolConfig", object([("tools", with_point(request.tools.iter().map(tool).collect()))])),
            (
                "inferenceConfig",
                object([
                    ("temperature", temperature.into()),
                    ("topP", top_p.into()),
                    ("maxTokens", max_tokens.into()),
                ]),
            ),
        ])
    }
}

/// Without a `toolConfig`, as when every tool is switched off, Converse refuses blocks about tools.
fn block(part: &Part, has_tools: bool) -> Option<Value> {
    Some(match part {
        Part::Text { text } if !text.trim().is_empty() => json!({"text": text}),
        Part::Opaque { data } if data.get("reasoningContent").is_some() => data.clone(),
        Part::ToolUse(call) if has_tools => {
            json!({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.sendable_arguments()}})
        }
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
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
        let url = format!("{}/model/{}/converse", self.service.base, utf8_percent_encode(model, RESERVED));
        let key = self.service.key.as_deref().filter(|_| self.keys.is_none());
        let request = post(&url, key, &self.body(request))?;
        let request = if key.is_some() { request } else { self.signed(request).await? };
        // A refused signature is answered with the request as it was signed.
        let token = request
            .headers()
            .get("x-amz-security-token")
            .and_then(|token| token.to_str().ok())
            .map(String::from);
        let secrets =
            key.into_iter().chain(token.as_deref()).chain(self.keys.iter().map(|keys| keys.1.as_str()));
        let answer = self.settings.send(request).await.map_err(|failure| failure.without(secrets))?;

        let text = |text: &Value| text.as_str().unwrap_or_default().to_owned();
        let part = |block: &Value| match (block.get("text"), block.get("toolUse")) {
            (Some(words), _) => Part::Text { text: text(words) },
            (_, Some(call)) => Part::ToolUse(ToolUse {
                id: text(&call["toolUseId"]),
                name: text(&call["name"]),
                arguments: call["input"].clone(),
            }),
            _ => Part::Opaque { data: block.clone() },
        };
        let blocks = answer["output"]["message"]["content"]
            .as_array()
            .ok_or_else(|| Failure::lasting("the answer has no message"))?;
        let input = ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"]
            .iter()
            .map(|name| count(&answer["usage"][name]))
            .sum();
        Ok(Response::new(
            blocks.iter().map(part).collect(),
            answer["stopReason"] == "max_tokens",
            Usage { input, output: count(&answer["usage"]["outputTokens"]) },
        ))
    }
}
