//! Reads lines, and keeps none that is past the limit.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::outline::{Heading, Outline};

/// How much of a line that is too long is read at a time.
const PIECE: usize = 64 << 10;

pub(super) enum Text {
    Whole(Vec<u8>),
    /// What the top level of the message in it says.
    TooLong(Heading),
}

/// The next line, with its ending. Nothing, at the end of `input`.
pub(super) async fn next(input: &mut (impl AsyncBufRead + Unpin), most: usize) -> io::Result<Option<Text>> {
    let mut line = read_up_to(input, most).await?;
    if line.len() < most || line.ends_with(b"\n") {
        return Ok((!line.is_empty()).then_some(Text::Whole(line)));
    }
    let mut outline = Outline::default();
    outline.feed(from_first_brace(&line));
    while !line.is_empty() && !line.ends_with(b"\n") {
        line = read_up_to(input, PIECE).await?;
        outline.feed(&line);
    }
    Ok(Some(Text::TooLong(outline.heading())))
}

pub(super) fn from_first_brace(text: &[u8]) -> &[u8] {
    &text[memchr::memchr(b'{', text).unwrap_or_default()..]
}

async fn read_up_to(input: &mut (impl AsyncBufRead + Unpin), most: usize) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    input.take(most as u64).read_until(b'\n', &mut line).await?;
    Ok(line)
}
