//! The server-sent events of a response. They are read as bytes, so that one that is too large or not UTF-8 costs only itself.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::io::AsyncBufRead;
use tokio_util::io::StreamReader;

use super::lines::{self, Text};
use crate::outline::Heading;

pub(super) struct Events {
    input: Pin<Box<dyn AsyncBufRead + Send>>,
    largest: usize,
    pub(super) place: Place,
}

/// Where a stream that breaks off is taken up again.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub(super) last_id: Option<String>,
    /// How long the server wants us to wait before that.
    pub(super) pause: Option<Duration>,
}

pub(super) struct Event {
    pub(super) name: String,
    pub(super) data: Text,
}

impl Events {
    pub(super) fn new(response: reqwest::Response, largest: usize, place: Place) -> Self {
        let chunks = response.bytes_stream().map_err(|error| io::Error::other(error.without_url()));
        Self { input: Box::pin(StreamReader::new(chunks)), largest, place }
    }

    /// The next event that has data. Nothing, if the stream has ended or broken off.
    pub(super) async fn next(&mut self) -> Option<Event> {
        let mut name = String::new();
        let mut data = Vec::new();
        loop {
            let line = match lines::next(&mut self.input, self.largest).await.ok()? {
                Some(Text::Whole(line)) => line,
                Some(too_long) => return Some(Event { name, data: too_long }),
                // Some servers leave out the blank line after their last event.
                None => return (!data.is_empty()).then_some(Event { name, data: Text::Whole(data) }),
            };
            let line = line.trim_ascii_end();
            let (field, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
            let value = value.get(1..).unwrap_or_default().trim_ascii_start();
            let text = || String::from_utf8_lossy(value).into_owned();
            match field {
                b"" if line.is_empty() && !data.is_empty() => {
                    return Some(Event { name, data: Text::Whole(data) });
                }
                b"" if line.is_empty() => name.clear(),
                b"data" if data.len() + value.len() > self.largest => {
                    return Some(Event { name, data: Text::TooLong(Heading::default()) });
                }
                b"data" => data.extend_from_slice(value),
                b"event" => name = text(),
                b"id" => self.place.last_id = Some(text()),
                b"retry" => self.place.pause = text().parse().ok().map(Duration::from_millis),
                _ => {}
            }
        }
    }
}
