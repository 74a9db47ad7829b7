//! The HTTP+SSE transport of revision 2024-11-05: one stream brings everything, and names where messages are posted.

use std::sync::Arc;

use reqwest::{Method, Url};
use tokio_util::task::AbortOnDropHandle;

use super::events::{Event, Place};
use super::lines::Text;
use super::{Failure, Http, Outgoing};

pub(in crate::gateway) struct OldSse {
    http: Arc<Http>,
    endpoint: Url,
    _reading: AbortOnDropHandle<()>,
}

impl OldSse {
    pub(in crate::gateway) async fn open(http: Arc<Http>, url: &Url) -> Result<Self, Failure> {
        let mut events = http.open_stream("", Place::default()).await?;
        let named = match events.next().await {
            Some(Event { name, data: Text::Whole(data) }) if name == "endpoint" => {
                url.join(&String::from_utf8_lossy(&data)).ok()
            }
            _ => None,
        };
        // Our headers hold credentials, so they go to no other origin.
        let endpoint = named.filter(|endpoint| endpoint.origin() == url.origin());
        let endpoint = endpoint
            .ok_or_else(|| Failure::NotSent("its stream names no endpoint on its own host".into()))?;

        let inbox = Arc::clone(&http.inbox);
        let reading = tokio::spawn(async move {
            while let Some(event) = events.next().await {
                inbox.take(event.data, None);
            }
            inbox.close("its stream has ended");
        });
        Ok(Self { http, endpoint, _reading: AbortOnDropHandle::new(reading) })
    }

    pub(super) async fn send(&self, message: Outgoing<'_>) -> Result<(), Failure> {
        let headers = self.http.headers(message.revision, "*/*");
        match self.http.exchange(Method::POST, Some(&self.endpoint), headers, Some(message.json.into())).await
        {
            Ok(_) => Ok(()),
            Err(Failure::Status(404, _)) => Err(Failure::SessionLost),
            Err(failure) => Err(failure),
        }
    }
}
