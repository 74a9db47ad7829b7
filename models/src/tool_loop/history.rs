//! A conversation as it is kept. A change to these types needs a migration.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::offer::alias;
use crate::ending::Ending;
use crate::{Message, Part, Response, Role, ToolUse};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) messages: Vec<Message>,
    /// The calls of the last message, until all of them have results.
    pub(super) open: Vec<Open>,
    /// The calls that a person has denied, which are not put to anyone again for a while.
    pub(super) denials: Vec<Denial>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Denial {
    /// Of the tool and the arguments.
    pub(super) fingerprint: String,
    pub(super) until: DateTime<Utc>,
    pub(super) text: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Open {
    pub(super) call: ToolUse,

    /// What it waits under.
    pub(super) handle: Option<String>,
    /// What the model will read, and whether that is an error.
    pub(super) result: Option<(String, bool)>,
    pub(super) was_denied: bool,
}

impl History {
    /// Adds the model's turn, and opens its calls.
    pub(super) fn begin(&mut self, mut response: Response) {
        let open =
            |call: &ToolUse| Open { call: call.clone(), handle: None, result: None, was_denied: false };
        self.open = response.message.calls().map(open).collect();
        // What is left of a call that was cut off may well be valid JSON, without the argument that mattered.
        if let Some(last) = self.open.last_mut().filter(|_| response.ending() == Ending::OutputLimit) {
            last.result = Some(("This call was cut off at the limit of your output, and did not run. Make it again, with less in it.".into(), true));
        }
        // Providers refuse an empty message of their own, and a name that they would not have taken for a tool's.
        for part in &mut response.message.parts {
            if let Part::ToolUse(call) = part {
                call.name = alias(&call.name);
            }
        }
        if !self.open.is_empty() || !response.message.text().trim().is_empty() {
            self.messages.push(response.message);
        }
    }

    /// Adds the results, in the order in which the calls were asked for, once each call has one.
    pub(super) fn close_if_settled(&mut self) {
        let result = |Open { call, result, .. }: &Open| {
            result.clone().map(|(text, is_error)| Part::ToolResult {
                id: call.id.clone(),
                name: alias(&call.name),
                text,
                is_error,
            })
        };
        if let Some(parts) = self.open.iter().map(result).collect() {
            self.messages.push(Message { role: Role::Tool, parts });
            self.open.clear();
        }
    }

    /// Drops the oldest messages down to `most`. What is left starts with the user, and parts no call from its result.
    pub(super) fn trim(&mut self, most: usize) {
        let Some(excess) = self.messages.len().checked_sub(most.max(1)).filter(|excess| *excess > 0) else {
            return;
        };
        let Some(last_asked) = self.messages.iter().rposition(|message| message.role == Role::User) else {
            return;
        };
        let is = |role, at: &usize| self.messages[*at].role == role;
        let start = (excess..last_asked).find(|at| is(Role::User, at)).unwrap_or(last_asked);
        // If one question has taken more turns than that, it stays with the latest of them.
        let turns = || (last_asked + 1..self.messages.len()).filter(|at| is(Role::Assistant, at));
        let resumed = turns().find(|at| *at > excess).or(turns().next_back()).filter(|_| start < excess);
        self.messages.drain(last_asked + 1..resumed.unwrap_or(last_asked + 1));
        self.messages.drain(..start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_parts_no_call_from_its_result() {
        for (roles, most, expected) in [
            ("uatauatau", 6, "uatau"),
            ("uatatatat", 5, "uatat"),
            ("uatatatat", 4, "uat"),
            ("uauat", 1, "uat"),
            ("uatu", 2, "u"),
            ("uau", 3, "uau"),
        ] {
            let kinds = [('u', Role::User), ('a', Role::Assistant), ('t', Role::Tool)];
            let message = |c| Message::new(kinds.iter().find(|kind| kind.0 == c).unwrap().1, c);
            let mut history =
                History { messages: roles.chars().map(message).collect(), ..History::default() };
            history.trim(most);
            assert_eq!(
                history.messages.iter().map(Message::text).collect::<String>(),
                expected,
                "{roles} to {most}"
            );
        }
    }
}
