//! The server-sent events of a streamed answer. OpenAI's formats need only their `data`.

use serde_json::Value;

use super::{Failure, transport};

pub(super) struct Events {
    answer: reqwest::Response,
    /// What has arrived since the last whole line. A chunk can end anywhere, inside a character too.
    unread: Vec<u8>,
    is_at_end: bool,
    /// Whether the server has said `[DONE]`.
    pub(super) is_done: bool,
}

impl Events {
    pub(super) fn new(answer: reqwest::Response) -> Self {
        Self { answer, unread: Vec::new(), is_at_end: false, is_done: false }
    }

    /// The JSON of the next event.
    pub(super) async fn next(&mut self) -> Result<Option<Value>, Failure> {
        let mut data = Vec::new();
        while let Some(line) = self.line().await? {
            if let Some(piece) = line.strip_prefix(b"data:") {
                data.extend_from_slice(piece);
            } else if line.trim_ascii().is_empty() && !data.trim_ascii().is_empty() {
                break;
            }
        }
        self.is_done = data.trim_ascii() == b"[DONE]";
        if self.is_done || data.trim_ascii().is_empty() {
            return Ok(None);
        }
        if self.is_at_end && serde_json::from_slice::<serde::de::IgnoredAny>(&data).is_err() {
            return Err(Failure::broken_stream());
        }
        transport::parse(&data).map(Some)
    }

    async fn line(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let mut searched = 0;
        while !self.is_at_end {
            if let Some(at) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                return Ok(Some(self.unread.drain(..=searched + at).collect()));
            }
            searched = self.unread.len();
            match self.answer.chunk().await.map_err(Failure::in_transit)? {
                Some(chunk) => self.unread.extend_from_slice(&chunk),
                None => self.is_at_end = true,
            }
        }
        Ok(Some(std::mem::take(&mut self.unread)).filter(|rest| !rest.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn events(body: &'static str) -> Events {
        Events::new(http::Response::new(body).into())
    }

    #[tokio::test]
    async fn comments_and_names_are_skipped_and_lines_of_data_are_joined() {
        let mut events = events(": busy\r\n\r\nevent: a\r\ndata: [1,\r\ndata:2]\r\n\r\ndata: [DONE]");
        assert_eq!(events.next().await.ok(), Some(Some(json!([1, 2]))));
        assert_eq!(events.next().await.ok(), Some(None));
        assert!(events.is_done);
    }

    #[tokio::test]
    async fn half_an_event_is_worth_another_attempt() {
        assert!(events("data: {\"choi").next().await.is_err_and(|failure| failure.is_passing));
    }
}
