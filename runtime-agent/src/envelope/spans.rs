//! The spans of calls, if the host has given a tracer.

use cameleer_control_proto::audit::JournalEntry;
use cameleer_control_proto::text;

use super::Envelope;
use crate::call::{Caller, ToolCall};
use crate::catalog::EntryKind;
use crate::trace::{Span, SpanKind};

impl Envelope {
    /// Starts the span of a request for `call`, which then stands for the call too.
    pub(crate) fn trace_request(&self, method: &'static str, call: &mut ToolCall) -> Option<Span> {
        let span = self.span_of(method, SpanKind::Server, &call.tool, &call.caller)?;
        join(call, &span);
        Some(span)
    }

    /// Gives `call` a span, unless its request has one.
    pub(super) fn trace_call(&self, call: &mut ToolCall) {
        if call.span.is_none()
            && let Some(span) = self.trace_run(&call.tool, &call.caller)
        {
            join(call, &span);
        }
    }

    pub(super) fn trace_run(&self, tool: &str, caller: &Caller) -> Option<Span> {
        self.span_of("execute_tool", SpanKind::Internal, tool, caller)
    }

    pub(super) fn show_arguments(&self, span: &Span, journal: Option<&JournalEntry>) {
        let is_wanted = self.tracer.get().is_some_and(|tracer| tracer.shows_arguments());
        if let Some(arguments) = journal.filter(|_| is_wanted).and_then(|entry| entry.arguments.as_ref()) {
            span.set("gen_ai.tool.call.arguments", arguments.get());
        }
    }

    fn span_of(&self, operation: &str, kind: SpanKind, name: &str, caller: &Caller) -> Option<Span> {
        let tracer = self.tracer.get()?;
        // A caller must not choose the names of spans.
        let tool = self.catalog.tool(name).filter(|tool| tool.definition.kind() == EntryKind::Tool);
        let title = if tool.is_some() { format!("{operation} {name}") } else { operation.to_owned() };
        let span = Span::start(&**tracer, title, kind, caller.trace.as_deref());
        if tool.is_some() {
            span.set("gen_ai.operation.name", "execute_tool");
            span.set("gen_ai.tool.name", name);
        }
        span.set("cameleer.principal", text::cut(&caller.principal, 256));
        for (name, id) in
            [("gen_ai.tool.call.id", &caller.call_id), ("gen_ai.conversation.id", &caller.conversation)]
        {
            id.iter().for_each(|id| span.set(name, text::cut(id, 256)));
        }
        Some(span)
    }
}

fn join(call: &mut ToolCall, span: &Span) {
    call.caller.trace = Some(span.context().clone().into());
    call.span = Some(span.clone());
}
