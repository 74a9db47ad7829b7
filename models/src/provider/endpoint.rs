//! From an endpoint's scheme and options to its provider, address and key.

use cameleer_runtime_agent::{Fault, Options, Origin, Setting};
use reqwest::Url;

use super::Provider;
use super::anthropic::Anthropic;
use super::bedrock::Bedrock;
use super::chat::Chat;
use super::gemini::Gemini;
use super::hosted::{Api, Credential, Format, Google, Hosted};
use super::ollama::{self, Ollama};
use super::responses::Responses;
use super::transport::Transport;
use crate::Settings;

/// The schemes of model endpoints.
pub const SCHEMES: [&str; 7] =
    ["openai", "llm", "azure-openai", "anthropic", "gemini", "google-vertexai", "aws-bedrock"];

/// Services that speak OpenAI's format, each with its address and the variable that holds its key.
pub(super) const PRESETS: [(&str, (&str, &str)); 13] = [
    ("openai", ("https://api.openai.com/v1", "OPENAI_API_KEY")),
    ("deepseek", ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY")),
    ("fireworks", ("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY")),
    ("groq", ("https://api.groq.com/openai/v1", "GROQ_API_KEY")),
    ("kimi", ("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY")),
    ("mistral", ("https://api.mistral.ai/v1", "MISTRAL_API_KEY")),
    ("openrouter", ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY")),
    ("qwen", ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY")),
    ("together", ("https://api.together.xyz/v1", "TOGETHER_API_KEY")),
    ("xai", ("https://api.x.ai/v1", "XAI_API_KEY")),
    ("lmstudio", ("http://localhost:1234/v1", "")),
    ("ollama", ("http://localhost:11434/v1", "")),
    ("vllm", ("http://localhost:8000/v1", "")),
];

/// Where requests go, and the key that goes with them.
pub(super) struct Service {
    pub(super) base: String,
    pub(super) key: Option<String>,
    /// The variable to name, if a key is needed and there is none.
    pub(super) lacks: Option<&'static str>,
}

impl Service {
    pub(super) fn read(usual: &str, variable: &'static str, options: &mut Options) -> Self {
        let given = ["baseUrl", "endpoint", "uriEndpointOverride"]
            .map(|name| options.filled(name))
            .into_iter()
            .flatten()
            .next();
        let given = given.and_then(|setting| options.faults().keep(address(&setting)));
        // A key from the environment is for its own service, and not for whichever other one is named.
        let is_its_own = usual.is_empty()
            || given.as_ref().is_none_or(|url| {
                url.as_str().starts_with(&format!("{usual}/"))
                    || url.as_str() == usual
                    || matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
            });
        let inherited = || {
            std::env::var(Some(variable).filter(|name| is_its_own && !name.is_empty())?)
                .ok()
                .map(|key| key.trim().to_owned())
        };
        let key = options.text("apiKey").or_else(inherited).filter(|key| !key.is_empty());
        let lacks = Some(variable).filter(|name| key.is_none() && given.is_none() && !name.is_empty());
        Self { base: given.map_or(usual.into(), |url| url.as_str().trim_end_matches('/').into()), key, lacks }
    }

    /// `base`, with the API's version unless it has a path of its own.
    fn versioned(&self, version: &str) -> String {
        if self.base.matches('/').count() > 2 {
            self.base.clone()
        } else {
            format!("{}/{version}", self.base)
        }
    }
}

fn address(setting: &Setting) -> Result<Url, Fault> {
    let url = Url::parse(setting.value.trim())
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()) && url.query().is_none());
    url.ok_or_else(|| setting.fault("expected an http or https address without a query"))
}

/// A name that becomes a part of a host's.
pub(super) fn label(setting: &Setting) -> Result<String, Fault> {
    let name = setting.value.trim().to_ascii_lowercase().replace('_', "-");
    name.chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '-')
        .then_some(name)
        .ok_or_else(|| setting.expected("a region's name"))
}

/// The provider, and the name of the model. What only some providers take is added to `settings`.
pub(crate) fn read(
    scheme: &str,
    path: &str,
    origin: &Origin,
    options: &mut Options,
    settings: &mut Settings,
) -> Option<(Box<dyn Provider>, String)> {
    let transport = Transport::read(options);
    let mut model =
        ["deploymentName", "modelId", "model"].map(|name| options.text(name)).into_iter().flatten().next();
    let needs = |what: &str| origin.fault(format!("`{scheme}:` needs {what}"));
    let provider: Option<Box<dyn Provider>> = if scheme == "aws-bedrock" {
        Some(Box::new(Bedrock::read(transport, options)))
    } else {
        let api = match scheme {
            "azure-openai" => azure(options).ok_or_else(|| needs("an `endpoint`")),
            "anthropic" => {
                settings.streams = options.flag("streaming");
                Ok(anthropic(options))
            }
            "gemini" => Ok(gemini(options)),
            "google-vertexai" => vertex(path, &mut model, options).ok_or_else(|| needs("a `projectId`")),
            _ if options.choice("apiFormat", &[("openai", false), ("ollama", true)]) == Some(true) => {
                Ok(ollama(options))
            }
            _ => {
                settings.streams = options.flag("streaming");
                openai(path, options).ok_or_else(|| needs("the operation `chat-completion` or `responses`"))
            }
        };
        options.faults().keep(api).map(|api| Box::new(Hosted { api, transport }) as _)
    };
    let model = options.faults().keep(model.ok_or_else(|| needs("a `model`")));
    provider.zip(model)
}

fn openai(operation: &str, options: &mut Options) -> Option<Api> {
    let (usual, variable) = options.choice("provider", &PRESETS).unwrap_or(PRESETS[0].1);
    let service = Service::read(usual, variable, options);
    let (format, path): (Box<dyn Format>, _) = match options.text("operation").as_deref().unwrap_or(operation)
    {
        "" | "chat" | "chat-completion" => (Box::new(dialect(&service.base, usual)), "chat/completions"),
        "responses" => (Box::new(Responses), "responses"),
        _ => return None,
    };
    Some(Api { format, url: format!("{}/{path}", service.base), credential: Credential::Bearer(service) })
}

/// A service is known by its address, or else by its preset. OpenAI's preset is the default, and so says nothing.
fn dialect(base: &str, preset: &str) -> Chat {
    let is_at = |url: &str, domain: &str| {
        Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(|host| host.ends_with(domain)))
    };
    let is = |domain| is_at(base, domain) || is_at(preset, domain);
    if is(".groq.com") {
        Chat::Groq
    } else if is(".mistral.ai") {
        Chat::Mistral
    } else if is_at(base, ".openai.com") || is_at(base, ".openai.azure.com") {
        Chat::OpenAi
    } else {
        Chat::Common
    }
}

fn ollama(options: &mut Options) -> Api {
    options.choice("provider", &[("ollama", ())]);
    options.read("streaming", |it| if it.flag()? { Err(it.fault(ollama::CANNOT_STREAM)) } else { Ok(()) });
    let service = Service::read("http://localhost:11434", "", options);
    let url = format!("{}/api/chat", service.base.trim_end_matches("/v1").trim_end_matches("/api"));
    Api { format: Box::new(Ollama), url, credential: Credential::Bearer(service) }
}

fn azure(options: &mut Options) -> Option<Api> {
    let service = Service::read("", "AZURE_OPENAI_API_KEY", options);
    let version = options.text("apiVersion").unwrap_or("2024-10-21".into());
    if service.base.is_empty() {
        return None;
    }
    let url = format!("{}/openai/deployments/{{model}}/chat/completions?api-version={version}", service.base);
    Some(Api { format: Box::new(Chat::OpenAi), url, credential: Credential::Header("api-key", service) })
}

fn anthropic(options: &mut Options) -> Api {
    let service = Service::read("https://api.anthropic.com", "ANTHROPIC_API_KEY", options);
    let caches = options
        .choice("promptCaching", &[("auto", true), ("true", true), ("false", false), ("off", false)])
        .unwrap_or(true);
    Api {
        format: Box::new(Anthropic { caches }),
        url: format!("{}/messages", service.versioned("v1")),
        credential: Credential::Header("x-api-key", service),
    }
}

fn gemini(options: &mut Options) -> Api {
    let service = Service::read("https://generativelanguage.googleapis.com", "GEMINI_API_KEY", options);
    Api {
        format: Box::new(Gemini),
        url: format!("{}/models/{{model}}:generateContent", service.versioned("v1beta")),
        credential: Credential::Header("x-goog-api-key", service),
    }
}

/// Camel's path is `PROJECT:LOCATION:MODEL`.
fn vertex(path: &str, model: &mut Option<String>, options: &mut Options) -> Option<Api> {
    let parts: Vec<_> = path.splitn(3, ':').collect();
    let [project, location, in_path] =
        <[&str; 3]>::try_from(parts).map_or([None; 3], |parts| parts.map(Some));
    *model = model.take().or(in_path.map(String::from));
    options.choice("operation", &[("generateText", ()), ("generateChat", ())]);
    let location =
        options.filled("location").unwrap_or_else(|| Setting::new("location", location.unwrap_or("global")));
    let location = options.faults().keep(label(&location)).unwrap_or_default();
    let host = if location == "global" { "aiplatform".into() } else { format!("{location}-aiplatform") };
    let mut service = Service::read(&format!("https://{host}.googleapis.com"), "", options);
    let account = options
        .filled("serviceAccountKey")
        .map(|it| it.origin.resolve(it.value.trim().trim_start_matches("file:")));
    let base = service.versioned("v1");
    let token = options.text("accessToken");
    let project = options.text("projectId").or(project.map(String::from))?;
    let credential = match (token, &service.key) {
        (Some(token), _) => {
            service.key = Some(token);
            Credential::Bearer(service)
        }
        (None, Some(_)) => Credential::Header("x-goog-api-key", service),
        (None, None) => Credential::Google(Google::new(account)),
    };
    let models = format!("{base}/projects/{project}/locations/{location}/publishers/google/models");
    Some(Api { format: Box::new(Gemini), url: format!("{models}/{{model}}:generateContent"), credential })
}
