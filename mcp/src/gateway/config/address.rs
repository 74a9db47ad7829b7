//! Where a server is: at an address, or in a program that we start.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use cameleer_control_proto::platform;
use cameleer_runtime_agent::{Fault, Options, Origin, ServerConfig, Setting};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::gateway::client_file::filled;
use crate::gateway::oauth::OAuthClient;
use crate::gateway::wrapped;

/// Names the commands that the gateways above this process are running, however they were wrapped.
const ANCESTORS: &str = "CAMELEER_UPSTREAMS";

pub(in crate::gateway) enum Address {
    Http(Remote),
    Command(Program),
}

pub(in crate::gateway) struct Remote {
    pub(in crate::gateway) url: Url,
    pub(in crate::gateway) headers: HeaderMap,
    pub(in crate::gateway) is_old_sse: bool,
    pub(in crate::gateway) oauth: OAuthClient,
}

pub(in crate::gateway) struct Program {
    path: PathBuf,
    arguments: Vec<String>,
    variables: BTreeMap<String, String>,
    folder: PathBuf,
    /// A client has started us in its place, so our variables are the ones that it chose for it.
    pub(in crate::gateway) is_wrapped: bool,
}

impl Address {
    pub(super) fn read(name: &str, origin: &Origin, options: &mut Options) -> Option<Self> {
        let address = match (options.filled("url"), options.filled("command")) {
            (Some(url), None) => Remote::read(&url, options).map(Self::Http),
            (None, Some(command)) => Program::read(&command, options).map(Self::Command),
            _ => Err(origin.fault(format!("the MCP server `{name}` needs either a `url` or a `command`"))),
        };
        if address.is_err() {
            // What is left may be of the other kind, and would be a second fault.
            options.take_rest();
        }
        options.faults().keep(address)
    }

    /// It changes with anything that may lead a call somewhere else.
    pub(super) fn digest(&self) -> String {
        let parts = match self {
            Self::Http(Remote { url, headers, .. }) => {
                let headers: Vec<_> =
                    headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
                json!([url.as_str(), headers])
            }
            Self::Command(Program { path, arguments, variables, folder, .. }) => {
                json!([path.to_string_lossy(), arguments, variables, folder.to_string_lossy()])
            }
        };
        const_hex::encode(Sha256::digest(parts.to_string()))
    }

    /// Whether connecting to it would lead back to this gateway, or start another one without end.
    pub(super) fn is_ourselves(&self, own: &ServerConfig) -> bool {
        match self {
            Self::Http(Remote { url, .. }) => {
                let is_here = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
                    && url.port_or_known_default() == Some(own.address.port());
                is_here
                    || own.public_url.as_ref().is_some_and(|public| url.as_str().starts_with(public.as_str()))
            }
            Self::Command(program) => {
                let is_gateway = program.path.ends_with("cameleer")
                    && program.arguments.iter().any(|argument| argument.starts_with("--import"));
                is_gateway || std::env::var(ANCESTORS).is_ok_and(|above| above.contains(&program.mark()))
            }
        }
    }
}

/// It leaves out paths, queries and arguments, which may hold secrets.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(remote) => f.write_str(&remote.url.origin().ascii_serialization()),
            Self::Command(program) => program.path.file_name().unwrap_or_default().display().fmt(f),
        }
    }
}

impl Remote {
    fn read(url: &Setting, options: &mut Options) -> Result<Self, Fault> {
        let token = options.filled("bearerToken").map(|it| {
            ("authorization".to_owned(), Setting { value: format!("Bearer {}", it.value.trim()), ..it })
        });
        // The last of each name counts, and only its variables need a value.
        let given = options.take_prefixed("header.").into_iter().chain(token);
        let given: BTreeMap<_, _> = given.map(|(name, setting)| (name.to_lowercase(), setting)).collect();
        let mut headers = HeaderMap::new();
        for (name, setting) in given {
            let header =
                HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(filled(&setting)?.trim()).ok());
            let (header, mut value) = header.ok_or_else(|| setting.fault("this cannot be an HTTP header"))?;
            value.set_sensitive(
                ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.contains(word)),
            );
            headers.insert(header, value);
        }
        let mut text =
            |name| options.filled(name).map(|it| filled(&it).map(|text| text.trim().to_owned())).transpose();
        let oauth = OAuthClient {
            id: text("clientId")?,
            secret: text("clientSecret")?,
            scopes: text("scopes")?
                .iter()
                .flat_map(|it| it.split([',', ' ']))
                .filter(|it| !it.is_empty())
                .map(String::from)
                .collect(),
        };
        if oauth.secret.is_some() && oauth.id.is_none() {
            return Err(url.origin.fault("`clientSecret` needs a `clientId`"));
        }
        let parsed =
            Url::parse(filled(url)?.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        Ok(Self {
            url: parsed.ok_or_else(|| url.fault("expected an http or https address"))?,
            headers,
            is_old_sse: options.choice("transport", &[("http", false), ("sse", true)]).unwrap_or(false),
            oauth,
        })
    }
}

impl Program {
    fn read(command: &Setting, options: &mut Options) -> Result<Self, Fault> {
        let given = options.filled("args");
        let variables: BTreeMap<_, _> = options.take_prefixed("env.").into_iter().collect();
        let folder = options.filled("cwd");
        let folder = folder.map(|it| filled(&it).map(|path| it.origin.resolve(path.trim()))).transpose()?;
        let absolute = |path: PathBuf| std::path::absolute(Path::new(".").join(&path)).unwrap_or(path);
        let folder = absolute(folder.unwrap_or_else(|| command.origin.resolve(".")));
        let words = |setting: &Setting| {
            let text = filled(setting)?;
            serde_json::from_str(text)
                .ok()
                .or_else(|| shlex::split(text))
                .ok_or_else(|| setting.fault("a quote is not closed"))
        };
        // A client looks in the server's folder, and a properties file means its own.
        let locate = |program: &str| {
            let beside = absolute(command.origin.resolve(program));
            if beside.exists() { beside } else { folder.join(program) }
        };
        // Some clients take a whole command line here.
        let is_line = command.value.trim().contains(' ') && !locate(command.value.trim()).exists();
        let mut arguments: Vec<String> =
            if is_line { words(command)? } else { vec![filled(command)?.trim().to_owned()] };
        if arguments.is_empty() {
            return Err(command.fault("it names no program"));
        }
        arguments.extend(given.as_ref().map(words).transpose()?.unwrap_or_default());
        let program = arguments.remove(0);
        let variables = variables.into_iter().map(|(name, setting)| Ok((name, filled(&setting)?.to_owned())));
        Ok(Self {
            path: if program.contains('/') { locate(&program) } else { program.into() },
            arguments,
            variables: variables.collect::<Result<_, Fault>>()?,
            folder,
            is_wrapped: false,
        })
    }

    pub(in crate::gateway) fn command(&self) -> Command {
        let mut command = platform::child(&self.path);
        if self.is_wrapped {
            command.envs(
                std::env::vars_os().filter(|(name, _)| !wrapped::is_our_variable(&name.to_string_lossy())),
            );
        }
        let ancestors = format!("{} {}", std::env::var(ANCESTORS).unwrap_or_default(), self.mark());
        command
            .args(&self.arguments)
            .envs(&self.variables)
            .env(ANCESTORS, ancestors)
            .current_dir(&self.folder);
        command
    }

    fn mark(&self) -> String {
        const_hex::encode(&Sha256::digest(format!("{:?} {:?}", self.path, self.arguments))[..8])
    }
}
