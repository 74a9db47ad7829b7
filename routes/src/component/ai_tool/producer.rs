//! `to: ai-tool:NAME`: a call, or a decision on one that waits.

use async_trait::async_trait;
use cameleer_control_proto::command::Decide;
use cameleer_runtime_agent::{
    AiRegistry, Effect, Evidence, Operator, Status, ToolCall, ToolError, ToolResult,
};
use serde_json::Value;

use super::interaction::{Interaction, Talk};
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::compile::component::WRITE_AN_AGENT;
use crate::run::exception::{Flow, Interrupt};
use crate::run::exchange::Door;
use crate::run::pipeline::Built;
use crate::run::pipeline::Processor;
use crate::run::{Exception, Exchange, value};

struct Producer {
    tool: String,
    operation: Operation,
    throws: bool,
    trusts_caller: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Call,
    Approve,
    Deny,
    Talk(Talk),
}

pub(super) fn build(address: &mut Address, compiler: &mut Compiler) -> Built {
    if address.scheme != "ai-tool" && address.options.take("tags").is_some() {
        // In Camel, that is a whole agent.
        compiler.fault(address.fault("does not run a model").hint(WRITE_AN_AGENT));
        address.options.take_rest();
        return None;
    }
    let tool = compiler.faults.keep(address.name());
    let options = &mut address.options;
    let operations = [
        ("call", Operation::Call),
        ("approve", Operation::Approve),
        ("deny", Operation::Deny),
        ("progress", Operation::Talk(Talk::Progress)),
        ("log", Operation::Talk(Talk::Log)),
        ("elicit", Operation::Talk(Talk::Elicit)),
        ("sample", Operation::Talk(Talk::Sample)),
        ("roots", Operation::Talk(Talk::Roots)),
    ];
    let operation = options.choice("operation", &operations).unwrap_or(Operation::Call);
    if let Operation::Talk(talk) = operation {
        return Some(Box::new(Interaction {
            talk,
            key: options.text("key").unwrap_or_else(|| "question".into()),
        }));
    }
    let producer = Producer {
        operation,
        throws: options.flag("throwOnError").unwrap_or(false),
        trusts_caller: options.flag("trustCaller").unwrap_or(false),
        tool: tool?,
    };
    compiler.wanted_tools.push((producer.tool.clone(), address.origin.clone()));
    Some(Box::new(producer))
}

#[async_trait]
impl Processor for Producer {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let registry = exchange.program().registry()?;
        let result = match self.operation {
            Operation::Call => self.call(&registry, exchange).await?,
            _ => self.decide(&registry, exchange).await?,
        };
        if result.needs_input {
            return Err(Interrupt::Abort(ToolError::InputRequired));
        }
        // An approval is for one call.
        let approver = exchange.headers.remove("CamelAiToolApprovedBy");
        exchange.headers.report("CamelAiToolApprovedBy", approver);

        // A route's body may well reach a client, and the cause of a failure must not go with it.
        let text = result
            .guarded_text
            .clone()
            .filter(|_| !matches!(exchange.door, Door::Host))
            .unwrap_or(result.text.clone());
        let would_repeat = registry.tool(&self.tool).is_some_and(|tool| tool.would_repeat_its_effect());
        let evidence = if would_repeat && result.effect != Effect::None {
            Evidence::NoAnswer
        } else {
            Evidence::NotSent
        };
        let status = result.status;
        let before = exchange.body.take();
        exchange.take_result(ToolResult { text: text.clone(), ..result });
        let headers = &mut exchange.headers;
        headers.report(
            "CamelAiToolReturnDirect",
            registry.tool(&self.tool).is_some_and(|tool| tool.definition().return_direct),
        );
        let is_as_asked =
            status == Status::Completed || (self.operation == Operation::Deny && status == Status::Denied);
        if self.throws && !is_as_asked {
            headers.remove("CamelAiToolIsError");
            exchange.body = before;
            return Err(Exception::new("org.apache.camel.component.ai.ToolCallException", text)
                .with("status", status.to_string())
                .after(evidence)
                .into());
        }
        Ok(())
    }
}

impl Producer {
    async fn call(&self, registry: &AiRegistry, exchange: &mut Exchange) -> Result<ToolResult, Exception> {
        let from_headers = || {
            let tool = registry.tool(&self.tool);
            let names = tool.iter().flat_map(|tool| tool.definition().argument_names());
            names.filter_map(|name| Some((name, exchange.headers.get(name)?.clone()))).collect()
        };
        let arguments = value::measured_tree(&exchange.body, exchange)?
            .map(std::borrow::Cow::into_owned)
            .filter(Value::is_object);
        let mut call = ToolCall::new(&self.tool, arguments.unwrap_or_else(from_headers));
        let ordered =
            |name| exchange.headers.order(name).filter(|it| !it.trim().is_empty()).map(String::from);
        if let Some(approver) = ordered("CamelAiToolApprovedBy") {
            call = call.with_approval(approver);
        }
        let caller = &mut call.caller;
        caller.principal = ordered("CamelAiToolPrincipal").unwrap_or_else(|| caller.principal.clone());
        (caller.call_id, caller.conversation) =
            (ordered("CamelAiToolCallId"), ordered("CamelAiToolConversationId"));
        (caller.properties, caller.variables) = (exchange.properties.clone(), exchange.variables.clone());

        let step = exchange.visit(&self.tool);
        Ok(match &exchange.door {
            Door::Tool(outer) => outer.call(&step, call).await,
            Door::Delivery(outer, scope) => outer.call(&format!("{scope}/{step}"), call).await,
            Door::Host | Door::Http(_) => registry.call(call).await,
        })
    }

    async fn decide(&self, registry: &AiRegistry, exchange: &Exchange) -> Result<ToolResult, Exception> {
        let operator = match &exchange.door {
            Door::Http(Some(operator)) => operator.clone(),
            // A model knows the handle of its own call, and may be who is asking.
            Door::Http(None) | Door::Tool(_) if !self.trusts_caller => {
                return Err(Exception::new(
                    "org.apache.camel.CamelAuthorizationException",
                    "Deciding a call needs an operator's token.",
                ));
            }
            _ => Operator::Route(exchange.route_id.to_string()),
        };
        let handle = exchange
            .headers
            .get("CamelAiToolApprovalHandle")
            .map(|it| value::text(it).trim().to_owned())
            .unwrap_or_default();
        let reason =
            Some(value::text(&exchange.body).into_owned()).filter(|_| self.operation == Operation::Deny);
        let decide =
            Decide { handle, by: exchange.headers.order("CamelAiToolApprovedBy").map(String::from), reason };
        let decided = match registry.waiting_call(&decide.handle).await {
            Ok(waiting) if waiting.tool != self.tool => {
                return Ok(ToolResult::error(format!("That handle is not for a call of {}.", self.tool)));
            }
            Ok(_) if self.operation == Operation::Approve => registry.approve_as(decide, &operator).await,
            Ok(_) => registry.deny_as(decide, &operator).await,
            Err(error) => Err(error),
        };
        Ok(decided.unwrap_or_else(|error| ToolResult::error(error.message)))
    }
}
