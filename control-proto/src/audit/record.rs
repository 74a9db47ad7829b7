//! One line of the chain.
//!
//! A line is compact JSON that starts with `{"seq":N,` and ends with `,"prev":"HEX","hash":"HEX"}`. Its hash
//! is the SHA-256 of its bytes without the `hash` field, so `sed` and `sha256sum` can check it.

use std::fmt::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::journal::JournalEntry;

/// A record as it is read back.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    /// Its place in the chain, from 1.
    pub seq: u64,
    /// When it was written.
    pub time: DateTime<Utc>,
    /// The run of the process that wrote it.
    pub instance: String,
    /// What happened.
    #[serde(flatten)]
    pub entry: Entry,
    /// The hash of the record before it.
    pub prev: String,
    /// Its own hash.
    pub hash: String,
}

/// What a record says, before the store gives it a time and a place.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The tool, or the pattern of a switch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// Who the call was for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// The caller's id for the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<String>,
    /// The public id of the call, if it is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// Which attempt at that call, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// A keyed digest of the arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_digest: Option<String>,
    /// A keyed digest of the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_digest: Option<String>,
    /// The SHA-256 of its journal entry, if that holds more or less than the arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_digest: Option<String>,
    /// The trace that the call belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// What the envelope or the operator decided.
    pub decision: Decision,
    /// The hash of the policy that it was decided under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// The rule that decided, or a grant as `grant:ID`. If neither did, a watched rule that applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// What the watched rules would have done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watched: Option<String>,
    /// The handle that the call waits or waited under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
    /// The name that the deciding person gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
    /// Who the runtime saw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// The call was answered from an earlier one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub duplicate: bool,
    /// How it ended, if it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// How long it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// Anything else. It never holds arguments or results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// For `pruned`: the hashes of the [subtrees](super::Subtrees) that cover what has gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subtrees: Option<String>,
    /// What goes into the journal with it. That is never in its line.
    #[serde(skip)]
    pub journal: Option<Arc<JournalEntry>>,
}

impl Entry {
    /// Writes the line that follows `head`, and moves `head` to it.
    pub fn seal(&self, head: &mut Head, time: DateTime<Utc>, instance: &str) -> String {
        let mut fields = Vec::new();
        self.write_unsealed(instance, &mut fields);
        Sealer::at(time).seal(str::from_utf8(&fields).expect("JSON is UTF-8"), head)
    }

    /// Adds what stands in its line between the time and `prev`, for whoever seals it.
    pub fn write_unsealed(&self, instance: &str, to: &mut Vec<u8>) {
        let mut line = LineWriter(to);
        // Every call waits for this, so it does without serde's escaping of each name and digest.
        let Self {
            tool,
            principal,
            call_id,
            conversation_id,
            call,
            attempt,
            arguments_digest,
            result_digest,
            journal_digest,
            trace_id,
            decision,
            policy,
            rule,
            watched,
            handle,
            approver,
            operator,
            duplicate,
            outcome,
            duration_ms,
            note,
            subtrees,
            journal: _,
        } = self;
        line.text(r#","instance":"#, Some(instance));
        line.text(r#","tool":"#, tool.as_ref());
        line.text(r#","principal":"#, principal.as_ref());
        line.text(r#","callId":"#, call_id.as_ref());
        line.text(r#","conversationId":"#, conversation_id.as_ref());
        line.text(r#","call":"#, call.as_ref());
        line.value(r#","attempt":"#, *attempt);
        line.text(r#","argumentsDigest":"#, arguments_digest.as_ref());
        line.text(r#","resultDigest":"#, result_digest.as_ref());
        line.text(r#","journalDigest":"#, journal_digest.as_ref());
        line.text(r#","traceId":"#, trace_id.as_ref());
        line.value(r#","decision":"#, Some(decision));
        line.text(r#","policy":"#, policy.as_ref());
        line.text(r#","rule":"#, rule.as_ref());
        line.text(r#","watched":"#, watched.as_ref());
        line.text(r#","handle":"#, handle.as_ref());
        line.text(r#","approver":"#, approver.as_ref());
        line.text(r#","operator":"#, operator.as_ref());
        line.value(r#","duplicate":"#, duplicate.then_some(true));
        line.value(r#","outcome":"#, *outcome);
        line.value(r#","durationMs":"#, *duration_ms);
        line.text(r#","note":"#, note.as_ref());
        line.text(r#","subtrees":"#, subtrees.as_ref());
    }

    /// The decision, and the outcome if there is one.
    pub fn verdict(&self) -> String {
        match (self.decision, self.outcome) {
            (Decision::Settled, Some(Outcome::Completed)) => "settled as done".into(),
            (Decision::Settled, Some(Outcome::Error)) => "settled as not done".into(),
            (decision, Some(outcome)) => format!("{decision}, {outcome}"),
            (decision, None) => decision.to_string(),
        }
    }

    /// What else a person wants to read of it.
    pub fn remarks(&self) -> String {
        let by = match (&self.approver, &self.operator) {
            (Some(name), Some(operator)) if !operator.ends_with(&format!(":{name}")) => {
                Some(format!("by {name} ({operator})"))
            }
            (name, operator) => operator.as_ref().or(name.as_ref()).map(|who| format!("by {who}")),
        };
        let repeat = self.duplicate.then(|| "a repeat".into());
        let handle = self.handle.clone();
        let is_named =
            |rule: &&String| self.watched.iter().chain(&self.note).any(|words| words.contains(*rule));
        let rule = self.rule.as_ref().filter(|rule| !is_named(rule)).map(|rule| format!("under {rule}"));
        [repeat, handle, by, rule, self.watched.clone(), self.note.clone()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// The record that lets a chain start after `last`.
    pub fn pruned(last: &Head) -> Self {
        Self { decision: Decision::Pruned, note: Some(format!("{PRUNED_THROUGH}{last}")), ..Self::default() }
    }

    pub(super) fn pruned_through(&self) -> Option<Head> {
        let note = self.note.as_deref().filter(|_| self.decision == Decision::Pruned)?;
        note.strip_prefix(PRUNED_THROUGH)?.parse().ok()
    }
}

/// Seals the records of one moment.
pub struct Sealer {
    time: String,
}

impl Sealer {
    /// For records that are written at `time`.
    pub fn at(time: DateTime<Utc>) -> Self {
        Self { time: time.to_rfc3339_opts(SecondsFormat::Millis, true) }
    }

    /// Makes the line that follows `head` of a record's [fields](Entry::write_unsealed), and moves `head` to it.
    pub fn seal(&self, fields: &str, head: &mut Head) -> String {
        head.seq += 1;
        let mut line = String::with_capacity(fields.len() + 256);
        write!(line, r#"{{"seq":{}"#, head.seq).expect("a string takes any text");
        line.extend([r#","time":""#, &self.time, "\"", fields, r#","prev":""#, &head.hash, "\""]);
        head.hash = const_hex::encode(Sha256::new().chain_update(&line).chain_update("}").finalize());
        line.extend([r#","hash":""#, &head.hash, "\"}"]);
        line
    }
}

/// A line that is being written. A field without a value is left out.
struct LineWriter<'a>(&'a mut Vec<u8>);

impl LineWriter<'_> {
    fn value(&mut self, opening: &str, value: Option<impl Serialize>) {
        let Some(value) = value else { return };
        self.0.extend(opening.as_bytes());
        serde_json::to_writer(&mut *self.0, &value).expect("a scalar can be written to memory");
    }

    fn text(&mut self, opening: &str, text: Option<impl AsRef<str>>) {
        let Some(text) = text.as_ref().map(AsRef::as_ref) else { return };
        // With no early exit, this is done many bytes at a time.
        let is_plain = text
            .bytes()
            .fold(true, |all, byte| all & matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\'));
        self.0.extend(opening.as_bytes());
        if is_plain {
            ["\"", text, "\""].iter().for_each(|part| self.0.extend(part.as_bytes()));
        } else {
            self.0.extend(crate::text::json(&text).as_bytes());
        }
    }
}

const PRUNED_THROUGH: &str = "pruned through ";

/// What was decided about a call or a tool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    /// The call ran, or was answered from one that did.
    #[default]
    Allowed,
    /// There is no such tool, or the arguments are wrong.
    Invalid,
    /// It waits for a person.
    ApprovalRequired,
    /// It ran because a person said so.
    Approved,
    /// A person said no.
    Rejected,
    /// It was past a limit.
    RateLimited,
    /// The circuit breaker was open.
    CircuitOpen,
    /// A switch held the tool off.
    Disabled,
    /// A rule said no.
    Denied,
    /// It was answered from the result cache.
    Cached,
    /// An undo step ran.
    Compensate,
    /// An operator set a switch.
    ToolDisabled,
    /// A switch was lifted.
    ToolEnabled,
    /// Nobody decided in time.
    Expired,
    /// One of several approvals that the call needs was given.
    ApprovalCounted,
    /// An operator accepted a changed definition.
    DefinitionAccepted,
    /// Older records were removed.
    Pruned,
    /// An imported tool is new, or has changed.
    DefinitionOffered,
    /// A reload changed a tool's guards.
    GuardsChanged,
    /// An operator stopped a process.
    Stopped,
    /// An operator was shown the dev console's token.
    TokenShown,
    /// An operator logged in to an imported server.
    LoggedIn,
    /// An operator ended such a login.
    LoggedOut,
    /// A policy was put in force.
    PolicyApplied,
    /// An operator gave a grant.
    Granted,
    /// An operator ended one.
    Revoked,
    /// A person has found out whether a call with an unknown outcome had its effect.
    Settled,
    /// Its caller cancelled a call that waited.
    Withdrawn,
    /// Entries were removed from the journal.
    JournalErased,
    /// An operator added or retired a key that signs checkpoints.
    KeysChanged,
}

/// How a call that started ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// With a result.
    Completed,
    /// With a failure.
    Error,
    /// Its caller stopped waiting.
    Timeout,
    /// Nobody knows whether it had its effect.
    Unknown,
}

/// The place and hash of a record, written `SEQ:HASH`. The default stands before the first record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The record's `seq`.
    pub seq: u64,
    /// The record's `hash`.
    pub hash: String,
}

impl Default for Head {
    fn default() -> Self {
        Self { seq: 0, hash: "0".repeat(64) }
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, self.hash)
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (seq, hash) = text.trim().split_once(':')?;
            let hash = const_hex::decode_to_array::<_, 32>(hash).ok()?;
            Some(Self { seq: seq.parse().ok()?, hash: const_hex::encode(hash) })
        };
        parse().ok_or("expected SEQ:HASH, as `cameleer audit head` prints it")
    }
}

/// The parts of a line that chain it, taken only from a line that matches its own hash.
pub(super) struct Link<'a> {
    pub(super) seq: u64,
    pub(super) prev: &'a str,
    pub(super) hash: &'a str,
}

impl<'a> Link<'a> {
    pub(super) fn of(line: &'a [u8]) -> Option<Self> {
        fn last_field<'a>(text: &'a [u8], opening: &str) -> Option<(&'a [u8], &'a str)> {
            let (before, hex) = text.strip_suffix(b"\"")?.split_last_chunk::<64>()?;
            Some((before.strip_suffix(opening.as_bytes())?, str::from_utf8(hex).ok()?))
        }
        let (body, hash) = last_field(line.strip_suffix(b"}")?, r#","hash":""#)?;
        let (_, prev) = last_field(body, r#","prev":""#)?;
        let digits = body.strip_prefix(br#"{"seq":"#)?.split(|byte| *byte == b',').next()?;
        let seq = str::from_utf8(digits).ok()?.parse().ok().filter(|seq| *seq > 0)?;
        let actual: [u8; 32] = Sha256::new().chain_update(body).chain_update(b"}").finalize().into();
        (const_hex::Buffer::<32>::new().format(&actual) == hash).then_some(Self { seq, prev, hash })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_line_is_its_record_as_json() {
        let time = DateTime::from_timestamp_millis(1_234).unwrap();
        for words in ["", "plain", "a\"b", "a\\b", "\u{7f}\n", "Zoë \u{202e}"] {
            let text = || Some(words.to_owned());
            let full = Entry {
                call: Some("a-1".into()),
                attempt: Some(2),
                tool: text(),
                principal: text(),
                call_id: text(),
                conversation_id: text(),
                arguments_digest: text(),
                result_digest: text(),
                decision: Decision::RateLimited,
                policy: text(),
                rule: text(),
                watched: text(),
                handle: text(),
                approver: text(),
                operator: text(),
                duplicate: true,
                outcome: Some(Outcome::Unknown),
                duration_ms: Some(7),
                note: text(),
                journal_digest: text(),
                trace_id: text(),
                subtrees: text(),
                journal: Some(Arc::default()),
            };
            for entry in [full, Entry::default()] {
                let mut head = Head::default();
                let line = entry.seal(&mut head, time, words);
                let prev = Head::default().hash;
                let hash = head.hash;
                assert_eq!(
                    line,
                    crate::text::json(&Record { seq: 1, time, instance: words.into(), entry, prev, hash })
                );
            }
        }
    }
}
