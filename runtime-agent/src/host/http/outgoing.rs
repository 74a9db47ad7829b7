//! An answer on its way out.
//!
//! hyper asks for the next piece only when it has room for it. So from one piece until it asks again, the connection waits
//! for its client to read.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use hyper::body::{Frame, SizeHint};

use super::visit::Visit;
use crate::receipt::Receipts;

/// hyper copies each piece into a buffer that never shrinks, and that an idle connection keeps.
const PIECE: usize = 32 << 10;

pub(super) struct Outgoing {
    body: Body,
    /// What is left of a large frame.
    rest: Bytes,
    visit: Visit,
    receipts: Option<Receipts>,
}

impl Outgoing {
    pub(super) fn new(body: Body, visit: Visit, receipts: Option<Receipts>) -> Self {
        visit.wait_for_client();
        Self { body, rest: Bytes::new(), visit, receipts }
    }

    fn frame_is_handed_over(&self) {
        if let Some(receipts) =
            self.receipts.as_ref().map(Receipts::take).filter(|receipts| !receipts.is_empty())
        {
            self.visit.confirm_when_written(receipts);
        }
    }
}

impl HttpBody for Outgoing {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if self.rest.is_empty() {
            self.visit.work();
            self.visit.set_unsent(0);
            let next = ready!(Pin::new(&mut self.body).poll_frame(context));
            self.visit.wait_for_client();

            match next.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
                Some(data) if data.len() > PIECE => self.rest = data.clone(),
                Some(_) => {
                    self.frame_is_handed_over();
                    return Poll::Ready(next);
                }
                None => return Poll::Ready(next),
            }
            // The whole frame stays in memory until its last piece is out.
            self.visit.set_unsent(self.rest.len());
        }
        self.visit.wait_for_client();
        let piece =
            if self.rest.len() > PIECE { self.rest.split_to(PIECE) } else { std::mem::take(&mut self.rest) };
        if self.rest.is_empty() {
            self.frame_is_handed_over();
        }
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let length = self.body.size_hint().exact();
        length.map_or_else(SizeHint::new, |length| SizeHint::with_exact(length + self.rest.len() as u64))
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.visit.set_unsent(0);
        self.visit.wait_for_client();
    }
}
