//! Finds the id of a message that is too large to be parsed.

use rmcp::model::RequestId;
use serde::Deserialize;

/// Far more than the top level of any message.
const LONGEST_OUTLINE: usize = 1024;

/// The top level of a message, with its objects and arrays left empty. It is fed in pieces, since some clients send the id
/// last, after more than can be kept.
#[derive(Default)]
pub(crate) struct Outline {
    kept: Vec<u8>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

/// What the top level of a message says.
#[derive(Default, Deserialize)]
pub(crate) struct Heading {
    pub(crate) id: Option<RequestId>,
    /// A response has none.
    pub(crate) method: Option<String>,
}

impl Outline {
    pub(crate) fn feed(&mut self, piece: &[u8]) {
        for &byte in piece {
            let depth_before = self.depth;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = byte == b'\\',
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if depth_before.min(self.depth) <= 1 && self.kept.len() < LONGEST_OUTLINE {
                self.kept.push(byte);
            }
        }
    }

    pub(crate) fn heading(&self) -> Heading {
        serde_json::from_slice(&self.kept).unwrap_or_default()
    }
}

impl Heading {
    pub(crate) fn of(message: &[u8]) -> Self {
        let mut outline = Outline::default();
        outline.feed(message);
        outline.heading()
    }
}
