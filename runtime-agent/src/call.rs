//! A call, who makes it, and its result.
//!
//! Arguments, caller and approval are separate fields, so nothing that a model sends can pose as who it
//! is or as a person's consent.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::hook::Workplace;
use cameleer_control_proto::reply::{CallReply, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::client::{Client, ClientLink};
use crate::effect::Effect;
use crate::limits::{JsonSize, Quota, Room};
use crate::receipt::{Receipt, Session};
use crate::trace::{Span, TraceContext};

/// A tool's arguments, by name.
pub type Arguments = Map<String, Value>;

/// A request to run a tool.
#[derive(Debug, Clone)]
pub struct ToolCall {
    /// The tool's name.
    pub tool: String,
    /// The arguments, as they were sent.
    pub arguments: Value,
    /// Who calls.
    pub caller: Caller,
    pub(crate) approved_by: Option<String>,
    /// How many tools' routes this call is made from.
    pub(crate) depth: usize,
    /// Set if its call id is made from the call that it is inside: with the ids that 0.1.0 would have made.
    pub(crate) former_step_ids: Option<Vec<String>>,
    pub(crate) client: Option<Arc<ClientLink>>,
    pub(crate) session: Option<Session>,
    pub(crate) confirms: bool,
    pub(crate) as_task: AsTask,
    /// It has paused, and is made again by the envelope and not by its caller. That costs no rate limit.
    pub(crate) goes_on: bool,
    /// That of the call that it is inside.
    pub(crate) room: Option<Room>,
    /// Set if its caller wants to run it.
    pub(crate) begin: Option<Arc<Begin>>,
    pub(crate) span: Option<Span>,
}

/// How a caller asks to run a tool itself.
#[derive(Debug, Default)]
pub struct Begin {
    /// The tool, as MCP would list it. It can be left out once the tool is known.
    pub definition: Option<Value>,
    /// How long the caller waits for a person, or for the same call to end.
    pub patience: Duration,
    /// What else it takes one of meanwhile.
    pub places: Option<Quota>,
    /// It only wants the call to wait, if it has to. It is given no lease, and hears of no earlier call.
    pub only_asks: bool,
    /// The name of a user whom the caller can ask, in place of an operator.
    pub(crate) user: Option<String>,
}

/// A caller's leave to run a call once.
#[derive(Debug, Clone, PartialEq)]
pub struct Leased {
    /// It goes with the renewals and the report.
    pub lease: String,
    /// How long the caller may be silent.
    pub lasts: Duration,
    /// What was checked, and is to run.
    pub arguments: Arguments,
    /// What the caller must first ask its user.
    pub(crate) question: Option<String>,
}

impl Begin {
    /// For a caller that does not wait.
    pub fn new(definition: Option<Value>) -> Self {
        Self { definition, ..Self::default() }
    }
}

/// When a call that runs is answered with a task.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum AsTask {
    Never,
    After(Duration),
    /// It has one already, and is made again for that.
    Resumed,
}

impl AsTask {
    /// Whether even a read must be stored before it runs.
    pub(crate) fn is_from_the_start(self) -> bool {
        [Self::After(Duration::ZERO), Self::Resumed].contains(&self)
    }
}

impl ToolCall {
    /// A call by the principal `anonymous`.
    pub fn new(tool: impl Into<String>, arguments: Value) -> Self {
        Self {
            tool: tool.into(),
            arguments,
            caller: Caller::default(),
            approved_by: None,
            depth: 0,
            former_step_ids: None,
            client: None,
            session: None,
            confirms: false,
            as_task: AsTask::Never,
            goes_on: false,
            room: None,
            begin: None,
            span: None,
        }
    }

    /// Sets the id that makes a retry the same call.
    #[must_use]
    pub fn with_call_id(mut self, id: impl Into<String>) -> Self {
        self.caller.call_id = Some(id.into());
        self
    }

    /// Sets who the call is made for.
    #[must_use]
    pub fn with_principal(mut self, principal: impl Into<String>) -> Self {
        self.caller.principal = principal.into();
        self
    }

    /// Sets the conversation that the call belongs to.
    #[must_use]
    pub fn with_conversation(mut self, id: impl Into<String>) -> Self {
        self.caller.conversation = Some(id.into());
        self
    }

    /// Lets the tool reach the client that makes the call.
    #[must_use]
    pub fn with_client(mut self, client: Arc<dyn Client>) -> Self {
        self.client = Some(ClientLink::to(client));
        self
    }

    /// Makes it the next call of `session`, which stands in for a conversation if none is named.
    #[must_use]
    pub fn in_session(mut self, session: &Session) -> Self {
        session.count_call();
        self.caller.session = Some(session.id().to_owned());
        self.session = Some(session.clone());
        self
    }

    /// Says that the answer has a way to go. The caller is not taken to have it until the result's [`Receipt`] is confirmed.
    #[must_use]
    pub fn confirming(mut self) -> Self {
        self.confirms = true;
        self
    }

    /// Lets it be answered with a [task](ToolResult::task) once it has run for `time`.
    #[must_use]
    pub fn as_task_after(mut self, time: Duration) -> Self {
        self.as_task = AsTask::After(time);
        self
    }

    pub(crate) fn going_on(self) -> Self {
        Self { goes_on: true, ..self }
    }

    /// Vouches that `approver` has agreed to this call, so that it does not wait.
    #[must_use]
    pub fn with_approval(mut self, approver: impl Into<String>) -> Self {
        self.approved_by = Some(approver.into());
        self
    }
}

/// Who makes a call, as the door that it came through knows it. It is stored with a call that waits.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    /// Who the call is made for.
    pub principal: String,
    /// The principal's roles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    /// The caller's id for the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The conversation that the caller named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The connection that stands in for a conversation. A reconnect changes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The operator who made the call on the principal's behalf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// What the door vouches for, such as `CamelMcpSecurityMethod`. Routes and rules see these as headers.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub headers: Map<String, Value>,
    /// The exchange properties of a calling route.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub properties: Map<String, Value>,
    /// The variables of a calling route.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub variables: Map<String, Value>,
    /// Set if it is a coding agent's hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workplace: Option<Box<Workplace>>,
    /// The span that the call's work belongs under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Box<TraceContext>>,
}

impl Caller {
    /// The conversation, or the session in its place.
    pub fn conversation_id(&self) -> Option<&str> {
        self.conversation.as_deref().or(self.session.as_deref())
    }

    /// Whose history its calls are. A model can invent conversations, but not those that a hook names.
    pub(crate) fn history_owner(&self) -> Cow<'_, str> {
        match self.conversation.as_ref().filter(|_| self.workplace.is_some()) {
            Some(conversation) => format!("{}\0{conversation}", self.principal).into(),
            None => self.principal.as_str().into(),
        }
    }
}

impl Default for Caller {
    fn default() -> Self {
        Self {
            principal: "anonymous".into(),
            roles: Vec::new(),
            call_id: None,
            conversation: None,
            session: None,
            operator: None,
            headers: Map::new(),
            properties: Map::new(),
            variables: Map::new(),
            workplace: None,
            trace: None,
        }
    }
}

/// What a caller is answered. Refusals and failures are results too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// How the call ended.
    pub status: Status,
    /// The result, or what went wrong and what to do next.
    pub text: String,
    /// The result as an object or array.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// The result as MCP content blocks, if the tool gave it so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub content: Vec<Value>,
    /// Set for an MCP result that is passed on as it is: its other fields, such as `_meta`, or else its JSON-RPC `error`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relayed: Option<Box<Map<String, Value>>>,
    /// Whether this is the answer of an earlier call.
    #[serde(skip)]
    pub duplicate: bool,
    /// The undeclared arguments that were sent, and that the tool did not get.
    #[serde(skip)]
    pub dropped_arguments: Vec<String>,
    /// The handle of a call that waits for a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
    /// What to say in place of `text` to a caller who may not learn the cause of a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guarded_text: Option<String>,
    /// The call was done, and its own result is lost.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lost: bool,
    /// The call has ended with a question, and its client is to make it again with the answer.
    #[serde(skip)]
    pub needs_input: bool,
    /// The call waits for an approval that the user of its own client may give.
    #[serde(skip)]
    pub caller_may_decide: bool,
    /// It is a call inside this one that waits, and that `handle` and `call` are about.
    #[serde(skip)]
    pub waits_inside: bool,
    /// The call goes on, and is asked after by this id: see [`AiRegistry::task`](crate::AiRegistry::task).
    #[serde(skip)]
    pub task: Option<String>,
    /// Its caller may now run it: see [`AiRegistry::begin`](crate::AiRegistry::begin).
    #[serde(skip)]
    pub leased: Option<Box<Leased>>,
    /// The same call has not ended yet.
    #[serde(skip)]
    pub is_running: bool,
    /// The call was refused because its caller could not have listed the tool.
    #[serde(skip)]
    pub is_unlisted: bool,
    /// It is a duplicate that only its arguments make one, and the first call has an answer of its own. A model that does not
    /// see the [notice](Self::notice) would count two effects.
    #[serde(skip)]
    pub is_second_answer: bool,
    /// The tool of a call inside this one that only its arguments made a duplicate, so that it did not run again.
    #[serde(skip)]
    pub repeated_inside: Option<String>,
    /// The public id of the stored call that this is about.
    #[serde(skip)]
    pub call: Option<String>,
    /// What a call that has not completed may have done all the same.
    #[serde(skip)]
    pub effect: Effect,
    /// See [`ToolCall::confirming`].
    #[serde(skip)]
    pub receipt: Receipt,
    /// Its share of the memory for large results.
    #[serde(skip)]
    pub room: Room,
}

impl ToolResult {
    pub(crate) fn new(status: Status, text: impl Into<String>) -> Self {
        Self {
            status,
            text: text.into(),
            structured: None,
            content: Vec::new(),
            relayed: None,
            duplicate: false,
            dropped_arguments: Vec::new(),
            handle: None,
            guarded_text: None,
            is_lost: false,
            needs_input: false,
            caller_may_decide: false,
            waits_inside: false,
            task: None,
            leased: None,
            is_running: false,
            is_unlisted: false,
            is_second_answer: false,
            repeated_inside: None,
            call: None,
            effect: Effect::None,
            receipt: Receipt::default(),
            room: Room::default(),
        }
    }

    /// The answer for a call that failed or was refused.
    pub fn error(text: impl Into<String>) -> Self {
        Self::new(Status::Error, text)
    }

    /// The answer for a call that may or may not have had its effect.
    pub(crate) fn unknown(text: impl Into<String>) -> Self {
        Self { effect: Effect::Unknown, ..Self::error(text) }
    }

    /// The size of its text and its content.
    pub(crate) fn bytes(&self) -> usize {
        let trees = self.content.iter().chain(self.relayed.iter().flat_map(|fields| fields.values()));
        self.text.len() + trees.map(|tree| JsonSize::of_value(tree).bytes).sum::<usize>()
    }

    /// The answer for a tool that does not exist, or that the caller must not learn of.
    pub fn unknown_tool(name: &str) -> Self {
        Self::error(format!("There is no tool named {}.", cameleer_control_proto::text::cut(name, 128)))
    }

    /// Whether the call has no result, for whatever reason.
    pub fn is_error(&self) -> bool {
        self.status != Status::Completed
    }

    /// What a model must be told besides the text: that something did not run again, or that arguments were dropped.
    pub fn notice(&self) -> Option<String> {
        let recorded = (self.duplicate && !self.is_error()).then(|| {
            "This is the recorded result of the same call made earlier. The tool did not run again."
                .to_owned()
        });
        let dropped = (!self.dropped_arguments.is_empty()).then(|| {
            format!(
                "The tool does not have these arguments, so they were ignored: {}.",
                self.dropped_arguments.join(", ")
            )
        });
        let inside = self.repeated_inside.as_ref().map(|tool| {
            format!("This call made the same call of {tool} as an earlier one, which did not run again.")
        });
        recorded.into_iter().chain(inside).chain(dropped).reduce(|first, second| format!("{first} {second}"))
    }
}

impl From<ToolResult> for CallReply {
    fn from(result: ToolResult) -> Self {
        let ToolResult { status, text, duplicate, structured, handle, dropped_arguments, .. } = result;
        Self { status, text, duplicate, structured, handle, dropped_arguments, grant: None }
    }
}
