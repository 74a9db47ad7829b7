//! Tells people of the calls that wait, at least once, also across a crash.
//!
//! Each channel has a queue in the store, which any process with that channel works off. One channel is the tools' own
//! `approvalEndpoint`, and the others are [`Messenger`]s.

mod endpoint;
mod flood;
mod messenger;
mod queue;
mod rounds;

pub use self::messenger::{Bulletin, Flood, Messenger, PendingCall, Undelivered};
use super::Envelope;

impl Envelope {
    pub(crate) fn approval_url(&self, handle: &str) -> Option<String> {
        Some(format!("{}#call={handle}", self.console_url.get()?))
    }

    /// A command that a shell takes as it stands. A name never holds a quote.
    fn command(&self, words: &str) -> String {
        let name = &self.settings.name;
        let quote = if name.contains([' ', '(', ')']) { "'" } else { "" };
        format!("cameleer tool {words} {quote}{name}{quote}")
    }
}
