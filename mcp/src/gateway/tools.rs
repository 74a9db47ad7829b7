//! An upstream server's tools as ours.

use std::sync::Arc;

use async_trait::async_trait;
use cameleer_runtime_agent::{
    AiRegistry, Arguments, CallContext, Faults, Imported, Options, Origin, Setting, StoreError, Tool,
    ToolError, ToolHandler, ToolOutput, squash,
};
use rmcp::model::Tool as Offered;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::config::{Rules, Server};
use super::upstream::Upstream;

/// The parts of a definition that a model reads or the envelope acts on.
const PINNED: [&str; 5] = ["title", "description", "inputSchema", "outputSchema", "annotations"];

struct Forward {
    upstream: Arc<Upstream>,
    offered: Offered,
}

impl Upstream {
    pub(super) async fn import(
        self: &Arc<Self>,
        offered: &[Offered],
        registry: &AiRegistry,
    ) -> Result<(), StoreError> {
        let server = &self.server;
        let mut tools = Vec::new();
        let chooses = |list: &Option<Setting>, tool| {
            list.as_ref().map(|list| list.items().iter().any(|pattern| server.names(pattern, tool)))
        };
        for tool in offered.iter().filter(|tool| {
            chooses(&server.include, tool) != Some(false) && chooses(&server.exclude, tool) != Some(true)
        }) {
            let mut given = json!(tool);
            given
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|key, _| PINNED.contains(&key.as_str())));
            // Another server with the same tool is not the same tool.
            given["server"] = server.name.as_str().into();
            match self.tool(tool) {
                Ok(tool) => tools.push(Imported { tool, given }),
                Err(faults) => {
                    tracing::warn!(
                        "skipping the tool `{}` of the MCP server `{}`: {faults}",
                        tool.name,
                        server.name
                    )
                }
            }
        }
        server.report_idle_guards(offered);
        let asking: Vec<_> =
            tools.iter().filter(|it| it.tool.may_need_approval()).map(|it| it.tool.name()).collect();
        tracing::info!("the MCP server `{}` has {} tool(s)", server.name, tools.len());
        if let [first, ..] = asking[..] {
            let how = format!("--prop camel.ai.mcp.{}.tools.{first}.approval=never", server.name);
            tracing::info!("these will need approval: {} (to change that for one: {how})", asking.join(", "));
        }
        registry.import(&server.source(), tools).await
    }

    fn tool(self: &Arc<Self>, offered: &Offered) -> Result<Tool, Faults> {
        let server = &self.server;
        let handler = Arc::new(Forward { upstream: Arc::clone(self), offered: offered.clone() });
        Tool::from_options(
            &server.name_of(offered),
            &server.origin,
            server.options_for(offered),
            Some(&*self.rules),
            handler,
        )
    }
}

impl Server {
    fn name_of(&self, tool: &Offered) -> String {
        format!("{}{}", self.prefix, tool.name)
            .replace(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c), "_")
    }

    /// Whether `pattern` means `tool`, by the name that clients see or by the server's own.
    fn names(&self, pattern: &str, tool: &Offered) -> bool {
        let pattern = WildMatch::new(pattern);
        pattern.matches(&self.name_of(tool)) || pattern.matches(&tool.name)
    }

    /// What the server says of a tool, overridden by our configuration.
    fn options_for(&self, offered: &Offered) -> Options {
        let ours = self
            .options
            .iter()
            .filter(|(name, _)| name.as_ref().is_none_or(|name| self.names(name, offered)));
        let (tags, ours): (Vec<_>, Vec<_>) =
            ours.map(|(_, setting)| setting.clone()).partition(|setting| setting.key == "tags");
        let given = json!(offered);
        let hint = |name: &str| {
            let overridden = ours.iter().rfind(|setting| squash(&setting.key) == squash(name));
            overridden.map_or(given["annotations"][name].as_bool(), |setting| setting.flag().ok())
        };
        // MCP's defaults: a tool that says nothing may destroy.
        let is_read_only = hint("readOnlyHint") == Some(true);
        let theirs = [
            ("title", given.get("title").unwrap_or(&given["annotations"]["title"]).clone()),
            ("description", given["description"].clone()),
            ("argSchema", given["inputSchema"].clone()),
            ("outputSchema", given["outputSchema"].clone()),
            ("undeclaredArguments", json!("forward")),
            ("readOnlyHint", json!(hint("readOnlyHint"))),
            ("destructiveHint", json!(!is_read_only && hint("destructiveHint") != Some(false))),
            ("idempotentHint", json!(hint("idempotentHint"))),
            ("openWorldHint", json!(hint("openWorldHint"))),
            ("idempotency", json!((!is_read_only).then_some("keyed"))),
            (
                "tags",
                json!(
                    self.tags
                        .iter()
                        .cloned()
                        .chain(tags.into_iter().map(|it| it.value))
                        .collect::<Vec<_>>()
                        .join(",")
                ),
            ),
        ];
        let setting = |(key, value): (&str, Value)| {
            Setting::new(key, value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        let mut options: Options =
            theirs.into_iter().filter(|(_, value)| !value.is_null()).map(setting).chain(ours).collect();
        ["url", "command", "args", "bearerToken", "include", "exclude", "toolPrefix"]
            .into_iter()
            .for_each(|name| options.know(name));
        options
    }

    /// Checks the envelope options now, since the tools that they are for may come much later.
    pub(super) fn check_options(&self, rules: &Rules) -> Result<(), Faults> {
        let mut faults = Faults::default();
        for name in self.options.iter().map(|(name, _)| name.as_deref().unwrap_or("tool")) {
            let stand_in = Offered::new(name.to_owned(), "", serde_json::Map::new());
            faults.keep(Tool::check_options(
                &self.name_of(&stand_in),
                &self.origin,
                self.options_for(&stand_in),
                Some(&**rules),
            ));
        }
        faults.or(())
    }

    /// Warns of options for a tool or a pattern that `offered` lacks, as after the server has renamed a tool.
    fn report_idle_guards(&self, offered: &[Offered]) {
        for (pattern, setting) in &self.options {
            if let Some(pattern) =
                pattern.as_ref().filter(|it| !offered.iter().any(|tool| self.names(it, tool)))
            {
                let server = &self.name;
                let option = &setting.key;
                tracing::warn!(
                    "`tools.{pattern}.{option}` guards nothing: the MCP server `{server}` has no such tool"
                );
            }
        }
    }

    /// Checks that each tool that the configuration names exists. A guard on a misspelt one would guard nothing.
    pub(super) fn check_names(&self, offered: &[Offered]) -> Result<(), Faults> {
        let listed = self
            .include
            .iter()
            .chain(&self.exclude)
            .flat_map(|list| list.items().into_iter().map(move |name| (name, list)));
        // A client's file keeps the names of tools that are long gone.
        let listed = listed.filter(|(_, list)| !matches!(&list.origin, Origin::File(file, _) if file.extension().is_none_or(|it| it != "properties")));
        let named = self.options.iter().filter_map(|(name, setting)| Some((name.clone()?, setting)));
        let known: Vec<_> =
            offered.iter().flat_map(|tool| [self.name_of(tool), tool.name.to_string()]).collect();
        let mut faults = Faults::default();
        for (name, setting) in
            listed.chain(named).filter(|(name, _)| !name.contains(['*', '?']) && !known.contains(name))
        {
            let fault = setting.origin.fault(format!("the MCP server `{}` has no tool `{name}`", self.name));
            faults.push(fault.suggest(&name, known.iter().map(String::as_str)));
        }
        faults.or(())
    }
}

#[async_trait]
impl ToolHandler for Forward {
    async fn call(&self, arguments: Arguments, context: CallContext) -> Result<ToolOutput, ToolError> {
        let result = self.upstream.call(&self.offered, arguments, &context).await?;
        let content: Vec<_> = result.content.iter().map(|block| json!(block)).collect();
        let text = content.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
        if result.is_error == Some(true) {
            let other = || {
                result
                    .structured_content
                    .as_ref()
                    .map_or("The tool failed, and gave no text.".into(), Value::to_string)
            };
            return Err(ToolError::Refused(if text.is_empty() { other() } else { text }));
        }
        Ok(match result.structured_content {
            None if content == [json!({"type": "text", "text": text})] => text.into(),
            structured => ToolOutput { body: structured.unwrap_or(text.into()), content },
        })
    }
}
