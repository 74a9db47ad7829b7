//! One message on its way through the routes.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use cameleer_runtime_agent::limits::JsonSize;
use cameleer_runtime_agent::{Arguments, CallContext, Caller, Evidence, Operator, ToolResult};
use serde_json::{Map, Value};

use crate::run::headers::Source;
use crate::run::program::Program;
use crate::run::{Exception, Headers};

/// A message, and what the routes have noted about it.
#[derive(Clone, Default)]
pub struct Exchange {
    /// The body. Null is no body.
    pub body: Value,
    /// The headers.
    pub headers: Headers,
    /// What `setProperty` sets.
    pub properties: Map<String, Value>,
    /// What `setVariable` sets.
    pub variables: Map<String, Value>,
    /// The failure that is being handled, or was last.
    pub(crate) exception: Option<Exception>,
    pub(crate) door: Door,
    /// The routes as they were when it entered, whatever is reloaded since.
    pub(crate) program: Option<Arc<Program>>,
    pub(crate) route_id: Arc<str>,
    pub(crate) id: OnceLock<String>,
    /// How many lists of steps it is inside.
    pub(crate) depth: usize,
    /// Which item of which split it is.
    pub(crate) split_path: String,
    /// How often it has passed each split, and called each tool. A second attempt at a call counts the same.
    pub(crate) visits: HashMap<String, u32>,
    /// The `sql:` component's: its open transactions, and the connections on which it has set something. Copies share them.
    pub(crate) connections: Option<Arc<dyn Any + Send + Sync>>,
}

/// Where an exchange came in.
#[derive(Clone, Default)]
pub(crate) enum Door {
    /// The Rust host, a test or a timer.
    #[default]
    Host,
    /// `platform-http`, with the operator whose token the request carried.
    Http(Option<Operator>),
    /// A call of a tool.
    Tool(CallContext),
    /// A notice about a call, or its undo step. The text tells its nested calls from those of the call itself.
    Delivery(CallContext, String),
}

impl Exchange {
    /// An exchange with this body.
    pub fn new(body: impl Into<Value>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// Adds a header, as a step would.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.headers.set(name, value);
        self
    }

    /// Makes a call's result the body, and says how the call ended in the `CamelAiTool*` headers.
    pub fn take_result(&mut self, result: ToolResult) {
        self.headers.report("CamelAiToolStatus", result.status.to_string());
        self.headers.report("CamelAiToolIsError", result.is_error());
        self.headers.report("CamelAiToolDuplicate", result.duplicate);
        self.headers.report("CamelAiToolApprovalHandle", result.handle);
        self.headers.report("CamelAiToolStructuredContent", result.structured);
        self.body = result.text.into();
    }

    /// What a tool's route and its rules see of a call.
    pub(crate) fn of_call(tool: &str, arguments: Arguments, caller: &Caller) -> Self {
        let mut exchange = Self { headers: Headers::with_capacity(arguments.len() + 5), ..Self::default() };
        if !(caller.properties.is_empty() && caller.variables.is_empty()) {
            (exchange.properties, exchange.variables) = (caller.properties.clone(), caller.variables.clone());
        }
        let headers = &mut exchange.headers;
        headers.receive(arguments.into_iter(), Source::Data);
        for (name, value) in &caller.headers {
            headers.report(name.clone(), value.clone());
            // Camel keeps the caller's identity in properties.
            exchange.properties.insert(name.clone(), value.clone());
        }
        headers.report("CamelAiToolName", tool);
        headers.report("CamelAiToolPrincipal", caller.principal.as_str());
        caller.call_id.iter().for_each(|id| headers.report("CamelAiToolCallId", id.as_str()));
        caller.conversation_id().into_iter().for_each(|id| headers.report("CamelAiToolConversationId", id));
        exchange
    }

    /// The call that it is a part of.
    pub(crate) fn call(&self) -> Option<&CallContext> {
        match &self.door {
            Door::Tool(call) | Door::Delivery(call, _) => Some(call),
            Door::Host | Door::Http(_) => None,
        }
    }

    /// Waits until its call may hold a result of this weight: see [`CallContext::make_room`].
    pub(crate) async fn make_room(&self, weight: u64) {
        if let Some(call) = self.call() {
            call.make_room(weight).await;
        }
    }

    /// Like [`make_room`](Self::make_room), for a text that has been read, and that a later step may parse.
    pub(crate) async fn make_room_for(&self, text: &str) {
        let may_be_json = text.trim_start().starts_with(['{', '[']);
        self.make_room(if may_be_json {
            JsonSize::of_text(text.as_bytes()).weight()
        } else {
            text.len() as u64
        })
        .await;
    }

    /// Notes what a step saw after it tried to write.
    pub(crate) fn saw(&self, evidence: Evidence) {
        self.call().inspect(|call| call.saw(evidence));
    }

    pub(crate) fn program(&self) -> &Arc<Program> {
        self.program.as_ref().expect("steps run only on an exchange that entered through a program")
    }

    /// Counts a visit to `place`, and names that visit among all those of this call.
    pub(crate) fn visit(&mut self, place: &str) -> String {
        let count = self.visits.entry(place.to_owned()).or_default();
        *count += 1;
        format!("{}{place}#{count}", self.split_path)
    }

    pub(crate) fn catch(&mut self, exception: Exception) {
        self.properties.insert("CamelExceptionCaught".into(), exception.to_value());
        self.exception = Some(exception);
    }
}
