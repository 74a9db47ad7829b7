//! The event streams of Streamable HTTP: that of a request, and that of a session. A server may end either, and expects
//! it to be taken up again where it was.

use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Method, Response};
use tokio::time::{sleep, timeout};

use super::events::{Events, Place};
use super::http::is_event_stream;
use super::{Failure, Http};

const PAUSE: Duration = Duration::from_secs(1);
/// How often in a row a request's stream is taken up again and brings nothing, before its answer counts as lost.
const MOST_ATTEMPTS: usize = 3;

impl Http {
    /// Reads the stream of the request `id` up to its answer.
    pub(super) async fn follow(&self, response: Response, id: u64, revision: &str) -> Result<(), Failure> {
        let lost = || Failure::Lost("its response ended before the answer".into());
        let mut events = Events::new(response, self.inbox.limits.bytes, Place::default());
        let mut attempts = 0;
        loop {
            let before = events.place.last_id.clone();
            while let Some(event) = events.next().await {
                self.inbox.take(event.data, Some(id));
                if !self.inbox.awaits(id) {
                    // Its connection can be used again only once the response has been read to its end.
                    tokio::spawn(timeout(PAUSE, async move { events.next().await.is_some() }));
                    return Ok(());
                }
            }
            attempts = if events.place.last_id == before { attempts + 1 } else { 0 };
            if events.place.last_id.is_none() || !self.has_session() || attempts >= MOST_ATTEMPTS {
                return Err(lost());
            }
            sleep(events.place.pause.unwrap_or(PAUSE)).await;
            // The request has arrived, whatever is wrong now.
            events = self.open_stream(revision, events.place).await.map_err(|_| lost())?;
        }
    }

    /// Reads the session's own stream, for as long as the server has one.
    pub(super) async fn listen(&self, revision: &str) {
        let mut place = Place::default();
        loop {
            match self.open_stream(revision, place.clone()).await {
                Ok(mut events) => {
                    while let Some(event) = events.next().await {
                        self.inbox.take(event.data, None);
                    }
                    place = events.place;
                }
                Err(Failure::NotSent(_) | Failure::Lost(_) | Failure::Status(500.., _)) => {}
                Err(_) if place.last_id.take().is_some() => {}
                Err(_) => return,
            }
            // Without a session there is nothing to be told.
            if !self.has_session() {
                return;
            }
            sleep(place.pause.unwrap_or_default().max(PAUSE)).await;
        }
    }

    pub(super) async fn open_stream(&self, revision: &str, place: Place) -> Result<Events, Failure> {
        let mut headers = self.headers(revision, "text/event-stream");
        if let Some(last) = place.last_id.as_deref().and_then(|id| HeaderValue::from_str(id).ok()) {
            headers.insert("last-event-id", last);
        }
        let response = self.exchange(Method::GET, None, headers, None).await?;
        if !is_event_stream(&response) {
            return Err(Failure::Status(response.status().as_u16(), "that is no event stream".into()));
        }
        Ok(Events::new(response, self.inbox.limits.bytes, place))
    }
}
