//! The model components and the `agent` step: two sets of options for one loop.

mod control_headers;

use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use cameleer_models::{
    Finish, Message, Model, Observer, Requester, Role, SCHEMES, ToolLoop, ToolUse, Waiting,
};
use cameleer_runtime_agent::{AiRegistry, Caller, Evidence, Options, Setting};
use serde_json::{Value, json};

use self::control_headers::{Controls, Family};
use super::Component;
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::compile::fields::Fields;
use crate::run::exception::{Flow, Interrupt};
use crate::run::exchange::Door;
use crate::run::pipeline::Built;
use crate::run::pipeline::{Processor, checkpoint};
use crate::run::{Exception, Exchange, value};

pub(super) const COMPONENT: Component = Component {
    schemes: &SCHEMES,
    path_options: &["label"],
    // Instructions may speak of `${...}`. They are sent as they are written.
    functions: |option| {
        if option.eq_ignore_ascii_case("systemMessage") {
            super::Functions::Always
        } else {
            super::Functions::Never
        }
    },
    producer: Some(producer),
    ..Component::NONE
};

struct Agent {
    tool_loop: ToolLoop,
    on_approval: Option<Box<dyn Processor>>,
    trusts_prompt: bool,
    on_chunk: Option<Arc<dyn Processor>>,
    control_headers: Option<&'static Family>,
    /// Where the calls go that the loop does not run.
    requested_header: &'static str,
}

impl Agent {
    fn read(address: &mut Address, compiler: &mut Compiler) -> Option<Self> {
        let on_chunk = address.options.filled("streamingChunkProcessor").and_then(|it| {
            match it.value.trim().strip_prefix('#') {
                Some(name) => {
                    let known = compiler.program.processors.get(name).cloned();
                    compiler
                        .faults
                        .keep(known.ok_or_else(|| it.expected("an endpoint, or a registered processor")))
                }
                None => compiler.endpoint(&it).map(Arc::from),
            }
        });
        let requested_header =
            if address.scheme == "openai" { "CamelOpenAIToolCalls" } else { "CamelAiRequestedToolCalls" };
        let model = Model::read(&address.scheme, &address.path, &address.origin, &mut address.options)?;
        Some(Self {
            tool_loop: ToolLoop::new(model),
            on_approval: None,
            trusts_prompt: false,
            on_chunk,
            control_headers: Family::of(&address.scheme),
            requested_header,
        })
    }
}

fn tags(setting: Option<Setting>, compiler: &mut Compiler) -> Vec<String> {
    compiler.wanted_tags.extend(setting.clone());
    setting.map(|it| it.items()).unwrap_or_default()
}

fn producer(address: &mut Address, compiler: &mut Compiler) -> Built {
    let agent = Agent::read(address, compiler);
    let options = &mut address.options;
    let strategies = [("repromptModel", false), ("report", false), ("failExchange", true), ("fail", true)];
    // They are read even if the model is faulty, so that they are not reported as unknown.
    let tags = tags(options.filled("tags"), compiler);
    let runs_tools = options.flag("autoToolExecution").unwrap_or(true);
    let max_turns = options.number("maxToolIterations").unwrap_or(50);
    let max_tokens = options.number("maxAgenticTokens").filter(|most| *most > 0);
    let parallel_calls = if options.flag("parallelToolExecution") == Some(true) { 4 } else { 1 };
    let fails_on_unknown_tool = options.choice("hallucinatedToolNameStrategy", &strategies).unwrap_or(false);
    let agent = agent?;
    let tool_loop = ToolLoop {
        tags,
        runs_tools,
        max_turns,
        max_tokens,
        parallel_calls,
        fails_on_unknown_tool,
        max_history: usize::MAX,
        ..agent.tool_loop
    };
    Some(Box::new(Agent { tool_loop, ..agent }))
}

pub(crate) fn agent_step(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let uri = fields.require("model", compiler);
    let options = fields.options(compiler);
    let recordings = ["record", "replay"]
        .map(|name| options.take(name))
        .into_iter()
        .flatten()
        .filter(|it| !it.value.trim().is_empty())
        .collect();
    let address = uri.and_then(|uri| {
        Address::parse(uri.node.text().unwrap_or_default(), &uri.origin, recordings, false, compiler)
    });
    let agent = address.and_then(|mut address| {
        if !SCHEMES.contains(&address.scheme.as_str()) {
            compiler.fault(
                address.fault("is not a model").hint(format!("the models are {}", SCHEMES.join(", "))),
            );
            return None;
        }
        let agent = Agent::read(&mut address, compiler);
        address.close(compiler);
        agent
    });
    let Some(mut agent) = agent else {
        // Its own keys cannot be checked without it, and are not unknown.
        options.take_rest();
        return None;
    };
    agent.on_approval = options.filled("onApproval").and_then(|uri| compiler.endpoint(&uri));
    agent.trusts_prompt = options.flag("trustPrompt").unwrap_or(false);
    agent.tool_loop.tags = tags(options.filled("tools"), compiler);
    read_limits(&mut agent.tool_loop, options);
    Some(Box::new(agent))
}

fn read_limits(it: &mut ToolLoop, options: &mut Options) {
    let memory = options.read("memory", |setting| match setting.value.trim() {
        "memory" | "#store" | "#bean:store" => Ok(true),
        "" | "none" => Ok(false),
        _ => Err(setting
            .expected("`memory`")
            .hint("conversations are kept in the store that camel.ai.store chooses")),
    });
    it.has_memory = memory.unwrap_or(false);
    it.system_message = options.text("systemMessage");
    it.max_turns = options.number("maxTurns").unwrap_or(it.max_turns);
    it.max_tokens = options.number("maxTokens").filter(|most| *most > 0);
    it.deadline = options.period("deadline");
    it.max_history = options.number("maxHistoryMessages").map_or(it.max_history, NonZeroUsize::get);
    it.parallel_calls = options.number("parallelToolCalls").map_or(it.parallel_calls, NonZeroUsize::get);
    it.max_result_chars = options.number("maxResultChars").map_or(it.max_result_chars, NonZeroUsize::get);
    it.fails_on_unknown_tool = options.flag("failOnUnknownTool").unwrap_or(false);
    it.searches = options.flag("toolSearch").unwrap_or(false);
}

#[async_trait]
impl Processor for Agent {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let registry = exchange.program().registry()?;
        let Controls { settings, user_message, developer_message } = match self.control_headers {
            Some(family) => family.read(&exchange.headers)?,
            None => Controls::default(),
        };
        let mut messages = match user_message {
            Some(text) => vec![Message::new(Role::User, text)],
            None => messages(exchange)?,
        };
        messages.extend(developer_message.map(|text| Message::new(Role::System, text)));

        let ordered =
            |name| exchange.headers.order(name).filter(|it| !it.trim().is_empty()).map(String::from);
        let mut caller = exchange.call().map(|outer| outer.caller().clone()).unwrap_or_else(|| {
            let usual = Caller::default();
            Caller {
                principal: ordered("CamelAiToolPrincipal").unwrap_or(usual.principal.clone()),
                conversation: ordered("CamelAiConversationId"),
                ..usual
            }
        });
        caller.properties = exchange.properties.clone();
        caller.variables = exchange.variables.clone();
        // Inside a tool, the prompt is another model's.
        if self.trusts_prompt && exchange.call().is_none() {
            for message in messages.iter().filter(|message| message.role == Role::User) {
                // If the store does not take it, the calls are refused, or ask more than they need.
                let _ = registry.trust_prompt(&caller, &message.text()).await;
            }
        }
        let place = matches!(exchange.door, Door::Tool(_)).then(|| exchange.visit("agent:"));
        let chunks = self.on_chunk.as_deref().map(|processor| Chunks(processor, exchange));
        let requester = Requester {
            registry: &registry,
            caller,
            outer: exchange.call(),
            place,
            settings,
            observer: chunks.as_ref().map(|it| it as _),
        };
        let finished = self.tool_loop.run(messages, &requester).await;
        let Finish { reason, text, turns, tool_calls, usage, mut waiting, has_paused, requested } = finished
            .map_err(|error| {
                // Its tools may have run, and a redelivery would have the model call them under new ids.
                let has_tools = self.tool_loop.runs_tools && !self.tool_loop.tags.is_empty();
                let evidence = if has_tools { Evidence::NoAnswer } else { Evidence::NotSent };
                Exception::new("org.apache.camel.component.ai.ModelException", error.to_string())
                    .after(evidence)
            })?;
        checkpoint(exchange).await?;

        let requested = Some(requested.iter().map(|call| self.requested(call)).collect::<Vec<_>>())
            .filter(|calls| !calls.is_empty());
        let headers = [
            ("CamelAiAgentStopReason", json!(reason)),
            ("CamelAiAgentTurns", turns.into()),
            ("CamelAiAgentToolCalls", tool_calls.into()),
            ("CamelAiAgentInputTokens", usage.input.into()),
            ("CamelAiAgentOutputTokens", usage.output.into()),
            ("CamelAiAgentTotalTokens", (usage.input + usage.output).into()),
            ("CamelAiApprovalHandle", json!(waiting.first().map(|call| &call.handle))),
            (self.requested_header, json!(requested)),
        ];
        headers.into_iter().for_each(|(name, value)| exchange.headers.report(name, value));
        exchange.body = text.into();
        waiting.retain(|call| call.is_new);
        for call in &waiting {
            self.tell_of(call, &registry, exchange).await;
        }
        match exchange.call().filter(|_| has_paused) {
            Some(outer) => Err(Interrupt::Abort(outer.pause())),
            None => Ok(()),
        }
    }
}

impl Agent {
    /// The call waits whether or not anyone hears of it, and operators see it.
    async fn tell_of(&self, call: &Waiting, registry: &AiRegistry, exchange: &Exchange) {
        let Some(endpoint) = &self.on_approval else { return };
        let mut notice = notice(call, exchange);
        notice.headers.report("CamelAiToolApprovalUrl", registry.approval_url(&call.handle));
        if let Err(interrupt) = endpoint.process(&mut notice).await {
            tracing::warn!(handle = call.handle, "`onApproval` failed: {}", Exception::from(interrupt));
        }
    }

    fn requested(&self, call: &ToolUse) -> Value {
        if self.requested_header == "CamelOpenAIToolCalls" {
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": value::text(&call.arguments)}})
        } else {
            json!(call)
        }
    }
}

fn notice(call: &Waiting, from: &Exchange) -> Exchange {
    let mut caller = from.call().map(|outer| outer.caller().clone()).unwrap_or_default();
    caller.conversation = from.headers.get("CamelAiConversationId").map(|id| value::text(id).into_owned());
    caller.principal = from.headers.order("CamelAiToolPrincipal").map_or(caller.principal, String::from);
    let mut notice =
        Exchange::of_call(&call.tool, call.arguments.as_object().cloned().unwrap_or_default(), &caller);
    notice.headers.report("CamelAiApprovalHandle", call.handle.as_str());
    notice.body = cameleer_control_proto::text::json(&call.arguments).into();
    // The author chose this endpoint, as with `approvalEndpoint`, so it may decide.
    Exchange {
        program: from.program.clone(),
        route_id: Arc::clone(&from.route_id),
        depth: from.depth,
        door: Door::Host,
        ..notice
    }
}

/// The body as text, or as a list of `{"role", "content"}`.
fn messages(exchange: &Exchange) -> Result<Vec<Message>, Exception> {
    let body = &exchange.body;
    let message = |item: &Value| {
        let role = serde_json::from_value(item["role"].clone()).ok().filter(|role| *role != Role::Tool)?;
        // Text may come straight from a user, who does not get to write the instructions.
        (role != Role::System || body.is_array()).then_some(Message::new(role, item["content"].as_str()?))
    };
    let listed = value::measured_tree(body, exchange)?
        .and_then(|tree| tree.as_array()?.iter().map(message).collect::<Option<Vec<_>>>());
    let messages = listed.unwrap_or_else(|| vec![Message::new(Role::User, value::text(body))]);
    let says_something =
        messages.iter().any(|message| message.role == Role::User && !message.text().trim().is_empty());
    says_something
        .then_some(messages)
        .ok_or_else(|| Exception::illegal("the body has no message for the model"))
}

/// Sends each piece of a streamed answer as the body of a copy of the exchange.
struct Chunks<'a>(&'a dyn Processor, &'a Exchange);

#[async_trait]
impl Observer for Chunks<'_> {
    async fn chunk(&self, text: String) {
        if let Err(interrupt) = self.0.process(&mut Exchange { body: text.into(), ..self.1.clone() }).await {
            tracing::warn!("`streamingChunkProcessor` failed: {}", Exception::from(interrupt));
        }
    }
}
