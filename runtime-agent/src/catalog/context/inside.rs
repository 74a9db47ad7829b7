//! Calls that a tool makes as a part of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{CallContext, Running};
use crate::call::{Caller, ToolCall, ToolResult};
use crate::catalog::ToolError;
use crate::effect::Effect;
use crate::lifecycle::{CallId, Repeats};
use crate::limits::Room;

impl CallContext {
    /// Calls another tool as a part of this call.
    ///
    /// The inner call has this call's principal and conversation, and never its approval. Unless it has an
    /// id of its own, it gets one from this call's key and `step`, so a second attempt does not repeat it.
    pub async fn call(&self, step: &str, call: ToolCall) -> ToolResult {
        let mut call = ToolCall { client: self.0.run.client.clone(), ..call };
        call.caller.conversation.clone_from(&self.caller().conversation);
        self.call_inside(step, call).await
    }

    /// Like [`call`](Self::call), for a call that must not reach this call's client. It keeps its own id, and the
    /// conversation in which that counts.
    pub async fn call_unattended(&self, call: ToolCall) -> ToolResult {
        self.call_inside("", call).await
    }

    async fn call_inside(&self, step: &str, mut call: ToolCall) -> ToolResult {
        let Running { envelope, run, .. } = &*self.0;
        let Caller { call_id, conversation, properties, variables, .. } = call.caller;
        call.caller = Caller { call_id, conversation, properties, variables, ..run.intent.caller.clone() };
        self.0.has_called_inside.store(true, Ordering::Relaxed);
        call.depth = run.intent.depth + 1;
        call.room = Some(self.0.room.get_or_init(Room::new).clone());
        // Two calls of a tool that may be repeated are not the same call, and neither are their steps.
        if call.caller.call_id.is_none() && run.intent.terms.repeats != Repeats::Allowed {
            envelope.name_step(&mut call, self, step);
        }
        let tool = envelope.tool(&call.tool).filter(|tool| !tool.is_read_only());
        let has_id = call.caller.call_id.is_some();

        let result = Arc::clone(envelope).call_inside(call).await;
        if let Some(tool) = tool {
            self.note_write(&result, has_id, tool.would_repeat_its_effect());
            if result.is_second_answer && !result.is_error() {
                let _ = self.0.repeated_inside.set(tool.name().to_owned());
            }
        }
        if result.handle.is_some() {
            let _ = self.0.waits_for.set(ToolResult {
                caller_may_decide: false,
                waits_inside: true,
                ..result.clone()
            });
        }
        let is_open = result.handle.is_some() || result.effect == Effect::Unknown;
        if let Some(inner) = result.call.as_deref().filter(|_| is_open).and_then(CallId::parse) {
            let _ = self.0.open_inner.set(inner);
        }
        result
    }

    /// A call inside that its id keeps from running twice need not make this one's outcome unknown.
    fn note_write(&self, result: &ToolResult, has_id: bool, ignores_ids: bool) {
        let effect = if result.is_error() { result.effect } else { Effect::Happened };
        match effect {
            Effect::Unknown if ignores_ids => self.got_no_answer(),
            Effect::Happened if ignores_ids || !(has_id || result.is_error()) => self.wrote(),
            Effect::Happened if !result.is_error() => self.0.wrote.store(true, Ordering::Relaxed),
            _ => {}
        }
    }

    /// A key under which a handler can save where it stands before it [pauses](Self::pause). It is the same whenever the
    /// call is made again. Nothing, if starting over would repeat what the handler has done so far.
    pub fn resume_key(&self) -> Option<String> {
        let Running { envelope, run, .. } = &*self.0;
        (!self.would_repeat_an_effect()).then(|| envelope.effect_key(&run.intent))
    }

    /// Ends the attempt because a call inside it waits. Its caller waits for that, and then makes the call again.
    pub fn pause(&self) -> ToolError {
        self.0.has_paused.store(true, Ordering::Relaxed);
        ToolError::Failed("it has paused, and no call inside it waits".into())
    }

    pub(crate) fn has_paused(&self) -> bool {
        self.0.has_paused.load(Ordering::Relaxed) && self.waits_for().is_some()
    }

    pub(crate) fn has_called_inside(&self) -> bool {
        self.0.has_called_inside.load(Ordering::Relaxed)
    }

    pub(crate) fn waits_for(&self) -> Option<&ToolResult> {
        self.0.waits_for.get()
    }

    pub(crate) fn repeated_inside(&self) -> Option<String> {
        self.0.repeated_inside.get().cloned()
    }

    pub(crate) fn open_inner(&self) -> Option<CallId> {
        self.0.open_inner.get().cloned()
    }
}
