//! What the audit chain says of a call.

use cameleer_control_proto::audit::{Decision, Entry, JournalEntry};
use cameleer_control_proto::text;

use super::event::{Ending, EndingKind};
use super::intent::Citation;
use super::state::{Call, Consent, State, Vote};
use crate::call::Caller;

impl Caller {
    /// A record about a call of `tool` whose arguments are not known to be valid.
    pub(crate) fn entry(&self, tool: &str) -> Entry {
        // An invalid call is recorded too, and must not choose the size of its record.
        let short = |words: &str| text::cut(words, 256).into_owned();
        Entry {
            tool: Some(short(tool)),
            principal: Some(short(&self.principal)),
            call_id: self.call_id.as_deref().map(short),
            conversation_id: self.conversation_id().map(short),
            operator: self.operator.clone(),
            trace_id: self.trace.as_ref().map(|trace| trace.trace_id().into()),
            ..Entry::default()
        }
    }
}

impl Call {
    pub(crate) fn entry(&self, decision: Decision) -> Entry {
        Entry {
            call: Some(self.id.to_string()),
            attempt: Some(self.attempt).filter(|attempt| *attempt > 0),
            arguments_digest: Some(self.intent.arguments_digest.clone()),
            decision,
            journal: self.intent.journal.clone(),
            ..Citation::sign(self.intent.citation.as_deref(), self.intent.caller.entry(&self.intent.tool))
        }
    }

    /// Why the attempt runs.
    pub(crate) fn run_decision(&self) -> Decision {
        match (&self.undo, self.consent()) {
            (Some(_), _) => Decision::Compensate,
            (None, Some(_)) => Decision::Approved,
            (None, None) => Decision::Allowed,
        }
    }

    /// A record about the attempt that runs. An approved one's carries the decision.
    pub(crate) fn attempt_entry(&self) -> Entry {
        let entry = self.entry(self.run_decision());
        match self.consent() {
            Some(consent) => Entry {
                handle: consent.handle.clone(),
                note: consent.vote.reason.clone(),
                ..consent.vote.sign(entry)
            },
            None => entry,
        }
    }

    /// The approval of the attempt that runs.
    pub(crate) fn consent(&self) -> Option<&Consent> {
        if let State::Running { consent, .. } = &self.state { consent.as_ref() } else { None }
    }
}

impl Citation {
    /// `entry` with the policy and the rule on it.
    pub(crate) fn sign(citation: Option<&Self>, entry: Entry) -> Entry {
        let Some(Self { policy, rule, watched, .. }) = citation else { return entry };
        Entry { policy: policy.clone(), rule: rule.clone(), watched: watched.clone(), ..entry }
    }
}

impl Vote {
    /// `entry` with this vote's names on it.
    pub(crate) fn sign(&self, entry: Entry) -> Entry {
        Entry { approver: Some(self.approver.clone()), operator: self.operator.clone(), ..entry }
    }
}

impl Ending {
    /// `base` with this ending in it.
    pub(crate) fn entry(&self, base: Entry) -> Entry {
        // A round that ends with a question is no ending.
        let has_outcome = !self.result.needs_input && !matches!(self.kind, EndingKind::Unreported);
        let journal = base.journal.clone().map(|entry| match &self.journaled {
            Some(result) => {
                JournalEntry { result: Some(result.clone()), ..JournalEntry::clone(&entry) }.into()
            }
            None => entry,
        });
        Entry {
            journal,
            outcome: has_outcome.then_some(self.outcome),
            result_digest: self.result_digest.clone(),
            duration_ms: self.duration.map(|duration| duration.as_millis() as u64),
            note: base
                .note
                .iter()
                .chain(&self.note)
                .cloned()
                .reduce(|reason, note| format!("{reason}; {note}")),
            ..base
        }
    }
}
