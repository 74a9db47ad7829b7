//! A route as the code behind a tool.

use std::sync::{Arc, PoisonError};

use async_trait::async_trait;
use cameleer_runtime_agent::{
    Arguments, CallContext, Effect, Listing, Options, Setting, Tool, ToolError, ToolHandler, ToolOutput,
    squash,
};
use serde_json::Value;

use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::language::simple::SimpleRules;
use crate::run::exception::Interrupt;
use crate::run::exchange::Door;
use crate::run::pipeline::Route;
use crate::run::program::Program;
use crate::run::{Exception, Exchange, value};

struct RouteTool {
    program: Arc<Program>,
    route: Arc<Route>,
    arguments_as_body: bool,
    result: Option<McpResult>,
}

/// Makes an MCP result of the body that a route ends with.
pub(super) type McpResult = Box<dyn Fn(&Exchange) -> Result<Value, ToolError> + Send + Sync>;

pub(super) fn build(address: &mut Address, route: Arc<Route>, compiler: &mut Compiler) {
    let name = if address.scheme == "ai-tool" { None } else { address.options.text("name") };
    let name = compiler.faults.keep(name.map_or_else(|| address.name(), Ok));
    publish(name, None, address, route, compiler);
}

/// Takes the rest of the options as those of the envelope. Without a `listed` form, the route is a tool.
pub(super) fn publish(
    name: Option<String>,
    listed: Option<(Listing, McpResult)>,
    address: &mut Address,
    route: Arc<Route>,
    compiler: &mut Compiler,
) {
    let arguments_as_body = address.options.flag("argumentsAsBody").unwrap_or(false);
    let mut options = std::mem::take(&mut address.options);
    // Compiled here, so that they are checked even if something else about the tool is wrong.
    let settings = options.take_rest();
    let is_endpoint = |it: &&Setting| {
        ["approvalendpoint", "compensation"].contains(&squash(&it.key).as_str())
            && !it.value.trim().is_empty()
    };
    for uri in settings.iter().filter(is_endpoint) {
        let endpoint = compiler.endpoint(uri).map(|endpoint| (uri.value.clone(), endpoint.into()));
        compiler.program.endpoints.lock().unwrap_or_else(PoisonError::into_inner).extend(endpoint);
    }
    settings.into_iter().for_each(|setting| Options::set(&mut options, setting));

    let Some(name) = name else { return };
    let (listing, result) = listed.unzip();
    let handler =
        Arc::new(RouteTool { program: Arc::clone(&compiler.program), route, arguments_as_body, result });
    let tool = match listing {
        Some(listing) => {
            Tool::from_listing(&name, &address.origin, options, listing, Some(&SimpleRules), handler)
        }
        None => Tool::from_options(&name, &address.origin, options, Some(&SimpleRules), handler),
    };
    compiler.tools.extend(compiler.faults.keep(tool));
}

#[async_trait]
impl ToolHandler for RouteTool {
    /// Steps yield between one another, and a host's processor may do anything.
    fn never_blocks(&self) -> bool {
        self.program.processors.is_empty()
    }

    async fn call(&self, arguments: Arguments, call: CallContext) -> Result<ToolOutput, ToolError> {
        let body = self.arguments_as_body.then(|| Value::from(arguments.clone()).to_string());
        let mut exchange = Exchange::of_call(call.tool(), arguments, call.caller());
        exchange.body = body.into();
        exchange.headers.report("CamelAiToolApprovedBy", call.approved_by());
        exchange.headers.report("CamelAiToolIdempotencyKey", call.idempotency_key());
        exchange.door = Door::Tool(call.clone());
        match crate::component::enter(&self.program, &*self.route, &mut exchange).await {
            Err(Interrupt::Thrown(exception) | Interrupt::Unhandled(exception))
                if call.effect() == Effect::None
                    && let Some(advice) = advice(&exception) =>
            {
                return Err(advice);
            }
            flow => flow?,
        }
        refusal(&exchange).map_or(Ok(()), Err)?;

        if let Some(result) = &self.result {
            return result(&exchange).map(ToolOutput::from);
        }
        let content = content(&exchange)?;
        Ok(ToolOutput { body: exchange.body, content })
    }
}

/// The words for a failure that the caller can mend: with fewer digits, or as a service has told it.
fn advice(exception: &Exception) -> Option<ToolError> {
    if exception.distance_to("DataTruncation").is_some() {
        return Some(ToolError::Refused(exception.message().into()));
    }
    exception.distance_to("HttpOperationFailedException")?;
    let details = exception.to_value();
    let status = details["statusCode"].as_u64()?.try_into().ok()?;
    crate::component::tell_caller(status, details["responseBody"].as_str()?)
}

/// The blocks in `CamelAiToolContent`.
fn content(exchange: &Exchange) -> Result<Vec<Value>, ToolError> {
    let Some(header) = exchange.headers.get("CamelAiToolContent") else { return Ok(Vec::new()) };
    match value::measured_tree(header, exchange)?.map(std::borrow::Cow::into_owned) {
        Some(Value::Array(blocks)) => Ok(blocks),
        Some(block) => Ok(vec![block]),
        None => Err(ToolError::Failed("`CamelAiToolContent` is not a list of content blocks".into())),
    }
}

/// Why a route that ran to its end has no result: it set `CamelAiToolIsError`, or overlooked that a program failed.
pub(crate) fn refusal(exchange: &Exchange) -> Option<ToolError> {
    let body = || value::text(&exchange.body);
    if exchange.headers.get("CamelAiToolIsError").is_some_and(value::is_true) {
        return Some(ToolError::Refused(body().into_owned()));
    }
    let failure = exchange.headers.exits.overlooked()?;
    Some(ToolError::Refused(format!("{failure}\n{}", body()).trim_end().to_owned()))
}

/// The fields of `entry` that are given.
pub(super) fn given(mut entry: Value) -> Value {
    entry.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    entry
}
