//! A call's place in a distributed trace. Nothing here exports anything: a host that wants spans gives a [`Tracer`].

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use cameleer_control_proto::reply::Status;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::ToolResult;
use crate::lock;

/// What the W3C lets a receiver drop is longer than this.
const LONGEST_STATE: usize = 512;

/// A W3C trace context.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TraceContext {
    traceparent: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tracestate: Option<String>,
}

/// Whose work a span stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SpanKind {
    /// Answering a request.
    Server,
    /// A call that no request stands for.
    Internal,
    /// A request to another service.
    Client,
}

/// Named by OpenTelemetry's conventions. A span that has `error.type` has failed.
pub type SpanAttributes = BTreeMap<&'static str, Value>;

/// Ends a span.
pub type SpanEnd = Box<dyn FnOnce(SpanAttributes) + Send + Sync>;

/// Makes spans, and must never wait.
pub trait Tracer: Send + Sync {
    /// The new span's context, and how to end it.
    fn start(&self, name: String, kind: SpanKind, parent: Option<&TraceContext>) -> (TraceContext, SpanEnd);

    /// Whether spans have a call's arguments, as the journal keeps them.
    fn shows_arguments(&self) -> bool;
}

/// It ends when its last clone is dropped.
#[derive(Clone)]
pub struct Span(Arc<OpenSpan>);

struct OpenSpan {
    context: TraceContext,
    attributes: Mutex<SpanAttributes>,
    end: Option<SpanEnd>,
}

impl TraceContext {
    /// From the fields that `field` finds in a request. Nothing, unless `traceparent` is well formed.
    pub fn read<'a>(field: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let is_hex = |text: &str, length| {
            text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        let is_id = |text: &str, length| is_hex(text, length) && text.bytes().any(|byte| byte != b'0');
        let parts: Vec<_> = field("traceparent")?.trim().splitn(5, '-').collect();
        let [version, trace, span, flags, ref later @ ..] = parts[..] else { return None };
        let is_known = is_hex(version, 2) && version != "ff" && (version != "00" || later.is_empty());
        let is_plain = |state: &&str| {
            (1..=LONGEST_STATE).contains(&state.len())
                && state.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        };
        (is_known && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2)).then(|| Self {
            traceparent: format!("00-{trace}-{span}-{flags}"),
            tracestate: field("tracestate").filter(is_plain).map(String::from),
        })
    }

    /// 32 hex digits.
    pub fn trace_id(&self) -> &str {
        self.traceparent.split('-').nth(1).unwrap_or_default()
    }

    /// What a request carries, as headers or in MCP's `_meta`.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let state = self.tracestate.as_deref().map(|state| ("tracestate", state));
        std::iter::once(("traceparent", self.traceparent.as_str())).chain(state)
    }
}

impl Span {
    pub(crate) fn start(
        tracer: &dyn Tracer,
        name: String,
        kind: SpanKind,
        parent: Option<&TraceContext>,
    ) -> Self {
        let (context, end) = tracer.start(name, kind, parent);
        Self(Arc::new(OpenSpan { context, attributes: Mutex::default(), end: Some(end) }))
    }

    /// What its children are told.
    pub fn context(&self) -> &TraceContext {
        &self.0.context
    }

    /// Sets an attribute.
    pub fn set(&self, name: &'static str, value: impl Into<Value>) {
        lock(&self.0.attributes).insert(name, value.into());
    }

    /// Says that its request was answered with this JSON-RPC error.
    pub fn fail_with_code(&self, code: i64) {
        self.set("error.type", code.to_string());
        self.set("rpc.response.status_code", code.to_string());
    }

    /// Says how its call was answered. A call that waited and then ran is told twice, and the last counts.
    pub fn conclude(&self, result: &ToolResult) {
        // By the conventions a call that waits has failed too, so this tells the two apart.
        self.set("cameleer.status", result.status.to_string());
        if result.status == Status::Completed {
            lock(&self.0.attributes).remove("error.type");
        } else {
            self.set("error.type", "tool_error");
        }
    }
}

impl Drop for OpenSpan {
    fn drop(&mut self) {
        if let Some(end) = self.end.take() {
            end(std::mem::take(&mut lock(&self.attributes)));
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

    fn read(parent: &str) -> Option<TraceContext> {
        TraceContext::read(|name| (name == "traceparent").then_some(parent))
    }

    #[test]
    fn only_a_well_formed_parent_is_joined() {
        for good in
            [format!("00-{TRACE}-b7ad6b7169203331-01"), format!("01-{TRACE}-b7ad6b7169203331-01-more")]
        {
            assert_eq!(read(&good).unwrap().trace_id(), TRACE);
        }
        let bad = [
            format!("00-{TRACE}-b7ad6b7169203331-01-more"),
            format!("ff-{TRACE}-b7ad6b7169203331-01"),
            format!("00-{TRACE}-0000000000000000-01"),
            format!("00-{}-b7ad6b7169203331-01", TRACE.to_uppercase()),
            format!("00-{TRACE}"),
        ];
        bad.iter().for_each(|bad| assert_eq!(read(bad), None, "{bad}"));
    }
}
