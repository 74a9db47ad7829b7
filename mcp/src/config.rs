//! The `camel.server.mcp-*` properties.

use std::num::NonZeroUsize;
use std::time::Duration;

use cameleer_runtime_agent::{Definition, Fault, Options, Origin, ServerConfig, Tool, discovery};
use rmcp::model::Icon;
use wildmatch::WildMatch;

use crate::auth::Auth;

/// How the registry is served.
#[derive(Clone)]
pub struct McpConfig {
    /// How clients connect, if they can.
    pub transport: Option<Transport>,
    /// Whether `/q/calls` is served, for callers that run their tools themselves.
    pub serves_calls: bool,
    pub(crate) path: String,
    /// None for every tool.
    tags: Vec<WildMatch>,
    pub(crate) name: Option<String>,
    pub(crate) title: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) website_url: Option<String>,
    pub(crate) icons: Option<Vec<Icon>>,
    pub(crate) instructions: Option<String>,
    pub(crate) exposes_errors: bool,
    /// Whether a client's form decides its calls, if that is not left to where the client is.
    pub(crate) client_approvals: Option<bool>,
    /// How long a call that waits is held open, if that is not left to what its client is known to bear.
    pub(crate) hold: Option<Duration>,
    pub(crate) task_after: Duration,
    pub(crate) has_discovery: bool,
    pub(crate) auth: Auth,
    pub(crate) page_size: usize,
    pub(crate) max_sessions: usize,
    pub(crate) max_streams: usize,
    pub(crate) session_timeout: Duration,
    /// How often an idle stream is written to, if that is set. Zero is never.
    pub(crate) keep_alive: Option<Duration>,
}

/// How MCP clients connect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    /// Streamable HTTP, on the integration's listener.
    Http,
    /// Standard input and output.
    Stdio,
}

impl McpConfig {
    /// Takes its properties out of `options`, and leaves its faults there.
    pub fn read(server: &ServerConfig, options: &mut Options) -> Self {
        let transport = options
            .choice("camel.server.mcp-transport", &[("http", Transport::Http), ("stdio", Transport::Stdio)]);
        let transport = options
            .flag("camel.server.mcp-enabled")
            .unwrap_or(false)
            .then_some(transport.unwrap_or(Transport::Http));
        let path = options.read("camel.server.mcp-path", |it| {
            let path = it.value.trim();
            let is_plain = path.starts_with('/')
                && !path.starts_with("/q/")
                && path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
            is_plain.then(|| path.to_owned()).ok_or_else(|| it.expected("a path such as /mcp"))
        });
        let path = path.unwrap_or_else(|| "/mcp".into());
        let auth = Auth::read(server, &path, options);
        let serves_calls = options.flag("camel.server.calls-enabled").unwrap_or(false);
        let served =
            (transport == Some(Transport::Http)).then_some("MCP").or(serves_calls.then_some("/q/calls"));
        if let Some(served) = served.filter(|_| !server.is_local() && auth.is_none()) {
            let fault = Origin::Code.fault(format!(
                "{served} would be reachable from other machines, and camel.server.mcp-auth is not set"
            ));
            options
                .faults()
                .push(fault.hint("set it to `api-key` or `jwt`, or to `none` if anyone may call"));
        }
        // Camel's name for the session's timeout, where 0 is none.
        let idle_ttl = options.duration("camel.server.mcp-session-idle-ttl");
        let idle_ttl = idle_ttl.map(|ttl| if ttl.is_zero() { Duration::from_hours(365 * 24) } else { ttl });
        Self {
            transport,
            serves_calls,
            path,
            auth: auth.unwrap_or(Auth::None),
            has_discovery: options.flag("camel.server.mcp-discovery").unwrap_or(false),
            client_approvals: options.flag("camel.server.mcp-client-approvals"),
            hold: options.duration("camel.server.mcp-hold"),
            task_after: options.period("camel.server.mcp-task-after").unwrap_or(Duration::from_secs(5)),
            page_size: options.number("camel.server.mcp-page-size").map_or(1000, NonZeroUsize::get),
            // Each takes about 75 KiB, and all of them must fit in 1 GiB beside the largest requests.
            max_sessions: options.number("camel.server.mcp-max-sessions").unwrap_or(4000),
            max_streams: options.number::<u32>("camel.server.mcp-max-streams").unwrap_or(12_000) as usize,
            session_timeout: options
                .period("camel.server.mcp-session-timeout")
                .or(idle_ttl)
                .unwrap_or(Duration::from_mins(30)),
            keep_alive: options.duration("camel.server.mcp-session-keep-alive-interval"),
            website_url: options.text("camel.server.mcp-server-website-url"),
            icons: options.read("camel.server.mcp-server-icons", |it| {
                serde_json::from_str(&it.value)
                    .map_err(|_| it.expected(r#"a list such as [{"src": "https://..."}]"#))
            }),
            tags: options.list("camel.server.mcp-tags").iter().map(|tag| WildMatch::new(tag)).collect(),
            name: options.text("camel.server.mcp-server-name"),
            title: options.text("camel.server.mcp-server-title"),
            description: options.text("camel.server.mcp-server-description"),
            instructions: options.text("camel.server.mcp-instructions"),
            exposes_errors: options.flag("camel.server.mcp-expose-errors").unwrap_or(false),
        }
    }

    /// Checks that discovery, if it is on, hides none of `tools` behind its own two.
    pub fn check<'a>(&self, tools: impl IntoIterator<Item = &'a Tool>) -> Result<(), Fault> {
        tools.into_iter().filter(|_| self.has_discovery).try_for_each(discovery::check)
    }

    /// Whether `camel.server.mcp-tags` chooses this tool.
    pub(crate) fn exposes(&self, tool: &Definition) -> bool {
        let chooses = |pattern: &WildMatch| match &tool.tags[..] {
            [] => pattern.pattern() == "untagged",
            tags => tags.iter().any(|tag| pattern.matches(tag)),
        };
        self.tags.is_empty() || self.tags.iter().any(chooses)
    }
}
